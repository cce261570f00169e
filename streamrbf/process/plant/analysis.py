"""What a NARX model answers without changing: free runs, derivatives and gains."""

import abc
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.checks import check_real, check_whole
from streamrbf.jit.vector import Array
from streamrbf.process.plant import excitation
from streamrbf.process.plant.linearization import StateSpace, registers, state_space, steady_gains
from streamrbf.process.plant.model import PlantModel
from streamrbf.process.plant.signals import complete
from streamrbf.tables.lags import lag_name
from streamrbf.tables.values import Row

SETTLING = 5000  # Ticks that a model is given to come to rest.
LARGEST_MATRIX = 50_000_000


class Analysis(abc.ABC):
    """A `state` is a table of the latest outputs and inputs, oldest first; by default the present.

    Before its first row the plant is taken to have been at rest, so one row is a steady state.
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
        """The latest values of each output and input, oldest first."""
        return dict(zip(self._model.names, self._model.window().T, strict=True))

    @property
    def state_names(self) -> list[Hashable]:
        """What each state of `linearize` holds, such as `y[t-1]`."""
        model = self._model
        return [lag_name(model.names[column], lag) for column, lag in registers(model.wiring)]

    def _past(self, state: Any) -> Array:
        model = self._model
        past = complete(model.window() if state is None else state, model.names, "The state")
        if not len(past):
            raise ValueError("There is no state to start from. Learn a row, or pass a state.")
        return past[np.arange(len(past) - max(model.depth, 1), len(past)).clip(0)]

    def _table(self, inputs: Array, past: Array) -> tuple[Array, Array]:
        """Return the table of a run, and its free rows."""
        table = np.zeros((len(past) + len(inputs), past.shape[1]))
        table[: len(past)], table[len(past) :, len(self._model.outputs) :] = past, inputs
        return table, np.arange(len(past), len(table))

    def _planned(self, inputs: Any, state: Any) -> tuple[Array, Array]:
        return self._table(complete(inputs, self._model.inputs, "inputs"), self._past(state))

    def _held(self, x: Row | None, state: Any, steps: int) -> tuple[Array, Array]:
        """Return a run that holds the inputs in x, and the others at their last values."""
        model, past = self._model, self._past(state)
        held = dict(zip(model.inputs, past[-1, len(model.outputs) :], strict=True))
        if strangers := model.input_columns.strangers(x or {}):
            raise ValueError(f"{strangers} are not among the inputs {model.inputs}.")
        row = complete([{**held, **(x or {})}], model.inputs, "x")
        return self._table(row.repeat(steps, axis=0), past)

    def simulate(self, inputs: Any, state: Any = None) -> Any:
        """Return the outputs of a free run, a row for each row of inputs.

        Inputs are a frame, a dict of columns, a list of dicts or an array. Outputs stay within 2.5
        ranges of those seen.
        """
        table, free = self._planned(inputs, state)
        return self._shaped(self._model.simulator().run(table, free)[0][free], inputs)

    def jacobian(self, inputs: Any, state: Any = None) -> Array:
        """Return the derivatives of `simulate`, with the axes tick, output, tick and input."""
        model, (table, free) = self._model, self._planned(inputs, state)
        _check_size(len(table) ** 2 * len(model.outputs) * len(model.inputs), "Use fewer rows.")
        return model.simulator().by_inputs(table, free)

    def linearize(self, x: Row | None = None, state: Any = None) -> StateSpace:
        """Return A, B, C and D for the next tick, with the inputs at x or else as they are."""
        model = self._model
        _check_size(len(registers(model.wiring)) ** 2, "Use shorter lags.")
        slopes = model.simulator().run(*self._held(x, state, 1), slopes=True)[1][-1]
        return state_space(model.wiring, slopes, len(model.inputs))

    def gains(self, x: Row | None = None, state: Any = None) -> Array:
        """Return d(output) / d(input), a row for each output, at rest with the inputs at x.

        It warns of any input in `doubtful_inputs`, and of a model that does not come to rest.
        """
        model = self._model
        table, free = self._held(x, state, SETTLING + 10 * model.depth)
        outputs, slopes = model.simulator().run(table, free, slopes=True)
        for name, reason in self.doubtful_inputs().items():
            warnings.warn(f"Do not trust the gain of {name!r}: it {reason}.", stacklevel=3)
        scale = model.plant.snapshot.targets.scale[: len(model.outputs)]
        bounded = ~slopes[-1].any(axis=1) & (scale > 0)
        if (bounded | (np.ptp(outputs[-100:], axis=0) > 1e-3 * scale)).any():
            warnings.warn("The model does not come to rest here, so it has no gain.", stacklevel=3)
            return np.full((len(model.outputs), len(model.inputs)), np.nan)
        return steady_gains(model.wiring, slopes[-1], len(model.inputs))

    def step_response(
        self, name: Hashable, size: float, steps: int = 50, state: Any = None
    ) -> Array:
        """Return what a step in one input adds to the outputs, against holding every input."""
        model = self._model
        check_whole("steps", steps, 1, 10_000_000)
        check_real("size", size, -1e300, 1e300)
        if name not in model.inputs:
            raise ValueError(f"{name!r} is not among the inputs {model.inputs}.")
        table, free = self._held(None, state, steps)
        held = model.simulator().run(table, free)[0]
        table[free, model.names.index(name)] += size
        return self._shaped((model.simulator().run(table, free)[0] - held)[free])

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
