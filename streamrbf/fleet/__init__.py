"""A forecaster for each of many sensors."""

from streamrbf.fleet.fleet import Fleet

__all__ = ["Fleet"]
