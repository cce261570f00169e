"""The NARX model."""
