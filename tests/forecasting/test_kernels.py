"""The forecaster's kernels against plain NumPy."""

import numpy as np
import pandas as pd
import pytest

from streamrbf.forecasting import analogs, context, experts, gate, levels, spectrum
from streamrbf.forecasting.state import QUICK, YESTERDAY, Regression
from streamrbf.signals import regression
from tests.forecasting.signals import trained, wave
from tests.reference import forecasting as reference
from tests.reference.network import ridge_regression

Y = wave(700) + np.random.default_rng(1).normal(0, 0.05, 700).cumsum()


def state_of(y=Y, **settings):
    return trained(y, **{"period": 24} | settings)._stream.state


def just_asked(**settings):
    """Return a model whose compiled gate has run at its latest reading."""
    model = trained(Y[:-1], period=24, **settings)
    model._stream.state.mixture.due = 0.0
    model.learn_one(Y[-1])
    return model, model._stream.state


@pytest.mark.parametrize("settings", [{}, {"max_units": 0}, {"knots": 11}])
def test_the_gate_and_the_forecast(settings):
    (model, state), series = just_asked(**settings), np.zeros((context.N_SHARED, 8))
    own, ahead, weights = np.zeros((context.N_OWN, 8)), np.zeros((8, 8)), []
    context.describe_series(state, series)
    for knot in range(state.plan.n_knots):
        context.describe_step(state, knot, own)
        mix, widths = reference.gate_outputs(gate.prior(), series, own, state.plan.max_units > 0)
        assert state.mixture.weights[knot] == pytest.approx(mix, abs=1e-9)
        assert state.mixture.widths[knot] == pytest.approx(widths[:, :-2].ravel())
        weights.append([*mix, state.mixture.corrections[knot]])
    for step, forecast in enumerate(model.forecast(30), 1):
        experts.look_ahead(state, float(step), ahead)
        between = [
            np.interp(step, state.plan.knots[: len(weights)], w) for w in np.transpose(weights)
        ]
        assert forecast == pytest.approx(
            Y[-1] + between @ np.append(reference.said(state.mixture.experts, ahead), 1)
        )


def test_the_shipped_recipes_are_the_candidates():
    state, ahead, candidates = state_of(), np.zeros((8, 8)), np.zeros(experts.N_CANDIDATES)
    experts.look_ahead(state, 7.0, ahead)
    experts.candidates(state, ahead, candidates)
    assert reference.said(state.mixture.experts, ahead) @ gate.prior().recipes == pytest.approx(
        candidates
    )


def test_levels_are_moving_averages_and_least_squares_lines():
    state, signal = state_of(), Y - Y[0]
    means = [
        pd.Series(signal).ewm(alpha=rate, adjust=False).mean().iloc[-1]
        for rate in levels.MEAN_RATES[:5]
    ]
    assert state.levels.means[:5] == pytest.approx(means, abs=1e-6)
    assert state.levels.means[7] == pytest.approx(signal.mean(), abs=0.05)
    line = np.polyfit(np.arange(-699, 1), signal, 1)
    assert (state.levels.slopes[7], state.levels.lines[7]) == pytest.approx(line)


def test_profiles_are_averages_of_the_past_cycles():
    state, cycles = state_of(Y[:72]), (Y[:72] - Y[0]).reshape(3, 24)
    table = np.roll(state.profiles.table[:, :24], -1 - int(state.cycles.phases[QUICK]), axis=1)
    assert table[YESTERDAY] == pytest.approx(cycles[-1])
    assert table[QUICK] == pytest.approx(cycles.mean(axis=0), abs=0.05)


def test_analogs_are_the_nearest_stretches():
    y = np.where(np.arange(696) % 97 == 5, np.nan, Y[:696])
    state = state_of(y)
    distances = reference.analog_distances(
        y, analogs.TAPS, analogs.FADING, 4 * state.levels.mean_misses[5] ** 2
    )
    lags = state.analogs.lags.astype(int)
    assert state.analogs.distances == pytest.approx(distances[lags])
    assert lags.tolist() == (np.argsort(distances[2:]) + 2)[:8].tolist()


def test_the_periodogram():
    rows, size = spectrum.periodogram(state_of(Y[:300]))
    power, expected = rows[spectrum.POWER, : size // 2 + 1], reference.periodogram(Y[:300], size)
    assert power / power.sum() == pytest.approx(expected / expected.sum(), abs=1e-8)


def test_the_regression_is_ridge_regression():
    random, fit = np.random.default_rng(0), Regression.allocate({"outputs": 1, "terms": 8})
    design = random.normal(size=(40, 8))
    targets = design @ random.normal(size=8) + random.normal(size=40)
    for term in range(8):
        regression.reset_term(fit, term, 0.5)
    for fit.terms[:], target in zip(design, targets, strict=True):
        regression.correct(
            fit, 0, (target - regression.output_of(fit, 0)) * regression.observe(fit, 2.0)
        )
    assert fit.weights[0] == pytest.approx(
        np.ravel(ridge_regression(design, targets, np.full(8, 4.0))), abs=1e-3
    )
