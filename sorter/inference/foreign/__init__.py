"""Models exported elsewhere, which a recipe describes."""
