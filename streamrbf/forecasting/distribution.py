"""Forecasts as users get them: in the readings' units, within bounds, and as quantiles."""

import math

from streamrbf.forecasting.bounds import bounds
from streamrbf.forecasting.calibration import reach
from streamrbf.forecasting.maps import as_read
from streamrbf.forecasting.prediction import band_at, change_at
from streamrbf.forecasting.response import future_effects
from streamrbf.forecasting.state import COUNTER, Forecaster
from streamrbf.jit.compiler import allocating, inlined
from streamrbf.jit.linalg import zero_row
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import Array

FEWEST_READINGS = 3  # With fewer, nothing is known of the spread.
RETURN = 0.25  # The chance given to the end of a stop or of a new change.


@allocating
def forecast(state: Forecaster, future: Array, out: Array) -> None:
    """Fill `out` from step 1 on. `future` has a row a step of the inputs known ahead, or fewer."""
    (low, high), ahead, responds = bounds(state), scratch(), state.plan.n_ahead > 0
    if responds:
        future_effects(state, future, out)
    for row in range(len(out)):
        change, _ = change_at(state, float(state.waited + row + 1), ahead)
        value = as_read(state, state.levels.last + change + (out[row] if responds else 0.0))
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
    left = (room - width) * math.exp((width - abs(distance)) / (room - width))
    return math.copysign(room - left, distance)


@allocating
def quantiles(state: Forecaster, future: Array, levels: Array, out: Array) -> None:
    """Fill a row of `out` for each level. While a verdict is open, the tails hold the other one."""
    screen, (low, high), ahead, steps = state.screen, bounds(state), scratch(), out.shape[1]
    effects, doubt = zero_row(steps), _open_question(state)
    reaches, floors = zero_row(len(levels)), zero_row(len(levels))  # A counter's floors rise.
    plan = state.plan
    future_effects(state, future, effects[:steps])
    for i in range(len(levels)):
        reaches[i], floors[i] = reach(state, levels[i]), low
    for row in range(steps):
        change, below, above = band_at(state, float(state.waited + row + 1), ahead)
        middle = as_read(state, state.levels.last + change + effects[row])
        for i, level in enumerate(levels):
            distance = reaches[i] * screen.gain * (above if level > 0.5 else below)
            if state.levels.seen < FEWEST_READINGS and level != 0.5:
                value = min(max((level - 0.5) * math.inf, plan.lowest), plan.highest)
            else:
                room = high - middle if level > 0.5 else middle - low
                value = middle + _eased(distance, reaches[i], room)
                value = min(max(value, floors[i]), high)
            floors[i] = value if plan.kind == COUNTER and abs(value) < math.inf else low
            other = middle + distance + screen.doubted
            other = min(max(other, min(low, screen.previous)), max(high, screen.previous))
            value, other = (screen.previous, value) if screen.frozen else (value, other)
            if level < doubt or level > 1.0 - doubt:
                value = min(value, other) if level < doubt else max(value, other)
            out[i, row] = value
