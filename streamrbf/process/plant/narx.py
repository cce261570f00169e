"""The NARX model."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from river import base

from streamrbf.checks import check_whole
from streamrbf.estimators.base import by_share
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.settings import DEFAULT_MEMORY, SMALLEST_MEMORY, Settings
from streamrbf.network.state import STATUSES
from streamrbf.process.plant.analysis import Analysis
from streamrbf.process.plant.learning import learn_rows, predict_next
from streamrbf.process.plant.model import PlantModel
from streamrbf.process.plant.selection import WIDTH
from streamrbf.process.plant.signals import arranged, load_known, read_signals
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.frames import frame_like, series_like
from streamrbf.tables.lags import LagSpec
from streamrbf.tables.lags import input_lags as read_lags
from streamrbf.tables.lags import output_lags as read_output_lags
from streamrbf.tables.values import Row, number, read_row

LONE_OUTPUT = "y"
SNAPSHOT_GAP = 100  # The most rows between the snapshots that simulation starts from.


class NARX(Analysis, Persistent, base.Base):
    """Identifies a plant online, for simulation and model predictive control.

    y(t) = f(y(t-1), y(t-2), ..., u(t), u(t-1), ...), where f is a radial basis function network.
    It learns one step ahead from each row. For simulation and derivatives, a copy is fitted to
    free runs over the remembered rows, unless a linear model with a disturbance does as well.

    Parameters
    ----------
    output_lags
        A count (2 means t-1 and t-2), a sequence of lags, or a mapping from outputs to either.
        By default the order is found.
    input_lags
        Likewise, from t on (2 means t and t-1). `range(5, 9)` is a dead time of 5. By default
        dead times up to 2,000 are found, once the rows are twice as many.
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
        output_lags: LagSpec | None = None,
        input_lags: LagSpec | None = None,
        max_units: int = 48,
        memory: int = 5000,
        forgetting: float = 1.0,
    ) -> None:
        self.output_lags, self.input_lags = output_lags, input_lags
        self.max_units, self.memory, self.forgetting = max_units, memory, forgetting
        check_whole("memory", memory, SMALLEST_MEMORY, 10_000_000)
        rows = min(memory, DEFAULT_MEMORY["rls"])
        self._settings = Settings(max_units, width=WIDTH, memory=rows, forgetting=forgetting)
        self._lags = (
            None if output_lags is None else read_output_lags(output_lags, "output_lags"),
            None if input_lags is None else read_lags(input_lags, "input_lags"),
        )
        self._plant: PlantModel | None = None  # Until the first row names the signals.
        self._lone, self._paused = True, False  # Whether the output is a plain number.

    def _begin(
        self, outputs: list[Hashable] | None, inputs: list[Hashable], gap: int = SNAPSHOT_GAP
    ) -> PlantModel:
        names: list[Hashable] = [LONE_OUTPUT] if outputs is None else outputs
        model = PlantModel(self._settings, int(self.memory), gap, self._lags, names, inputs)
        self._plant, self._lone, model.plant.paused = model, outputs is None, self._paused
        return model

    @property
    def _model(self) -> PlantModel:
        if self._plant is None:
            raise ValueError("The model has learned nothing yet. Call learn_one or learn_many.")
        return self._plant

    def _shaped(self, outputs: Array, like: Any = None) -> Any:
        values = (outputs[:, 0] if self._lone else outputs).copy()
        if not hasattr(like, "columns"):
            return values
        return series_like(like, values) if self._lone else frame_like(like, self.outputs, values)

    def learn_one(self, y: Any, x: Row | None = None) -> None:
        """Take the next row: the output, or a dict of outputs, and the inputs that led up to it.

        A bad reading is None or NaN. A bad input is held, and a bad output predicted.
        """
        model, x = self._plant, {} if x is None else x
        several = not isinstance(y, float) and isinstance(y, Mapping)
        if model is None:
            number(0.0 if several else y, "The output")
            outputs = list(read_row(y, "Output")[0]) if several else None
            model = self._begin(outputs, list(read_row(x, "Input")[0]))
        if several:
            load_known(model.output_columns, y, "Output")
        else:
            model.row[0, : len(model.outputs)] = value = number(y, "The output")
            if len(model.outputs) > 1 and value == value:
                raise ValueError(f"y must be a dict of the outputs {model.outputs}.")
        load_known(model.input_columns, x, "Input")
        if learn_rows.quick(model.plant, model.network.net, model.row, model.out):
            model.review()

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
        model = self._plant
        if model is None:
            if output_names is None and outputs.shape[1] != 1:
                output_names = [f"{LONE_OUTPUT}{i}" for i in range(outputs.shape[1])]
            model = self._begin(output_names, input_names or list(range(inputs.shape[1])))
        outputs = arranged(output_names, outputs, model.outputs, "y")
        return model.learn(np.hstack([outputs, arranged(input_names, inputs, model.inputs, "X")]))

    def predict_one(self, x: Row | None = None) -> Any:
        """Return the next output, or a dict of them, if the inputs are x. Time stands still."""
        if (model := self._plant) is None:
            return 0.0
        load_known(model.input_columns, {} if x is None else x, "Input")
        model.plant.reading[: len(model.names)] = model.row[0]
        predict_next.quick(model.plant, model.network.net)
        values = model.network.net.prediction[: len(model.outputs)].tolist()
        return values[0] if self._lone else dict(zip(model.outputs, values, strict=True))

    def new_recording(self) -> None:
        """Mark a break: the next row does not follow on from the last."""
        if (model := self._plant) is not None:
            model.plant.age = model.plant.joined = 0

    def pause(self) -> None:
        """Stop learning. Rows still advance the state, and get a surprise."""
        self._set_paused(True)

    def resume(self) -> None:
        """Learn again."""
        self._set_paused(False)

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        if self._plant is not None:
            self._plant.plant.paused = paused

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def surprise(self) -> float:
        """The share of recent readings that were foreseen better than the latest, from 0 to 1."""
        return 0.0 if self._plant is None else self._plant.plant.surprise

    @property
    def status(self) -> str:
        """What became of the latest row. See `RBFRegressor.counts`."""
        return "skipped" if self._plant is None else self._plant.network.status

    @property
    def counts(self) -> dict[str, int]:
        """How many of the rows given to learn had each status."""
        return dict.fromkeys(STATUSES, 0) if self._plant is None else self._plant.network.counts

    def drivers(self) -> dict[Hashable, float]:
        """Return each signal's share of the blame for the latest reading, largest first."""
        return by_share(self._model.names, self._model.blame())

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        model = self._plant
        return 0 if model is None else model.network.net.model.layer.n_units

    def _facts(self) -> State:
        if (model := self._plant) is None:
            return {"paused": self._paused, "inputs": None}
        return {
            "paused": self._paused,
            "inputs": list(model.inputs),
            "outputs": None if self._lone else list(model.outputs),
            "wiring": model.wiring.tolist(),
            "window": model.window(),
            "spare rows": model.plant.spare_rows,
            "resolved": model.network.facts(),
        }

    def _records(self) -> dict[str, Any]:
        model = self._plant
        return {} if model is None else {"plant": model.plant, "network": model.network}

    def _reopen(self, facts: State) -> None:
        self._paused = bool(facts["paused"])
        if facts["inputs"] is not None:
            check_whole("The saved number of spare rows", facts["spare rows"], 1, 10**6)
            network = Network.reopened(self._settings, facts["resolved"])
            self._settings, outputs = network.settings, facts["outputs"]
            model = self._begin(outputs, list(facts["inputs"]), facts["spare rows"])
            wiring = facts["wiring"] or model.wiring.tolist()
            for column, lag in wiring:
                check_whole("A saved column", column, 0, len(model.names) - 1)
                check_whole("A saved lag", lag, int(column < len(model.outputs)), model.reach)
            model.wire(sorted({(column, lag) for column, lag in wiring}))
            self._window = np.array(facts["window"], dtype=float)
            if network.shape != model.network.shape:
                raise ValueError("The saved network does not match the saved names and lags.")

    def _resume(self, rebuild: bool) -> None:
        if self._plant is not None:
            self._plant.fill_window(vars(self).pop("_window"))
            self._plant.resume(rebuild)
