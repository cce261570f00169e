"""Deriving a loaded forecaster's working state: its remembered readings are played again."""

import numpy as np

from streamrbf.forecasting.layout import Layout
from streamrbf.forecasting.state import INTERVALS, Forecaster
from streamrbf.forecasting.stream import run_rows
from streamrbf.network.model import take_up_function


def rebuild_forecaster(layout: Layout, state: Forecaster) -> None:
    """Start from a record that holds only the user's fields, and leave those as they are."""
    saved, now = layout.start(), state.window.tick
    saved.block[:], state.block[:] = state.block, layout.start().block
    ticks = np.arange(max(now - layout.history, 0) + 1, now + 1)
    table = np.full((len(ticks), 2 + len(layout.names)), np.nan)  # Without times.
    table[:, 1:] = saved.history[:, ticks % layout.history].T
    addresses, (owned, _) = np.full(len(ticks), int(state)), saved.export()
    state.window.tick, state.periods[:], state.baseline = (
        now - len(ticks),
        saved.periods,
        saved.baseline,
    )
    run_rows(addresses[:-1], table[:-1])

    # The last reading meets the profiles and the network that were saved, and ends in a refit.
    age, learned = max(saved.window.age - 1, 0), saved.net.model.targets.scale.any()
    state.restore(owned | {"ticks": max(now - 1, 0), "ticks since the first reading": age}, None)
    take_up_function(state.net)
    state.net.fitted, state.lessons = max(state.net.fitted, 1) if learned else 0, age
    state.past_baselines[:, 0], state.refit_in = np.nan, 0.0
    run_rows(addresses[-1:], table[-1:])
    state.history[:], state.window.profiles[:] = saved.history, saved.window.profiles
    state.clock.block[:] = saved.clock.block
    state.clock.intervals[:INTERVALS], state.clock.span = saved.clock.step, min(age, 1000)
