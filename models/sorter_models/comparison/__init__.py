"""Rebuilds the docs' table of the papers' methods, the usual baselines and the default."""
