"""Floors and ceilings: the given limits, and extremes that the readings keep resting on."""

from streamrbf.forecasting.state import ANGLE, COUNTER, HUGE, Forecaster
from streamrbf.jit.compiler import inlined

EXTREME, VISITS, SINCE = 0, 2, 4  # Places in `Screen.extremes`, each for the floor and the ceiling.
LATEST = 6
FEWEST_VISITS = 2.5
NEAR_ZERO = 0.03  # Of the highest reading.


@inlined
def forget_extremes(state: Forecaster) -> None:
    extremes = state.screen.extremes
    extremes[EXTREME] = extremes[EXTREME + 1] = 2.0 * HUGE
    extremes[VISITS] = extremes[VISITS + 1] = 0.0


@inlined
def note_extremes(state: Forecaster, reading: float) -> None:
    """Count the believed readings that come back to the lowest and the highest so far."""
    extremes = state.screen.extremes
    for side in range(2):
        value = -reading if side else reading
        if value < extremes[EXTREME + side]:
            extremes[EXTREME + side] = value
            extremes[VISITS + side] = 1.0
            extremes[SINCE + side] = 0.0
        elif value == extremes[EXTREME + side] and reading != extremes[LATEST]:
            extremes[VISITS + side] += 1.0
        extremes[VISITS + side] *= 1.0 - 0.1 / max(state.plan.history, 1000)
        extremes[SINCE + side] += 1.0
    extremes[LATEST] = reading


@inlined
def _has_stood(state: Forecaster, side: int) -> bool:
    """A series that only flickers between two values on its way down has no floor."""
    return 4.0 * state.screen.extremes[SINCE + side] > min(state.levels.seen, 2000.0)


@inlined
def _rests(state: Forecaster, side: int) -> bool:
    return state.screen.extremes[VISITS + side] > FEWEST_VISITS and _has_stood(state, side)


@inlined
def bounds(state: Forecaster) -> tuple[float, float]:
    plan, extremes = state.plan, state.screen.extremes
    if plan.kind == ANGLE:
        return -HUGE, HUGE
    # Amounts cannot be negative: those that have come near 0, and shares that rest on their whole.
    lowest, highest = extremes[EXTREME], -extremes[EXTREME + 1]
    is_share = highest in (1.0, 100.0) and _rests(state, 1)
    nears_zero = lowest < NEAR_ZERO * highest and _has_stood(state, 0)
    is_amount = lowest >= 0.0 and (is_share or nears_zero)
    low = max(lowest if _rests(state, 0) else 0.0 if is_amount else -HUGE, plan.lowest)
    high = min(highest if _rests(state, 1) else HUGE, plan.highest)
    return (max(low, extremes[LATEST]), plan.highest) if plan.kind == COUNTER else (low, high)
