"""The radial basis function network, over arrays. `step.py` orders its kernels."""
