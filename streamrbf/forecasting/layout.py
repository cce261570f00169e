"""From a forecaster's settings to its record: sizes, knots, lags and profiles."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.checks import check_whole
from streamrbf.forecasting.experts import own_experts
from streamrbf.forecasting.state import (
    EXPERTS,
    INTERVALS,
    LASTING,
    LEVELS,
    TERMS_AHEAD,
    Forecaster,
)
from streamrbf.network import model as network
from streamrbf.network.settings import Settings, axis_sizes, resolved
from streamrbf.signals.calibration import BINS
from streamrbf.tables.lags import input_lags as read_lags
from streamrbf.tables.lags import lag_name, output_lags
from streamrbf.tables.values import is_number

MAX_HORIZON = 10_000
MAX_PERIODS = 4
MAX_KNOWN_AHEAD = 32
LAGS = (1, 2, 4)
INPUT_LAGS = (0, 1, 2, 3, 4, 6, 9)
WEEK = 7
HISTORY = 1344  # Eight weeks of hours, or four of half hours.
# How much of each cycle a profile takes in, and the limit on that.
STEADY, QUICK, LONG = (0.1, 2.5), (0.6, 1.5), (0.3, 4.0)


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


def _profiles(period: Any) -> list[tuple[float, ...]]:
    """Return each profile's count, duration, multiple, rate and limit."""
    if period is False:
        return []
    given = period if isinstance(period, list | tuple) else [period]
    if not 1 <= len(given) <= MAX_PERIODS:
        raise ValueError(f"period takes 1 to {MAX_PERIODS} periods, not {len(given)}.")
    first, *others = [(0.0, 0.0)] if period is None else sorted(map(_read_period, given))
    longer = [(*other, 1.0, *LONG) for other in others] or [(*first, WEEK, *LONG)]
    return [(*first, 1.0, *STEADY), (*first, 1.0, *QUICK), *longer]


def _knots(horizon: int, n: int) -> list[int]:
    """Return steps from 1 to the horizon, closer together at the start."""
    n, knots = min(n, horizon), [0]
    bend = max(math.log(horizon / n), 1.0) * 2.0
    for i in range(1, n + 1):
        step = 1 + (horizon - 1) * math.expm1(bend * (i - 1) / max(n - 1, 1)) / math.expm1(bend)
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
    return {
        "lags": list(lags.default),
        "input_lags": given,
        "knots": _knots(int(horizon), knots or (8 if horizon <= 48 else 16)),
        "history": max(HISTORY, 6 * reach) if settings["history"] is None else settings["history"],
    }


