"""Running the forecaster's own kernels over simulated series, to note what the gate would see."""

import numba
import numpy as np

from streamrbf.forecasting import context, experts, lessons
from streamrbf.forecasting.cycles import settle_cycles
from streamrbf.forecasting.history import blank
from streamrbf.forecasting.layout import Layout, resolve
from streamrbf.forecasting.summaries import summarize
from streamrbf.jit.compiler import kernel
from streamrbf.jit.lowering import scratch
from training.simulate import Simulator

ORIGINS, EARLY = 16, 2  # From each series, and so many of them from its first readings.
STALE = 24  # The gate's weights serve for some ticks, so its context is up to this old.
SETTINGS = dict.fromkeys(["period", "lags", "input_lags", "known_ahead", "knots", "limits", "kind"])


@kernel
def _take(state, value):
    """The part of `forecasting.step` that needs no gate."""
    plan, ahead = state.plan, scratch()
    state.tick, state.waited = state.tick + 1, state.waited + 1
    state.span = min(state.span + 1, plan.history)
    blank(state, state.tick, state.tick)
    if value == value:
        summarize(state, value, 0.0)
        for slot in range(plan.n_lessons):
            if lessons.is_complete(state, slot):
                lessons.close_lesson(state, slot)
        slot = lessons.new_lesson(state)
        for knot in range(plan.n_knots if slot >= 0 else 0):
            experts.look_ahead(state, plan.knots[knot], ahead)
            experts.candidates(state, ahead, state.lessons.candidates[slot * plan.n_knots + knot])


@kernel
def _describe(state, series, steps, least):
    context.describe_series(state, series)
    for knot in range(state.plan.n_knots):
        context.describe_step(state, knot, steps[knot])
        least[knot, 0] = context.least_miss(state.lessons.misses[knot])
        least[knot, 1] = context.least_miss(state.lessons.recent_misses[knot])


@kernel
def _look(state, step, ahead, candidates):
    experts.spreads(state, experts.look_ahead(state, step, ahead), 0.0, ahead)
    experts.candidates(state, ahead, candidates)
    ahead[experts.SPREADS, 0] = state.levels.last - state.levels.medians[experts.LOW]
    ahead[experts.SPREADS, 1] = state.levels.medians[experts.HIGH] - state.levels.last


@numba.njit
def _run(state, y, origins, asked, steps, series, own, least, values, ahead, candidates):
    settle_cycles(state)
    i = j = 0
    for t in range(origins[-1] + 1):
        _take(state, y[t])
        while j < len(origins) and asked[j] <= t:
            _describe(state, series[j], own[j], least[j])
            j += 1
        while i < len(origins) and origins[i] == t:
            for row in range(experts.N_EXPERTS):
                for lane in range(8):
                    values[i, row, lane] = state.mixture.experts[row, lane]
            for k in range(steps.shape[1]):
                _look(state, float(steps[i, k]), ahead[i, k], candidates[i, k])
            i += 1


def layout(horizon, history=None, max_units=16):
    settings = SETTINGS | {"horizon": horizon, "history": history, "max_units": max_units}
    return Layout(settings, resolve(settings), [])


def record(plan, y, periods, origins, steps, random):
    """Return the context, the experts, their courses and the outcomes, a row an origin."""
    state, (n, m), knots = plan.start(), steps.shape, len(plan.knots)
    short, day, week = periods
    state.cycles.found[:2] = short, day
    if week != 7 * day:  # As the calendar has it for days, business days, weeks and months.
        state.clock.zone, state.clock.weekends = 1, day == 5
        state.clock.step = 86_400 * (1 if week else 365.25 / day)
    stale = random.random(n) * np.minimum(STALE, origins / 16)
    notes = {
        "series": np.zeros((n, context.N_SHARED, 8)),
        "own": np.zeros((n, knots, context.N_OWN, 8)),
        "least": np.zeros((n, knots, 2)),
        "experts": np.zeros((n, experts.N_EXPERTS, 8)),
        "ahead": np.zeros((n, m, experts.SPREADS + 2, 8)),
        "candidates": np.zeros((n, m, experts.N_CANDIDATES)),
    }
    _run(
        state,
        y,
        origins,
        np.maximum.accumulate(origins - stale.astype(int)),
        steps,
        *notes.values(),
    )
    future = np.append(y, np.nan)[np.minimum(origins[:, None] + steps, len(y))]
    units = np.full(n, float(state.plan.max_units > 0))
    return notes | {"outcome": future - y[origins, None], "has units": units}


def examples(seed):
    """Return one simulated series' examples: at its knots, and at a step past its horizon."""
    (y, periods, horizon), random = Simulator(seed).series(), np.random.default_rng(seed)
    n, lean = len(y), random.random() < 0.1
    plan = layout(
        horizon,
        128 + max(horizon - 96, 0) if lean else None,
        0 if random.random() < (0.5 if lean else 0.06) else 16,
    )
    early = np.exp(random.uniform(0, np.log(n - horizon), EARLY)).astype(int)
    origins = np.sort(np.r_[early, random.integers(n // 6, n - horizon, ORIGINS - EARLY)])
    origins, knots = origins[np.isfinite(y[origins])], np.array(plan.knots)
    if len(origins) < ORIGINS // 2 or not np.nanstd(y) > 0:
        return None
    far = (horizon * np.exp(random.uniform(0.3, 3.2, len(origins)))).astype(int)
    steps = np.c_[np.tile(knots, (len(origins), 1)), far]
    notes = record(plan, y / np.nanstd(y), periods, origins, steps, random)

    # Each series counts alike: its errors are measured against those of its best candidate.
    known, late = np.isfinite(notes["outcome"]), origins >= n // 6
    errors = np.nan_to_num(np.abs(notes["outcome"][..., None] - notes.pop("candidates")))
    best = (errors[late].sum(0) / np.maximum(known[late].sum(0), 1)[:, None]).min(1)
    shares = np.gradient(knots * 1.0)
    usual = np.average(best[:-1], weights=shares)
    near = np.sqrt(shares / shares.mean()) / (
        np.sqrt(usual * np.maximum(best[:-1], 0.1 * usual)) + 1e-3
    )
    young = np.minimum(1.5 * usual / (errors[:, :-1, 0].mean(1) + 1e-9), 1)
    weight = (
        np.r_[near, 0.3 / (max(best[-1], usual) + 1e-3)] * known * np.where(late, 1, young)[:, None]
    )
    notes |= {"weight": weight, "outcome": np.nan_to_num(notes["outcome"])}
    return {
        name: v.astype("f2" if name in ("series", "own") else "f4") for name, v in notes.items()
    }
