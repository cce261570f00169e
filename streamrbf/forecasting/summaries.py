"""Taking a believed value into every summary that the experts are made from."""

from streamrbf.forecasting.analogs import follow_analogs, search
from streamrbf.forecasting.cycles import turn
from streamrbf.forecasting.experts import consult
from streamrbf.forecasting.history import store
from streamrbf.forecasting.levels import learn_levels
from streamrbf.forecasting.profiles import learn_profiles
from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.compiler import kernel

SEARCH_EVERY = 8  # Ticks.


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
