"""The last stage: the network, the profiles and inputs known ahead, weighed at each knot.

Each expert forecasts the change from the latest reading. Their weights minimize the absolute
error of forecasts that were really issued, by reweighted least squares with fading sums.
"""

from __future__ import annotations

import math

from streamrbf.core.calibration import BINS, bin_of, fade
from streamrbf.core.compiler import inlined, kernel
from streamrbf.core.forecasting.screening import bounds
from streamrbf.core.forecasting.state import (
    EXPERTS,
    HUGE,
    ISSUED,
    ORIGIN,
    TERMS_AHEAD,
    WIDTH,
    Forecaster,
)
from streamrbf.core.forecasting.window import seasonal
from streamrbf.core.linalg import fill
from streamrbf.core.vector import blocks, splat, where

SMOOTHING = 0.25  # Of inputs known ahead, to stand for a lagging response.
MEAN_RATE, SIZE_RATE, RECENT_RATE = 0.01, 0.005, 0.08
FADE_EVERY = 4  # Errors of neighboring forecasts overlap, so quantiles need a long memory.
TINY = 1e-150


@inlined
def own_experts(state: Forecaster) -> int:
    """Return how many experts come before those of the inputs known ahead."""
    return 2 + 2 * state.plan.n_profiles


@inlined
def expected_error(state: Forecaster, knot: int) -> float:
    """Return a knot's usual error, raised or lowered by how the latest forecasts have done."""
    blend = state.blend
    unrest = (blend.recent_error + TINY) / (blend.error_size[0] + TINY)
    return blend.error_size[knot] * math.sqrt(0.1 + 0.9 * unrest) + TINY


@inlined
def note_ahead(state: Forecaster) -> None:
    ahead = state.ahead
    for i in range(state.plan.n_ahead):
        ahead.previous[i] = ahead.value[i]
        if abs(state.inputs[i]) <= HUGE:
            if not ahead.seen[i]:
                ahead.previous[i] = ahead.smooth[i] = state.inputs[i]
            ahead.value[i] = state.inputs[i]
            ahead.seen[i] += 1.0
            ahead.mean[i] += max(MEAN_RATE, 1.0 / ahead.seen[i]) * (ahead.value[i] - ahead.mean[i])
        ahead.smooth[i] += SMOOTHING * (ahead.value[i] - ahead.smooth[i])


@inlined
def _slot(state: Forecaster, knot: int) -> int:
    """Return where a forecast waits, which is where the one that is due now has waited."""
    return int(state.plan.queue_start[knot]) + state.window.tick % int(state.plan.knots[knot])


@inlined
def skip_issue(state: Forecaster) -> None:
    for knot in range(state.plan.n_knots):
        state.blend.queue[ORIGIN, _slot(state, knot)] = math.nan


@kernel
def issue(state: Forecaster) -> None:
    """Queue each knot's forecast and experts, to be judged when the reading comes."""
    plan, window, ahead = state.plan, state.window, state.ahead
    queue, weights, own = state.blend.queue, state.blend.weights, own_experts(state)
    for knot in range(plan.n_knots):
        slot, network = _slot(state, knot), state.changes[knot]
        for j in range(plan.n_profiles):
            value = seasonal(state, j, int(plan.knots[knot]))
            queue[EXPERTS + 2 + 2 * j, slot] = value - window.expected[j]
            queue[EXPERTS + 3 + 2 * j, slot] = value - window.last
        if state.baseline:
            network += queue[EXPERTS + 2 * state.baseline, slot]
        queue[EXPERTS, slot] = network
        queue[EXPERTS + 1, slot] = window.levels[int(plan.knob[2])] - window.last
        issued = window.last
        for e in range(own):
            issued += weights[e, knot] * queue[EXPERTS + e, slot]
        queue[ORIGIN, slot], queue[ISSUED, slot] = window.last, issued
        queue[WIDTH, slot] = expected_error(state, knot)
        for i in range(plan.n_ahead):  # The half of each expert that is known now.
            e = EXPERTS + own + TERMS_AHEAD * i
            queue[e, slot] = queue[e + 1, slot] = -ahead.value[i]
            queue[e + 2, slot] = -ahead.smooth[i]
            queue[e + 3, slot] = ahead.value[i] - ahead.mean[i]


