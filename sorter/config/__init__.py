"""Station files, recipes and the arithmetic that says whether a line can work."""
