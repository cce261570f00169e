"""Refusing a bad setting by name."""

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
