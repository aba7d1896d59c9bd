"""From raw frames, spectra and files to what a model is given."""
