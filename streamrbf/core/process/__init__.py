"""Kernels for the process tools. Each has a folder, and so a compile cache, of its own."""
