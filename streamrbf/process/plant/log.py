"""The rows that a plant's models are fitted to."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.signals.doubt import REACH

SPIKES = 0.02  # The largest share of a column's values that may be spikes.


class Log(NamedTuple):
    table: Array  # The outputs, and then the inputs.
    measured: Array  # The outputs, NaN where the table holds a guess.
    follows: Array  # Whether a row follows on from the one before.
    weight: Array

    def latest(self, rows: int) -> "Log":
        return Log(*(part[max(len(part) - rows, 0) :] for part in self))

    def stretches(self, depth: int) -> list[range]:
        """Return the unbroken runs of rows that have `depth` rows before them."""
        whole = ~np.isnan(self.table).any(axis=1)
        joined = self.follows & whole & np.roll(whole, 1)
        edges = [0, *(np.flatnonzero(~joined[1:]) + 1).tolist(), len(whole)]
        spans = (range(start + depth, stop) for start, stop in pairwise(edges))
        return [span for span in spans if span and whole[span.start]]

    def rows(self, depth: int) -> Array:
        return np.concatenate(
            [np.arange(0), *(np.arange(s.start, s.stop) for s in self.stretches(depth))]
        )

    def lagged(self, rows: Array, wires: Any) -> Array:
        """Return these rows' values of each column and lag."""
        columns, lags = np.array(wires, dtype=int).reshape(-1, 2).T
        return self.table[rows[:, None] - lags, columns]

    def standardized(self) -> tuple["Log", Array, Array]:
        """Return the log in standard deviations, without spikes, and its means and scales."""
        table = np.where(np.isnan(self.table).all(axis=0), 0.0, self.table)
        low, high = np.nanquantile(table, (SPIKES, 1.0 - SPIKES), axis=0, method="nearest")
        far = (np.maximum(low - table, table - high) > REACH * (high - low)) & (high > low)
        rows = np.maximum.accumulate(np.where(far, 0, np.arange(len(table))[:, None]))
        table = np.take_along_axis(np.where(far, low, table), rows, axis=0) - low
        span = np.nanmax(np.abs(table), axis=0)
        table /= np.where(span > 1e-290, span, np.inf)
        mean, scale = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        table = (table - mean) / np.where(scale > 0.0, scale, 1.0)
        outputs = slice(self.measured.shape[1])
        measured = np.where(far[:, outputs] | np.isnan(self.measured), np.nan, table[:, outputs])
        return Log(table, measured, self.follows, self.weight), low + span * mean, span * scale
