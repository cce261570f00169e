"""A network wired to its own outputs."""

from dataclasses import dataclass

import numpy as np

from streamrbf.jit.record import pad
from streamrbf.jit.vector import Array
from streamrbf.network.state import Net
from streamrbf.process.plant.free_run import propagate, run_free
from streamrbf.signals.ring import COLUMN, LAG


@dataclass(frozen=True)
class Simulator:
    """Tables are as in `free_run`. `free` lists the rows to simulate, none of the first `depth`."""

    net: Net
    wiring: Array

    @property
    def depth(self) -> int:
        return int(self.wiring[:, LAG].max(initial=0))

    def run(self, table: Array, free: Array, slopes: bool = False) -> tuple[Array, Array]:
        """Return every row's outputs and, if asked, their one-step slopes by the wired inputs."""
        outputs, slope, _ = self._run(table, free, len(self.wiring) if slopes else 0, 0)
        return outputs, slope.reshape(*outputs.shape, slope.shape[1])

    def _run(self, table: Array, free: Array, n_slopes: int, n_partials: int) -> tuple[Array, ...]:
        table, n = np.array(table, order="C"), len(table) * self.net.n_outputs
        slopes, partials = np.zeros((n, n_slopes)), np.zeros((n, pad(n_partials)))
        run_free(self.net, self.wiring.T.copy(), table, free, slopes, partials)
        return table[:, : self.net.n_outputs], slopes, partials

    def by_parameters(self, table: Array, free: Array) -> Array:
        """Return the free rows' derivatives, with axes row, output and parameter."""
        outputs, n = self.net.n_outputs, len(self.parameters())
        _, slopes, partials = self._run(table, free, len(self.wiring), n)
        propagate(self.wiring.T.copy(), outputs, free, slopes, partials)
        return partials.reshape(len(table), outputs, -1)[free, :, :n]

    def by_inputs(self, table: Array, free: Array) -> Array:
        """Return the derivatives of a run over the last rows: row, output, row and input."""
        outputs, steps = self.net.n_outputs, len(free)
        inputs, first = table.shape[1] - outputs, len(table) - steps
        slopes = self.run(table, free, slopes=True)[1]
        partials = np.zeros((len(table), outputs, pad(steps * inputs)))
        for j in np.flatnonzero(self.wiring[:, COLUMN] >= outputs):
            column, lag = self.wiring[j]
            rows = free[lag:]
            partials[rows, :, (rows - lag - first) * inputs + column - outputs] = slopes[rows, :, j]
        n = len(table) * outputs
        flat = slopes.reshape(n, slopes.shape[2]), partials.reshape(n, partials.shape[2])
        propagate(self.wiring.T.copy(), outputs, free, *flat)
        return partials[first:, :, : steps * inputs].reshape(steps, outputs, steps, inputs)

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
