"""Kernels that every model shares. Nothing here knows River or pandas."""
