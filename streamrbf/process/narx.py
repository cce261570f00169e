"""The NARX model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from river import base

from streamrbf.core.process.plant.learning import predict_next
from streamrbf.core.vector import Array
from streamrbf.estimators.base import SMALLEST_MEMORY
from streamrbf.estimators.frames import frame_like, number, series_like
from streamrbf.lags import LagSpec, input_lags, output_lags
from streamrbf.persistent import Persistent, State
from streamrbf.process.analysis import Analysis
from streamrbf.process.plant_model import PlantModel
from streamrbf.process.plant_tables import arranged, read_signals
from streamrbf.process.readings import Row, checked_names, numbers_of
from streamrbf.settings import DEFAULT_MEMORY, Settings, check_whole

LONE_OUTPUT = "y"


@dataclass
class _Learned:
    model: PlantModel | None = None  # Until the first row names the signals.
    lone: bool = True  # Whether the output is a plain number.
    paused: bool = False


class NARX(Analysis, Persistent, base.Base):
    """Identifies a plant online, for simulation and model predictive control.

    y(t) = f(y(t-1), y(t-2), ..., u(t), u(t-1), ...), where f is a radial basis function network.
    It learns one step ahead from each row. For simulation and derivatives, a copy is fitted to
    free runs over the remembered rows.

    Parameters
    ----------
    output_lags
        A count (2 means t-1 and t-2), a sequence of lags, or a mapping from outputs to either.
    input_lags
        Likewise, from t on (2 means t and t-1). `range(5, 9)` is a dead time of 5.
    max_units
        The most radial units. With 0 the model is linear.
    memory
        How many rows are kept to fit free runs to.
    forgetting
        The weight of the past is multiplied by this at each row.

    Examples
    --------
    >>> import random
    >>> draw, plant, level = random.Random(0), NARX(output_lags=1, input_lags=1), 0.0
    >>> for _ in range(300):
    ...     flow = draw.random()
    ...     level = 0.5 * level + flow
    ...     plant.learn_one(level, {"flow": flow})
    >>> plant.simulate({"flow": [1, 1, 1]}, state={"y": 0, "flow": 0}).round(2).tolist()
    [1.0, 1.5, 1.75]
    >>> plant.gains().round(2).tolist()
    [[2.0]]

    References
    ----------
    Chen, Billings, Cowan and Grant (1990), Practical identification of NARMAX models using radial
    basis functions.
    """

    def __init__(
        self,
        output_lags: LagSpec = 4,
        input_lags: LagSpec = 4,
        max_units: int = 48,
        memory: int = 5000,
        forgetting: float = 1.0,
    ) -> None:
        self.output_lags, self.input_lags = output_lags, input_lags
        self.max_units, self.memory, self.forgetting = max_units, memory, forgetting
        self._blueprint()
        self._learned = _Learned()

    def _blueprint(self) -> tuple[Any, ...]:
        check_whole("memory", self.memory, SMALLEST_MEMORY, 10_000_000)
        rows = min(self.memory, DEFAULT_MEMORY["rls"])
        settings = Settings(max_units=self.max_units, memory=rows, forgetting=self.forgetting)
        lags = (
            output_lags(self.output_lags, "output_lags"),
            input_lags(self.input_lags, "input_lags"),
        )
        return settings, int(self.memory), lags

    def _begin(self, outputs: list[Hashable] | None, inputs: list[Hashable]) -> PlantModel:
        settings, memory, lags = self._blueprint()
        model = PlantModel(
            settings, memory, lags, [LONE_OUTPUT] if outputs is None else outputs, inputs
        )
        model.plant.paused = self.paused
        self._learned = _Learned(model, outputs is None, self.paused)
        return model

    @property
    def _model(self) -> PlantModel:
        if self._learned.model is None:
            raise ValueError("The model has learned nothing yet. Call learn_one or learn_many.")
        return self._learned.model

    def _shaped(self, outputs: Array, like: Any = None) -> Any:
        values = (outputs[:, 0] if self._learned.lone else outputs).copy()
        if not hasattr(like, "columns"):
            return values
        return (
            frame_like(like, self.outputs, values)
            if values.ndim == 2
            else series_like(like, values)
        )

    def learn_one(self, y: Any, x: Row | None = None) -> None:
        """Take the next row: the output, or a dict of outputs, and the inputs that led up to it.

        A bad reading is None or NaN. A bad input is held, and a bad output predicted.
        """
        model, x = self._learned.model, {} if x is None else x
        several = not isinstance(y, float) and isinstance(y, Mapping)
        if model is None:
            number(0.0 if several else y, "The output")
            model = self._begin(
                list(numbers_of(y, "Output")) if several else None, list(numbers_of(x))
            )
        if several:
            model.output_columns.load_known(y, "Output")
        else:
            model.row[0, : len(model.outputs)] = value = number(y, "The output")
            if len(model.outputs) > 1 and value == value:
                raise ValueError(f"y must be a dict of the outputs {model.outputs}.")
        model.input_columns.load_known(x, "Input")
        model.learn_row()

    def learn_many(self, y: Any, X: Any = None) -> None:
        """Learn rows in order, just as `learn_one` would. `y` is a column or a table."""
        self._run(y, X)

    def run(self, y: Any, X: Any = None) -> tuple[Any, Any]:
        """Learn rows in order. Return their predictions one step ahead, and their surprises."""
        out = self._run(y, X)
        return self._shaped(out[:, :-1], X), series_like(X, out[:, -1].copy())

    def _run(self, y: Any, X: Any) -> Array:
        output_names, outputs = read_signals(y, "y")
        input_names, inputs = (None, outputs[:, :0]) if X is None else read_signals(X, "X")
        if len(outputs) != len(inputs):
            raise ValueError(f"y has {len(outputs):,} rows, but X has {len(inputs):,}.")
        model = self._learned.model
        if model is None:
            if output_names is None and outputs.shape[1] != 1:
                output_names = [f"{LONE_OUTPUT}{i}" for i in range(outputs.shape[1])]
            model = self._begin(output_names, input_names or list(range(inputs.shape[1])))
        outputs = arranged(output_names, outputs, model.outputs, "y")
        return model.learn(np.hstack([outputs, arranged(input_names, inputs, model.inputs, "X")]))

    def predict_one(self, x: Row | None = None) -> Any:
        """Return the next output, or a dict of them, if the inputs are x. Time stands still."""
        if (model := self._learned.model) is None:
            return 0.0
        model.input_columns.load_known({} if x is None else x, "Input")
        model.plant.reading[: len(model.names)] = model.row[0]
        predict_next(model.plant, model.network.net, model.wiring)
        values = model.network.net.prediction[: len(model.outputs)].tolist()
        return values[0] if self._learned.lone else dict(zip(model.outputs, values, strict=True))

    def new_recording(self) -> None:
        """Mark a break: the next row does not follow on from the last."""
        if (model := self._learned.model) is not None:
            model.plant.age = model.plant.joined = 0

    def pause(self) -> None:
        """Stop learning. Rows still advance the state, and get a surprise."""
        self._set_paused(True)

    def resume(self) -> None:
        """Learn again."""
        self._set_paused(False)

    def _set_paused(self, paused: bool) -> None:
        self._learned.paused = paused
        if self._learned.model is not None:
            self._learned.model.plant.paused = paused

    @property
    def paused(self) -> bool:
        return self._learned.paused

    @property
    def surprise(self) -> float:
        """The share of recent readings that were foreseen better than the latest, from 0 to 1."""
        return 0.0 if self._learned.model is None else self._learned.model.plant.surprise

    def drivers(self) -> dict[Hashable, float]:
        """Return each signal's share of the blame for the latest reading, largest first."""
        blame = self._model.blame().clip(0.0)
        shares = zip(self._model.names, (blame / (blame.sum() or 1.0)).tolist(), strict=True)
        return dict(sorted(shares, key=lambda share: -share[1]))

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        model = self._learned.model
        return 0 if model is None else model.network.net.model.layer.n_units

    def _state(self) -> State:
        model = self._learned.model
        return {"lone": self._learned.lone, "paused": self.paused, "model": model and model.state()}

    def _restore(self, state: State) -> None:
        if not (isinstance(state["lone"], bool) and isinstance(state["paused"], bool)):
            raise ValueError("The saved switches are not True or False.")
        if (saved := state["model"]) is not None:
            outputs = None if state["lone"] else checked_names(saved["outputs"])
            self._begin(outputs, checked_names(saved["inputs"])).restore(saved)
        self._set_paused(state["paused"])
