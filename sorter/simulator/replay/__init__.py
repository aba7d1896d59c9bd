"""Runs the core again on a trace, as it was or with another recipe."""
