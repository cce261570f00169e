"""Seasonal profiles: the shape of a short cycle, of the day and of the week, at several speeds.

Winters (1960), Forecasting sales by exponentially weighted moving averages:
profile[phase] += rate · (y - profile[phase]). The steady ones bound the step, and so seek medians.
"""

import math

import numpy as np

from streamrbf.forecasting.levels import borne_out
from streamrbf.forecasting.state import HUGE, QUICK, REMAINDER, STEADY, TINY, WEEKLY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import clipped, follow, lanes, wrapped
from streamrbf.jit.linalg import fill
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import (
    LANES,
    Array,
    Vector,
    block,
    blocks,
    floor,
    least,
    maximum,
    minimum,
    pick,
    positions,
    splat,
    where,
)

RATES = np.array([0.08, 1.0, 0.3, 0.06, 0.1, 0.6, 0.15, 0.3])
LIMITS = np.array([1.0, 1e9, 3.0, 1.0, 1.5, 1e9, 1.2, 3.0])  # On a step, in usual anomalies.
FORESEEN = 8.0  # A step is not limited where the quick profile misses by this much less.
SMOOTHINGS = np.array([1 / 2.5, 1 / 8, 1 / 32])  # A fourth average spans the cycle.
NEAR, MIDDLE, FAR, CYCLE = range(4)
# Mean distances of the anomaly from its averages, and then from these:
PREVIOUS, ZERO, RECENT = range(4, 7)
SIZE_RATES = np.array([1 / 2, 1 / 8, 1 / 32, 1 / 256, 1.0, 1 / 8, 1 / 48, 1 / 400])
STEP_SIZE, ANOMALY_SIZE = 3, 7  # The slowest lanes of each half of `errors`.
SLOWLY, NOISE_RATE = 1 / 400, 0.06


@inlined
def _read(state: Forecaster, position: Vector) -> Vector:
    table, bins = state.profiles.table, lanes(state.cycles.bins)
    first = positions(block(0)) * float(table.shape[1])
    left = maximum(minimum(floor(position), bins - 1.0), 0.0)
    near = pick(table, first + left)
    far = pick(table, first + where(left + 1.0 < bins, left + 1.0, 0.0))
    return near + (position - left) * (far - near)


@inlined
def noise_bin(state: Forecaster, phase: float) -> int:
    n = min(int(state.cycles.bins[STEADY]), state.plan.n_noise_bins)
    return min(int(phase * n / state.cycles.periods[STEADY] + 1e-6), n - 1)


@inlined
def noise_at(state: Forecaster, phase: float) -> tuple[float, float]:
    """Return how much larger than usual the steps and the anomalies are at a phase of the day."""
    if not state.profiles.seen[STEADY]:
        return 1.0, 1.0
    at = noise_bin(state, phase)
    return 1.0 + state.profiles.noise[0, at], 1.0 + state.profiles.noise[1, at]


@inlined
def read_ahead(state: Forecaster, step: float, gained: float, shapes: Array) -> float:
    """Write each profile's change from the origin to a step. Return the phase of the day there.

    The local clock has `gained` so many ticks by then.
    """
    profiles, cycles, k = state.profiles, state.cycles, block(0)
    if not state.plan.room:
        shapes[k] = splat(0.0)
        return 0.0
    periods = where(lanes(cycles.periods) > 0.0, lanes(cycles.periods), HUGE)
    steps = step + where(lanes(cycles.durations) > 0.0, gained, 0.0)
    moved = wrapped(steps - 0.5, periods) + 0.5
    phases = cycles.phases[k] + moved
    shapes[k] = phases = where(phases < periods, phases, phases - periods)
    phase, value = shapes[STEADY], _read(state, phases * lanes(state.cycles.strides))
    # The drift over a cycle is taken out, so that the shape joins up with itself.
    change = value - profiles.expected[k] - profiles.drift[k] * moved
    shapes[k] = where(profiles.seen[k] > 0.0, change, 0.0)
    return phase


