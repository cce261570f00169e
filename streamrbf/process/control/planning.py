"""One tick's optimization: Gauss-Newton steps on a free run, each of them a quadratic program.

Maciejowski (2002), Predictive control with constraints:  min Σ ‖W (y - r)‖² + Σ ‖Λ Δu‖²
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from streamrbf.jit.vector import Array
from streamrbf.process.plant.simulator import Simulator

MOVE_COST = 0.01  # Of a move, as a share of the squared response to it over the horizon.
STEPS, HALVINGS = 3, 4
SETTLED = 0.01  # A step that lowers the cost by less than this share is the last.
SHORTEST, LONGEST, AFTER_DEAD_TIME = 10, 200, 30
RISEN = 0.9


@dataclass(frozen=True)
class Actuators:
    """The inputs that are moved, by their position among all inputs."""

    inputs: Array
    low: Array
    high: Array
    fastest: Array
    weights: Array

    def allowed(self, wanted: Array, last: Array) -> Array:
        """An input that is outside its limits comes back no faster than it may move."""
        return wanted.clip(self.low, self.high).clip(last - self.fastest, last + self.fastest)

    def binds(self, moves: Array, last: Array) -> bool:
        margin = 1e-6 * np.abs(moves - last) + 1e-9 * np.abs(moves)
        return any(
            (self.allowed(near, last) != near).any() for near in (moves - margin, moves + margin)
        )


def natural_horizon(simulator: Simulator, past: Array, moved: Array) -> int:
    """Return the ticks in which the responses mostly settle, or some past the longest lag."""
    outputs, length = simulator.net.n_outputs, simulator.depth + LONGEST
    run = simulator.planned(past[-1:], past[-1:, outputs:].repeat(length, axis=0))
    responses = np.abs(simulator.by_inputs(*run, np.ones((length, 1)))[:, :, 0, moved])
    settles = responses[-1] < 1.1 * responses[-length // 4] + 1e-300
    risen = (responses >= RISEN * responses.max(axis=0)).argmax(axis=0)
    ticks = np.where(settles, risen + 1, simulator.depth + AFTER_DEAD_TIME)
    return int(ticks.max(initial=SHORTEST))


def _ramps(horizon: int) -> Array:
    """Return a column for each free value. They are at ticks 0, 1, 2, 4..., with ramps between."""
    knots = np.r_[0, 2 ** np.arange(int(np.log2(max(horizon // 2, 1))) + 1)][:horizon]
    return np.transpose([np.interp(np.arange(horizon), knots, unit) for unit in np.eye(len(knots))])


def _bounded_step(slopes: Array, errors: Array, rows: Array, low: Array, high: Array) -> Array:
    """Minimize ‖slopes x + errors‖² where low ≤ rows x ≤ high, in variables that make it round."""
    rotation, upper = np.linalg.qr(slopes)
    best = -errors @ rotation
    size, inverse = np.linalg.norm(best) + 1e-12, np.linalg.inv(upper)
    best, rows = best / size, rows @ inverse * size
    if ((low <= rows @ best) & (rows @ best <= high)).all():
        return inverse @ best * size
    sides, room = np.vstack([rows, -rows]), np.r_[-low, high]
    sides, room = sides[np.isfinite(room)], room[np.isfinite(room)]
    norms = np.linalg.norm(sides, axis=1)
    limits = optimize.LinearConstraint(sides / norms[:, None], -room / norms)
    found = optimize.minimize(
        lambda x: (0.5 * (x - best) @ (x - best), x - best),
        np.zeros(len(best)),
        jac=True,
        method="SLSQP",
        constraints=limits,
        options={"ftol": 1e-12},
    )
    if not found.success:
        raise np.linalg.LinAlgError(found.message)
    return inverse @ found.x * size


def first_move(
    simulator: Simulator, table: Array, free: Array, goal: Array, weights: Array, by: Actuators
) -> Array:
    """Return the best inputs for the first row of a run that holds them. `goal` has a row a tick.

    Raises LinAlgError if there is no answer to be trusted.
    """
    columns, ramps = simulator.net.n_outputs + by.inputs, _ramps(len(free))
    last, n = table[free[0] - 1, columns], len(by.inputs)
    # The plan holds each free value less the last move, in a row for each.
    changes = np.diff(ramps, axis=0, prepend=0.0)
    plan = np.tile(by.allowed(last, last) - last, (ramps.shape[1], 1))
    low, high = np.minimum(by.low - last, plan[0]), np.maximum(by.high - last, plan[0])
    steps = np.unique(changes[changes.any(axis=1)].round(12), axis=0)
    rows = np.kron(np.vstack([np.eye(len(plan)), steps]), np.eye(n))
    lows = np.r_[np.tile(low, len(plan)), np.tile(-by.fastest, len(steps))]
    highs = np.r_[np.tile(high, len(plan)), np.tile(by.fastest, len(steps))]

    def misses(plan: Array) -> Array:
        table[free[:, None], columns] = last + ramps @ plan
        return ((simulator.run(table, free)[0][free] - goal) * weights).ravel()

    errors, damping = misses(plan), None
    for _ in range(STEPS):
        slopes = simulator.by_inputs(table, free, ramps)[..., by.inputs] * weights[:, None, None]
        if damping is None:
            responses = np.linalg.norm(slopes.sum(axis=2).reshape(-1, n), axis=0)
            if not responses.any():
                raise np.linalg.LinAlgError("The inputs have no effect here.")
            # An input without effect on these outputs stays where it is.
            costs = np.where(responses > 0.0, responses, responses.max()) * by.weights
            damping = np.kron(changes, np.diag(MOVE_COST**0.5 * costs))
        errors = np.r_[errors[: goal.size], damping @ plan.ravel()]
        cost, at = errors @ errors, rows @ plan.ravel()
        if not np.isfinite([cost, slopes.sum()]).all():
            raise np.linalg.LinAlgError("The run is not finite.")
        slopes = np.vstack([slopes.reshape(goal.size, -1), damping])
        step = _bounded_step(slopes, errors, rows, lows - at, highs - at).reshape(plan.shape)
        for trial in (plan + step / 2**k for k in range(HALVINGS)):
            errors = np.r_[misses(trial), damping @ trial.ravel()]
            if errors @ errors < cost:
                plan = trial
                break
        if not (simulator.net.model.layer.n_units and errors @ errors < (1.0 - SETTLED) * cost):
            break
    return by.allowed(last + plan[0], last)