@kernel
def _collect(state: Forecaster, knot: int, slot: int) -> float:
    """Gather the experts of the forecast that is due, and return it."""
    blend, ahead, own = state.blend, state.ahead, own_experts(state)
    experts, issued = blend.experts, blend.queue[ISSUED, slot]
    for e in range(state.plan.n_experts):
        experts[e, knot] = blend.queue[EXPERTS + e, slot]
    for i in range(state.plan.n_ahead):
        e = own + TERMS_AHEAD * i
        experts[e, knot] += ahead.value[i]
        experts[e + 1, knot] += ahead.previous[i]
        experts[e + 2, knot] += ahead.smooth[i]
    for e in range(own, state.plan.n_experts):
        issued += blend.weights[e, knot] * experts[e, knot]
    low, high = bounds(state.screen)
    return min(max(issued, low), high)


@kernel
def surprise(state: Forecaster, error: float) -> float:
    """Return the share of recent errors one step ahead that were smaller, for their time."""
    histogram, square = state.blend.histogram, min(abs(error) / expected_error(state, 0), 1e9) ** 2
    own, below, mass = bin_of(square), 0.0, state.blend.increment + TINY
    for index in range(BINS):
        mass += histogram[0, index]
        below += histogram[0, index] if index < own else 0.0
    return (below + 0.5 * histogram[0, own] * (own > 0)) / mass


@inlined
def _calibrate(state: Forecaster, knot: int, error: float, width: float) -> None:
    blend = state.blend
    blend.judged[knot] += 1.0
    size, youth = blend.error_size[knot], 1.0 / blend.judged[knot]
    if size:
        blend.histogram[knot, bin_of(min(error / width, 1e9) ** 2)] += blend.increment
    blend.error_size[knot] += max(SIZE_RATE, min(3.0 * youth, 1.0)) * (error - size)
    if knot == 0:
        blend.recent_error += max(RECENT_RATE, youth) * (error - blend.recent_error)


@kernel
def _reweigh(state: Forecaster) -> None:
    """Add the outcomes to the normal equations, and take one Gauss-Seidel sweep on them."""
    blend, n, knob = state.blend, state.plan.n_experts, state.plan.knob
    gram, cross, weights, experts = blend.gram, blend.cross, blend.weights, blend.experts
    for k in blocks(state.plan.n_knots):
        keep, pair = where(blend.weight[k] > 0.0, 1.0 - knob[3], 1.0), 0
        for i in range(n):
            weighted = blend.weight[k] * experts[i, k]
            cross[i, k] = keep * cross[i, k] + weighted * blend.outcome[k]
            for j in range(i + 1):
                gram[pair, k] = keep * gram[pair, k] + weighted * experts[j, k]
                pair += 1
        # The fewer separate outcomes there have been, the harder weights are drawn to their start.
        doubt = knob[4] + knob[5] * (state.plan.knots[k] + 2.0) / (blend.judged[k] + 1.0)
        for i in range(n):
            row, others = i * (i + 1) // 2, splat(0.0)
            for j in range(i):
                others += gram[row + j, k] * weights[j, k]
            for j in range(i + 1, n):
                others += gram[j * (j + 1) // 2 + i, k] * weights[j, k]
            ridge = doubt * gram[row + i, k] + TINY
            start = knob[6] if i == 0 else 0.0
            weights[i, k] = (cross[i, k] - others + ridge * start) / (gram[row + i, k] + ridge)


@kernel
def judge(state: Forecaster, reading: float) -> None:
    """Learn from the forecasts that were issued for this tick."""
    blend, plan = state.blend, state.plan
    if state.screen.believed % FADE_EVERY == 0 or not blend.increment:
        blend.increment = fade(blend.histogram, blend.increment)
    fill(blend.weight, 0.0)
    for knot in range(plan.n_knots):
        slot = _slot(state, knot)
        outcome = reading - blend.queue[ORIGIN, slot]
        if outcome == outcome:
            error = abs(reading - _collect(state, knot, slot))
            if knot == 0:
                state.surprise = surprise(state, error)
            _calibrate(state, knot, error, blend.queue[WIDTH, slot])
            # Weights of 1 / |error| turn least squares into least absolute error.
            blend.outcome[knot] = outcome
            floor = plan.knob[7] * blend.error_size[knot] + plan.knob[8] * abs(
                blend.experts[0, knot]
            )
            blend.weight[knot] = 1.0 / (error + floor + TINY)
    _reweigh(state)
