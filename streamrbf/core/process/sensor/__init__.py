"""The soft sensor's kernels."""
