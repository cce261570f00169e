"""The regressor."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from river import base

from streamrbf.estimators.supervised import SupervisedEstimator
from streamrbf.jit.vector import Array
from streamrbf.network import inspection
from streamrbf.network.loops import bounds, learn_sample
from streamrbf.network.state import LARGEST
from streamrbf.saving.locking import locks_itself
from streamrbf.tables.frames import read_column, read_table, read_weights, series_like
from streamrbf.tables.intervals import Interval, bands_like, check_level
from streamrbf.tables.values import Row, number, read_weight


class RBFRegressor(SupervisedEstimator, base.Regressor):
    """A radial basis function network that learns one sample at a time.

    It predicts with a bias, a linear path and up to `max_units` radial units. It scales its inputs
    itself, and takes None or NaN as unknown.

    {parameters}

    Examples
    --------
    >>> import math
    >>> model = RBFRegressor()
    >>> for step in range(500):
    ...     angle = step * 0.37 % 6
    ...     model.learn_one({"angle": angle}, math.sin(angle))
    >>> round(model.predict_one({"angle": math.pi / 2}), 2)
    1.0

    References
    ----------
    Moody and Darken (1989), Fast learning in networks of locally-tuned processing units.
    Platt (1991), A resource-allocating network for function interpolation.
    """

    @locks_itself
    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a sample of weight `w`. A missing target teaches nothing."""
        if not (isinstance(y, float) and w == 1.0):
            y, w = number(y, "The target"), read_weight(w)
        lock = self._lock
        try:
            lock.acquire()  # Half the cost of `with`.
            if not learn_sample.quick(self._net, x, self._keys, y, w):
                self._load(x, grow=abs(y) <= LARGEST and w > 0)
                learn_sample.quick(self._net, None, None, y, w)
        finally:
            lock.release()

    @locks_itself
    def predict_one(self, x: Row, with_interval: bool = False, level: float = 0.9) -> Any:
        """Return the prediction, or a `river.conf.Interval` that holds the target at `level`."""
        lock = self._lock
        try:
            lock.acquire()  # Half the cost of `with`.
            prediction = self._predict(x)
            if with_interval:
                return Interval(*bounds.quick(self._net, 0, check_level(level)))
            return prediction
        finally:
            lock.release()

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows of a frame or array in order, just as `learn_one` would."""
        for table in self._lessons(X, y, w):
            self._network.learn(*table)

    def predict_many(self, X: Any, with_interval: bool = False, level: float = 0.9) -> Any:
        """Return a prediction for each row, as a series for a frame and an array for an array.

        `with_interval` returns a table of `prediction`, `lower` and `upper` instead.
        """
        level = check_level(level) if with_interval else 0.0
        return _shaped(X, self._network.predict(self._table(X), level))

    def run(
        self, X: Any, y: Any, w: Any = 1.0, with_interval: bool = False, level: float = 0.9
    ) -> Any:
        """Learn the rows in order. Return what `predict_many` gave for each just before."""
        level = check_level(level) if with_interval else 0.0
        parts = [self._network.run(*table, level) for table in self._lessons(X, y, w)]
        return _shaped(X, np.concatenate(parts))

    def _lessons(self, X: Any, y: Any, w: Any) -> Iterator[tuple[Array, Array, Array]]:
        names, values = read_table(X)
        targets, weights = read_column(y, "The target", len(values)), read_weights(w, len(values))
        teaches = (abs(targets) <= LARGEST) & (weights > 0)
        for rows, inputs in self._stretches(names, values, teaches):
            yield inputs, targets[rows, None], weights[rows]

    def _read_history(self, y: Any, length: int) -> Array:
        return read_column(y, "The target", length)[:, None]

    @property
    def intercept(self) -> float:
        """The linear path's constant, in the target's units."""
        return float(inspection.raw_weights(self._net)[0][0])

    @property
    def weights(self) -> dict[Hashable, float]:
        """The linear path's slopes, in the target's units per unit of each input."""
        slopes = inspection.raw_weights(self._net)[1][0]
        return dict(zip(self._inputs.names, slopes.tolist(), strict=True))

    def debug_one(self, x: Row, decimals: int = 5) -> str:
        """Return a table of what each input and unit adds to the prediction."""
        self.predict_one(x)
        return inspection.explain(self._net, self._inputs.names, decimals)


def _shaped(X: Any, out: Array) -> Any:
    return (
        series_like(X, out[:, 0, 0])
        if out.shape[2] == 1
        else bands_like(X, "prediction", out[:, 0])
    )
