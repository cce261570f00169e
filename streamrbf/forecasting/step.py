"""One tick's learning, in order: for a reading as it comes, and for the history played again."""

from streamrbf.forecasting.bounds import bounds, note_extremes
from streamrbf.forecasting.calibration import calibrate, note_surprise, standardized
from streamrbf.forecasting.experts import candidates, consult
from streamrbf.forecasting.gate import ask_gate
from streamrbf.forecasting.history import slot_at, store
from streamrbf.forecasting.inputs import hold_inputs
from streamrbf.forecasting.lessons import close_lesson, is_complete, new_lesson, outcome
from streamrbf.forecasting.maps import as_signal, begin_borrowed
from streamrbf.forecasting.prediction import band_at, mix
from streamrbf.forecasting.response import learn_response, present_effect
from streamrbf.forecasting.screening import judge
from streamrbf.forecasting.state import ANGLE, TINY, Forecaster
from streamrbf.forecasting.summaries import move_last, summarize
from streamrbf.forecasting.units import ask_units, teach_units
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import copy, zeros
from streamrbf.jit.lowering import scratch
from streamrbf.network.state import DOUBTED, GUESSED, OK, SKIPPED, STUCK
from streamrbf.signals.doubt import FEWEST_TO_DOUBT, REACH

GATE_EVERY = 24.0  # Readings, once the sensor is no longer young.
UNEASY = 2.5  # The gate is asked sooner if the errors grow or shrink by this factor.
N_ISSUED = 5
CHANGE, SAID, CORRECTION, BELOW, ABOVE = range(N_ISSUED)  # What a lesson keeps of a forecast.


@kernel
def _issue(state: Forecaster, slot: int) -> None:
    """Keep the forecast from the origin in a lesson."""
    plan, lessons, ahead = state.plan, state.lessons, scratch()
    issued = lessons.issued[N_ISSUED * slot :]
    copy(state.units.features, lessons.features[slot])
    copy(state.units.said, issued[SAID])
    for probe in range(plan.n_knots + 2):
        change, below, above = band_at(state, plan.knots[probe], ahead)
        issued[CHANGE, probe], issued[BELOW, probe], issued[ABOVE, probe] = change, below, above
        if probe < plan.n_knots:
            candidates(state, ahead, lessons.candidates[slot * plan.n_knots + probe])
            issued[CORRECTION, probe] = state.mixture.corrections[probe]


@allocating
def _learn_lesson(state: Forecaster, slot: int) -> None:
    plan, screen, issued = state.plan, state.screen, state.lessons.issued[N_ISSUED * slot :]
    work = zeros(3, plan.n_knots + 2)
    scores, missed, reach = work[0], work[1], work[2]
    opened, (low, high) = state.lessons.opened[slot], bounds(state)
    start = screen.offset + screen.gain * state.signal[int(opened) % plan.history]
    low, high = (low - start) / screen.gain, (high - start) / screen.gain
    for probe in range(plan.n_knots + 2):
        said, below, above = issued[CHANGE, probe], issued[BELOW, probe], issued[ABOVE, probe]
        change = outcome(state, slot, probe)
        bounded = said if plan.n_ahead or plan.kind else min(max(said, low), high)
        rests = bounded != said and abs(change - bounded) < 1e-9 * above
        scores[probe] = 0.0 if rests else standardized(change - said, below, above)
        missed[probe] = change - bounded + issued[CORRECTION, probe]
        reach[probe] = 0.5 * (below + above) + TINY
    calibrate(state, scores, opened)
    teach_units(state, state.lessons.features[slot], missed, issued[SAID], reach)
    close_lesson(state, slot)


@allocating
def _look_ahead(state: Forecaster) -> None:
    """At a new origin: learn from the lessons that are complete, and forecast."""
    mixture, size = state.mixture, state.profiles.errors[1]
    for slot in range(state.plan.n_lessons):
        if is_complete(state, slot):
            _learn_lesson(state, slot)
    mixture.due -= 1.0
    if mixture.due <= 0.0 or not mixture.calm <= UNEASY * size <= UNEASY**2 * mixture.calm:
        mixture.due, mixture.calm = min(state.levels.seen / 16.0, GATE_EVERY), size
        ask_gate(state)
    ask_units(state)
    mix(state)
    slot = new_lesson(state)
    if slot >= 0:
        _issue(state, slot)


@inlined
def _can_be(state: Forecaster, reading: float) -> bool:
    plan = state.plan
    return reading == reading if plan.kind == ANGLE else plan.lowest <= reading <= plan.highest


@allocating
def absorb(state: Forecaster, ticks: int, local_time: float) -> int:
    """Learn the history's latest tick, which is this many after the last. Return a status."""
    plan, screen, levels = state.plan, state.screen, state.levels
    reading, guessed = state.history[0, slot_at(state, 0)], hold_inputs(state, ticks)
    effect = present_effect(state, ticks) if plan.n_ahead else 0.0
    if not _can_be(state, reading):
        return SKIPPED
    if not levels.seen:
        screen.offset = reading
    change, below, above = band_at(state, float(max(state.waited, 1)), scratch())
    last, foreseen = levels.last + effect, levels.last + change + effect
    if state.borrowed and not screen.former_gain:
        begin_borrowed(state, reading, foreseen)
    elif levels.seen > 2.0:
        note_surprise(state, standardized(as_signal(state, reading, last) - foreseen, below, above))
    status = judge(state, reading, foreseen, last, below + above)
    if status in (DOUBTED, STUCK):
        return status
    value = as_signal(state, reading, last)
    if plan.n_ahead:
        learn_response(state, value)
    note_extremes(state, reading)
    summarize(state, value - effect, local_time)
    _look_ahead(state)
    return GUESSED if guessed and status == OK else status


@allocating
def amend(state: Forecaster, reading: float) -> int:
    """Let a further reading within the origin's tick take the place of the one before."""
    screen, levels, slot = state.screen, state.levels, slot_at(state, 0)
    before = as_signal(state, screen.previous, levels.last)
    change = as_signal(state, reading, before) - before
    if not _can_be(state, reading):
        return SKIPPED
    if abs(change) > REACH * screen.largest and levels.seen > FEWEST_TO_DOUBT:
        return DOUBTED
    state.history[0, slot] = screen.previous = reading
    move_last(state, change)
    store(state, state.tick, levels.last)
    note_extremes(state, reading)
    consult(state)
    mix(state)
    return OK
