"""Doubt: whether a value is readable, and how much a sample teaches.

The weight is that of a Student-t likelihood, as in Lange, Little and Taylor (1989), Robust
statistical modeling using the t distribution.
"""

import math

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.record import Record, array
from streamrbf.jit.vector import Array

FREEDOM = 25.0  # An error is wild if its square is this many times the expected one.
REACH = 2.5  # A value is far if it jumps this many ranges away from all that was believed.
LASTING = 4  # So many in a row are a change, and no spike.
FEWEST_TO_DOUBT = 3 * LASTING  # Values that a range rests on.
UNLIKELY = 1e-6
MEMORY = 100.0  # Samples that a signal's habits are averaged over.


class Scales(Record):
    """Per column: z = (x - mean) * inverse, and the range of the values that were believed."""

    mean: Array = array("columns")
    scale: Array = array("columns")  # 0 for a column that has not varied.
    inverse: Array = array("columns")
    low: Array = array("columns")  # Above `high` until the column has had a value.
    high: Array = array("columns")
    reach: Array = array("columns")
    far_value: Array = array("columns")  # The latest one,
    far_step: Array = array("columns")  # its distance from the one before,
    far_run: Array = array("columns")  # and the evidence that such values last.


class Repeats(Record):
    """Per column: how its values repeat, and the one that most of them rest on, if any."""

    seen: Array = array("columns")
    last: Array = array("columns")
    run: Array = array("columns")
    longest: Array = array("columns")
    change: Array = array("columns")  # The chance that a value differs from the last.
    stuck: Array = array("columns")
    mode: Array = array("columns")
    votes: Array = array("columns")
    departure: Array = array("columns")  # From the mode: the latest,
    usual_departure: Array = array("columns")  # and their mean.


@inlined
def student_weight(square: float) -> float:
    """v = 1 / (1 + r² / FREEDOM), where r is the error over its predicted spread."""
    return FREEDOM / (FREEDOM + square)


@inlined
def student_loss(square: float, variance: float) -> float:
    """Return the negative log-likelihood of r² under a spread of this variance."""
    return 0.5 * (math.log(variance) + (FREEDOM + 1.0) * math.log1p(square / FREEDOM))


@inlined
def outside(scales: Scales, column: int, value: float) -> float:
    return max(scales.low[column] - value, value - scales.high[column])


@inlined
def is_far(scales: Scales, column: int, value: float) -> bool:
    return value == value and outside(scales, column, value) > scales.reach[column] > 0.0


@inlined
def believe(scales: Scales, column: int, value: float) -> None:
    """Widen the range, so that a signal that moves by ordinary steps is never far."""
    scales.low[column] = min(scales.low[column], value)
    scales.high[column] = max(scales.high[column], value)
    scales.far_run[column] = 0.0


@kernel
def has_lasted(scales: Scales, column: int, value: float) -> bool:
    """Count a far value. A frozen one is no evidence, and an erratic one little."""
    step, scales.far_value[column] = abs(value - scales.far_value[column]), value
    scales.far_step[column] = step
    if not scales.far_run[column] or step > 0.0:
        ordinary = not scales.far_run[column] or step <= scales.reach[column]
        scales.far_run[column] += 1.0 if ordinary else 1.0 / LASTING**2
    return scales.far_run[column] >= LASTING


@inlined
def note_repeats(repeats: Repeats, i: int, value: float) -> bool:
    """Return whether the signal is stuck: repeating for longer than it has, or could by chance."""
    same = value == repeats.last[i] or not repeats.seen[i]
    if same:
        repeats.run[i] += 1.0
        if repeats.run[i] > 2.0 * repeats.longest[i]:
            chance = max(1.0 - repeats.change[i], 0.5 / MEMORY) ** repeats.run[i]
            repeats.stuck[i] = 1.0 if chance < UNLIKELY else repeats.stuck[i]
    else:
        repeats.longest[i] = max(repeats.longest[i], repeats.run[i])
        repeats.run[i] = repeats.stuck[i] = 0.0
    if repeats.stuck[i]:
        return True
    repeats.last[i], repeats.seen[i] = value, min(repeats.seen[i] + 1.0, MEMORY)
    if repeats.run[i] < 2.0 or repeats.run[i] <= repeats.longest[i]:
        repeats.change[i] += ((0.0 if same else 1.0) - repeats.change[i]) / (repeats.seen[i] + 1.0)
    if value == repeats.mode[i]:  # Boyer and Moore's vote for a majority.
        repeats.votes[i] = min(repeats.votes[i] + 1.0, MEMORY)
    elif repeats.votes[i] < 1.0:
        repeats.mode[i], repeats.votes[i], repeats.departure[i] = value, 1.0, 0.0
        repeats.usual_departure[i] = 0.0
    else:
        _note_departure(repeats, i, abs(value - repeats.mode[i]))
    return False


@inlined
def _note_departure(repeats: Repeats, i: int, size: float) -> None:
    usual = repeats.usual_departure[i]
    bounded = min(size, math.sqrt(FREEDOM) * max(usual, repeats.departure[i]))
    repeats.usual_departure[i] += (bounded - usual) / (LASTING**2 if usual else 1)
    repeats.departure[i], repeats.votes[i] = size, repeats.votes[i] - 1.0


@inlined
def rests(repeats: Repeats, i: int) -> bool:
    """Whether most values are one exact value. The others are then judged among themselves."""
    return len(repeats.votes) > 0 and repeats.votes[i] >= 2 * LASTING
