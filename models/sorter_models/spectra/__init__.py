"""Models of spectra that need no torch."""
