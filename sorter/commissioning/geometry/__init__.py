"""Measures where the stations and jets are, from test pieces sent down the belt."""
