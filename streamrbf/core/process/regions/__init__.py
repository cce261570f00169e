"""The anomaly detector's kernels."""