class Layout:
    """A forecaster's settings, checked, for the inputs that it has met."""

    def __init__(
        self, settings: Mapping[str, Any], defaults: Mapping[str, Any], names: Sequence[Hashable]
    ) -> None:
        self.arguments, self.defaults, ahead = settings, defaults, settings["known_ahead"]
        ahead = list(dict.fromkeys([ahead] if isinstance(ahead, str) else ahead or []))
        check_whole("The number of inputs in known_ahead", len(ahead), 0, MAX_KNOWN_AHEAD)
        self.horizon, self.n_ahead = int(settings["horizon"]), len(ahead)
        self.names, self.knots = list(dict.fromkeys([*ahead, *names])), list(defaults["knots"])
        rising = sorted(set(map(int, self.knots)) & set(range(1, self.horizon + 1)))
        if self.knots != rising or rising[-1:] != [self.horizon]:
            raise ValueError("The saved knots do not rise to the horizon.")
        self.profiles = _profiles(settings["period"])
        table = read_lags(defaults["input_lags"], "input_lags")
        self.lags = [(0, lag) for lag in output_lags(defaults["lags"], "lags").default]
        self.lags += [(i, lag) for i, name in enumerate(self.names, 1) for lag in table.of(name)]
        self.depth = 1 + max((lag for _, lag in self.lags), default=0)
        check_whole("history", defaults["history"], 2 * (self.horizon + self.depth) + 32, 10**7)
        self.history = int(defaults["history"])
        self.n_features = len(self.feature_names())
        self.settings = resolved(Settings(settings["max_units"], memory=0, tracking=False))
        network.check_size(self.settings, self.n_features, len(self.knots))
        self.sizes = self._sizes()
        if (needed := 8 * Forecaster.length(self.sizes)) > network.MAX_BYTES:
            raise ValueError(
                f"The forecaster would need {needed / 2**30:,.1f} GB. Lower history or horizon, "
                "or use fewer inputs."
            )

    def with_inputs(self, new: Sequence[Hashable]) -> Layout:
        return Layout(self.arguments, self.defaults, [*self.names, *sorted(new, key=repr)])

    def feature_names(self) -> list[Hashable]:
        """Name the network's inputs, in the order of `window.features`."""
        names = [
            lag_name(self.names[channel - 1], lag) if channel else f"y[t-{lag}] - y"
            for channel, lag in self.lags
        ]
        names += [f"{level} - y" for level in ("quick mean", "slow mean", "median", "long mean")]
        names.append("movement")
        for j in range(len(self.profiles)):
            parts = ("anomaly", "change ahead", "quick anomaly", "slow anomaly")
            names += [f"{part} of profile {j + 1}" for part in parts[: 2 if j == 1 else 4]]
        return names + ["sine of phase", "cosine of phase"] * bool(self.profiles)

    def _sizes(self) -> dict[str, int]:
        experts = own_experts(len(self.profiles)) + TERMS_AHEAD * self.n_ahead
        longest = max((c * multiple or math.inf for c, _, multiple, *_ in self.profiles), default=0)
        sizes = axis_sizes(self.settings, self.n_features, len(self.knots))
        return sizes | {
            "slots": sizes["slots"] if self.settings.max_units else 0,  # No room for candidates.
            "two": 2,
            "horizon": self.horizon,
            "history": self.history,
            "depth": self.depth,
            "knots": len(self.knots),
            "lags": len(self.lags),
            "channels": 1 + len(self.names),
            "extra_channels": len(self.names),
            "ahead": self.n_ahead,
            "profiles": len(self.profiles),
            "baselines": len(self.profiles) + 1,
            "bins_of_profile": math.ceil(min(longest, self.history // 4)),
            "experts": experts,
            "pairs": experts * (experts + 1) // 2,
            "issued": EXPERTS + experts,
            "queued": sum(self.knots),
            "error_bins": BINS,
            "levels": LEVELS,
            "intervals": INTERVALS,
            "lasting": LASTING,
        }

    def start(self) -> Forecaster:
        """Return a forecaster that has seen nothing."""
        state, sizes = Forecaster.allocate(self.sizes), self.sizes
        plan = state.plan
        plan.horizon, plan.history, plan.depth = self.horizon, self.history, self.depth
        plan.bins, plan.n_ahead = sizes["bins_of_profile"], self.n_ahead
        for name in ("knots", "lags", "channels", "profiles", "experts"):
            setattr(plan, f"n_{name}", sizes[name])
        for fields, rows in (
            (
                (plan.knots, plan.queue_start),
                zip(self.knots, np.cumsum([0, *self.knots]), strict=False),
            ),
            (plan.taps, self.lags),
            ((plan.counts, plan.durations, plan.multiples, plan.rates, plan.limits), self.profiles),
        ):
            for field, column in zip(fields, zip(*rows, strict=True), strict=False):
                field[: len(column)] = column
        for knot, alone in enumerate(np.eye(len(self.knots))):
            plan.interpolation[:, knot] = np.interp(np.arange(self.horizon) + 1, self.knots, alone)
        for unknown in (state.history, state.window.recent, state.blend.queue):
            unknown[:] = np.nan
        state.past_baselines[:, 0] = np.nan
        network.start(state.net, self.settings, self.n_features, len(self.knots))
        return state

    def widened(self, old: Forecaster, narrower: Layout) -> Forecaster:
        """Return a forecaster with further inputs. Its network is refitted at the next reading."""
        state = self.start()
        leaves = zip(old.leaves(narrower.sizes), state.leaves(), strict=True)
        for (name, _, _, source), (_, _, _, target) in leaves:
            if not name.startswith(("net.", "past_", "window.recent")):
                target[tuple(map(slice, source.shape))] = source
        ticks = old.window.tick - np.arange(self.depth)
        held = np.maximum(ticks, old.window.tick - narrower.depth + 1) % narrower.depth
        n = old.plan.n_channels
        state.window.recent[ticks % self.depth, :n] = old.window.recent[held, :n]
        state.refit_in, state.lessons, state.widened_at = 0.0, 0, old.screen.believed
        return state


def check_restored(state: Forecaster, whole: bool) -> None:
    """Refuse a saved state that fits its shapes but that learning cannot have produced."""
    if whole:
        network.check_restored(state.net)
    periods = state.periods
    if ((periods != 0) & ((periods < 2) | (periods > 1e13))).any() or state.clock.step < 0:
        raise ValueError("The saved periods or step are out of range.")
