"""Whether a reading is believed, and in what units the model takes it.

A reading is far if it jumps further than the signal's own steps have, both from the last one and
from the forecast. A far one is kept in the history but not learned, unless it comes back at even
intervals. If far readings last, the instrument or the plant has changed: they get a new map onto
the signal, and if they then return, the former one.
"""

import math

from streamrbf.forecasting.analogs import FARTHEST_BACK
from streamrbf.forecasting.context import least_miss
from streamrbf.forecasting.history import lagged
from streamrbf.forecasting.levels import REPEATS
from streamrbf.forecasting.maps import (
    MOVED,
    TRIAL,
    N,
    choose_map,
    is_erratic,
    note_trial,
    start_map,
    start_trial,
    swap_maps,
    under_map,
)
from streamrbf.forecasting.state import ANGLE, COUNTER, SHORT, STEADY, WEEKLY, Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import zero_row
from streamrbf.jit.vector import LANES
from streamrbf.network.state import CHANGED, DOUBTED, OK, RESTORED, STUCK
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, FREEDOM, LASTING, REACH, note_repeats

FADING = 1 - 1 / 2000  # Of the largest step, at each reading.
YIELDING = 1 + 1 / 64  # And its growth at each spike: those that are common become ordinary.
BY_CHANCE = 1e-3
OFTEN = 2.5  # Changes within the history, after which they are the signal's own.
MODEST = 8 * FREEDOM  # In misses at the horizon.


