"""Taking a believed value into every summary that the experts are made from."""

from streamrbf.forecasting.analogs import follow_analogs, search
from streamrbf.forecasting.cycles import turn
from streamrbf.forecasting.experts import consult
from streamrbf.forecasting.history import store
from streamrbf.forecasting.levels import LINE_SPANS, MEAN_RATES, MEDIAN_RATES, learn_levels
from streamrbf.forecasting.profiles import SMOOTHINGS, learn_profiles
from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.compiler import kernel
from streamrbf.jit.lanes import lanes
from streamrbf.jit.vector import block, minimum, where

SEARCH_EVERY = 8  # Ticks.
ALONG = 4.0  # A reading within a tick counts as so many for the averages.


@kernel
def summarize(state: Forecaster, value: float, local_time: float) -> None:
    """Make the present tick the origin."""
    gap, change = max(state.waited, 1), value - state.levels.last
    ticks, state.waited = float(min(gap, state.plan.history) if state.levels.seen else 1), 0
    store(state, state.tick, value)
    turn(state, float(gap), local_time)
    learn_levels(state, value, ticks)
    learn_profiles(state, value, change, ticks)
    if state.plan.max_units and state.tick % SEARCH_EVERY < gap:
        search(state)
    elif state.plan.max_units:
        follow_analogs(state, value)
    consult(state)


@kernel
def move_last(state: Forecaster, change: float) -> None:
    """Change the origin's value. The quick averages go along, as it has got there by steps."""
    levels, profiles, k = state.levels, state.profiles, block(0)
    levels.last += change
    levels.means[k] += change * minimum(ALONG * lanes(MEAN_RATES), 1.0)
    levels.medians[k] += change * minimum(ALONG * lanes(MEDIAN_RATES), 1.0)
    levels.lines[k] += change * minimum(2.0 * ALONG / lanes(LINE_SPANS), 1.0)
    moved = where(profiles.seen[k] > 0.0, change, 0.0)
    profiles.anomaly[k] += moved
    for i in range(len(SMOOTHINGS)):
        profiles.smoothed[i, k] += moved * min(ALONG * SMOOTHINGS[i], 1.0)
