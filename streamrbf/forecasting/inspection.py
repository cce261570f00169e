"""Looking inside a forecaster."""

from typing import Any

import numpy as np

from streamrbf.forecasting import loops
from streamrbf.forecasting.layout import Layout
from streamrbf.forecasting.state import SHORT, STEADY, Forecaster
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


def features(layout: Layout, state: Forecaster) -> Any:
    import pandas as pd

    names, twin = layout.feature_names(), state.copy()
    rows, twin.clock.zone = np.empty((state.span, len(names))), state.clock.zone
    loops.replay_history(twin, rows, loops.NOTHING)
    return pd.DataFrame(rows, columns=names)


def units(layout: Layout, state: Forecaster) -> Any:
    import pandas as pd

    names, own = layout.feature_names(), state.units
    weights = own.regression.weights[:, len(own.features) :][:, : own.n_units]
    table = {f"weight at step {knot}": row for knot, row in zip(layout.knots, weights, strict=True)}
    table |= {
        f"center {name}": row[: own.n_units] for name, row in zip(names, own.centers, strict=True)
    }
    widths = np.maximum(own.relevance, 1e-100) ** -0.5
    table |= {
        f"width {name}": np.full(own.n_units, width)
        for name, width in zip(names, widths, strict=False)
    }
    return pd.DataFrame(table).rename_axis("unit")


def scores(state: Forecaster) -> Array:
    """Return how many deviations the latest reading and each of its inputs were off."""
    scales, n = state.inputs.scales, state.plan.n_inputs
    given = state.history[1:, state.tick % state.plan.history]
    inputs = np.nan_to_num((given - scales.mean[:n]) * scales.inverse[:n])
    return np.append(DEVIATIONS * state.miss, np.clip(inputs, -1e100, 1e100))