@allocating
def usual_largest(state: Forecaster, n: int) -> float:
    """Return the largest of the history's first n steps that ordinary ones lead up to."""
    ranked, count, before = zero_row(2 * LANES), 0, math.nan
    for lag in range(state.span - 1, -1, -1):
        value = lagged(state, state.history[0], lag)
        if value == value and count < n:
            step, before = abs(value - before), value
            count += step == step
            for rank in range(len(ranked)):
                if step > ranked[rank]:
                    step, ranked[rank] = ranked[rank], step
    rank = min(2 + count // LANES, len(ranked) - 1)
    while rank and ranked[rank - 1] <= REACH * ranked[rank]:
        rank -= 1
    return ranked[rank]


@inlined
def _is_like(state: Forecaster, lag: int, jump: float) -> bool:
    series = state.history[0]
    return 0.4 < (lagged(state, series, lag) - lagged(state, series, lag + 1)) / jump < 2.5


@kernel
def _recurs(state: Forecaster, jump: float) -> bool:
    """Whether like jumps came at even intervals before this one, too often for chance."""
    likes, reach, periods = 0, min(state.span, FARTHEST_BACK), state.cycles.periods
    for lag in range(1, reach):
        likes += _is_like(state, lag, jump)
    for interval in range(2, reach // 2 + 1 if likes > 1 else 0):
        known = False
        for j in (SHORT, STEADY, WEEKLY):
            known |= abs(interval - periods[j]) < 1.0
        chance, lag = 1.0 if known else float(likes), interval
        while _is_like(state, lag, jump):
            chance, lag = chance * likes / reach, lag + interval
            if chance < BY_CHANCE and lag > (2 if known else LASTING) * interval:
                return True
    return False


@inlined
def _wander(state: Forecaster) -> float:
    """Return how far the best simple forecast misses at the horizon."""
    return least_miss(state.lessons.misses[state.plan.n_knots - 1])


@inlined
def _fits(mapped: float, foreseen: float, last: float, limit: float) -> bool:
    return min(abs(mapped - foreseen), abs(mapped - last)) <= limit


@inlined
def _has_returned(
    state: Forecaster, value: float, foreseen: float, last: float, limit: float
) -> bool:
    screen = state.screen
    former = (value - screen.former_offset) / screen.former_gain
    present = under_map(state, value)
    from_former = screen.former_gain * abs(former - foreseen)
    nearer = FREEDOM * from_former < screen.gain * abs(present - foreseen)
    if not _fits(present, foreseen, last, limit):
        return nearer or _fits(former, foreseen, last, limit)
    # Under a far larger gain anything fits, so then the steps have to stay as small as they were.
    small = 0.0 < abs(value - screen.previous) < REACH * screen.former_largest * screen.former_gain
    calmed = small and screen.gain > FREEDOM * REACH * screen.former_gain and not state.borrowed
    screen.returning = screen.returning + 1.0 if calmed else 0.0
    return screen.returning >= LASTING or (nearer and abs(present - foreseen) > limit / REACH)


@kernel
def _restore(state: Forecaster, value: float, foreseen: float, last: float, limit: float) -> None:
    screen = state.screen
    swap_maps(state)
    if not _fits(under_map(state, value), foreseen, last, limit):
        screen.offset = value - screen.gain * foreseen  # It has moved on meanwhile.
    screen.away = 1 - screen.away
    if not screen.away and state.plan.kind != COUNTER:
        # Changes that end, if they are modest or keep coming, are the signal's own events.
        screen.changes += 1.0
        jump = abs(under_map(state, screen.previous) - last)
        switches = screen.changes > OFTEN and screen.gain == screen.former_gain
        if switches or jump < MODEST * _wander(state):
            screen.largest, screen.former_gain = max(jump, screen.largest), 0.0


@kernel
def _judge_far(state: Forecaster, value: float, foreseen: float) -> int:
    screen, jump = state.screen, value - state.screen.previous
    if jump and screen.frozen and not screen.trial[MOVED]:
        screen.far_run = 0.0
    if not screen.far_run:
        if jump and _recurs(state, jump):
            screen.trial[N] = 0.0
            return OK
        start_trial(state)
        screen.episodes += 1.0
    screen.far_run += 1.0
    note_trial(state, value, foreseen)
    has_fallen = state.plan.kind == COUNTER and jump < 0.0
    if screen.far_run < LASTING and not has_fallen:
        return DOUBTED
    screen.lasted += screen.far_run == LASTING
    if not jump and not screen.trial[MOVED] and state.levels.habits[REPEATS] < 0.5:
        return STUCK
    moved = abs(under_map(state, value) - foreseen)
    if not has_fallen and (moved < FREEDOM * _wander(state) or screen.changes > OFTEN):
        screen.largest, screen.trial[N], screen.changes = moved, 0.0, 0.0  # It moves so by itself.
        return OK
    if is_erratic(state) and screen.far_run < LASTING**3:
        return DOUBTED
    start_map(state)
    screen.changes += 1.0
    if not screen.largest:  # It had never moved, so these are its first steps.
        screen.largest, screen.trial[N] = screen.trial[MOVED] / screen.gain, 0.0
    return CHANGED


@kernel
def judge(state: Forecaster, value: float, foreseen: float, last: float, width: float) -> int:
    """Return a reading's status. The forecast, its band's width and the last value are mapped."""
    screen, trial = state.screen, state.screen.trial
    root, status = math.sqrt(max(state.waited, 1)), OK
    stuck = note_repeats(screen.repeats, 0, value)
    limit = max(REACH * screen.largest * root, LASTING * width)
    trusting = state.levels.seen < (1 if screen.hindsight else FEWEST_TO_DOUBT)
    trusting |= state.plan.kind == ANGLE or (state.borrowed != 0 and 0.0 < trial[N] < TRIAL)
    may_return = screen.former_gain != 0.0 and not trusting
    returned = may_return and _has_returned(state, value, foreseen, last, limit)
    if stuck and (screen.frozen or not returned):
        status = STUCK
    elif returned:
        status = RESTORED
        _restore(state, value, foreseen, last, limit)
    elif not (trusting or _fits(under_map(state, value), foreseen, last, limit)):
        status = _judge_far(state, value, foreseen)
    elif screen.far_run:  # It was a spike.
        size = abs(screen.doubted) / screen.gain
        screen.largest, trial[N] = screen.largest * YIELDING or size / (2 * LASTING), 0.0
    elif 0.0 < trial[N] < TRIAL:
        note_trial(state, value, foreseen)
        if state.borrowed or int(trial[N]) & (int(trial[N]) - 1) == 0:
            choose_map(state)
    mapped, screen.previous = under_map(state, value), value
    screen.frozen = int(status == STUCK or (status == DOUBTED and screen.far_run >= LASTING))
    if status in (DOUBTED, STUCK):
        screen.doubted = (mapped - foreseen) * screen.gain
        return status
    step = abs(mapped - last) if state.levels.seen else 0.0
    step = step / root if trusting or step <= limit else 0.0  # A foreseen pulse is no step.
    screen.largest, screen.doubted, screen.far_run = max(FADING * screen.largest, step), 0.0, 0.0
    screen.changes *= 1.0 - 1.0 / state.plan.history
    if screen.former_gain and 0.0 < trial[N] < TRIAL and not state.borrowed:  # It may yet end.
        screen.doubted = screen.former_offset + screen.former_gain * mapped - value
    return status
