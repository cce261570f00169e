"""The rows that a plant's models are fitted to."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.standardizing import standardized


class Log(NamedTuple):
    table: Array  # The outputs, and then the inputs.
    measured: Array  # The outputs, NaN where the table holds a guess.
    follows: Array  # Whether a row follows on from the one before.
    weight: Array

    @property
    def n_outputs(self) -> int:
        return self.measured.shape[1]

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
        table, far, mean, scale = standardized(self.table)
        outputs = slice(self.n_outputs)
        measured = np.where(far[:, outputs] | np.isnan(self.measured), np.nan, table[:, outputs])
        return Log(table, measured, self.follows, self.weight), mean, scale
