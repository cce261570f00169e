"""Tools for plants: the soft sensor and the NARX model."""
