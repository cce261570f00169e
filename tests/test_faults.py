"""Plant data: a spike is doubted, a change that lasts is believed."""

import numpy as np
import pytest

from streamrbf import RBFRegressor, SlidingWindow
from tests.streams import curved, predict_then_learn, rmse

ONSET = 900
CLEAN = 20 + 2 * np.sin(np.arange(1500) / 5) + np.random.default_rng(0).normal(0, 0.05, 1500)
pytestmark = pytest.mark.parametrize("solver", ["rls", "lms"])


def errors(seen, truth=CLEAN, **settings):
    model = SlidingWindow(target_lags=6) | RBFRegressor(**settings)
    return np.abs(predict_then_learn(model, [{}] * len(seen), seen.tolist()) - truth)


def with_values(rows, values):
    seen = CLEAN.copy()
    seen[rows] = values
    return seen


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (ONSET, 1e7),
        (slice(ONSET - 3, ONSET), -9999),
        (slice(300, ONSET, 40), 99),
        (slice(300, ONSET, 5), np.nan),
    ],
    ids=["spike", "short burst", "many spikes", "gaps"],
)
def test_bad_readings_never_show(solver, rows, value):
    faulty, clean = errors(with_values(rows, value), solver=solver), errors(CLEAN, solver=solver)
    assert faulty[300:].max() < 1.5
    assert faulty[ONSET + 10 :].mean() < 1.15 * clean[ONSET + 10 :].mean()


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (2, -9999),
        (slice(ONSET - 200, ONSET), 21.0),
        (slice(ONSET - 20, ONSET), -9999),
        (slice(ONSET - 200, ONSET), 0),
    ],
    ids=["spike at the start", "stuck", "long burst", "dead"],
)
def test_recovery(solver, rows, value):
    faulty, clean = errors(with_values(rows, value), solver=solver), errors(CLEAN, solver=solver)
    assert faulty[ONSET + 100 :].mean() < 1.4 * clean[ONSET + 100 :].mean()


@pytest.mark.parametrize("size", [30, -200, 1e5])
def test_no_unit_is_founded_on_a_spike(solver, size):
    X, y = curved(3000)
    spiked = y + size * (np.arange(3000) % 37 == 36)
    assert np.abs(RBFRegressor(solver=solver).run(X, spiked) - y)[500:].max() < 3


def test_without_robust_a_spike_is_believed(solver):
    assert errors(with_values(ONSET, 1e7), solver=solver, robust=False)[ONSET:].max() > 1e3


@pytest.mark.parametrize("shift", [3, 40, -1e6])
def test_a_lasting_shift_is_believed(solver, shift):
    seen = CLEAN + shift * (np.arange(1500) >= ONSET)
    later = slice(ONSET + 200, None)
    assert (
        errors(seen, seen, solver=solver)[later].mean()
        < 1.6 * errors(CLEAN, solver=solver)[later].mean()
    )


@pytest.mark.parametrize("shift", [-3, 8, 30, 1e4])
def test_a_shift_that_runs_through_the_lags_is_soon_followed(solver, shift):
    seen = CLEAN + shift * (np.arange(1500) >= ONSET)
    assert errors(seen, seen, solver=solver)[ONSET + 16 :].max() < 0.25 * abs(shift)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_do_not_matter(solver, scale, offset):
    moved = CLEAN * scale + offset
    error = errors(moved, moved, solver=solver)[300:].mean() / scale
    assert error == pytest.approx(errors(CLEAN, solver=solver)[300:].mean(), rel=0.05)


def test_a_trend_is_never_doubted(solver):
    ramp = CLEAN + 0.5 * np.arange(1500)
    assert errors(ramp, ramp, solver=solver)[300:].max() < 2


def test_an_idle_input_that_wakes_is_harmless_and_then_used(solver):
    X, y = curved(3000)
    X["valve"] = np.r_[np.full(1500, 0.1), np.random.default_rng(1).uniform(50, 90, 1500)]
    assert np.abs(RBFRegressor(solver=solver).run(X, y) - y)[1500:].max() < 3
    y += 0.1 * X.valve
    assert rmse(RBFRegressor(solver=solver).run(X, y)[2500:], y[2500:]) < 0.5


def test_rare_large_inputs_are_believed_once_the_target_confirms_them(solver):
    X, y = curved(3000)
    events = np.arange(500, 3000, 200)
    X.loc[events, "a"] += 60
    y[events] += 120
    assert np.abs(RBFRegressor(solver=solver).run(X, y) - y)[events[3:]].max() < 40


@pytest.mark.parametrize("ticks", [20, 600])
def test_a_dead_input_is_guessed_for_as_long_as_it_is_dead(solver, ticks):
    X, y = curved(3000)
    X.loc[1500 : 1500 + ticks, "b"] = -9999.0
    misses = np.abs(RBFRegressor(solver=solver).run(X, y) - y)
    assert misses[1500:].max() < 5
    assert misses[1700 + ticks :].mean() < 1.5 * misses[1000:1500].mean()


@pytest.mark.parametrize(("gain", "offset"), [(1, 100), (1, -1e6), (1000, 0), (1.8, 500)])
def test_an_input_that_changes_its_zero_or_unit_for_good_is_used_again(solver, gain, offset):
    X, y = curved(4000)
    X.loc[1500:, "b"] = gain * X.b + offset
    misses = np.abs(RBFRegressor(solver=solver).run(X, y) - y)
    assert misses[2500:].mean() < 1.5 * misses[1000:1500].mean()


def test_each_edge_of_a_real_excursion_is_followed_within_six_samples(solver):
    walk = 100 + np.cumsum(np.random.default_rng(0).normal(0, 0.03, 1500))
    for start in (600, 1200):
        walk[start : start + 20] -= 70
    astray = 100 + np.flatnonzero(errors(walk, walk, solver=solver)[100:] > 2)
    assert set(astray) <= {edge + t for edge in (600, 620, 1200, 1220) for t in range(6)}


@pytest.mark.parametrize("placed", [True, False])
def test_rare_large_targets_are_believed_only_if_they_come_at_like_inputs(solver, placed):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(10_000, 2))
    rare = (x[:, 0] if placed else rng.uniform(size=10_000)) > 0.98
    y = x[:, 1] + 50 * rare + rng.normal(0, 0.05, 10_000)
    lift = (RBFRegressor(solver=solver).run(x, y) - x[:, 1])[5000:][rare[5000:]].mean()
    # LMS cannot fit so sharp a step, with robust=False either.
    assert lift > {"rls": 30, "lms": 5}[solver] if placed else abs(lift) < 0.05
