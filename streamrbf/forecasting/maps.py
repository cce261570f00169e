"""The map from readings to the signal, and the trial that works out a new one after a jump.

A change is a new zero, a new unit or, failing both, a free gain and offset. The likeliest is
taken, under Laplace's law for the steps:  ln L(gain) = -n (ln gain + moved / (gain · expected))
"""

import math

from streamrbf.forecasting.bounds import forget_extremes
from streamrbf.forecasting.profiles import STEP_SIZE
from streamrbf.forecasting.state import ANGLE, TINY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, fill
from streamrbf.jit.lowering import empty
from streamrbf.signals.doubt import REACH

TRIAL = 32  # Readings.
FOR_UNIT, FOR_FREE_GAIN = 3.0, 10.0  # The evidence that these need over a new zero, in nats.
# The sums of the readings and their steps, the same of what was foreseen, and the signal's habits.
N, READ, MOVED, FORESEEN, EXPECTED, LAST_FORESEEN, NOISE, LARGEST = range(8)


@inlined
def under_map(state: Forecaster, reading: float) -> float:
    return (reading - state.screen.offset) / state.screen.gain


@inlined
def as_signal(state: Forecaster, reading: float, near: float) -> float:
    """Return a reading in the model's units. An angle takes the turn that is nearest."""
    plan, value = state.plan, under_map(state, reading)
    turn = (plan.highest - plan.lowest) / state.screen.gain
    return value + turn * math.floor((near - value) / turn + 0.5) if plan.kind == ANGLE else value


@inlined
def as_read(state: Forecaster, signal: float) -> float:
    """Return a value of the signal in the readings' units."""
    plan, value = state.plan, state.screen.offset + state.screen.gain * signal
    if plan.kind == ANGLE:
        return plan.lowest + (value - plan.lowest) % (plan.highest - plan.lowest)
    return value


@inlined
def start_trial(state: Forecaster) -> None:
    trial = state.screen.trial
    fill(trial, 0.0)
    trial[NOISE], trial[LARGEST] = state.profiles.errors[STEP_SIZE], state.screen.largest


@kernel
def note_trial(state: Forecaster, value: float, foreseen: float) -> None:
    screen, trial = state.screen, state.screen.trial
    if trial[N]:
        trial[MOVED] += abs(value - screen.previous)
        step = clip(foreseen - trial[LAST_FORESEEN], trial[LARGEST])
        trial[EXPECTED] += math.hypot(step, trial[NOISE])
    trial[N], trial[LAST_FORESEEN] = trial[N] + 1.0, foreseen
    trial[READ], trial[FORESEEN] = trial[READ] + value, trial[FORESEEN] + foreseen


@kernel
def _likeliest_gain(state: Forecaster, offset: float, gain: float) -> tuple[float, bool]:
    """Return the gain that follows this map's, and whether it is a free one."""
    trial, leniency = state.screen.trial, 0.25 if state.borrowed else 1.0
    ratio, best, chosen, is_free = trial[MOVED] / (trial[EXPECTED] + TINY), -math.inf, gain, False
    by_level = gain * trial[READ] / (offset * trial[N] + gain * trial[FORESEEN] + TINY)
    for rival, needed in ((gain, 0.0), (by_level, FOR_UNIT), (ratio, FOR_FREE_GAIN)):
        if 1e-50 < rival < 1e50 and trial[MOVED]:
            likelihood = (1.0 - trial[N]) * (math.log(rival) + ratio / rival) - leniency * needed
            if likelihood > best:
                best, chosen, is_free = likelihood, rival, needed == FOR_FREE_GAIN
    return chosen, is_free


@inlined
def is_erratic(state: Forecaster) -> bool:
    """Whether the trial's steps are far larger than a new zero or unit would make them."""
    gain, is_free = _likeliest_gain(state, state.screen.offset, state.screen.gain)
    return is_free and gain > REACH * state.screen.gain


@inlined
def choose_map(state: Forecaster) -> None:
    screen, trial = state.screen, state.screen.trial
    screen.gain, _ = _likeliest_gain(state, screen.former_offset, screen.former_gain)
    screen.offset = (trial[READ] - screen.gain * trial[FORESEEN]) / trial[N]


@kernel
def start_map(state: Forecaster) -> None:
    screen = state.screen
    screen.former_gain = screen.gain
    screen.former_offset = screen.offset
    screen.former_largest = screen.largest
    screen.away = 1
    choose_map(state)
    forget_extremes(state)


@inlined
def swap_maps(state: Forecaster) -> None:
    screen = state.screen
    screen.gain, screen.former_gain = screen.former_gain, screen.gain
    screen.offset, screen.former_offset = screen.former_offset, screen.offset
    screen.largest, screen.former_largest = screen.former_largest, screen.largest
    screen.trial[N] = screen.returning = 0.0
    forget_extremes(state)


@kernel
def begin_borrowed(state: Forecaster, value: float, foreseen: float) -> None:
    """Map a new sensor's first reading onto the signal of the model that it has borrowed."""
    empty(state.screen.repeats)
    start_trial(state)
    note_trial(state, value, foreseen)
    start_map(state)
    state.screen.far_run, state.screen.previous = 0.0, value
