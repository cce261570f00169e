"""What the gate is told: numbers free of the unit that say what kind of series and moment it is."""

import math

from streamrbf.forecasting.analogs import closeness
from streamrbf.forecasting.levels import (
    ABOVE,
    GAPS,
    LINE_SPANS,
    REPEATS,
    RISING,
    ROOTS,
    SKEW,
    SQUARES,
    WITH_LEVEL,
)
from streamrbf.forecasting.profiles import RECENT
from streamrbf.forecasting.state import SHORT, STEADY, TINY, WEEKLY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import clipped, lanes
from streamrbf.jit.vector import Array, Vector, block, least, log, maximum, minimum, splat, where

READY = 6  # The row that is negative for a profile that is not in use yet.
N_SHARED, N_OWN = 16, 7  # Rows of eight: about the series, and about one step ahead.
FINEST = 1e-4


@inlined
def _ratio(sizes: Vector, scale: Vector) -> Vector:
    return log(minimum(sizes / (scale + TINY), 100.0) + FINEST)


@inlined
def _signed(values: Vector, scale: Vector) -> Vector:
    return values / (abs(values) + 2.0 * scale + TINY)


@kernel
def describe_series(state: Forecaster, out: Array) -> None:
    levels, profiles, habits, k = state.levels, state.profiles, state.levels.habits, block(0)
    scale = splat(levels.mean_misses[5])
    floor, ready, periods = FINEST * scale, profiles.seen[k] > 0.0, state.cycles.periods
    out[0, k] = _ratio(lanes(levels.variogram), scale)
    out[1, k] = _ratio(levels.recent_variogram[k] + floor, levels.variogram[k] + floor)
    out[2, k] = _ratio(lanes(levels.mean_misses), scale)
    rises = levels.slopes[k] * minimum(lanes(LINE_SPANS), levels.seen)
    out[3, k] = _signed(rises, lanes(levels.line_misses))
    out[4, k] = _ratio(lanes(profiles.errors), scale)
    out[5, k] = 4.0 * profiles.rhythm[k]
    turns = profiles.age[k] / maximum(lanes(periods), 1.0)
    out[READY, k] = where(ready, minimum(log(turns + TINY), 4.0), -1.0)
    for i in range(RECENT + 1):  # Each profile's misses, over those of the like average without it.
        plain = levels.mean_misses[(0, 2, 4, 6, 0, 7, 2)[i]]
        out[7 + i, k] = where(ready, _ratio(profiles.misses[i, k] + floor, plain + floor), 0.0)
    step, row = levels.variogram[0] + TINY, out[14]
    row[0] = math.log(min(math.sqrt(habits[SQUARES]) / step, 30.0) + 0.1)
    row[1] = min(habits[ROOTS] / math.sqrt(step), 2.0)
    row[2], row[3], row[4], row[5] = habits[REPEATS], habits[RISING], habits[GAPS], habits[ABOVE]
    row[6], row[7] = habits[WITH_LEVEL] / step, habits[SKEW] / (habits[SQUARES] + TINY)
    out[14, k] = clipped(out[14, k], splat(4.0))
    row = out[15]
    row[0], row[1] = min(levels.seen, 3000.0), min(state.lessons.count, 300.0)
    row[2], row[3] = min(periods[SHORT], 2000.0), min(periods[STEADY], 2000.0)
    row[4], row[5] = min(state.span, 2000.0), 100.0 * closeness(state)
    row[6] = min(state.plan.last_knot, 200.0)
    row[7] = min(periods[WEEKLY] / (periods[STEADY] + TINY), 60.0)
    out[15, k] = log(out[15, k] + 1.0)


@inlined
def least_miss(misses: Array) -> float:
    return least(minimum(minimum(misses[block(0)], misses[block(8)]), misses[block(16)]))


@kernel
def describe_step(state: Forecaster, knot: int, out: Array) -> None:
    """The candidates' misses at this knot, over the least of them, and the step itself."""
    misses, recent = state.lessons.misses[knot], state.lessons.recent_misses[knot]
    scale, periods, step = state.levels.mean_misses[5], state.cycles.periods, state.plan.knots[knot]
    floor, lowest, lately = FINEST * scale + TINY, least_miss(misses), least_miss(recent)
    for i in range(3):
        out[i, block(0)] = 1.0 - (lowest + floor) / (misses[block(8 * i)] + floor)
        out[3 + i, block(0)] = 1.0 - (lately + floor) / (recent[block(8 * i)] + floor)
    row = out[6]
    row[0] = min(step, 300.0)
    row[1] = lowest / (scale + TINY)
    row[2] = (lately + floor) / (lowest + floor)
    row[3] = step / periods[SHORT] if periods[SHORT] else 1.0
    row[4] = step / periods[STEADY] if periods[STEADY] else 1.0
    row[5] = (lowest + floor) / (misses[0] + floor)
    row[6] = step / max(state.levels.seen, 1.0)
    row[7] = min(step, 3.0)
    out[6, block(0)] = log(minimum(out[6, block(0)], 300.0) + FINEST)
