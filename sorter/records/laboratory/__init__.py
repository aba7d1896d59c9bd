"""Numbered samples, their laboratory results, and the slope and bias between the two."""
