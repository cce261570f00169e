"""The last stage: the network, the profiles and inputs known ahead, weighed at each knot.

Each expert forecasts the change from the latest reading. Their weights minimize the absolute
error of forecasts that were really issued, by reweighted least squares with fading sums.

Bates and Granger (1969), The combination of forecasts:  ŷ = y + Σ weight · expert
"""

import math

from streamrbf.forecasting.experts import PLAIN_EXPERTS, TINY, own_experts
from streamrbf.forecasting.screening import bounds
from streamrbf.forecasting.state import (
    EXPERTS,
    HUGE,
    ISSUED,
    LASTING,
    ORIGIN,
    TERMS_AHEAD,
    WIDTH,
    Forecaster,
)
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import fill
from streamrbf.jit.vector import Vector, blocks, maximum, minimum, splat, sqrt, where
from streamrbf.signals.calibration import bin_of, fade, rank

SMOOTHING = 0.25  # Of inputs known ahead, to stand for a lagging response.
MEAN_RATE, SIZE_RATE, RECENT_RATE = 0.01, 0.005, 0.08
FADING = 2e-4
NETWORK_START = 0.8
LASSO = 0.07  # In standard deviations of the evidence that chance would give.
RIDGE, EARLY_RIDGE = 3e-4, 0.2
SHARED_RIDGE = 0.03  # Restrains an expert that has so far had next to nothing to say.
SILENT = 0.1
GLITCH = 50.0  # An input this many ranges outside its range is doubted.
HEAVIEST = 6.0  # No expert in the series' own units weighs more.
FADE_EVERY = 4  # Errors of neighboring forecasts overlap, so quantiles need a long memory.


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
        value, span = state.inputs[i], ahead.high[i] - ahead.low[i]
        far = max(ahead.low[i] - value, value - ahead.high[i]) > GLITCH * span > 0.0
        ahead.doubted[i] = ahead.doubted[i] + 1.0 if far else 0.0
        if abs(value) <= HUGE and not 0.0 < ahead.doubted[i] < LASTING:
            if not ahead.seen[i]:
                ahead.previous[i] = ahead.smooth[i] = ahead.low[i] = ahead.high[i] = value
            ahead.low[i], ahead.high[i] = min(ahead.low[i], value), max(ahead.high[i], value)
            ahead.value[i] = value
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
    queue, weights, own = state.blend.queue, state.blend.weights, own_experts(state.plan.n_profiles)
    for knot in range(plan.n_knots):
        slot, issued = _slot(state, knot), window.last
        for e in range(own):
            queue[EXPERTS + e, slot] = state.blend.experts[e, knot]
            issued += weights[e, knot] * state.blend.experts[e, knot]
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
    blend, ahead, own = state.blend, state.ahead, own_experts(state.plan.n_profiles)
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
    square = min(abs(error) / expected_error(state, 0), 1e9) ** 2
    return rank(state.blend.histogram[0], state.blend.increment, bin_of(square))


@inlined
def _calibrate(state: Forecaster, knot: int, error: float, width: float) -> None:
    blend = state.blend
    blend.judged[knot] += 1.0
    blend.fitted[knot] += 1.0
    size, youth = blend.error_size[knot], 1.0 / blend.judged[knot]
    if size:
        blend.histogram[knot, bin_of(min(error / width, 1e9) ** 2)] += blend.increment
    blend.error_size[knot] += max(SIZE_RATE, min(3.0 * youth, 1.0)) * (error - size)
    if knot == 0:
        blend.recent_error += max(RECENT_RATE, youth) * (error - blend.recent_error)


@inlined
def _start(state: Forecaster, expert: int) -> float:
    """Return a weight before any evidence: the network's, and the rest for the baseline."""
    if expert == 0:
        return NETWORK_START
    is_baseline = state.baseline > 0 and expert == PLAIN_EXPERTS + 2 * (state.baseline - 1)
    return 1.0 - NETWORK_START if is_baseline else 0.0


@kernel
def restart_blend(state: Forecaster) -> None:
    blend = state.blend
    for pair in range(len(blend.gram)):
        fill(blend.gram[pair], 0.0)
    for expert in range(state.plan.n_experts):
        fill(blend.cross[expert], 0.0)
        fill(blend.weights[expert], _start(state, expert))
    fill(blend.fitted, 0.0)


