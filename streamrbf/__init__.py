"""Radial basis function networks that learn from time series as they arrive."""
