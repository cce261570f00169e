"""The array-level model: it owns the state, and knows inputs and outputs by position."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from streamrbf.core import loops
from streamrbf.core.monitor import LOWEST_LEVEL
from streamrbf.core.record import Sizes
from streamrbf.core.solve import IDLE_RIDGE
from streamrbf.core.state import LARGEST, RLS, Net
from streamrbf.core.vector import Array
from streamrbf.settings import MUTABLE, Settings, check_whole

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
            f"max_units={settings.max_units:,} and memory={settings.rows:,} with {n_inputs:,} "
            f"inputs need {needed / 2**30:,.1f} GB, and the limit is {MAX_BYTES / 2**30:g} GB. "
            'Lower them, or use solver="lms".'
        )


def start(net: Net, settings: Settings, n_inputs: int, n_outputs: int) -> None:
    """Turn a record of zeros into a network that has seen nothing."""
    net.n_inputs, net.n_outputs = n_inputs, n_outputs
    settings.write(net.rules)
    net.mean_weight, net.unit_ridge, net.damping, net.inertia = 1.0, 1e-2, 1e-2, 0.05
    net.monitor.level[:n_outputs] = LOWEST_LEVEL
    for model in (net.model, net.change.before, net.change.shelf):
        for scaling, n in ((model.inputs, n_inputs), (model.targets, n_outputs)):
            scaling.low[:n], scaling.high[:n] = LARGEST, -LARGEST
    net.memory.inputs[:, :n_inputs] = net.memory.targets[:, : settings.rows] = np.nan
    net.model.layer.shape[:] = net.draft.shape[:] = 1.0
    np.fill_diagonal(net.precision[:, :n_inputs], 1.0)
    np.fill_diagonal(net.root[: n_inputs + 1], IDLE_RIDGE**-0.5)


def check_restored(net: Net) -> None:
    """Refuse a saved state that fits its shapes but that learning cannot have produced."""
    if (net.change.onset or net.change.over) and not (len(net.change.before.weights)):
        raise ValueError("The saved state is in a trial, which its settings rule out.")
    if net.rules.solver == RLS and net.draft.n_units < net.model.layer.n_units:
        raise ValueError("The saved draft has fewer units than the saved layer.")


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

    def retune(self, settings: Settings) -> None:
        for name, value in vars(settings).items():
            if name not in MUTABLE and value != getattr(self.settings, name):
                raise AttributeError(
                    f"{name} is fixed once a model exists. Make a new one, or clone."
                )
        self.settings = settings
        settings.write(self.net.rules)

    def state(self) -> dict[str, Any]:
        shape = {"n_inputs": self.n_inputs, "n_outputs": self.n_outputs}
        return shape | {"fields": self.net.export(self.sizes)}

    @classmethod
    def restored(cls, settings: Settings, state: Mapping[str, Any]) -> Self:
        check_whole("The saved n_inputs", state["n_inputs"], 0, MAX_INPUTS)
        check_whole("The saved n_outputs", state["n_outputs"], 0, MAX_OUTPUTS)
        network = cls(settings, state["n_inputs"], state["n_outputs"])
        network.net.restore(network.sizes, state["fields"])
        check_restored(network.net)
        return network

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restored, (self.settings, self.state())

    def widened(self, n_inputs: int, n_outputs: int) -> Network:
        """Return a network that knows all that this one does, with further inputs and outputs."""
        wider = Network(self.settings, n_inputs, n_outputs)
        if not self.net.seen:
            return wider
        d, added = self.n_inputs, n_inputs - self.n_inputs
        leaves = zip(self.net.leaves(self.sizes), wider.net.leaves(wider.sizes), strict=True)
        for (_, part, _, old), (_, _, _, new) in leaves:
            if old.shape == new.shape:
                new[...] = old
                continue
            # Along an axis of terms, the bias and the units move up to make room.
            pieces = [
                [(slice(d), slice(d)), (slice(d, n), slice(d + added, n + added))]
                if axis.endswith("terms") and n
                else [(slice(n), slice(n))]
                for axis, n in zip(part.axes, old.shape, strict=True)
            ]
            for piece in itertools.product(*pieces):
                new[tuple(to for _, to in piece)] = old[tuple(source for source, _ in piece)]
        return wider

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
