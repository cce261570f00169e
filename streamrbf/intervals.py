"""Prediction intervals, as River spells them."""

from __future__ import annotations

from typing import Any

from river.conf.interval import Interval

from streamrbf.values import is_number


def check_level(level: Any) -> float:
    if not ((type(level) is float or is_number(level)) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
    return float(level)


def interval(center: float, half_width: float) -> Interval:
    return Interval(center - half_width, center + half_width)
