"""What a NARX model answers without changing: free runs, derivatives and gains."""

import abc
import functools
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.checks import check_real, check_whole
from streamrbf.jit.vector import Array
from streamrbf.process.plant import excitation
from streamrbf.process.plant.identification import lags_by_column
from streamrbf.process.plant.linearization import (
    StateSpace,
    ramp_rates,
    registers,
    state_space,
    steady_gains,
)
from streamrbf.process.plant.model import PlantModel
from streamrbf.process.plant.refinement import Runs
from streamrbf.process.plant.signals import complete
from streamrbf.signals.doubt import LASTING
from streamrbf.tables.lags import lag_name
from streamrbf.tables.values import Row

SETTLING = 5000  # Ticks that a model is given to come to rest.
LARGEST_MATRIX = 50_000_000


class Analysis(abc.ABC):
    """A `state` is a table of the latest outputs and inputs, oldest first; by default the present.

    Before its first row the plant is taken to have been at rest, so one row is a steady state.
    From a longer one, noise is filtered out and a disturbance is carried on.
    """

    @property
    @abc.abstractmethod
    def _model(self) -> PlantModel: ...

    @abc.abstractmethod
    def _shaped(self, outputs: Array, like: Any = None) -> Any:
        """Return outputs as a column or a table, of the same kind as `like`."""

    @property
    def outputs(self) -> list[Hashable]:
        """The outputs' names, in the order of arrays. A plain number is called "y"."""
        return list(self._model.outputs)

    @property
    def inputs(self) -> list[Hashable]:
        """The inputs' names, in the order of arrays, which is that of the first row."""
        return list(self._model.inputs)

    @property
    def state(self) -> dict[Hashable, Array]:
        """The latest values of each output and input, oldest first, without the outputs' spikes."""
        model = self._model
        past = model.present(model.depth)
        if len(past) and model.has_learned:
            mended, held = model.without_spikes(past)
            past = mended if (held < LASTING).all() else past
        return dict(zip(model.names, past.T, strict=True))

    @property
    def state_names(self) -> list[Hashable]:
        """What each state of `linearize` holds, such as `y[t-1]`."""
        model = self._model
        return [lag_name(model.names[column], lag) for column, lag in registers(model.wiring)]

    @property
    def lags(self) -> dict[Hashable, list[int]]:
        """The lags in use, of each output and input."""
        model = self._model
        lags = lags_by_column(model.wiring, len(model.names))
        return dict(zip(model.names, lags.values(), strict=True))

    def _past(self, state: Any) -> Array:
        past = complete(self.state if state is None else state, self._model.names, "The state")
        if not len(past):
            raise ValueError("There is no state to start from. Learn a row, or pass a state.")
        return past

    def _planned(self, inputs: Any, state: Any) -> tuple[Array, Array]:
        inputs, past = complete(inputs, self._model.inputs, "inputs"), self._past(state)
        return self._model.simulator().planned(past, inputs)

    def _held(self, x: Row | None, past: Array, steps: int) -> tuple[Array, Array]:
        """Return a run that holds the inputs in x, and the others at their last values."""
        model = self._model
        held = dict(zip(model.inputs, past[-1, len(model.outputs) :], strict=True))
        if strangers := model.input_columns.strangers(x or {}):
            raise ValueError(f"{strangers} are not among the inputs {model.inputs}.")
        row = complete([{**held, **(x or {})}], model.inputs, "x")
        return model.simulator().planned(past, row.repeat(steps, axis=0))

    def _free_run(self, table: Array, free: Array) -> Array:
        simulator = self._model.simulator()
        outputs = simulator.run(table, free)[0][free]
        for row, output in np.argwhere(simulator.is_held(outputs))[:1]:
            warnings.warn(
                f"The run diverges: the model is unstable here. From row {row}, "
                f"{self.outputs[output]!r} is held at a bound.",
                stacklevel=4,
            )
        return outputs

    def simulate(self, inputs: Any, state: Any = None) -> Any:
        """Return the outputs of a free run, a row for each row of inputs.

        Inputs are a frame, a dict of columns, a list of dicts or an array. A run that diverges is
        held at 2.5 ranges from the outputs seen, with a warning.
        """
        return self._shaped(self._free_run(*self._planned(inputs, state)), inputs)

    def jacobian(self, inputs: Any, state: Any = None) -> Array:
        """Return the derivatives of `simulate`, with the axes tick, output, tick and input."""
        model, (table, free) = self._model, self._planned(inputs, state)
        _check_size(len(table) ** 2 * len(model.outputs) * len(model.inputs), "Use fewer rows.")
        self._free_run(table, free)  # For its warning.
        return model.simulator().by_inputs(table, free, np.eye(len(free)))

    def linearize(self, x: Row | None = None, state: Any = None) -> StateSpace:
        """Return A, B, C and D for the next tick, with the inputs at x or else as they are.

        The result's `state`, `inputs`, `outputs` and `next_state` are the operating point.
        """
        model, past = self._model, self._past(state)
        _check_size(len(states := registers(model.wiring)) ** 2, "Use shorter lags.")
        simulator, (table, free) = model.simulator(), self._held(x, past, 1)
        outputs, slopes = simulator.run(table, free, slopes=True)
        run = past[np.arange(len(past) - model.depth, len(past) + 1).clip(0, len(past) - 1)]
        run[-1] = np.r_[outputs[-1], table[-1, len(model.outputs) :]]
        return state_space(states, simulator.wiring, slopes[-1], run)

    def gains(self, x: Row | None = None, state: Any = None, with_errors: bool = False) -> Any:
        """Return d(output) / d(input), a row for each output, at rest with the inputs at x.

        `with_errors` adds their standard errors, as a second array. It warns of any input in
        `doubtful_inputs`. An output that integrates, or does not come to rest, has NaN.
        """
        model, simulator = self._model, self._model.simulator()
        n, integrates = len(model.outputs), simulator.integrates
        table, free = self._held(x, self._past(state), SETTLING + 10 * model.depth)
        table[free, :n] = 0.0
        table[:, :n], doubts = simulator.run(table, free)[0], self.doubtful_inputs()
        for name, reason in doubts.items():
            warnings.warn(f"Do not trust the gain of {name!r}: it {reason}.", stacklevel=3)
        for output in np.flatnonzero(integrates):
            message = f"{model.outputs[output]!r} integrates, so it has no gain. See ramp_rates."
            warnings.warn(message, stacklevel=3)
        scale = np.maximum(simulator.net.model.targets.scale[:n], np.ptp(table[:, :n], axis=0))
        moving = np.ptp(table[-100:, :n], axis=0) > 1e-3 * scale
        if ((moving | simulator.is_held(table[-1, :n])) & ~integrates).any():
            warnings.warn("The model does not come to rest here, so it has no gain.", stacklevel=3)
            integrates = np.ones(n, dtype=bool)
        gains = functools.partial(steady_gains, n_inputs=len(model.inputs), integrates=integrates)
        figures = simulator.figures(gains, table[-1 - simulator.depth :], with_errors)
        if with_errors and doubts:
            errors, hidden = figures[1], self._hidden_gains()
            for name, reason in doubts.items():
                i = model.inputs.index(name)
                # Moves in step with another signal can hide a gain of any size.
                open_by = hidden[:, i] if reason == excitation.STILL else np.inf
                errors[:, i] = np.hypot(errors[:, i], open_by)
        return figures

    def _hidden_gains(self) -> Array:
        """Return the gain by which each input alone would cause all that free runs leave open."""
        model, simulator = self._model, self._model.simulator()
        log = model.log(model.plant.snapshot_at)
        if not (spans := log.stretches(simulator.depth)):
            return np.full((len(model.outputs), len(model.inputs)), np.inf)
        n, scale = log.n_outputs, log.standardized()[2]
        unexplained = np.sqrt((Runs(simulator, log, spans).errors() ** 2).mean(axis=0))
        unexplained *= simulator.net.model.targets.scale[:n]
        return np.where(scale[n:], unexplained[:, None] / np.where(scale[n:], scale[n:], 1), np.inf)

    def ramp_rates(self, x: Row | None = None, state: Any = None, with_errors: bool = False) -> Any:
        """Return how much faster each output that integrates rises in a tick, per unit of input.

        The other outputs have NaN. The arguments are those of `gains`.
        """
        model, simulator = self._model, self._model.simulator()
        only = np.where(simulator.integrates, 1.0, np.nan)[:, None]

        def rates(wiring: Array, slopes: Array) -> Array:
            return only * ramp_rates(wiring, slopes, len(model.inputs))

        return simulator.figures(rates, self._held(x, self._past(state), 1)[0], with_errors)

    def step_response(
        self, name: Hashable, size: float, steps: int | None = None, state: Any = None
    ) -> Array:
        """Return what a step in one input adds to the outputs, against holding every input.

        By default it covers 50 ticks, or twice the longest lag.
        """
        model = self._model
        steps = max(50, 2 * model.depth) if steps is None else steps
        check_whole("steps", steps, 1, 10_000_000)
        check_real("size", size, -1e300, 1e300)
        if name not in model.inputs:
            raise ValueError(f"{name!r} is not among the inputs {model.inputs}.")
        table, free = self._held(None, self._past(state), steps)
        held = self._free_run(table, free)
        table[free, model.names.index(name)] += size
        return self._shaped(self._free_run(table, free) - held)

    def doubtful_inputs(self) -> dict[Hashable, str]:
        """Return each input whose gain the remembered rows cannot tell, with the reason."""
        model = self._model
        found = excitation.doubts(model.log(model.plant.logged), model.wiring)
        return {model.names[column]: reason for column, reason in found.items()}


def _check_size(numbers: int, way_out: str) -> None:
    if numbers > LARGEST_MATRIX:
        raise ValueError(
            f"The result would hold {numbers:,} numbers, and the limit is {LARGEST_MATRIX:,}. "
            + way_out
        )
