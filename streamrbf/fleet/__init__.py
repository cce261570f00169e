"""A forecaster for each of many sensors."""
