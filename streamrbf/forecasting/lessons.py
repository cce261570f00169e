"""Forecasts that are kept until their outcomes have come, and the candidates' misses on them."""

import math

from streamrbf.forecasting.experts import N_CANDIDATES
from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import is_picked
from streamrbf.jit.vector import blocks

SLOWLY, QUICKLY = 1 / 200, 1 / 10
MOST_OFTEN = 0.382  # Of the ticks. Lessons that overlap more than this teach little more.


@inlined
def is_complete(state: Forecaster, slot: int) -> bool:
    """Return whether a lesson's last outcome has come. Drop one that the history has lost."""
    opened, waited = state.lessons.opened, state.tick - state.lessons.opened[slot]
    if waited >= state.span:
        opened[slot] = 0.0
    return opened[slot] > 0.0 and waited >= state.plan.last_knot


@inlined
def new_lesson(state: Forecaster) -> int:
    """Now and then, open a free slot at this tick and return it. Otherwise return -1."""
    plan, opened = state.plan, state.lessons.opened
    if is_picked(state.tick, min(0.9 * plan.n_lessons / plan.last_knot, MOST_OFTEN)):
        for slot in range(plan.n_lessons):
            if not opened[slot]:
                opened[slot] = float(state.tick)
                return slot
    return -1


@inlined
def outcome(state: Forecaster, slot: int, probe: int) -> float:
    """Return how the signal changed from a lesson's origin, or NaN."""
    opened, length = int(state.lessons.opened[slot]), state.plan.history
    later = opened + int(state.plan.knots[probe])
    return state.signal[later % length] - state.signal[opened % length]


@kernel
def close_lesson(state: Forecaster, slot: int) -> None:
    lessons, n = state.lessons, state.plan.n_knots
    lessons.count += 1.0
    youth = min(3.0 / lessons.count, 1.0)
    slowly, quickly = max(SLOWLY, youth), max(QUICKLY, youth)
    for knot in range(n):
        change, said = outcome(state, slot, knot), lessons.candidates[slot * n + knot]
        for k in blocks(0 if math.isnan(change) else N_CANDIDATES):
            miss = abs(change - said[k])
            lessons.misses[knot, k] += slowly * (miss - lessons.misses[knot, k])
            lessons.recent_misses[knot, k] += quickly * (miss - lessons.recent_misses[knot, k])
    lessons.opened[slot] = 0.0
