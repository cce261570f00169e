"""The forecast and the band's widths at any step from the origin. Nothing here learns."""

import math

from streamrbf.forecasting.context import least_miss
from streamrbf.forecasting.experts import (
    COURSES,
    N_COURSES,
    N_EXPERTS,
    N_SPREADS,
    SPREADS,
    look_ahead,
    spreads,
)
from streamrbf.forecasting.profiles import noise_bin
from streamrbf.forecasting.state import STEADY, TINY, Forecaster
from streamrbf.forecasting.units import correction
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.vector import LANES, Array, block, splat, total


@kernel
def mix(state: Forecaster) -> None:
    """At a new origin, weigh the experts at each knot, and sum those that share a course."""
    mixture, k = state.mixture, block(0)
    for knot in range(state.plan.n_knots):
        sums = splat(0.0)
        for row in range(N_EXPERTS):
            sums = sums + mixture.weights[knot, block(LANES * row)] * mixture.experts[row, k]
            if row + 1 == N_EXPERTS or COURSES[row + 1] != COURSES[row]:
                mixture.courses[knot, block(LANES * COURSES[row])], sums = sums, splat(0.0)
        bias = state.calibration.bias[knot] * least_miss(state.lessons.misses[knot])
        mixture.corrections[knot] = correction(state, knot) + bias


@inlined
def between(state: Forecaster, step: float) -> tuple[int, float]:
    """Return the knot before a step, and how far it is toward the next. The last one holds."""
    knots, knot = state.plan.knots, 0
    while knot + 2 < state.plan.n_knots and knots[knot + 1] < step:
        knot += 1
    return knot, min(max((step - knots[knot]) / (knots[knot + 1] - knots[knot]), 0.0), 1.0)


@inlined
def change_at(state: Forecaster, step: float, ahead: Array) -> tuple[float, float]:
    """Return the signal's change by a step, and the phase of the day. This fills in `ahead`."""
    mixture = state.mixture
    knot, share = between(state, step)
    phase = look_ahead(state, step, ahead)
    near = far = splat(0.0)
    for course in range(N_COURSES):
        near = near + mixture.courses[knot, block(LANES * course)] * ahead[course, block(0)]
        far = far + mixture.courses[knot + 1, block(LANES * course)] * ahead[course, block(0)]
    before, after = mixture.corrections[knot], mixture.corrections[knot + 1]
    change = total(near + share * (far - near)) + before + share * (after - before)
    return change if abs(change) < 1e200 else 0.0, phase


@inlined
def _width(state: Forecaster, knot: int, side: int, ahead: Array) -> float:
    mixture, first = state.mixture, side * N_SPREADS
    sizes = mixture.widths[knot, block(first)] * ahead[SPREADS, block(0)]
    sizes = sizes + mixture.widths[knot, block(first + LANES)] * ahead[SPREADS + 1, block(0)]
    stretch = 1.0 + state.calibration.stretch[side, knot]
    return (total(sizes) + mixture.margins[side, knot]) * stretch


@inlined
def _widths(state: Forecaster, knot: int, ahead: Array) -> tuple[float, float]:
    return _width(state, knot, 0, ahead), _width(state, knot, 1, ahead)


@kernel
def band_at(state: Forecaster, step: float, ahead: Array) -> tuple[float, float, float]:
    """Return the change by a step, and how far the 10% and 90% quantiles are from it."""
    (change, phase), (knot, share) = change_at(state, step, ahead), between(state, step)
    spreads(state, phase, change, ahead)
    near, far = _widths(state, knot, ahead), _widths(state, knot + 1, ahead)
    below = (1.0 - share) * near[0] + share * far[0]
    above = (1.0 - share) * near[1] + share * far[1]
    knots, last, growth = state.plan.knots, state.plan.n_knots - 1, 1.0
    if step > knots[last]:  # It goes on growing by the power of the step that it has shown.
        midway = _widths(state, last // 2, ahead)
        grown = (below + above + TINY) / (midway[0] + midway[1] + TINY)
        power = math.log(grown) / math.log(knots[last] / knots[last // 2])
        growth = (step / knots[last]) ** min(max(power, 0.1), 1.0)
    if state.profiles.seen[STEADY]:
        growth *= 1.0 + state.calibration.by_phase[noise_bin(state, phase)]
    return change, below * growth, above * growth
