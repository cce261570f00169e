"""Looking inside a forecaster."""

from typing import Any

import numpy as np

from streamrbf.forecasting import loops
from streamrbf.forecasting.history import slot_at
from streamrbf.forecasting.state import SHORT, STEADY, Forecaster
from streamrbf.forecasting.stream import Stream
from streamrbf.jit.vector import LANES, Array

HELPS = 0.85  # A profile helps if it leaves less than this share of the misses.
ANALOGS = 6  # The first candidate that they make.
DEVIATIONS = 1.28  # In a width of the band.


def periods(state: Forecaster) -> tuple[float, ...]:
    in_use = state.cycles.periods
    if state.plan.finds_cycles and state.clock.zone:
        # The first candidates know of no cycle, and the others come in rows of eight profiles.
        misses = state.lessons.misses.mean(axis=0).reshape(-1, LANES)
        others = min(misses[0, :ANALOGS].min(), misses[1:, SHORT].min())
        has_peak = state.cycles.found[1] and np.isclose(state.cycles.found[1], in_use[STEADY], 0.02)
        if not (has_peak or misses[1:, SHORT + 1 :].min() < HELPS * others):
            in_use = in_use[[SHORT]]
    return tuple(sorted(set(in_use.tolist()) - {0.0}))


def features(twin: Stream) -> Any:
    """This learns the history again: pass a copy."""
    import pandas as pd

    names = twin.layout.feature_names()
    rows = np.empty((twin.state.span, len(names)))
    loops.replay_history(twin.state, rows, loops.NOTHING)
    return pd.DataFrame(rows, columns=names)


def units(stream: Stream) -> Any:
    import pandas as pd

    layout, own = stream.layout, stream.state.units
    names = layout.feature_names()
    weights = own.regression.weights[:, len(own.features) :][:, : own.n_units]
    table = {f"weight at step {knot}": row for knot, row in zip(layout.knots, weights, strict=True)}
    centers, widths = own.centers[:, : own.n_units], np.maximum(own.relevance, 1e-100) ** -0.5
    table |= {f"center {name}": centers[i] for i, name in enumerate(names)}
    table |= {f"width {name}": np.full(own.n_units, widths[i]) for i, name in enumerate(names)}
    return pd.DataFrame(table).rename_axis("unit")


def scores(state: Forecaster) -> Array:
    """Return how many deviations the latest reading and each of its inputs were off."""
    scales, n = state.inputs.scales, state.plan.n_inputs
    given = state.history[1:, slot_at(state, 0)]
    inputs = np.nan_to_num((given - scales.mean[:n]) * scales.inverse[:n])
    return np.append(DEVIATIONS * state.miss, np.clip(inputs, -1e100, 1e100))
