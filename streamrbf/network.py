"""The array-level model: it owns the state, and knows inputs and outputs by position."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from streamrbf.core import loops
from streamrbf.core.monitor import LOWEST_LEVEL
from streamrbf.core.record import Sizes
from streamrbf.core.solve import IDLE_RIDGE
from streamrbf.core.state import LARGEST, Net
from streamrbf.core.vector import Array
from streamrbf.settings import Settings

MAX_INPUTS = 2000
MAX_OUTPUTS = 1000
MAX_BYTES = 2**30


def check_size(settings: Settings, n_inputs: int, n_outputs: int) -> None:
    """Refuse a network that is too large, before anything is allocated."""
    if n_inputs > MAX_INPUTS:
        raise ValueError(
            f"{n_inputs:,} inputs are more than the limit of {MAX_INPUTS:,}. Select features, use "
            "fewer lags, or hash categories with river.preprocessing.FeatureHasher."
        )
    if n_outputs > MAX_OUTPUTS:
        raise ValueError(f"{n_outputs:,} outputs are more than the limit of {MAX_OUTPUTS:,}.")
    sizes = settings.sizes(n_inputs, n_outputs)
    refit = 16 * sizes["rls_terms"] ** 2 + sizes["rows"] * (n_inputs + n_outputs + 16)
    if (needed := 8 * (Net.length(sizes) + refit)) > MAX_BYTES:
        raise ValueError(
            f"max_units={settings.max_units:,} and memory={settings.rows:,} with {n_inputs:,} inputs "
            f"need {needed / 2**30:,.1f} GB, and the limit is {MAX_BYTES / 2**30:g} GB. Lower them, "
            'or use solver="lms".'
        )


def start(net: Net, settings: Settings, n_inputs: int, n_outputs: int) -> None:
    """Turn a record of zeros into a network that has seen nothing."""
    net.n_inputs, net.n_outputs = n_inputs, n_outputs
    settings.write(net.rules)
    net.mean_weight, net.unit_ridge, net.damping = 1.0, 1e-2, 1e-2
    net.monitor.level[:n_outputs] = LOWEST_LEVEL
    for scaling, n in ((net.model.inputs, n_inputs), (net.model.targets, n_outputs)):
        scaling.low[:n], scaling.high[:n] = LARGEST, -LARGEST


class Network:
    """One radial basis function network. NaN is an unknown input, or a missing target."""

    def __init__(self, settings: Settings, n_inputs: int, n_outputs: int = 1) -> None:
        check_size(settings, n_inputs, n_outputs)
        self.settings, self.n_inputs, self.n_outputs = settings, n_inputs, n_outputs
        self.net = Net.allocate(self.sizes)
        start(self.net, settings, n_inputs, n_outputs)

    @property
    def sizes(self) -> Sizes:
        return self.settings.sizes(self.n_inputs, self.n_outputs)

    def predict(self, inputs: Array) -> Array:
        inputs = _table(inputs, self.n_inputs)
        predictions = np.empty((len(inputs), self.n_outputs))
        loops.predict_rows(self.net, inputs, predictions)
        return predictions

    def run(self, inputs: Array, targets: Array, weights: Array | None = None) -> Array:
        """Predict each row, then learn it. Return the predictions."""
        inputs, targets = _table(inputs, self.n_inputs), _table(targets, self.n_outputs)
        weights = np.ones(len(inputs)) if weights is None else np.array(weights, dtype=float)
        if not len(inputs) == len(targets) == len(weights):
            raise ValueError("Inputs, targets and weights differ in length.")
        predictions = np.empty((len(inputs), self.n_outputs))
        loops.run_rows(self.net, inputs, targets, weights, predictions)
        return predictions


def _table(values: Array, columns: int) -> Array:
    """Return the one array type that the loops are compiled for: read-only rows of floats."""
    table = np.ascontiguousarray(values, dtype=float).view()
    if table.ndim != 2 or table.shape[1] != columns:
        raise ValueError(f"Expected a table of {columns} columns, not shape {table.shape}.")
    table.flags.writeable = False
    return table
