"""A package, so that its one line and one browser end with its last test."""
