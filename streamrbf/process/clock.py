"""Users' times, as floats counted from the first tick."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from streamrbf.core.vector import Array
from streamrbf.values import instant, is_number

NUMBER = "number"


@dataclass(frozen=True)
class Clock:
    """`kind` is empty until the first tick."""

    kind: str = ""
    origin: int | float = 0

    def started(self, t: Any) -> Clock:
        return self if self.kind else Clock(*_instant(0 if t is None else t))

    def read(self, t: Any) -> float:
        kind, count = _instant(t)
        if kind != self.kind:
            raise ValueError(
                f"t={t!r} is a {kind}, but each tick's time is a {self.kind}. Use one kind "
                "throughout. Ticks without a time are numbered from 0."
            )
        return float(count - self.origin)

    def following(self, last: float, n: int) -> Array:
        """Return the times of n ticks that came without any."""
        if self.kind != NUMBER:
            raise ValueError(f"t is missing, but each earlier tick's time is a {self.kind}.")
        return (0.0 if last == -math.inf else last + 1.0) + np.arange(n)

    def read_many(self, times: Any) -> Array:
        """Read what `as_times` returned."""
        if not len(times) or times.dtype.kind not in "iufM":
            return np.array([self.read(t) for t in times], dtype=float)
        first = self.read(times[0])
        elapsed = times - times[0]
        if times.dtype.kind == "M":
            elapsed = elapsed / np.timedelta64(1, "ns")
        if not np.isfinite(elapsed).all():
            raise ValueError(f"The time of row {np.isfinite(elapsed).argmin()} is missing.")
        return first + elapsed

    def span(self, delay: dt.timedelta | np.timedelta64) -> float:
        if self.kind == NUMBER:
            raise ValueError("A delay that is a duration needs timestamps: pass them as t.")
        return float(np.timedelta64(delay) / np.timedelta64(1, "ns"))

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> Self:
        kind, origin = state["kind"], state["origin"]
        if not (isinstance(kind, str) and is_number(origin) and abs(origin) < math.inf):
            raise ValueError("The saved clock is damaged.")
        return cls(kind, origin)


def as_times(times: Any) -> Array:
    """Return a series, index or list of times as an array that keeps any time zone."""
    series = nw.from_native(times, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None):
        return np.array(series.to_list(), dtype=object)
    array = np.asarray(times)
    if array.ndim != 1:
        raise ValueError(f"t must be a column's name, or one time for each row, not {times!r:.60}.")
    return array.astype(np.int64) if array.dtype.kind == "u" else array


def _instant(t: Any) -> tuple[str, int | float]:
    try:
        return instant(t)
    except ValueError as error:
        raise ValueError(f"Cannot use t: {error}.") from None


def nearest_ticks(times: Array, wanted: Array) -> Array:
    """Return the position of the time nearest each wanted one.

    It is -1 before the first and len(times) after the last, by more than half a step.
    """
    n = len(times)
    step = (times[1] - times[0], times[-1] - times[-2]) if n > 1 else (0.0, 0.0)
    positions = np.searchsorted(0.5 * times[1:] + 0.5 * times[:-1], wanted)
    positions[wanted < times[0] - 0.5 * step[0]] = -1
    positions[wanted > times[-1] + 0.5 * step[1]] = n
    return positions
