"""The controller."""

import copy
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from river import base

from streamrbf.checks import check_real, check_whole, read_range
from streamrbf.jit.vector import Array
from streamrbf.network.state import LARGEST
from streamrbf.process.control import trust
from streamrbf.process.control.planning import Actuators, first_move, natural_horizon
from streamrbf.process.plant.model import PlantModel
from streamrbf.process.plant.narx import LONE_OUTPUT, NARX
from streamrbf.process.plant.signals import complete
from streamrbf.saving.persistent import Persistent, State
from streamrbf.signals.doubt import LASTING
from streamrbf.tables.values import Row

STATUSES = ("ok", "limited", "untrusted", "blind", "stuck", "failed")
PATIENCE = 8
ByName = Mapping[Any, float] | None


class Controller(Persistent, base.Base):
    """Model predictive control on a `NARX` that you go on teaching, with no steady offset.

    It steers by the latest model whose gains were clear, so a quiet spell in closed loop costs
    nothing. Where it cannot trust the model, the readings or the solver, it holds the last move.

    Parameters
    ----------
    plant
        Give it each tick's outputs, and the inputs that were really applied, before `step`.
    limits
        The inputs to move, each with its lowest and highest value. The others are measured
        disturbances.
    move_limits
        The most that an input may change in a tick.
    weights
        Factors on the outputs' errors, which are otherwise counted in standard deviations.
    move_weights
        Factors on the cost of moving each input. Higher is calmer.
    horizon
        The ticks to look ahead. By default, those that the plant takes to settle.

    Examples
    --------
    >>> import random
    >>> draw, plant, level = random.Random(0), NARX(), 0.0
    >>> for _ in range(300):
    ...     valve = draw.uniform(0, 100)
    ...     level = 0.8 * level + 0.2 * valve + draw.gauss(0, 0.01)
    ...     plant.learn_one({"level": level}, {"valve": valve})
    >>> control = Controller(plant, limits={"valve": (0, 100)})
    >>> for _ in range(40):
    ...     moves = control.step({"level": 55.0})
    ...     level = 0.8 * level + 0.2 * moves["valve"] - 1.0  # A leak that the model never saw.
    ...     plant.learn_one({"level": level}, moves)
    >>> round(level), round(moves["valve"]), control.status
    (55, 60, 'ok')

    References
    ----------
    Muske and Badgwell (2002), Disturbance modeling for offset-free linear model predictive control.
    """

    def __init__(
        self,
        plant: NARX,
        limits: Mapping[Any, tuple[float | None, float | None]],
        move_limits: ByName = None,
        weights: ByName = None,
        move_weights: ByName = None,
        horizon: int | None = None,
    ) -> None:
        self.plant, self.limits, self.move_limits = plant, limits, move_limits
        self.weights, self.move_weights, self.horizon = weights, move_weights, horizon
        if not isinstance(plant, NARX):
            raise TypeError(f"plant must be a NARX model, not {plant!r:.60}.")
        if not (isinstance(limits, Mapping) and limits):
            raise ValueError('limits must name the inputs to move, as in {"valve": (0, 100)}.')
        self._ranges = np.array([read_range(limits[name], f"limits[{name!r}]") for name in limits])
        self._fastest = _by_name("move_limits", move_limits, list(limits), math.inf)
        self._calm = _by_name("move_weights", move_weights, list(limits), 1.0)
        if horizon is not None:
            check_whole("horizon", horizon, 1, 2000)
        self._trusted: NARX | None = None
        self._judged, self._horizon = -1, 0  # The plant's snapshot that was last looked at.
        self._age, self._unanswered = -1, 0  # Steps since the plant last had a row.
        self._status, self._counts = "untrusted", dict.fromkeys(STATUSES, 0)

    def step(self, setpoints: Any, x: Row | None = None) -> dict[Hashable, float]:
        """Return the inputs to apply on the next tick.

        `setpoints` has a value for each output that is to be controlled, or a sequence of those to
        come. A plain number is for a lone output. `x` gives disturbances that are known for the
        next tick. The rest are taken to stay as they are.
        """
        with self.plant._lock:
            model, names = self.plant._model, list(self.limits)
            if absent := [name for name in [*names, *(x or {})] if name not in model.inputs]:
                raise ValueError(f"{absent} are not among the plant's inputs {model.inputs}.")
            controlled, goal = _read_setpoints(setpoints, model.outputs)
            weights = controlled * _by_name("weights", self.weights, model.outputs, 1.0)
            moved = np.array([model.inputs.index(name) for name in names])
            by = Actuators(moved, self._ranges[:, 0], self._ranges[:, 1], self._fastest, self._calm)
            inputs = model.last_inputs(x or {})
            last = model.last_inputs({})[moved]
            if np.isnan(last).any():
                raise ValueError(
                    "There is no last move to start from. Teach the plant a row first."
                )
            self._unanswered = self._unanswered + 1 if model.plant.age == self._age else 0
            self._age = model.plant.age
            if self._unanswered >= PATIENCE:
                raise ValueError(
                    f"The plant model has had no row for {PATIENCE} steps. Teach "
                    "`controller.plant` each tick: a loaded or copied controller has its own."
                )
            self._adopt(model, moved)
            self._status, moves = self._moves(model, inputs, goal, weights, by)
        self._counts[self._status] += 1
        moves = by.allowed(last if moves is None else moves, last)
        return dict(zip(names, moves.tolist(), strict=True))

    def _adopt(self, model: PlantModel, moved: Array) -> None:
        if self._judged != model.plant.snapshot_at:
            self._judged = model.plant.snapshot_at
            if trust.is_sound(model, moved):
                self._trusted, self._horizon = copy.deepcopy(self.plant), 0
                self._trusted._model.refined = model.refined

    def _moves(
        self, model: PlantModel, inputs: Array, goal: Array, weights: Array, by: Actuators
    ) -> tuple[str, Array | None]:
        if self._trusted is None:
            return "untrusted", None
        simulator, n = self._trusted._model.simulator(), len(model.outputs)
        past, watched = model.present(simulator.depth), weights > 0.0
        if not len(past) or np.isnan(past).any():
            return "blind", None
        past, held = model.without_spikes(past)
        if (np.maximum(held, model.plant.missed[:n]) >= LASTING)[watched].any():
            return "blind", None
        still = (past[-2:, :n] == past[-1, :n]).all(axis=0) & (self._status == "stuck")
        if (still | trust.frozen(simulator, past))[watched].any():
            return "stuck", None
        self._horizon = self.horizon or self._horizon or natural_horizon(simulator, past, by.inputs)
        lags = simulator.wiring[np.isin(simulator.wiring[:, 0], n + by.inputs), 1]
        if len(lags) and self._horizon <= lags.min():
            raise ValueError(
                f"horizon={self.horizon} is within the dead time of {lags.min()} ticks."
            )
        ticks = np.arange(self._horizon)
        run = simulator.planned(past, np.tile(inputs, (len(ticks), 1)), loaded=True)
        goal = goal[ticks.clip(max=len(goal) - 1)]
        weights = weights * simulator.net.model.targets.inverse[:n]
        try:
            with np.errstate(all="ignore"):
                moves = first_move(simulator, *run, goal, weights, by)
        except np.linalg.LinAlgError:
            return "failed", None
        return "limited" if by.binds(moves, past[-1, n + by.inputs]) else "ok", moves

    @property
    def status(self) -> str:
        """How the latest moves came about. See `counts`."""
        return self._status

    @property
    def counts(self) -> dict[str, int]:
        """How many steps had each status: "ok", "limited" (a move is at a limit), or why it held.

        That is "untrusted" (no model has had clear gains), "blind" (an output has no good
        readings), "stuck" (one ignores the moves) or "failed" (the solver did).
        """
        return dict(self._counts)

    def _facts(self) -> State:
        return {
            "trusted model": self._trusted,
            "judged at": self._judged,
            "horizon": self._horizon,
            "steps without a row": [self._age, self._unanswered],
            "status": self._status,
            "counts": dict(self._counts),
        }

    def _reopen(self, facts: State) -> None:
        trusted = facts["trusted model"]
        if trusted is not None and not (
            isinstance(trusted, NARX) and trusted._model.names == self.plant._model.names
        ):
            raise ValueError("The saved trusted model does not match the saved plant.")
        check_whole("The saved horizon", facts["horizon"], 0, 1_000_000)
        self._trusted, self._judged, self._horizon = trusted, facts["judged at"], facts["horizon"]
        self._age, self._unanswered = map(int, facts["steps without a row"])
        self._status = STATUSES[STATUSES.index(facts["status"])]
        self._counts = {status: int(facts["counts"][status]) for status in STATUSES}


def _by_name(setting: str, given: ByName, names: list[Hashable], default: float) -> Array:
    if given is not None and not (isinstance(given, Mapping) and set(given) <= set(names)):
        raise ValueError(f"{setting} must be a dict for some of {names}, not {given!r:.60}.")
    for name, value in (given or {}).items():
        check_real(f"{setting}[{name!r}]", value, 1 / LARGEST, LARGEST)
    return np.array([(given or {}).get(name, default) for name in names], dtype=float)


def _read_setpoints(setpoints: Any, outputs: list[Hashable]) -> tuple[Array, Array]:
    """Return which outputs are controlled, and a row of setpoints for each coming tick."""
    if not isinstance(setpoints, Mapping):
        setpoints = {outputs[0] if len(outputs) == 1 else LONE_OUTPUT: setpoints}
    if not setpoints or not set(setpoints) <= set(outputs):
        raise ValueError(f"setpoints must be for some of {outputs}, not for {list(setpoints)}.")
    goal = complete(dict.fromkeys(outputs, 0.0) | dict(setpoints), outputs, "setpoints")
    if not len(goal):
        raise ValueError("setpoints holds no value.")
    return np.array([name in setpoints for name in outputs]), goal
