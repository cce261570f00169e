"""Forecasts and their intervals at every step ahead. Nothing here changes the state."""

from __future__ import annotations

import math

from streamrbf.core.calibration import quantile
from streamrbf.core.compiler import inlined, kernel
from streamrbf.core.forecasting.blend import SMOOTHING, expected_error, own_experts
from streamrbf.core.forecasting.screening import bounds
from streamrbf.core.forecasting.state import HUGE, TERMS_AHEAD, Forecaster, Plan
from streamrbf.core.forecasting.window import seasonal
from streamrbf.core.vector import Array

FEWEST_JUDGED = 8.0


@inlined
def _between(plan: Plan, left: int, step: int) -> tuple[int, int, float]:
    """Return the knots around a step, searching from `left`, and its share of the way."""
    while left + 1 < plan.n_knots and plan.knots[left + 1] <= step:
        left += 1
    if left + 1 == plan.n_knots:
        return left, left, 0.0
    return left, left + 1, (step - plan.knots[left]) / (plan.knots[left + 1] - plan.knots[left])


@inlined
def _mix(values: Array, left: int, right: int, share: float) -> float:
    return values[left] + share * (values[right] - values[left])


@kernel
def _add_input(state: Forecaster, i: int, future: Array, out: Array) -> None:
    ahead, weights, e = state.ahead, state.blend.weights, own_experts(state) + TERMS_AHEAD * i
    value, smooth, left = ahead.value[i], ahead.smooth[i], 0
    for row in range(len(out)):
        left, right, share = _between(state.plan, left, row + 1)
        previous = value
        if row < len(future) and abs(future[row, i]) <= HUGE:
            value = future[row, i]
        smooth += SMOOTHING * (value - smooth)
        out[row] += (
            _mix(weights[e], left, right, share) * (value - ahead.value[i])
            + _mix(weights[e + 1], left, right, share) * (previous - ahead.value[i])
            + _mix(weights[e + 2], left, right, share) * (smooth - ahead.smooth[i])
            + _mix(weights[e + 3], left, right, share) * (ahead.value[i] - ahead.mean[i])
        )


@kernel
def forecast(state: Forecaster, future: Array, out: Array) -> None:
    """Fill `out` from step 1 on. `future` has a row a step of the inputs known ahead, or fewer."""
    plan, window, weights, left = state.plan, state.window, state.blend.weights, 0
    level = window.levels[int(plan.knob[2])] - window.last
    for row in range(len(out)):
        left, right, share = _between(plan, left, row + 1)
        network = _mix(state.changes, left, right, share)
        change = _mix(weights[1], left, right, share) * level
        for j in range(plan.n_profiles):
            value = seasonal(state, j, row + 1)
            change += _mix(weights[2 + 2 * j], left, right, share) * (value - window.expected[j])
            change += _mix(weights[3 + 2 * j], left, right, share) * (value - window.last)
            if j + 1 == state.baseline:
                network += value - window.expected[j]
        out[row] = window.last + change + _mix(weights[0], left, right, share) * network
    for i in range(plan.n_ahead):
        _add_input(state, i, future, out)
    low, high = bounds(state.screen)
    for row in range(len(out)):
        out[row] = min(max(out[row], low), high) if out[row] == out[row] else window.last


@kernel
def _half_width(state: Forecaster, knot: int, level: float) -> float:
    """A knot with too few outcomes borrows from an earlier one, as a random walk would."""
    blend, knots, source = state.blend, state.plan.knots, knot
    while source and blend.judged[source] < FEWEST_JUDGED + knots[source]:
        source -= 1
    ratio = quantile(blend.histogram[source], blend.increment, level)
    return ratio * expected_error(state, source) * math.sqrt(knots[knot] / knots[source])


@kernel
def half_widths(state: Forecaster, level: float, out: Array) -> None:
    """Fill `out` with how far the reading may be from each step's forecast."""
    plan, row = state.plan, 0
    if state.blend.judged[0] < 2.0:
        for row in range(len(out)):
            out[row] = math.inf
        return
    near, reached = 0.0, 0.0
    for knot in range(plan.n_knots):
        far, step = _half_width(state, knot, level), plan.knots[knot]
        while row < min(len(out), int(step)):
            out[row] = near + (far - near) * (row + 1 - reached) / (step - reached)
            row += 1
        near, reached = far, step
    for beyond in range(row, len(out)):
        out[beyond] = near * math.sqrt((beyond + 1) / reached)
