"""The chance of passing a limit by a step: from simulated paths, checked against precedents."""

import math

import numpy as np

from streamrbf.forecasting.calibration import FIRST, LAST, LONG, unlikeness, volatility
from streamrbf.forecasting.distribution import quantiles
from streamrbf.forecasting.precedents import COUNT, STRAYED, follow_precedents, toward_precedents
from streamrbf.forecasting.state import ANGLE, TINY, Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import exp, lanes
from streamrbf.jit.linalg import zero_row
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import Array, block, blocks, splat, total, where

SCORES = np.sinh(np.linspace(-3.0, 3.0, 41))
MEDIAN = len(SCORES) // 2
NODES = np.array([-1.534, -0.887, -0.489, -0.157, 0.157, 0.489, 0.887, 1.534]) * 1.08  # Of N(0, 1).
PATHS = 1024
NORMALS = np.random.default_rng(0).standard_normal(8 * PATHS)


@inlined
def _score_at(values: Array, step: int, limit: float, sign: float) -> float:
    """Return the score past which the reading passes the limit, from its quantiles."""
    n = len(SCORES)
    for i in range(n):
        value = sign * values[i if sign > 0.0 else n - 1 - i, step]
        if value > sign * limit:
            if not i:
                return -math.inf
            before = sign * values[i - 1 if sign > 0.0 else n - i, step]
            share = (sign * limit - before) / (value - before) if value - before < math.inf else 0.5
            return SCORES[i - 1] + share * (SCORES[i] - SCORES[i - 1])
    return math.inf


@inlined
def _inside(values: Array, step: int, low: float, high: float) -> tuple[float, float]:
    """Return the scores between which the reading is within two limits."""
    return -_score_at(values, step, low, -1.0), _score_at(values, step, high, 1.0)


@kernel
def _dependence(state: Forecaster, step: float) -> tuple[float, float]:
    """Return the share of an error that lingers, and how much of that is left a step later.

    Errors k steps apart have the correlation lingering · left^k. Both parts of what neighbors do
    not share change as a power of the step, as they do for a random walk.
    """
    knots, last = state.plan.knots, state.plan.n_knots - 1
    near, apart = 1.0 - unlikeness(state, LAST), max(knots[last] - knots[last // 2] - 1.0, 1.0)
    left = min((1.0 - unlikeness(state, LONG)) / near, 1.0) ** (1.0 / apart)
    growth = unlikeness(state, FIRST) / unlikeness(state, LAST)
    power = math.log(growth) / math.log(max(knots[last], 3.0) / 2.0)
    factor = (knots[last] / max(step, 2.0)) ** max(power, 0.0)
    # A smooth series forgets faster than its neighbors show. One rate has to stand for both.
    lost = (1.0 - left) ** 0.25 * min(1.0 - left, 1.0 - near) ** 0.75
    return max(1.0 - factor * max(1.0 - near / left, 0.0), 0.0), max(1.0 - factor * lost, 0.0)


@inlined
def _beyond(score: float, factors: Array) -> float:
    """Return the chance that a normal value, times one of these factors, is above a score."""
    chance = 0.0
    for factor in factors:
        chance += 0.5 * math.erfc(score / (factor * math.sqrt(2.0))) / len(factors)
    return chance


@allocating
def _simulate(
    state: Forecaster, values: Array, factors: Array, low: float, high: float, out: Array
) -> None:
    """Fill in the share of paths that have left the limits. `values` are their quantiles."""
    lingering, outside, plan = zero_row(PATHS), zero_row(PATHS), state.plan
    if plan.kind == ANGLE:
        low, high = max(low, plan.lowest), min(high, plan.highest)
    for row in range(len(out)):
        (under, over), (first, last) = _inside(values, row, low, high), (math.inf, math.inf)
        if plan.kind == ANGLE:  # It is within them again a turn further, on the nearer side.
            turn = math.copysign(plan.highest - plan.lowest, 2.0 * values[MEDIAN, row] - low - high)
            first, last = _inside(values, row, low + turn, high + turn)
        share, left = _dependence(state, float(state.waited + row + 1))
        left, passed = left if row else 0.0, splat(0.0)
        new, own = NORMALS[row * 2731 % (7 * PATHS) :], NORMALS[(row * 1597 + 3000) % (7 * PATHS) :]
        for k in blocks(PATHS):
            lingering[k] = left * lingering[k] + math.sqrt(1.0 - left * left) * new[k]
            normal = math.sqrt(share) * lingering[k] + math.sqrt(1.0 - share) * own[k]
            score = lanes(factors) * normal
            beyond = ((score > over) | (score < under)) & ((score > last) | (score < first))
            outside[k] = where(beyond, 1.0, outside[k])
            passed = passed + outside[k]
        # The chance at this step alone is known more finely than the paths can show.
        alone = _beyond(over, factors) + _beyond(-under, factors)
        alone -= _beyond(first, factors) - _beyond(last, factors)
        out[row] = min(max(alone, total(passed) / PATHS if row else 0.0), 1.0)


@allocating
def chances(state: Forecaster, future: Array, low: float, high: float, out: Array) -> None:
    """Fill in the chance that a reading has left the limits by each step."""
    values, levels, factors = np.empty((len(SCORES), len(out))), np.empty(len(SCORES)), scratch()[0]
    factors[block(0)] = exp(volatility(state) * lanes(NODES))
    for i in range(len(SCORES)):
        levels[i] = min(max(_beyond(-SCORES[i], factors), 1e-12), 1.0 - 1e-12)
    quantiles(state, future, levels, values)
    _simulate(state, values, factors, low, high, out)

    sums = follow_precedents(state, values[MEDIAN], low, high)
    spread = strayed = most = 0.0  # The first two are mean distances from the median, summed.
    for row in range(len(out)):
        for i in range(1, len(SCORES) - 1):
            mass = 0.5 * (levels[i + 1] - levels[i - 1])
            spread += mass * abs(values[i, row] - values[MEDIAN, row])
        strayed += sums[STRAYED, row] / (sums[COUNT, row] + TINY)
        chance = toward_precedents(out[row], sums, row, spread / (strayed + TINY))
        out[row] = most = max(most, chance)
