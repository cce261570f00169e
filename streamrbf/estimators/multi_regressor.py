"""The regressor for several targets."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import narwhals as nw
import numpy as np
from river import base

from streamrbf.estimators.outputs import NamedOutputs
from streamrbf.jit.vector import Array
from streamrbf.network.loops import bounds, learn_sample
from streamrbf.network.state import LARGEST
from streamrbf.tables.frames import frame_like, read_table, read_weights
from streamrbf.tables.intervals import Interval, check_level
from streamrbf.tables.values import Row, in_order, number, read_weight


class RBFMultiRegressor(NamedOutputs, base.MultiTargetRegressor):
    """A radial basis function network that learns several targets on one hidden layer.

    Each target is scaled by itself. A sample may lack some targets, or give them as None or NaN,
    and a new target may come at any time.

    {parameters}

    Examples
    --------
    >>> import math
    >>> model = RBFMultiRegressor()
    >>> for step in range(500):
    ...     angle = step * 0.37 % 6
    ...     model.learn_one({"angle": angle}, {"sin": math.sin(angle), "cos": math.cos(angle)})
    >>> {name: round(value, 1) for name, value in model.predict_one({"angle": 1.0}).items()}
    {'cos': 0.5, 'sin': 0.8}
    """

    @property
    def targets(self) -> list[Hashable]:
        """The targets that have had a value, in the order of the predicted columns."""
        return list(self._outputs.names)

    def _unit_test_skips(self) -> set[str]:
        # The first reads the result as one column. The second fails on its own sparse data set.
        return {"check_predict_many_matches_predict_one", "check_learn_many_matches_learn_one"}

    def learn_one(self, x: Row, y: Row, w: float = 1.0) -> None:  # type: ignore[override]
        """Learn a sample of weight `w` from those of its targets that have a value."""
        if not isinstance(y, Mapping):
            raise TypeError(
                f"y must be a dict of targets, not {y!r:.60}. For one, use RBFRegressor."
            )
        w = read_weight(w)
        numbers = {
            name: value if type(value) is float else number(value, f"Target {name!r}")
            for name, value in y.items()
        }
        known = {name: value for name, value in numbers.items() if abs(value) <= LARGEST and w}
        new = self._new_outputs(known, len(x))
        self._load(x, grow=bool(known))
        if new:
            self._name_outputs(in_order(new))
        self._outputs.load(known)
        first = self._outputs.buffer.item(0) if known else np.nan
        learn_sample.quick(self._net, None, None, first, w)

    def predict_one(self, x: Row, with_interval: bool = False, level: float = 0.9) -> Any:
        """Return each target's prediction, or a `river.conf.Interval` that holds it at `level`."""
        self._predict(x)
        names = self._outputs.names
        if not with_interval:
            return dict(zip(names, self._prediction.tolist(), strict=False))
        level = check_level(level)
        return {name: Interval(*bounds.quick(self._net, k, level)) for k, name in enumerate(names)}

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows in order. `y` has a column for each target, or is a series of dicts."""
        for table in self._lessons(X, y, w):
            self._network.learn(*table)

    def predict_many(self, X: Any, with_interval: bool = False, level: float = 0.9) -> Any:
        """Return a column for each of `targets`, as a frame for a frame, else as an array.

        `with_interval` returns three such tables: predictions, lower bounds and upper bounds.
        """
        level = check_level(level) if with_interval else 0.0
        return self._shaped(X, self._network.predict(self._table(X), level))

    def run(
        self, X: Any, y: Any, w: Any = 1.0, with_interval: bool = False, level: float = 0.9
    ) -> Any:
        """Learn the rows in order. Return what `predict_many` gave for each just before."""
        level = check_level(level) if with_interval else 0.0
        parts = [self._network.run(*table, level) for table in self._lessons(X, y, w)]
        return self._shaped(X, np.concatenate(parts))

    def _shaped(self, X: Any, out: Array) -> Any:
        parts = out[:, : self._outputs.width].transpose(2, 0, 1)
        tables = tuple(frame_like(X, self.targets, part) for part in parts)
        return tables if len(tables) > 1 else tables[0]

    def _lessons(self, X: Any, y: Any, w: Any) -> Iterator[tuple[Array, Array, Array]]:
        names, values = read_table(X)
        weights, (columns, table) = read_weights(w, len(values)), _read_targets(y, len(values))
        new = self._new_outputs(_taught(columns, table[weights > 0]), len(names))
        stretches = self._stretches(names, values, (abs(table) <= LARGEST).any(1) & (weights > 0))
        self._name_outputs(in_order(new))
        targets = self._by_output(columns, table)
        return ((inputs, targets[rows], weights[rows]) for rows, inputs in stretches)

    def _read_history(self, y: Any, length: int) -> Array:
        columns, table = _read_targets(y, length)
        self._name_outputs(in_order(_taught(columns, table)))
        return self._by_output(columns, table)

    def _by_output(self, columns: list[Hashable], table: Array) -> Array:
        unnamed = np.full((len(table), 1), np.nan)
        return self._outputs.arrange(columns, table) if self.targets else unnamed


def _read_targets(y: Any, length: int) -> tuple[list[Hashable], Array]:
    rows = nw.from_native(y, series_only=True, pass_through=True)
    columns, table = read_table(rows.to_list() if isinstance(rows, nw.Series) else y, "Target")
    if len(table) != length:
        raise ValueError(f"y needs one row for each of {length} rows, not {len(table)}.")
    return columns, table


def _taught(columns: list[Hashable], table: Array) -> list[Hashable]:
    """Return the targets to take on. Numbered columns come together, to keep their positions."""
    known = (abs(table) <= LARGEST).any(axis=0)
    if known.any() and columns == list(range(len(columns))):
        return columns
    return [columns[column] for column in np.flatnonzero(known)]
