"""The array-level model: it owns the state, and knows inputs and outputs by position."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from streamrbf.checks import check_whole
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.record import Fields
from streamrbf.jit.vector import Array
from streamrbf.network import loops
from streamrbf.network.settings import Settings, axis_sizes, resolved, write_rules
from streamrbf.network.solve import IDLE_RIDGE
from streamrbf.network.spread import LOWEST_LEVEL
from streamrbf.network.state import LARGEST, LAST_ERROR, RLS, STATUSES, Net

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
    sizes = axis_sizes(settings, n_inputs, n_outputs)
    refit = 16 * sizes["rls_terms"] ** 2 + sizes["rows"] * (n_inputs + n_outputs + 16)
    if (needed := 8 * (Net.length(sizes) + refit)) > MAX_BYTES:
        raise ValueError(
            f"max_units={settings.max_units:,} and memory={settings.memory:,} with {n_inputs:,} "
            f"inputs need {needed / 2**30:,.1f} GB, and the limit is {MAX_BYTES / 2**30:g} GB. "
            'Lower them, or use solver="lms".'
        )


def start(net: Net, settings: Settings, n_inputs: int, n_outputs: int) -> None:
    """Turn a record of zeros into a network that has seen nothing."""
    net.n_inputs, net.n_outputs = n_inputs, n_outputs
    write_rules(settings, net.rules)
    net.mean_weight, net.unit_ridge, net.damping = 1.0, 1e-2, 1e-2
    net.lowest_shares[LAST_ERROR : LAST_ERROR + 1], net.spread.line_level[:n_outputs] = -0.5, 1.0
    net.issued.low[:], net.issued.high[:], net.diagonal[:n_inputs] = LARGEST, -LARGEST, 1.0
    for model in (net.model, net.change.before.model, net.change.shelf.model):
        model.level[:n_outputs] = LOWEST_LEVEL
        for scaling, n in ((model.inputs, n_inputs), (model.targets, n_outputs)):
            scaling.low[:n], scaling.high[:n] = LARGEST, -LARGEST
    net.memory.inputs[:, :n_inputs] = net.memory.targets[:, : settings.memory] = np.nan
    net.model.layer.shape[:] = net.draft.shape[:] = 1.0
    np.fill_diagonal(net.precision[:, :n_inputs], 1.0)
    np.fill_diagonal(net.factor[: n_inputs + 1], 1.0)
    net.pivots[: n_inputs + 1] = 1.0 / IDLE_RIDGE


def check_restored(net: Net) -> None:
    """Refuse a saved state that fits its shapes but that learning cannot have produced."""
    if net.rules.solver == RLS and net.draft.n_units < net.model.layer.n_units:
        raise ValueError("The saved draft has fewer units than the saved layer.")


def take_up_function(net: Net) -> None:
    """Make the rest of a network agree with scales and units that were put in."""
    for scaling in (net.model.inputs, net.model.targets):
        scaling.inverse[:] = 1.0 / np.where(scaling.scale > 0.0, scaling.scale, np.inf)
    net.draft.block[:] = net.model.layer.block


class Network:
    """One radial basis function network. NaN is an unknown input, or a missing target."""

    def __init__(self, settings: Settings, n_inputs: int, n_outputs: int = 1) -> None:
        self.settings, self.n_inputs, self.n_outputs = resolved(settings), n_inputs, n_outputs
        check_size(self.settings, n_inputs, n_outputs)
        self.net = Net.allocate(axis_sizes(self.settings, n_inputs, n_outputs))
        start(self.net, self.settings, n_inputs, n_outputs)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_inputs, self.n_outputs

    def retune(self, **changed: Any) -> None:
        self.settings = dataclasses.replace(self.settings, **changed)
        write_rules(self.settings, self.net.rules)

    def facts(self) -> dict[str, Any]:
        shape = {"inputs": self.n_inputs, "outputs": self.n_outputs}
        return shape | {"memory": self.settings.memory, "width": self.settings.width}

    @classmethod
    def reopened(cls, settings: Settings, facts: Mapping[str, Any]) -> Self:
        """Return an empty network of a saved shape, with the defaults that held when it began."""
        check_whole("The saved number of inputs", facts["inputs"], 0, MAX_INPUTS)
        check_whole("The saved number of outputs", facts["outputs"], 0, MAX_OUTPUTS)
        settings = dataclasses.replace(settings, memory=facts["memory"], width=facts["width"])
        return cls(settings, facts["inputs"], facts["outputs"])

    def widened(self, n_inputs: int, n_outputs: int) -> Network:
        """Return a network that knows all that this one does, with further inputs and outputs."""
        wider = Network(self.settings, n_inputs, n_outputs)
        wider.net.rules.classes, wider.net.counts[:] = self.net.rules.classes, self.net.counts
        wider.net.blend.block[:] = self.net.blend.block
        if not self.net.seen:
            return wider
        d, added = self.n_inputs, n_inputs - self.n_inputs
        filled = self.net.memory.filled
        leaves = zip(self.net.leaves(), wider.net.leaves(), strict=True)
        for (name, part, _, old), (_, _, _, new) in leaves:
            if n_outputs > self.n_outputs and name.startswith("issued."):
                continue  # Its rows are laid out by output.
            if part.axes[-1:] in (("rows",), ("chained_rows",)):
                old, new = old[..., :filled], new[..., :filled]
            if not old.size:
                continue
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

    def predict(self, inputs: Array, level: float = 0.0) -> Array:
        """Return the axes row, output, and the prediction followed at a `level` by its bounds."""
        return self._run(inputs, np.empty((0, self.n_outputs)), np.empty(0), level, answers=True)

    def run(self, inputs: Array, targets: Array, weights: Any = None, level: float = 0.0) -> Array:
        """Predict each row, and then learn it."""
        return self._run(inputs, targets, weights, level, answers=True)

    def learn(self, inputs: Array, targets: Array, weights: Array) -> None:
        """Learn rows, which may have been predicted some time ago."""
        self._run(inputs, targets, weights, 0.0, answers=False)

    def _run(
        self, inputs: Array, targets: Array, weights: Any, level: float, answers: bool
    ) -> Array:
        inputs, targets = _table(inputs, self.n_inputs), _table(targets, targets.shape[-1])
        weights = np.ones(len(targets)) if weights is None else np.array(weights, dtype=float)
        columns = 1 if self.net.rules.classes and len(targets) else self.n_outputs
        if len(targets) not in (0, len(inputs)) or targets.shape != (len(weights), columns):
            raise ValueError("Inputs, targets and weights do not match in shape.")
        out = np.empty((len(inputs) if answers else 0, columns, 3 if level else 1))
        tables = inputs, targets, weights, out
        in_slices(lambda r: loops.run_rows(self.net, level, *(t[r] for t in tables)), len(inputs))
        return out

    @property
    def status(self) -> str:
        return STATUSES[self.net.now.status]

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(STATUSES, map(int, self.net.counts), strict=False))

    def export(self) -> tuple[Fields, Fields]:
        """Predictions that wait are kept only if labels are late. Otherwise they were questions."""
        owned, working = self.net.export()
        if not self.net.late:
            blank = {"issued.low": LARGEST, "issued.high": -LARGEST}
            waiting = (name for name in working if name.startswith("issued."))
            working |= {n: np.full_like(working[n], blank.get(n, 0)) for n in waiting}
        return owned, working

    def restore(self, owned: Fields, working: Fields | None) -> None:
        self.net.restore(owned, working)


def _table(values: Array, columns: int) -> Array:
    """Return the one array type that the loops are compiled for: read-only rows of floats."""
    table = np.ascontiguousarray(values, dtype=float).view()
    if table.ndim != 2 or table.shape[1] != columns:
        raise ValueError(f"Expected a table of {columns} columns, not shape {table.shape}.")
    table.flags.writeable = False
    return table
