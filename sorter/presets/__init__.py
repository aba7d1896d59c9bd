"""Data only: station files, recipes and demo models."""
