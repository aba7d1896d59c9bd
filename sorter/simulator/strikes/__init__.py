"""Faults that are acted out against the real daemon, and the time that it takes to recover."""
