"""From a forecaster's settings to its record: sizes, knots, lags and periods."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.checks import check_whole, read_range
from streamrbf.forecasting.experts import N_CANDIDATES, N_COURSES, N_EXPERTS, N_SPREADS
from streamrbf.forecasting.gate import prior
from streamrbf.forecasting.response import N_ROWS
from streamrbf.forecasting.state import HUGE, INTERVALS, KINDS, MIRRORED, Forecaster
from streamrbf.forecasting.step import N_ISSUED
from streamrbf.forecasting.units import MOMENT
from streamrbf.jit.record import pad
from streamrbf.jit.vector import LANES
from streamrbf.network.model import MAX_BYTES
from streamrbf.network.state import STATUSES
from streamrbf.signals.calibration import BINS
from streamrbf.tables.lags import input_lags as read_lags
from streamrbf.tables.lags import lag_name, output_lags
from streamrbf.tables.values import is_number

MAX_HORIZON = 10_000
MAX_PERIODS = 4
MAX_KNOWN_AHEAD = 32
MAX_UNITS = MAX_LAGS = 2000
LAGS = (1, 2, 4)
INPUT_LAGS = (0, 1, 2, 3, 4, 6, 9)
HISTORY = 1344  # Eight weeks of hours, or four of half hours.


def _read_period(period: Any) -> tuple[float, float]:
    """Return a period as a count and as seconds, one of which is 0."""
    if isinstance(period, str | dt.timedelta | np.timedelta64):
        import pandas as pd

        named = not isinstance(period, str) or any(map(str.isalpha, period))
        seconds = pd.to_timedelta(period, errors="coerce").total_seconds() if named else 0.0
        if seconds > 0:
            return 0.0, seconds
    elif is_number(period) and 2 <= period <= 1e9:
        return float(period), 0.0
    raise ValueError(
        'period must be a count of at least 2 steps, a duration such as "24h", a list of those, '
        f"None to find one, or False for no cycle, not {period!r}."
    )


def _read_periods(period: Any) -> list[tuple[float, float]]:
    if period is False or period is None:
        return []
    given = period if isinstance(period, list | tuple) else [period]
    if not 1 <= len(given) <= MAX_PERIODS:
        raise ValueError(f"period takes 1 to {MAX_PERIODS} periods, not {len(given)}.")
    return list(map(_read_period, given))


def _read_limits(limits: Any, kind: Any) -> tuple[float, float]:
    if kind not in KINDS:
        raise ValueError(f'kind must be "counter", "angle" or None, not {kind!r:.60}.')
    low, high = read_range((0, 360) if limits is None and kind == "angle" else limits)
    if kind == "angle" and not high - low < HUGE:
        raise ValueError(f"An angle needs both limits, such as (0, 360), not {limits!r:.60}.")
    return low, high


def knot_steps(horizon: int, n: int) -> list[int]:
    """Return steps from 1 to the horizon, closer together at the start. There are always n."""
    horizon, knots = max(horizon, n), [0]
    bend = max(math.log(horizon / n), 1.0) * 2.0
    for i in range(1, n + 1):
        step = 1 + (horizon - 1) * math.expm1(bend * (i - 1) / (n - 1)) / math.expm1(bend)
        knots.append(min(max(int(step + 0.4), knots[-1] + 1), horizon - n + i))
    return knots[1:]


def resolve(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a forecaster's defaults come to. A saved model keeps these."""
    horizon, knots = settings["horizon"], settings["knots"]
    check_whole("horizon", horizon, 1, MAX_HORIZON)
    if knots is not None:
        check_whole("knots", knots, 2, 256)
    lags = output_lags(LAGS if settings["lags"] is None else settings["lags"], "lags")
    given = INPUT_LAGS if settings["input_lags"] is None else settings["input_lags"]
    reach = int(horizon) + 1 + max(lags.depth, read_lags(given, "input_lags").depth)
    history = max(HISTORY, 6 * reach) if settings["history"] is None else settings["history"]
    check_whole("history", history, 1, 10**7)
    periods = _read_periods(settings["period"]) or [(0.0, 0.0)] * (settings["period"] is None)
    longest = max((count or math.inf for count, _ in periods), default=0)
    longest *= 7 if len(periods) == 1 else 1
    return {
        "lags": list(lags.default),
        "input_lags": given,
        "knots": knot_steps(int(horizon), min(knots or LANES, max(int(horizon), LANES))),
        "history": int(history),
        "bins": math.ceil(min(longest, history // 4)),
    }


class Layout:
    """A forecaster's settings, checked, for the inputs that it has met."""

    def __init__(
        self, settings: Mapping[str, Any], defaults: Mapping[str, Any], names: Sequence[Hashable]
    ) -> None:
        self.arguments, self.defaults, ahead = settings, defaults, settings["known_ahead"]
        ahead = list(dict.fromkeys([ahead] if isinstance(ahead, str) else ahead or []))
        check_whole("The number of inputs in known_ahead", len(ahead), 0, MAX_KNOWN_AHEAD)
        check_whole("max_units", settings["max_units"], 0, MAX_UNITS)
        self.horizon, self.n_ahead = int(settings["horizon"]), len(ahead)
        self.names, self.knots = list(dict.fromkeys([*ahead, *names])), list(defaults["knots"])
        rising = sorted(set(map(int, self.knots)) & set(range(1, max(self.horizon, LANES) + 1)))
        if self.knots != rising or len(rising) < 2 or rising[0] != 1:
            raise ValueError("The saved knots do not rise from 1 to the horizon.")
        self.periods = _read_periods(settings["period"])
        self.limits = _read_limits(settings["limits"], settings["kind"])
        table = read_lags(defaults["input_lags"], "input_lags")
        self.lags = [(0, lag) for lag in output_lags(defaults["lags"], "lags").default]
        self.lags += [(i, lag) for i, name in enumerate(self.names, 1) for lag in table.of(name)]
        depth = 1 + max((lag for _, lag in self.lags), default=0)
        check_whole("history", defaults["history"], self.horizon + depth + 16, 10**7)
        self.history = int(defaults["history"])
        has_cycles = settings["period"] is not False
        check_whole("The saved bins", defaults["bins"], int(has_cycles), self.history)
        check_whole("The number of lags of all inputs", len(self.lags), 0, MAX_LAGS)
        self.sizes = self._sizes()
        if (needed := 8 * Forecaster.length(self.sizes)) > MAX_BYTES:
            raise ValueError(
                f"The forecaster would need {needed / 2**30:,.1f} GB. Lower history or horizon, "
                "or use fewer inputs."
            )

    def with_inputs(self, new: Sequence[Hashable]) -> Layout:
        return Layout(self.arguments, self.defaults, [*self.names, *sorted(new, key=repr)])

    def feature_names(self) -> list[Hashable]:
        """Name the inputs of the sensor's own units."""
        lags = [
            lag_name(self.names[channel - 1], lag) if channel else f"y[t-{lag}] - y"
            for channel, lag in self.lags
        ]
        return [*lags, *MOMENT]

    def _sizes(self) -> dict[str, int]:
        knots = len(self.knots)
        bins = self.defaults["bins"]
        units = int(self.arguments["max_units"])
        lessons, features = min(max(self.history // 200, 1), 6), len(self.lags) + len(MOMENT)
        return {
            "one": 1,
            "two": 2,
            "three": 3,
            "lanes": LANES,
            "statuses": len(STATUSES),
            "last_status": len(STATUSES) - 1,
            "intervals": INTERVALS,
            "history": self.history,
            "mirrored_history": self.history + MIRRORED,
            "channels": 1 + len(self.names),
            "inputs": len(self.names),
            "held": len(self.names) and 1 + len(self.names),
            "ahead": self.n_ahead,
            "response_terms": LANES * N_ROWS * self.n_ahead,
            "response_sums": self.n_ahead and LANES,
            "taps": len(self.lags),
            "knots": knots,
            "probes": knots + 2,
            "profiles": LANES,
            "bins": bins,
            "noise_bins": min(bins, 48, self.history // 8),
            "smoothings": 4,
            "misses": 7,
            "lessons": lessons,
            "waiting": lessons * knots,
            "issued": lessons * N_ISSUED,
            "candidates": N_CANDIDATES,
            "experts": N_EXPERTS,
            "experts_in_all": LANES * N_EXPERTS,
            "courses": LANES * N_COURSES,
            "spreads": 2 * N_SPREADS,
            "error_bins": BINS,
            "features": features,
            "units": units,
            "own_terms": pad(features) + pad(units),
        }

    def start(self) -> Forecaster:
        """Return a forecaster that has seen nothing."""
        state, settings = Forecaster.allocate(self.sizes), self.arguments
        plan = state.plan
        plan.prior, plan.history = prior(), self.history
        plan.room = self.sizes["bins"]
        plan.n_ahead = self.n_ahead
        plan.max_units = self.sizes["units"]
        for name in ("knots", "lessons", "taps", "features", "inputs", "noise_bins"):
            setattr(plan, f"n_{name}", self.sizes[name])
        plan.finds_cycles, plan.kind = settings["period"] is None, KINDS.index(settings["kind"])
        plan.last_knot = self.knots[-1]
        plan.lowest, plan.highest = self.limits
        plan.knots[: len(self.knots) + 2] = *self.knots, 2, self.knots[-1] - 1
        plan.taps[:, : len(self.lags)] = np.reshape(self.lags, (-1, 2)).T
        plan.periods.reshape(2, -1)[:, : len(self.periods)] = np.reshape(self.periods, (-1, 2)).T
        state.history[:] = state.signal[:] = np.nan
        state.cycles.bins[:], state.whole = 1.0, 1
        return state


def check_restored(state: Forecaster) -> None:
    """Refuse a saved state that fits its shapes but that learning cannot have produced."""
    cycles, lags, opened = state.cycles, state.analogs.lags, state.lessons.opened
    periods = np.append(cycles.periods, cycles.found)
    if (
        ((periods != 0) & ((periods < 2) | (periods > 1e13))).any()
        or ((cycles.bins < 1) | (cycles.bins > max(state.plan.room, 1))).any()
        or ((cycles.phases < 0) | (cycles.phases > np.maximum(cycles.periods, 1))).any()
        or ((state.profiles.seen != 0) & (cycles.periods == 0)).any()
        or ((cycles.strides < 0) | (cycles.strides > cycles.bins)).any()
        or (cycles.periods.any() and not state.plan.room)
        or min(lags.min(), opened.min(), state.clock.step, state.screen.gain) < 0
    ):
        raise ValueError("The saved periods, phases or step are out of range.")
