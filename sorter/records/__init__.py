"""The journal, traces and kept pictures, and what is made of them."""