@inlined
def _borrow_weights(state: Forecaster) -> None:
    """Give an expert that is nearly silent at a knot its weight at the knot before.

    A whole period ahead a profile foresees no change, so any weight fits there. But the steps
    between the knots use that weight too.
    """
    gram, weights = state.blend.gram, state.blend.weights
    for i in range(own_experts(state.plan.n_profiles)):
        diagonal = i * (i + 3) // 2
        for knot in range(1, state.plan.n_knots):
            if gram[diagonal, knot] < SILENT * gram[diagonal, knot - 1]:
                weights[i, knot] = weights[i, knot - 1]


@inlined
def _within(values: Vector, limit: Vector) -> Vector:
    return minimum(maximum(values, -1.0 * limit), limit)


@kernel
def _reweigh(state: Forecaster) -> None:
    """Add the outcomes to the normal equations, and take one Gauss-Seidel sweep on them."""
    blend, n = state.blend, state.plan.n_experts
    own = own_experts(state.plan.n_profiles)
    gram, cross, weights, experts = blend.gram, blend.cross, blend.weights, blend.experts
    for k in blocks(state.plan.n_knots):
        # The first forecasts, made before much was known, are forgotten sooner.
        fading = maximum(1.0 / (blend.fitted[k] + 2.0), FADING)
        keep, pair = where(blend.weight[k] > 0.0, 1.0 - fading, 1.0), 0
        for i in range(n):
            weighted = blend.weight[k] * experts[i, k]
            cross[i, k] = keep * cross[i, k] + weighted * blend.outcome[k]
            for j in range(i + 1):
                gram[pair, k] = keep * gram[pair, k] + weighted * experts[j, k]
                pair += 1
        typical, overlap = splat(0.0), state.plan.knots[k] + 2.0
        for i in range(own):
            typical += gram[i * (i + 3) // 2, k] * (1.0 / own)
        youth = EARLY_RIDGE * overlap / (blend.fitted[k] + 1.0)
        for i in range(n):
            row, others = i * (i + 1) // 2, splat(0.0)
            for j in range(i):
                others += gram[row + j, k] * weights[j, k]
            for j in range(i + 1, n):
                others += gram[j * (j + 1) // 2 + i, k] * weights[j, k]
            # A weight leaves its start by the evidence beyond chance, as in the lasso.
            power, start = gram[row + i, k], _start(state, i)
            evidence = cross[i, k] - others - start * power
            chance = LASSO * sqrt(overlap * power) * sqrt(blend.error_size[k])
            evidence -= _within(evidence, chance)
            if i < own:
                ridge = RIDGE * power + youth * (power + SHARED_RIDGE * typical)
                weights[i, k] = _within(start + evidence / (power + ridge + TINY), splat(HEAVIEST))
            else:
                weights[i, k] = evidence / (power * (1.0 + RIDGE + youth) + TINY)


@kernel
def judge(state: Forecaster, reading: float) -> None:
    """Learn from the forecasts that were issued for this tick."""
    blend, plan = state.blend, state.plan
    if state.screen.believed % FADE_EVERY == 0 or not blend.increment:
        blend.increment = fade(blend.histogram, blend.increment)
    blend.increment *= 1.0 + 2.0 / (blend.judged[0] + 20.0)  # The first errors are soon outweighed.
    fill(blend.weight, 0.0)
    for knot in range(plan.n_knots):
        slot = _slot(state, knot)
        outcome = reading - blend.queue[ORIGIN, slot]
        if outcome == outcome:
            error = abs(reading - _collect(state, knot, slot))
            if knot == 0:
                state.surprise = surprise(state, error)
            _calibrate(state, knot, error, blend.queue[WIDTH, slot])
            blend.outcome[knot] = outcome
            # Weights of 1 / |error| turn least squares into least absolute error. The floor keeps
            # a lucky hit, above all of a bold forecast, from outweighing the rest.
            floor = 0.2 * blend.error_size[knot] + 0.3 * abs(blend.experts[0, knot])
            blend.weight[knot] = 1.0 / (error + floor + TINY)
    _reweigh(state)
    _borrow_weights(state)
