"""Kernels for classes, unsupervised features and fits to history."""
