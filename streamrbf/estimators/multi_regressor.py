"""The regressor for several targets."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
from river import base

from streamrbf.core.state import LARGEST
from streamrbf.core.vector import Array
from streamrbf.estimators.frames import (
    check_weight,
    floats,
    frame_like,
    number,
    read_table,
    read_weights,
)
from streamrbf.estimators.named import Row
from streamrbf.estimators.outputs import NamedOutputs
from streamrbf.estimators.supervised import SupervisedEstimator
from streamrbf.intervals import check_level, interval
from streamrbf.values import in_order


class RBFMultiRegressor(SupervisedEstimator, base.MultiTargetRegressor):
    """A radial basis function network that learns several targets on one hidden layer.

    Each target is scaled by itself. A sample may lack some targets, or give them as None or NaN,
    and a new target may come at any time. The parameters are those of `RBFRegressor`.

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

    _named: NamedOutputs
    _naming = NamedOutputs

    @property
    def targets(self) -> list[Hashable]:
        """The targets that have had a value, in the order of the predicted columns."""
        return list(self._named.outputs)

    def _output_names(self) -> list[Any]:
        return self.targets or super()._output_names()

    def _unit_test_skips(self) -> set[str]:
        # The first reads the result as one column. The second fails on its own sparse data set.
        return {"check_predict_many_matches_predict_one", "check_learn_many_matches_learn_one"}

    def learn_one(self, x: Row, y: Row, w: float = 1.0) -> None:  # type: ignore[override]
        """Learn a sample of weight `w` from those of its targets that have a value."""
        if not isinstance(y, Mapping):
            raise TypeError(
                f"y must be a dict of targets, not {y!r:.60}. For one, use RBFRegressor."
            )
        named, w = self._named, number(w, "w")
        check_weight(w)
        numbers = {
            name: value if type(value) is float else number(value, f"Target {name!r}")
            for name, value in y.items()
        }
        known = {name: value for name, value in numbers.items() if abs(value) <= LARGEST and w}
        new = named.new_outputs(list(known), len(x))
        named.load(x, grow=bool(known))
        if new:
            named.name_outputs(in_order(new))
        if known:
            row = [known.get(name, np.nan) for name in named.outputs]
            named.count_examples(row)
            named.net.targets[: len(row)] = row
            named.learn(named.net, row[0], w)

    def predict_one(self, x: Row, with_interval: bool = False, level: float = 0.9) -> Any:
        """Return each target's prediction, or a `river.conf.Interval` that holds it at `level`."""
        named = self._named
        named.load(x)
        named.predict(named.net)
        predictions = dict(zip(named.outputs, named.net.prediction.tolist(), strict=False))
        if not with_interval:
            return predictions
        level = check_level(level)
        return {
            name: interval(value, named.half_width(named.net, output, level))
            for output, (name, value) in enumerate(predictions.items())
        }

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows in order. `y` has a column for each target, or is a series of dicts."""
        self._run(X, y, w)

    def predict_many(self, X: Any) -> Any:
        """Return a column for each of `targets`, as a frame for a frame, else as an array."""
        return self._columns(X, self._named.network.predict(self._named.table(X)))

    def run(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Learn the rows in order. Return each row's predictions, made before it was learned."""
        return self._columns(X, self._run(X, y, w))

    def _columns(self, X: Any, predictions: Array) -> Any:
        return frame_like(X, self.targets, predictions[:, : len(self.targets)])

    def _run(self, X: Any, y: Any, w: Any) -> Array:
        named, (names, values) = self._named, read_table(X)
        weights, (columns, table) = read_weights(w, len(values)), _read_targets(y, len(values))
        taught = _taught(columns, table[weights > 0])
        new = named.new_outputs(taught, len(names))
        stretches = named.stretches(names, values, (abs(table) <= LARGEST).any(1) & (weights > 0))
        named.name_outputs(in_order(new))
        targets = _by_output(named, columns, table)
        return np.vstack([named.run(x, targets[rows], weights[rows]) for rows, x in stretches])

    def _read_history(self, y: Any, length: int, named: NamedOutputs) -> Array:
        columns, table = _read_targets(y, length)
        named.name_outputs(in_order(_taught(columns, table)))
        return _by_output(named, columns, table)


def _read_targets(y: Any, length: int) -> tuple[list[Hashable], Array]:
    rows = nw.from_native(y, series_only=True, pass_through=True)
    rows = rows.to_list() if isinstance(rows, nw.Series) else rows
    if isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows):
        columns = list(dict.fromkeys(name for row in rows for name in row))
        table = floats([[row.get(name) for name in columns] for row in rows], "A target")
    else:
        columns, table = read_table(y, "Target")
    if len(table) != length:
        raise ValueError(f"y needs one row for each of {length} rows, not {len(table)}.")
    return columns, table


def _taught(columns: list[Hashable], table: Array) -> list[Hashable]:
    """Return the targets to take on. Numbered columns come together, to keep their positions."""
    known = (abs(table) <= LARGEST).any(axis=0)
    if known.any() and columns == list(range(len(columns))):
        return columns
    return [columns[column] for column in np.flatnonzero(known)]


def _by_output(named: NamedOutputs, columns: list[Hashable], table: Array) -> Array:
    targets = np.full((len(table), named.network.n_outputs), np.nan)
    for column, name in enumerate(columns):
        if name in named.output_positions:
            targets[:, named.output_positions[name]] = table[:, column]
    return targets
