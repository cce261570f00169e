"""The hidden layer alone, as a transformer."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamrbf.checks import check_whole
from streamrbf.estimators.base import NetworkEstimator
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.network.clustering import activate_sample, cluster_sample
from streamrbf.network.model import Network
from streamrbf.network.settings import Settings
from streamrbf.tables.frames import frame_like, read_table
from streamrbf.tables.values import Row

if TYPE_CHECKING:
    import pandas as pd

MOST_UNITS = 5000  # Placing a unit measures the distances between all of them.
# LMS stands for a network without RLS's large matrices. No weights are learned.
UNSUPERVISED: dict[str, Any] = {
    "solver": "lms",
    "widths": "neighbors",
    "tracking": False,
    "memory": 1000,
}


class RBFFeatures(NetworkEstimator, base.Transformer):
    """Radial activations as features, so that a linear model behind them can follow curves.

    Centers follow online k-means, and each width is the mean distance to the two nearest centers.
    The features are "unit 0", "unit 1" and so on. They start after a few samples, and their
    number grows to `max_units` as the inputs reach new places.

    Parameters
    ----------
    max_units
        The most features.
    basis
        "gaussian", "multiquadric", "inverse_multiquadric", "thin_plate" or "reflected_sigmoid".
    width
        A factor on the widths.
    scale
        Standardize the inputs. If False, they should already vary by about 1.
    normalize
        Divide the activations by their sum.

    Examples
    --------
    >>> from river import datasets, evaluate, linear_model, metrics, optim
    >>> model = RBFFeatures() | linear_model.LogisticRegression(optim.SGD(0.3))
    >>> evaluate.progressive_val_score(datasets.Bananas(), model, metrics.Accuracy()).get() > 0.85
    True

    References
    ----------
    Moody and Darken (1989), Fast learning in networks of locally-tuned processing units.
    """

    def __init__(
        self,
        max_units: int = 48,
        basis: str = "gaussian",
        width: float = 0.6,
        scale: bool = True,
        normalize: bool = False,
    ) -> None:
        check_whole("max_units", max_units, 1, MOST_UNITS)
        self.max_units, self.basis, self.width = max_units, basis, width
        self.scale, self.normalize = scale, normalize
        self._start()

    def _settings(self) -> Settings:
        return Settings(**self._arguments(), **UNSUPERVISED)

    def _attach(self, network: Network, names: list[Hashable]) -> None:
        super()._attach(network, names)
        self._terms = network.net.now.terms[len(names) + 1 :]

    def units(self) -> pd.DataFrame:
        """Return a row for each unit: its center and widths, in the data's own units."""
        return super().units().iloc[:, 1:]

    def learn_one(self, x: Row) -> None:
        self._load(x, grow=True)
        cluster_sample.quick(self._net)

    def transform_one(self, x: Row) -> dict[Hashable, float]:
        self._load(x)
        activations = self._activations().tolist()
        return dict(zip(_unit_names(len(activations)), activations, strict=True))

    def _activations(self) -> Array:
        return self._terms[: activate_sample.quick(self._net)]

    def learn_many(self, X: Any) -> None:
        """Learn the rows of a frame or array in order, just as `learn_one` would."""
        names, values = read_table(X)
        for _, table in self._stretches(names, values, np.ones(len(values), bool)):
            in_slices(functools.partial(self._cluster, table), len(table))

    def _cluster(self, table: Array, rows: slice) -> None:
        for row in table[rows]:
            self._inputs.buffer[:] = row
            cluster_sample.quick(self._net)

    def transform_many(self, X: Any) -> Any:
        """Return a column for each unit, as a frame for a frame and an array for an array."""
        table = self._table(X)
        features = np.empty((len(table), self.n_units))
        for row, activations in zip(table, features, strict=True):
            self._inputs.buffer[:] = row
            activations[:] = self._activations()
        return frame_like(X, list(_unit_names(self.n_units)), features)


@functools.lru_cache(maxsize=16)
def _unit_names(n_units: int) -> tuple[str, ...]:
    return tuple(f"unit {unit}" for unit in range(n_units))
