"""A sorting-line controller."""
