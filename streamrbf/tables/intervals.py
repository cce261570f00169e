"""Prediction intervals. Kernels give a prediction and its bounds, and this words them."""

from typing import Any

from river.conf.interval import Interval as Interval

from streamrbf.jit.vector import Array
from streamrbf.tables.frames import frame_like
from streamrbf.tables.values import is_number


def check_level(level: Any) -> float:
    if not ((type(level) is float or is_number(level)) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
    return float(level)


def bands_like(X: Any, center: str, table: Array) -> Any:
    """Return rows of a prediction and its bounds, as a frame for a frame."""
    return frame_like(X, [center, "lower", "upper"], table)
