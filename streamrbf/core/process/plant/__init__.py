"""The NARX model's kernels."""
