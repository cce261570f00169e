"""Numba kernels. Nothing here knows River or pandas."""

from streamrbf.core import lowering  # noqa: F401  (teaches Numba to read records)
