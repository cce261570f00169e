"""The regressor."""

from __future__ import annotations

import struct
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamrbf import inspection
from streamrbf.core.state import LARGEST
from streamrbf.estimators.frames import (
    check_weight,
    number,
    read_column,
    read_table,
    read_weights,
    series_like,
)
from streamrbf.estimators.named import Row
from streamrbf.estimators.supervised import SupervisedEstimator
from streamrbf.intervals import check_level, interval

if TYPE_CHECKING:
    from streamrbf.core.vector import Array


class RBFRegressor(SupervisedEstimator, base.Regressor):
    """A radial basis function network that learns one sample at a time.

    It predicts with a bias, a linear path and up to `max_units` radial units. It scales its inputs
    itself, and takes None or NaN as unknown.

    Parameters
    ----------
    max_units
        The most radial units. It uses only those that lower the error.
    solver
        "rls" for recursive least squares. "lms" is normalized least mean squares: less accurate,
        much faster, and linear in the number of units.
    basis
        "gaussian", "multiquadric", "inverse_multiquadric", "thin_plate" or "reflected_sigmoid".
    centers
        How centers move: "kmeans", "gradient" or "fixed".
    widths
        "gradient" learns a width for each unit and a relevance for each input. "per_input" adds a
        width for each unit and input. "neighbors" and "isotropic" follow the distances between
        centers, and "fixed" keeps `width`.
    width
        The starting width in standard deviations, or a factor on the two rules.
    growth
        Add units where the error is high, and prune useless ones. If False, the first distinct
        samples become the centers.
    learning_rate
        The step size that LMS settles at, up to 1.
    forgetting
        RLS multiplies the weight of the past by this at each sample.
    memory
        How many samples are kept to refit from. The default is 2,000, or 400 for LMS.
    tracking
        Follow drift with a fast tracker, and start afresh after an abrupt change.
    robust
        Doubt spikes, wild errors and stuck readings.
    trend
        What stands beside the units: "linear", "constant" or "none".
    scale
        Standardize the inputs. If False, distances and widths are in the inputs' own units.
    normalize
        Divide the activations by their sum.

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

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a sample of weight `w`. A missing target teaches nothing."""
        named = self._named
        if not (isinstance(y, float) and w == 1.0):
            y, w = number(y, "The target"), number(w, "w")
            check_weight(w)
        if len(x) == named.width:
            try:
                named.pack(*named.pick(x))
            except (KeyError, struct.error):
                pass
            else:
                named.learn(named.net, y, w)
                return
        named.load(x, grow=abs(y) <= LARGEST and w > 0)
        named.learn(named.net, y, w)

    def predict_one(self, x: Row, with_interval: bool = False, level: float = 0.9) -> Any:
        """Return the prediction, or a `river.conf.Interval` that holds the target at `level`."""
        named = self._named
        if len(x) != named.width:
            named.load(x)
        else:
            try:
                named.pack(*named.pick(x))
            except (KeyError, struct.error):
                named.load(x)
        prediction = named.predict(named.net)
        if not with_interval:
            return prediction
        return interval(prediction, named.half_width(named.net, 0, check_level(level)))

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows of a frame or array in order, just as `learn_one` would."""
        self._run(X, y, w)

    def predict_many(self, X: Any) -> Any:
        """Return a prediction for each row, as a series for a frame and an array for an array."""
        return series_like(X, self._named.network.predict(self._named.table(X))[:, 0])

    def run(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Learn the rows in order. Return each row's prediction, made before it was learned."""
        return series_like(X, self._run(X, y, w))

    def _run(self, X: Any, y: Any, w: Any) -> Array:
        names, values = read_table(X)
        targets, weights = read_column(y, "The target", len(values)), read_weights(w, len(values))
        named, predictions = self._named, np.empty(len(values))
        for rows, inputs in named.stretches(
            names, values, (abs(targets) <= LARGEST) & (weights > 0)
        ):
            predictions[rows] = named.network.run(inputs, targets[rows, None], weights[rows])[:, 0]
        return predictions

    def _read_history(self, y: Any, length: int, named: Any) -> Array:
        return read_column(y, "The target", length)[:, None]

    @property
    def intercept(self) -> float:
        """The linear path's constant, in the target's units."""
        return float(inspection.raw_weights(self._named.network)[0][0])

    @property
    def weights(self) -> dict[Hashable, float]:
        """The linear path's slopes, in the target's units per unit of each input."""
        slopes = inspection.raw_weights(self._named.network)[1][0]
        return dict(zip(self._named.names, slopes.tolist(), strict=True))

    def debug_one(self, x: Row, decimals: int = 5) -> str:
        """Return a table of what each input and unit adds to the prediction."""
        self.predict_one(x)
        return inspection.explain(self._named.network, self._named.names, decimals)
