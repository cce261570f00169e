"""From readings that are stored on change to a row on every tick. Files and streams share this."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

SILENCE = 120  # Ticks without a word of any tag, after which no value is held.
LONGEST_GAP = 600  # Further empty ticks are left out, as no lag reaches across them.
MOST_CELLS = 500_000_000


def seconds(times: pd.Index) -> np.ndarray:
    is_dates = isinstance(times, pd.DatetimeIndex)
    return times.as_unit("us").asi8 / 1e6 if is_dates else times.to_numpy(float)


def seconds_at(last: Any) -> float:
    """Return a model's latest time in seconds, or minus infinity if it has none."""
    return -np.inf if last is None else float(seconds(pd.Index([last]))[0])


def is_later(times: pd.Index, last: Any) -> np.ndarray:
    """Mark the times that come after `last`, and after all before them."""
    moments = np.r_[seconds_at(last), seconds(times)]
    return moments[1:] > np.maximum.accumulate(moments)[:-1]


def strays(moments: np.ndarray) -> np.ndarray:
    """Mark the few latest times that lie beyond a gap longer than all the rest: mistyped ones."""
    few, ordered = max(3, len(moments) // 1000), np.sort(moments)
    for last in range(max(len(moments) - few - 1, 10 * few), len(moments) - 1):
        if ordered[last + 1] - ordered[last] > ordered[last] - ordered[0] > 0:
            return moments > ordered[last]
    return np.zeros(len(moments), dtype=bool)


def times_like(numbers: np.ndarray, like: pd.Index) -> pd.Index:
    """Undo `seconds`."""
    if not isinstance(like, pd.DatetimeIndex):
        return pd.Index(numbers, dtype=float)
    times = pd.to_datetime(np.round(np.multiply(numbers, 1e6)).astype(np.int64), unit="us")
    return times.tz_localize("UTC").tz_convert(like.tz) if like.tz else times


@dataclass
class Sampler:
    """A tick has each tag's latest reading up to its time, and NaN for a bad one.

    Times are in seconds. All that it holds is plain, so that it can be saved with a model.
    """

    step: float
    last: float | None = None  # Tick.
    heard: float | None = None  # The latest time before it at which any tag was heard of.
    # Each tag's times and values from then on.
    held: dict[str, list[Any]] = field(default_factory=dict)

    def add(self, tag: str, times: Any, values: Any) -> int:
        """Take readings in time order. Return how many are older than the tag's latest."""
        known_times, known = self.held.setdefault(tag, [[], []])
        start = np.searchsorted(times, known_times[-1]) if known_times else 0
        known_times += map(float, times[start:])
        known += map(float, values[start:])
        return int(start)

    def ticks(
        self, tags: list[str], until: float, inclusive: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and the rows of the new ticks before a time, or up to it."""
        readings = {tag: np.array(own, dtype=float) for tag, own in self.held.items()}
        earlier = [] if self.heard is None else [self.heard]
        heard = np.unique(np.concatenate([earlier, *(times for times, _ in readings.values())]))
        if not len(heard):
            return np.zeros(0), np.zeros((0, len(tags)))
        origin = (np.ceil(heard[0] / self.step) - 1) * self.step if self.last is None else self.last
        most = np.floor((until - origin) / self.step + (1e-7 if inclusive else -1e-7))
        starts = np.unique(np.ceil((heard - origin) / self.step - 1e-7).clip(min=1))
        ends = np.minimum(np.minimum(np.r_[starts[1:], np.inf], starts + LONGEST_GAP), most + 1)
        lengths = (ends - starts).clip(min=0).astype(np.int64)
        if lengths.sum() * len(tags) > MOST_CELLS:
            raise ValueError(
                f"{lengths.sum():,} ticks of {len(tags):,} tags are too many. Give a longer --step."
            )
        skipped = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        ticks = np.round(origin + (np.arange(len(skipped)) + skipped) * self.step, 6)
        rows = np.full((len(ticks), len(tags)), np.nan)
        if not len(ticks):
            return ticks, rows
        for column, tag in enumerate(tags):
            if tag in readings:
                times, values = readings[tag]
                rows[:, column] = np.r_[np.nan, values][np.searchsorted(times, ticks, "right")]
        latest = heard[(np.searchsorted(heard, ticks, "right") - 1).clip(min=0)]
        rows[ticks - latest > SILENCE * self.step] = np.nan
        self.last, self.heard = float(ticks[-1]), float(latest[-1])
        for tag, own in readings.items():
            start = max(np.searchsorted(own[0], self.last, "right") - 1, 0)
            self.held[tag] = own[:, start:].tolist()
        return ticks, rows


def sampler_in(notes: dict[str, Any]) -> Sampler:
    """Return a model's sampler, or a new one. Its state stays in the notes, to be saved."""
    sampler = Sampler(**notes.get("sampler", {"step": notes["step"]}))
    notes["sampler"] = vars(sampler)
    return sampler
