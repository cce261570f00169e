"""Forecasts and their intervals at every step ahead. Nothing here changes the state."""

import math

from streamrbf.forecasting.blend import SMOOTHING, expected_error
from streamrbf.forecasting.experts import own_experts
from streamrbf.forecasting.screening import bounds
from streamrbf.forecasting.state import HUGE, TERMS_AHEAD, Forecaster
from streamrbf.forecasting.window import locate, read_profile, ready_profile
from streamrbf.jit.compiler import kernel
from streamrbf.jit.linalg import dot
from streamrbf.jit.vector import Array, blocks, total
from streamrbf.signals.calibration import quantile

FEWEST_JUDGED = 8.0


@kernel
def _add_input(state: Forecaster, i: int, future: Array, out: Array) -> None:
    plan, ahead, weights = state.plan, state.ahead, state.blend.weights
    value, smooth, e = (
        ahead.value[i],
        ahead.smooth[i],
        own_experts(plan.n_profiles) + TERMS_AHEAD * i,
    )
    for row in range(len(out)):
        previous = value
        if row < len(future) and abs(future[row, i]) <= HUGE:
            value = future[row, i]
        smooth += SMOOTHING * (value - smooth)
        for k in blocks(plan.n_knots):
            change = (
                weights[e, k] * (value - ahead.value[i])
                + weights[e + 1, k] * (previous - ahead.value[i])
                + weights[e + 2, k] * (smooth - ahead.smooth[i])
                + weights[e + 3, k] * (ahead.value[i] - ahead.mean[i])
            )
            out[row] += total(plan.interpolation[min(row, plan.horizon - 1), k] * change)


@kernel
def forecast(state: Forecaster, future: Array, out: Array) -> None:
    """Fill `out` from step 1 on. `future` has a row a step of the inputs known ahead, or fewer."""
    plan, window, blend = state.plan, state.window, state.blend
    last, shares, knots = window.last, plan.interpolation, plan.n_knots
    for row in range(len(out)):
        out[row] = last + dot(shares[min(row, plan.horizon - 1)], blend.offsets, knots)
    for j in range(plan.n_profiles):
        source = ready_profile(state, j)
        if source >= 0:
            slopes = blend.slopes[j + 1]
            position, stride, bins = locate(state, source, 1)
            for row in range(len(out)):
                shape = read_profile(state, source, position, bins) - last
                out[row] += shape * dot(shares[min(row, plan.horizon - 1)], slopes, knots)
                position += stride if position + stride < bins else stride - bins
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
def _half_widths(state: Forecaster, level: float, out: Array) -> None:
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


@kernel
def bounds_around(state: Forecaster, level: float, band: Array) -> None:
    """Put the lower and upper bounds under a row of forecasts."""
    _half_widths(state, level, band[2])
    for step in range(band.shape[1]):
        band[1, step], band[2, step] = band[0, step] - band[2, step], band[0, step] + band[2, step]
