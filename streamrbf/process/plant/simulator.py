"""A network wired to its own outputs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamrbf.jit.record import pad
from streamrbf.jit.vector import Array
from streamrbf.network.state import Net
from streamrbf.process.plant.disturbance import Residuals
from streamrbf.process.plant.free_run import propagate, run_free
from streamrbf.signals.doubt import REACH
from streamrbf.signals.ring import COLUMN, LAG

NUDGE = 1e-3
RUNAWAY = 10.0  # A run diverges if its own feedback would multiply an error by this.
LOOK_BACK = 64  # Ticks whose errors tell the present disturbance.


@dataclass(frozen=True)
class Simulator:
    """Tables are as in `free_run`. `free` lists the rows to simulate, none of the first `depth`.

    What those rows hold for the outputs is a load, which is added to the network's.
    """

    net: Net
    wiring: Array
    by_changes: bool = False  # Whether an output's older lags enter as their differences.
    root: Array | None = None  # R, with the parameters' covariance R Rᵀ, if that is known.
    freedom: float = 0.0  # How many parameters the log determined.
    integrates: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))  # By output,
    noises: list[Residuals] = field(default_factory=list)  # as are these.

    @functools.cached_property
    def taps(self) -> Array:
        """The wiring as kernels take it."""
        columns = self.wiring[:, COLUMN]
        changes = (np.diff(columns, prepend=-1) == 0) & (columns < self.net.n_outputs)
        return np.ascontiguousarray(np.vstack([self.wiring.T, changes & self.by_changes]))

    @property
    def depth(self) -> int:
        return int(self.wiring[:, LAG].max(initial=0))

    def bounds(self, reach: float = REACH) -> Array:
        """Return a row of lowest and one of highest outputs, so many ranges beyond those seen."""
        n, targets = self.net.n_outputs, self.net.model.targets
        low, high = targets.low[:n], targets.high[:n]
        room = reach * (high - low) if reach < np.inf else reach
        return np.array([low - room, high + room])

    def run(self, table: Array, free: Array, slopes: bool = False) -> tuple[Array, Array]:
        """Return every row's outputs and, if asked, their one-step slopes by the wired inputs.

        Only a run that diverges is held within the bounds.
        """
        outputs, slope, _ = self._run(table, free, np.inf, slopes)
        if self._diverges(table, free, outputs):
            outputs, slope, _ = self._run(table, free, REACH, slopes)
        return outputs, slope.reshape(*outputs.shape, slope.shape[1])

    def bounded_run(self, table: Array, free: Array) -> Array:
        """Return the free rows' outputs, held within the bounds."""
        return self._run(table, free, REACH)[0][free]

    def is_held(self, outputs: Array) -> Array:
        """Return whether each of a run's outputs was stopped at a bound."""
        low, high = self.bounds()
        return ((outputs == low) | (outputs == high)) & (high > low)

    def _diverges(self, table: Array, free: Array, outputs: Array) -> bool:
        """Whether a run leaves the bounds by its own feedback, and not by its inputs."""
        n, (low, high) = self.net.n_outputs, self.bounds()
        beyond = free[(((outputs < low) | (outputs > high)) & (high > low))[free].any(axis=1)]
        columns, lags = self.wiring[own := self.wiring[:, COLUMN] < n].T
        if not (len(beyond) and own.any()):
            return False
        slopes = self.residuals(np.hstack([outputs, table[:, n:]]), beyond[-1:])[1][0]
        companion = np.eye(n * lags.max(), k=-n)
        companion[:n, n * (lags - 1) + columns] = slopes[:, own]
        growth = np.abs(np.linalg.eigvals(np.nan_to_num(companion))).max()
        return bool(growth > RUNAWAY ** (1.0 / len(free)))

    def _run(
        self, table: Array, free: Array, reach: float, by_wires: bool = False, n_partials: int = 0
    ) -> tuple[Array, ...]:
        table, n = np.array(table, order="C"), len(table) * self.net.n_outputs
        slopes = np.zeros((n, len(self.wiring) if by_wires else 0))
        partials = np.zeros((n, pad(n_partials)))
        run_free(self.net, self.taps, self.bounds(reach), table, table, free, slopes, partials)
        return table[:, : self.net.n_outputs], slopes, partials

    def residuals(self, table: Array, rows: Array) -> tuple[Array, Array]:
        """Return these rows' errors one step ahead, and their slopes."""
        table, outputs, d = np.array(table, order="C"), self.net.n_outputs, len(self.wiring)
        out, slopes = np.zeros(table.shape), np.zeros((len(table) * outputs, d))
        no_partials = np.zeros((len(slopes), 0))
        run_free(self.net, self.taps, self.bounds(np.inf), table, out, rows, slopes, no_partials)
        return (table - out)[rows, :outputs], slopes.reshape(len(table), outputs, d)[rows]

    def planned(self, past: Array, inputs: Array, loaded: bool = False) -> tuple[Array, Array]:
        """Return the table of a run and its free rows, with the errors that the past foretells.

        If `loaded`, a steady error is taken to last.
        """
        outputs, first = self.net.n_outputs, max(self.depth, 1)
        table = np.zeros((first + len(inputs), past.shape[1]))
        table[:first] = past[np.arange(len(past) - first, len(past)).clip(0)]
        table[first:, outputs:] = inputs
        if len(rows := np.arange(max(self.depth, len(past) - LOOK_BACK), len(past))):
            errors = self.residuals(past, rows)[0]
            for output, noise in enumerate(self.noises):
                ahead = noise.ahead_under_load if loaded else noise.ahead
                table[first:, output] = ahead(errors[:, output], len(inputs))
        return table, np.arange(first, len(table))

    def by_parameters(self, table: Array, free: Array, reach: float = np.inf) -> Array:
        """Return the free rows' derivatives, with axes row, output and parameter."""
        outputs, n = self.net.n_outputs, len(self.parameters())
        _, slopes, partials = self._run(table, free, reach, True, n)
        propagate(self.taps, outputs, free, slopes, partials)
        return partials.reshape(len(table), outputs, -1)[free, :, :n]

    def by_inputs(self, table: Array, free: Array, shapes: Array) -> Array:
        """Return the derivatives of a run over the last rows: row, output, shape and input.

        A shape is a column that says how much of a change each row's input gets.
        """
        outputs, (steps, count) = self.net.n_outputs, shapes.shape
        inputs, slopes = table.shape[1] - outputs, self.run(table, free, slopes=True)[1]
        partials = np.zeros((len(table), outputs, pad(count * inputs)))
        for j in np.flatnonzero(self.wiring[:, COLUMN] >= outputs):
            column, lag = self.wiring[j]
            rows, mine = free[lag:], slice(column - outputs, count * inputs, inputs)
            partials[rows, :, mine] += slopes[rows, :, j, None] * shapes[: len(rows), None]
        n = len(table) * outputs
        flat = slopes.reshape(n, slopes.shape[2]), partials.reshape(n, partials.shape[2])
        propagate(self.taps, outputs, free, *flat)
        return partials[free, :, : count * inputs].reshape(steps, outputs, count, inputs)

    def figures(self, of: Callable[[Array, Array], Array], table: Array, with_errors: bool) -> Any:
        """Return a function of the wiring and the last row's slopes and, if asked, its standard
        errors by the delta method."""

        def now() -> Array:
            return of(self.wiring, self.residuals(table, np.array([len(table) - 1]))[1][0])

        values, point, errors = now(), self.parameters(), 0.0
        if not with_errors:
            return values
        if self.root is None:
            return values, values + np.inf
        kept = self.net.model.block.copy()
        try:
            for direction in self.root.T:
                self.set_parameters(point + NUDGE * direction)
                errors = np.hypot(errors, (now() - values) / NUDGE)
        finally:
            self.net.model.block[:] = kept
        return values, errors

    def _parts(self) -> tuple[Array, Array, Array]:
        model, d = self.net.model, self.net.n_inputs
        layer, m = model.layer, model.layer.n_units
        return model.weights[:, : d + 1 + m], layer.sharpness[:m], layer.relevance[:d]

    def parameters(self) -> Array:
        weights, *widths = self._parts()
        return np.concatenate([weights.ravel(), np.log(np.concatenate(widths).clip(1e-300))])

    def set_parameters(self, parameters: Array) -> None:
        weights, sharpness, relevance = self._parts()
        weights[:] = parameters[: weights.size].reshape(weights.shape)
        widths = np.exp(parameters[weights.size :].clip(max=30.0))
        sharpness[:], relevance[:] = widths[: len(sharpness)], widths[len(sharpness) :]
