"""Known product: its labels, the data sets made of it, and how a new model did in shadow."""
