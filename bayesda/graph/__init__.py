"""A model bound to data, and its PyMC graph as NumPy functions to evaluate and optimise."""