@kernel
def _draw(state: Forecaster, j: int, value: float, ticks: float) -> None:
    """In a profile's first cycle, fill the bins that were passed. Each takes its readings' mean."""
    table, bins = state.profiles.table[j], int(state.cycles.bins[j])
    stride = state.cycles.strides[j]
    position = state.cycles.phases[j] * stride + 0.5
    inside = min(math.floor(position % 1.0 / stride), state.profiles.age[j] - 1.0)
    nearest = int(position) % bins
    table[nearest] += (value - table[nearest]) / (1.0 + (inside if inside >= ticks else 0.0))
    for back in range(1, min(int(position) - math.floor(position - ticks * stride), bins)):
        table[(nearest - back) % bins] = value


@kernel
def _carry(state: Forecaster, value: float, missed: float, moves: Vector) -> None:
    """Move the bins as a gap's readings would have, or a trend would leave a notch in them."""
    profiles, cycles, work = state.profiles, state.cycles, scratch()
    work[0, block(0)] = moves
    work[1, block(0)] = value - _read(state, lanes(cycles.phases) * lanes(state.cycles.strides))
    for j in range(REMAINDER):
        if profiles.seen[j] > 1.0:
            table, move = profiles.table[j], work[0, j]
            bins, period = int(cycles.bins[j]), cycles.periods[j]
            whole_cycles = borne_out(move * (missed // period), work[1, j] - profiles.anomaly[j])
            for k in blocks(bins if whole_cycles else 0):
                table[k] += whole_cycles
            left = missed % period * bins / period
            at = math.floor((cycles.phases[j] - 1.0) * bins / period + 0.5)
            while left > 0.0:
                table[at % bins] += move * min(left, 1.0)
                left, at = left - 1.0, at - 1


@kernel
def refine_profile(state: Forecaster, j: int, bins: int) -> None:
    """Spread a profile over more bins, from the last, so that none is read after it is written."""
    table, old = state.profiles.table[j], int(state.cycles.bins[j])
    for i in range(bins - 1, 0, -1):
        left, share = i * old // bins, i * old % bins / bins
        table[i] = table[left] + share * (table[(left + 1) % old] - table[left])
    state.cycles.bins[j] = bins


@kernel
def forget_profile(state: Forecaster, j: int) -> None:
    profiles = state.profiles
    for summary in (profiles.age, profiles.seen, profiles.anomaly, profiles.middle, profiles.drift):
        summary[j] = 0.0
    for summaries in (profiles.smoothed, profiles.misses, profiles.swing):
        for row in range(len(summaries)):
            summaries[row, j] = 0.0
    fill(profiles.table[j], 0.0)


@inlined
def _learn_noise(state: Forecaster, step: float, anomaly: float) -> float:
    """Follow the sizes of the best profile's errors. Return how noisy this phase has been."""
    profiles, k = state.profiles, block(0)
    sizes, phase = profiles.errors, state.cycles.phases[STEADY]
    size, youth = where(positions(k) < 4.0, step, anomaly), 1.0 / state.levels.seen
    by_step, by_anomaly = noise_at(state, phase)
    # Each size is guessed by its own average, but for two that try the phase and two that are flat.
    guess = where(positions(k) == 3.0, by_step * sizes[STEP_SIZE], sizes[k])
    guess = where(positions(k) == 7.0, by_anomaly * sizes[ANOMALY_SIZE], guess)
    guess = where(positions(k) == 2.0, sizes[STEP_SIZE], guess)
    guess = where(positions(k) == 4.0, sizes[ANOMALY_SIZE], guess)
    follow(profiles.rhythm, abs(size - guess) / (size + guess + TINY), splat(max(SLOWLY, youth)))
    follow(sizes, size, maximum(lanes(SIZE_RATES), min(3.0 * youth, 1.0)))
    if profiles.seen[STEADY]:
        n = min(state.cycles.bins[STEADY], state.plan.n_noise_bins)
        at, rate = noise_bin(state, phase), 1.0 / (2.0 + profiles.seen[STEADY] / n)
        rate = max(rate, NOISE_RATE * math.sqrt(n / state.cycles.periods[STEADY]))
        profiles.noise[0, at] += rate * (min(step / (sizes[STEP_SIZE] + TINY), 6.0) - by_step)
        ratio = anomaly / (sizes[ANOMALY_SIZE] + TINY)
        profiles.noise[1, at] += rate * (min(ratio, 6.0) - by_anomaly)
    return by_anomaly


@kernel
def learn_profiles(state: Forecaster, value: float, change: float, ticks: float) -> None:
    """Take in a reading at the present positions. `change` is its step from the one before."""
    profiles, levels, k = state.profiles, state.levels, block(0)
    periods, misses, smoothed = lanes(state.cycles.periods), profiles.misses, profiles.smoothed
    position, work = state.cycles.phases[k] * lanes(state.cycles.strides), scratch()
    profiles.age[k] += ticks
    age, on_top = lanes(profiles.age), positions(k) == float(REMAINDER)
    ready = (periods > 0.0) & (periods + where(on_top, state.cycles.periods[WEEKLY], 0.0) < age)
    ready = ready | (profiles.seen[k] > 0.0)
    rates = maximum(lanes(RATES), 1.0 / (1.0 + floor(age / maximum(periods, 1.0))))
    profiles.seen[k] += where(ready, 1.0, 0.0)
    youth, known = 1.0 / maximum(profiles.seen[k], 1.0), where(ready, 0.0, math.nan)
    if ticks > 1.0 and state.plan.room:
        _carry(state, value, ticks - 1.0, rates * smoothed[CYCLE, k])
    profiles.expected[k] = _read(state, position) if state.plan.room else splat(0.0)
    expected = profiles.expected[k] + where(on_top, profiles.expected[WEEKLY], 0.0)
    anomaly = value - expected + known
    slowly = maximum(youth, minimum(0.25 / maximum(periods, 1.0), SLOWLY))
    before = where(profiles.seen[k] > 1.0, profiles.anomaly[k], anomaly)
    follow(misses[PREVIOUS], abs(anomaly - before) * ticks**-0.5, slowly)
    follow(misses[ZERO], abs(anomaly), slowly)
    follow(misses[RECENT], abs(anomaly - smoothed[MIDDLE, k]), maximum(youth, 1 / 24))
    over_cycle = maximum(1.0 / maximum(periods, 64.0), youth)
    for i in range(CYCLE + 1):
        rate = over_cycle if i == CYCLE else minimum(maximum(youth, ticks * SMOOTHINGS[i]), 1.0)
        follow(misses[i], abs(anomaly - smoothed[i, k]), slowly)
        follow(smoothed[i], anomaly, rate)
    follow(profiles.anomaly, anomaly, splat(1.0))
    follow(profiles.middle, expected + known, over_cycle)
    shape = expected - profiles.middle[k] + known
    rate = maximum(3.0 / maximum(periods, 24.0), youth)
    follow(profiles.swing[0], shape * (anomaly - smoothed[CYCLE, k]), rate)
    follow(profiles.swing[1], shape * shape, rate)

    fits = where(profiles.seen[k] > 8.0, misses[MIDDLE, k], math.inf)
    lowest, step, size = least(fits), abs(change) * ticks**-0.5, abs(value - levels.means[4])
    profiles.best = LANES
    if lowest < levels.mean_misses[2]:
        j = profiles.best = int(least(where(fits == lowest, positions(k), float(LANES))))
        work[0, k] = abs(anomaly - before) * ticks**-0.5
        step, size = work[0, j], abs(profiles.anomaly[j] - smoothed[FAR, j])
    noisy = _learn_noise(state, step, size)

    level = smoothed[CYCLE, k] + 0.0
    limit = lanes(LIMITS) * misses[CYCLE, k] * max(noisy, 0.5) * (1.0 + 3.0 * periods / age)
    # What the last days foresaw is no outlier, however new it is to a slower profile.
    missed = abs(profiles.anomaly[QUICK] - smoothed[CYCLE, QUICK])
    unforeseen = missed if profiles.seen[QUICK] else HUGE
    limit = maximum(abs(anomaly - level) - FORESEEN * unforeseen, limit)
    move = rates * (level + clipped(anomaly - level, limit)) + known
    follow(profiles.drift, move / maximum(periods, 1.0), over_cycle)
    work[0, k], work[1, k] = move * minimum(lanes(state.cycles.strides), 1.0), position
    for j in range(LANES):
        if profiles.seen[j]:
            bins = int(state.cycles.bins[j])
            left = min(int(work[1, j]), bins - 1)
            share = work[1, j] - left
            profiles.table[j, left] += (1.0 - share) * work[0, j]
            profiles.table[j, left + 1 if left + 1 < bins else 0] += share * work[0, j]
        elif state.cycles.periods[j] and j != REMAINDER:
            _draw(state, j, value, ticks)
