"""A forecaster made from another's record: loaded, with further inputs, or for a new sensor."""

import numpy as np

from streamrbf.forecasting import loops
from streamrbf.forecasting.cycles import SAME
from streamrbf.forecasting.layout import Layout
from streamrbf.forecasting.loops import NOTHING
from streamrbf.forecasting.state import HUGE, INTERVALS, REMAINDER, Forecaster
from streamrbf.forecasting.units import start_units
from streamrbf.forecasting.zones import look_up
from streamrbf.jit.vector import Array


def _seeds(saved: Forecaster, state: Forecaster) -> Array:
    """Return the saved profiles that are too long for the history, as `state` would hold them."""
    old, new, screen = saved.cycles, state.cycles, state.screen
    seeds = np.zeros((len(new.periods), state.plan.room + 1))
    for j, period in enumerate(new.periods[:REMAINDER]):
        alike = np.flatnonzero(np.abs(old.periods[:REMAINDER] - period) < SAME * period)
        source = j if j in alike or not len(alike) else alike[0]
        age = saved.profiles.age[source]
        if len(alike) and 4 * period > state.span and age > max(period, state.span):
            shape, bins = saved.profiles.table[source, : int(old.bins[source])], int(new.bins[j])
            shift = (old.phases[source] + saved.waited - new.phases[j] - state.waited) / period
            known = np.arange(len(shape)) / len(shape)
            signal = np.interp(np.arange(bins) / bins + shift, known, shape, period=1)
            read = saved.screen.offset + saved.screen.gain * signal
            seeds[j, :bins] = np.clip((read - screen.offset) / screen.gain, -HUGE, HUGE)
            seeds[j, -1] = age
    return seeds


def rebuild_forecaster(state: Forecaster) -> None:
    """Derive the working state from the user's fields, by playing the history again."""
    saved, cycles, clock, seeds = state.copy(), state.cycles, state.clock, NOTHING
    clock.intervals[:INTERVALS], clock.span = clock.step, min(clock.stamps, 1000)
    if clock.zone:
        look_up(clock, clock.grid)
    clock.epoch, state.whole = clock.grid + clock.offset, state.tick <= state.span
    while True:  # The first time shows where the cycles and the map come to lie.
        cycles.periods[:], cycles.phases[:], cycles.bins[:] = 0.0, 0.0, 1.0
        loops.replay_history(state, NOTHING, seeds)
        if len(seeds) or not (seeds := _seeds(saved, state)).any():
            break


def widened(old: Forecaster, narrower: Layout, layout: Layout) -> Forecaster:
    """Return a forecaster with further inputs. Its own units start again."""
    state = layout.start()
    pairs = zip(old.leaves(narrower.sizes), state.leaves(), strict=True)
    for (name, *_, source), (*_, target) in pairs:
        if not name.startswith(("units.", "lessons.features")):
            target[tuple(map(slice, source.shape))] = source
    state.clock.zone = old.clock.zone
    state.inputs.held[len(narrower.names) and 1 + len(narrower.names) :] = np.nan
    state.lessons.opened[:] = 0.0
    start_units(state)
    return state


def borrowed(model: Forecaster) -> Forecaster:
    """Return what a new sensor starts from: a model's habits, without its clock or its level."""
    state = model.copy()
    if state.levels.seen:
        state.borrowed, state.whole, state.review_in = 1, 1, 0.0
        state.screen.former_gain = state.screen.frozen = state.screen.doubted = 0
        state.lessons.opened[:] = 0.0
    state.tick = state.span = state.waited = state.clock.stamps = state.clock.leap_tick = 0
    state.counts[:], state.surprise = 0.0, 0.0
    return state
