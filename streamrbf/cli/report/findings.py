"""What is wrong with a series, seen with hindsight: gaps, spikes and stuck stretches."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamrbf.cli.reading.summary import GAP, find_step

_LISTED = 5
_SPIKE = 8.0  # Times the size of a large but ordinary move.
_SHORTEST_STUCK = 10
_STUCK = 4.0  # Times the length of a long but ordinary run of one value.


@dataclass(frozen=True)
class Finding:
    """How many there are of one kind of fault, and the worst of them in words."""

    name: str
    number: int
    worst: list[str]


def find_faults(readings: pd.Series) -> list[Finding]:
    known = readings.dropna()
    return [_gaps(known), _spikes(known), _stuck(known)]


def _worst(found: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return found[np.argsort(-sizes[found], kind="stable")[:_LISTED]]


def _gaps(known: pd.Series) -> Finding:
    times = known.index
    step, _ = find_step(times, None)
    steps = np.asarray((times[1:] - times[:-1]) / step) if step else np.empty(0)
    found = np.flatnonzero(steps > GAP)
    worst = [f"{steps[at] - 1:,.0f} missing after {times[at]}" for at in _worst(found, steps)]
    return Finding("Gaps", len(found), worst)


def _spikes(known: pd.Series) -> Finding:
    """A spike is far from the median of its neighbors, which a lasting jump is not."""
    distance = (known - known.rolling(5, center=True).median()).abs().to_numpy()
    moves = known.diff().abs()
    found = np.flatnonzero(distance > _SPIKE * moves[moves > 0].quantile(0.75))
    worst = [f"{known.iloc[at]:g} at {known.index[at]}" for at in _worst(found, distance)]
    return Finding("Spikes", len(found), worst)


def _stuck(known: pd.Series) -> Finding:
    starts = np.flatnonzero(known.diff() != 0)
    lengths = np.diff(starts, append=len(known))
    values = known.to_numpy()[starts]
    usual = np.quantile(lengths, 0.9, method="lower") if len(lengths) > 1 else 0
    # Resting at zero, as sunlight does each night, is no fault.
    found = np.flatnonzero((lengths >= max(_SHORTEST_STUCK, _STUCK * usual)) & (values != 0))
    worst = [
        f"{values[at]:g} for {lengths[at]:,} readings from {known.index[starts[at]]}"
        for at in _worst(found, lengths)
    ]
    return Finding("Stuck stretches", len(found), worst)
