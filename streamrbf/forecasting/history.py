"""The rings of readings: as they came, and as the signal, which is NaN unless it was believed."""

import math

from streamrbf.forecasting.state import MIRRORED, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.vector import Array, Vector, minimum, pick, where


@inlined
def slot_at(state: Forecaster, lag: int) -> int:
    """Return the place in a ring of the tick so long ago."""
    return (state.tick - lag) % state.plan.history


@inlined
def lagged(state: Forecaster, ring: Array, lag: int) -> float:
    """Return a ring's value so many ticks ago, or NaN if that is not remembered."""
    return ring[slot_at(state, lag)] if lag < state.span else math.nan


@inlined
def store(state: Forecaster, tick: int, value: float) -> None:
    slot = tick % state.plan.history
    state.signal[slot] = value
    if slot < MIRRORED:
        state.signal[slot + state.plan.history] = value


@inlined
def earlier(state: Forecaster, lags: Vector) -> Vector:
    """Return the signal at these lags from the origin, none of them negative."""
    length, origin = state.plan.history, state.tick - state.waited
    slots = float(origin % length) - minimum(lags, float(length))
    values = pick(state.signal, where(slots < 0.0, slots + float(length), slots))
    return where(lags < float(state.span - state.waited), values, math.nan)


@kernel
def blank(state: Forecaster, first: int, last: int) -> None:
    for tick in range(first, min(last + 1, first + state.plan.history)):
        store(state, tick, math.nan)
        for channel in range(len(state.history)):
            state.history[channel, tick % state.plan.history] = math.nan
