"""A NARX model's slopes as a state-space system."""

from typing import NamedTuple

import numpy as np

from streamrbf.jit.vector import Array


class StateSpace(NamedTuple):
    """s(t+1) = A s(t) + B u(t) and y(t) = C s(t) + D u(t), for deviations in plant units."""

    A: Array
    B: Array
    C: Array
    D: Array


def registers(wiring: Array) -> list[tuple[int, int]]:
    """Return the column and lag that each state holds: every lag from 1 to a column's longest."""
    longest = dict(wiring.tolist())
    return [(column, lag) for column, most in longest.items() for lag in range(1, most + 1)]


def state_space(wiring: Array, slopes: Array, n_inputs: int) -> StateSpace:
    """`slopes` has a row for each output and a column for each wire."""
    outputs, states = len(slopes), registers(wiring)
    n, present = len(states), [(outputs + i, 0) for i in range(n_inputs)]
    place = {wire: index for index, wire in enumerate([*states, *present])}
    reading, update = np.zeros((outputs, len(place))), np.zeros((n, len(place)))
    reading[:, [place[column, lag] for column, lag in wiring.tolist()]] = slopes
    for row, (column, lag) in enumerate(states):
        if column < outputs and lag == 1:
            update[row] = reading[column]
        else:
            update[row, place[column, lag - 1]] = 1.0
    return StateSpace(update[:, :n], update[:, n:], reading[:, :n], reading[:, n:])


def steady_gains(wiring: Array, slopes: Array, n_inputs: int) -> Array:
    """At rest all lags of a column are equal: y = F y + G u, so dy/du = (I - F)⁻¹ G."""
    outputs = len(slopes)
    summed = slopes @ np.eye(outputs + n_inputs)[wiring[:, 0]]
    return np.linalg.solve(np.eye(outputs) - summed[:, :outputs], summed[:, outputs:])
