"""A NARX model's slopes as a state-space system."""

from typing import NamedTuple

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.process.plant.identification import Wire


class Matrices(NamedTuple):
    A: Array
    B: Array
    C: Array
    D: Array


class StateSpace(Matrices):
    """A, B, C and D in plant units, about the operating point `state` and `inputs`:

    s(t+1) = next_state + A (s(t) - state) + B (u(t) - inputs)
    y(t)   = outputs    + C (s(t) - state) + D (u(t) - inputs)
    """

    state: Array
    inputs: Array
    outputs: Array
    next_state: Array


def registers(wiring: Array) -> list[Wire]:
    """Return the column and lag that each state holds: every lag from 1 to a column's longest."""
    longest = dict(wiring.tolist())
    return [(column, lag) for column, most in longest.items() for lag in range(1, most + 1)]


def state_space(states: list[Wire], wiring: Array, slopes: Array, run: Array) -> StateSpace:
    """`slopes` has a row for each output and a column for each wire, at the run's last row."""
    outputs, n = len(slopes), len(states)
    present = [(column, 0) for column in range(outputs, run.shape[1])]
    place = {wire: index for index, wire in enumerate([*states, *present])}
    reading, update = np.zeros((outputs, len(place))), np.zeros((n, len(place)))
    reading[:, [place[column, lag] for column, lag in wiring.tolist()]] = slopes
    for row, (column, lag) in enumerate(states):
        if column < outputs and lag == 1:
            update[row] = reading[column]
        else:
            update[row, place[column, lag - 1]] = 1.0
    system = StateSpace(update[:, :n], update[:, n:], reading[:, :n], reading[:, n:])
    columns, lags = np.array(states, dtype=int).reshape(-1, 2).T
    system.state, system.next_state = run[-1 - lags, columns], run[-lags, columns]
    system.outputs, system.inputs = run[-1, :outputs], run[-1, outputs:]
    return system


def steady_gains(wiring: Array, slopes: Array, n_inputs: int, integrates: Array) -> Array:
    """At rest all lags of a column are equal: y = F y + G u, so dy/du = (I - F)⁻¹ G."""
    outputs = len(slopes)
    summed = slopes @ np.eye(outputs + n_inputs)[wiring[:, 0]] * ~integrates[:, None]
    gains = np.linalg.pinv(np.eye(outputs) - summed[:, :outputs], 0.0) @ summed[:, outputs:]
    return np.where(integrates[:, None], np.nan, gains)


def ramp_rates(wiring: Array, slopes: Array, n_inputs: int) -> Array:
    """Where A(1) = 0, a step in u makes y rise by B(1) / A'(1) a tick."""
    outputs, by_column = len(slopes), np.eye(len(slopes) + n_inputs)[wiring[:, 0]]
    pace = np.diag((slopes * wiring[:, 1]) @ by_column)
    return (slopes @ by_column)[:, outputs:] / np.where(pace, pace, np.nan)[:, None]
