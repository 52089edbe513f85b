"""Quasi-Monte Carlo simulation of NumPyro models. Not public."""
