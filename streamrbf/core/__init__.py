"""Numba kernels. Nothing here knows River or pandas."""
