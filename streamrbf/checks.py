"""Refusing a bad setting by name."""

import math
import numbers
from typing import Any

import numpy as np


def is_whole(value: object) -> bool:
    """Whether a setting is an integer. True and False are not."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def check_whole(name: str, value: Any, lowest: int, highest: int) -> None:
    if not (is_whole(value) and lowest <= value <= highest):
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}."
        )


def check_real(name: str, value: Any, lowest: float, highest: float) -> None:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and lowest <= value <= highest):
        raise ValueError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}.")


def read_range(limits: Any, name: str = "limits") -> tuple[float, float]:
    """Return the lowest and the highest value. None, for either or both, is no limit."""
    pair = (None, None) if limits is None else limits
    if isinstance(pair, list | tuple) and len(pair) == 2:
        low = -math.inf if pair[0] is None else pair[0]
        high = math.inf if pair[1] is None else pair[1]
        if isinstance(low, numbers.Real) and isinstance(high, numbers.Real) and low < high:
            return float(low), float(high)
    raise ValueError(
        f"{name} must be the lowest and the highest value, such as (0, 100) or (0, None), not "
        f"{limits!r:.60}."
    )
