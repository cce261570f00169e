"""Forecasts as users get them: in the readings' units, within bounds, as quantiles and chances."""

import math

import numpy as np

from streamrbf.forecasting.bounds import bounds
from streamrbf.forecasting.calibration import FIRST, LAST, LONG, reach, unlikeness, volatility
from streamrbf.forecasting.prediction import band_at, change_at
from streamrbf.forecasting.response import future_effects
from streamrbf.forecasting.state import ANGLE, COUNTER, Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import exp, lanes
from streamrbf.jit.linalg import zero_row
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import Array, block, blocks, splat, total, where

FEWEST_READINGS = 3  # With fewer, nothing is known of the spread.
RETURN = 0.25  # The chance given to the end of a stop or of a new change.
SCORES = np.sinh(np.linspace(-3.0, 3.0, 41))
NODES = np.array([-1.534, -0.887, -0.489, -0.157, 0.157, 0.489, 0.887, 1.534]) * 1.08  # Of N(0, 1).
PATHS = 1024
NORMALS = np.random.default_rng(0).standard_normal(8 * PATHS)


@inlined
def _as_read(state: Forecaster, signal: float) -> float:
    plan, value = state.plan, state.screen.offset + state.screen.gain * signal
    if plan.kind == ANGLE:
        return plan.lowest + (value - plan.lowest) % (plan.highest - plan.lowest)
    return value


@allocating
def forecast(state: Forecaster, future: Array, out: Array) -> None:
    """Fill `out` from step 1 on. `future` has a row a step of the inputs known ahead, or fewer."""
    (low, high), ahead, responds = bounds(state), scratch(), state.plan.n_ahead > 0
    if responds:
        future_effects(state, future, out)
    for row in range(len(out)):
        change, _ = change_at(state, float(state.waited + row + 1), ahead)
        value = _as_read(state, state.levels.last + change + (out[row] if responds else 0.0))
        value = min(max(value, low), high)
        low = value if state.plan.kind == COUNTER else low
        out[row] = state.screen.previous if state.screen.frozen else value


@inlined
def _open_question(state: Forecaster) -> float:
    """Return the chance that the latest verdict is wrong: that a spike lasts, or a stop ends."""
    screen = state.screen
    if screen.frozen or (screen.doubted and not screen.far_run):
        return RETURN
    if screen.far_run > 1.0:
        return 0.45
    return min((screen.lasted + 0.5) / (screen.episodes + 1.0), 0.45) if screen.doubted else 0.0


@inlined
def _eased(distance: float, widths: float, room: float) -> float:
    """Past one width, let a tail come ever closer to a bound, rather than pile up on it."""
    width = distance / widths if abs(widths) > 1.0 else math.inf
    if not width < room < 1e6 * width:
        return distance
    return math.copysign(
        room - (room - width) * math.exp((width - abs(distance)) / (room - width)), distance
    )


@allocating
def quantiles(state: Forecaster, future: Array, levels: Array, out: Array) -> None:
    """Fill a row of `out` for each level. While a verdict is open, the tails hold the other one."""
    screen, (low, high), ahead, steps = state.screen, bounds(state), scratch(), out.shape[1]
    effects, doubt = zero_row(steps), _open_question(state)
    reaches, floors = zero_row(len(levels)), zero_row(len(levels))  # A counter's floors rise.
    plan = state.plan
    if plan.n_ahead:
        future_effects(state, future, effects[:steps])
    for i in range(len(levels)):
        reaches[i], floors[i] = reach(state, levels[i]), low
    for row in range(steps):
        change, below, above = band_at(state, float(state.waited + row + 1), ahead)
        middle = _as_read(state, state.levels.last + change + effects[row])
        for i in range(len(levels)):
            level = levels[i]
            distance = reaches[i] * screen.gain * (above if levels[i] > 0.5 else below)
            if state.levels.seen < FEWEST_READINGS and level != 0.5:
                value = min(max((level - 0.5) * math.inf, plan.lowest), plan.highest)
            else:
                room = high - middle if level > 0.5 else middle - low
                value = middle + _eased(distance, reaches[i], room)
                value = min(max(value, floors[i]), high)
            floors[i] = value if state.plan.kind == COUNTER and abs(value) < math.inf else low
            other = middle + distance + screen.doubted
            other = min(max(other, min(low, screen.previous)), max(high, screen.previous))
            value, other = (screen.previous, value) if screen.frozen else (value, other)
            if level < doubt or level > 1.0 - doubt:
                value = min(value, other) if level < doubt else max(value, other)
            out[i, row] = value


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


@kernel
def _dependence(state: Forecaster, step: float) -> tuple[float, float]:
    """Return the share of an error that lingers, and how much of that is left a step later.

    Errors k steps apart have the correlation lingering · left^k. Both parts of what neighbors do
    not share change as a power of the step, as they do for a random walk.
    """
    knots, last = state.plan.knots, state.plan.n_knots - 1
    near, apart = 1.0 - unlikeness(state, LAST), max(knots[last] - knots[last // 2] - 1.0, 1.0)
    left = min((1.0 - unlikeness(state, LONG)) / near, 1.0) ** (1.0 / apart)
    power = math.log(unlikeness(state, FIRST) / unlikeness(state, LAST)) / math.log(
        max(knots[last], 3.0) / 2.0
    )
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
def chances(state: Forecaster, future: Array, low: float, high: float, out: Array) -> None:
    """Fill in the chance that a reading has left the limits by each step, from simulated paths."""
    values, levels, factors = np.empty((len(SCORES), len(out))), np.empty(len(SCORES)), scratch()[0]
    factors[block(0)] = exp(volatility(state) * lanes(NODES))
    for i in range(len(SCORES)):
        levels[i] = min(max(_beyond(-SCORES[i], factors), 1e-12), 1.0 - 1e-12)
    quantiles(state, future, levels, values)
    lingering, outside, most = zero_row(PATHS), zero_row(PATHS), 0.0
    for row in range(len(out)):
        over, under = _score_at(values, row, high, 1.0), -_score_at(values, row, low, -1.0)
        share, left = _dependence(state, float(state.waited + row + 1))
        left, passed = left if row else 0.0, splat(0.0)
        new, own = NORMALS[row * 2731 % (7 * PATHS) :], NORMALS[(row * 1597 + 3000) % (7 * PATHS) :]
        for k in blocks(PATHS):
            lingering[k] = left * lingering[k] + math.sqrt(1.0 - left * left) * new[k]
            score = lanes(factors) * (
                math.sqrt(share) * lingering[k] + math.sqrt(1.0 - share) * own[k]
            )
            outside[k] = where((score > over) | (score < under), 1.0, outside[k])
            passed = passed + outside[k]
        # The chance at this step alone is known more finely than the paths can show.
        alone = _beyond(over, factors) + _beyond(-under, factors)
        out[row] = most = min(max(most, alone, total(passed) / PATHS if row else 0.0), 1.0)
