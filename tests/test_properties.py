"""Whatever comes in, predictions and state stay finite. CI repeats this with bounds checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrbf import RBFForecaster
from streamrbf.network.model import Network
from streamrbf.network.settings import CHOICES, SWITCHES, Settings

EXTREMES = [0.0, 1.0, -1.0, 1e300, -1e300, 5e-324, 1e-310, 1e-160, 1e160, np.nan, np.inf, 1.7e308]
MAGNITUDES = st.sampled_from([1.0, 1e-320, 1e-300, 1e-150, 1e-9, 1e9, 1e150, 1e299])
SETTINGS = st.one_of(
    st.builds(Settings, solver=st.sampled_from(CHOICES["solver"])),
    st.builds(
        Settings,
        **{name: st.sampled_from(choices) for name, choices in CHOICES.items()},
        **{name: st.booleans() for name in SWITCHES},
        max_units=st.sampled_from([0, 1, 7, 8, 20]),
        width=st.sampled_from([None, 1e-6, 1e6]),
        forgetting=st.sampled_from([1.0, 0.8, 0.99]),
        learning_rate=st.sampled_from([0.1, 1.0]),
        memory=st.sampled_from([16, 101, None]),
    ),
)


@st.composite
def streams(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, inputs = draw(st.integers(1, 700)), draw(st.integers(0, 10))
    outputs = draw(st.integers(1, 3))
    table = rng.normal(size=(rows, inputs + outputs))
    table[:, inputs:] = 0.01 * table[:, inputs:] + np.sin(table[:, :inputs].sum(1, keepdims=True))
    with np.errstate(all="ignore"):
        for _ in range(draw(st.integers(0, 8))):
            span = (
                slice(*sorted(rng.integers(0, rows + 1, 2))) if draw(st.booleans()) else slice(None)
            )
            column, other = rng.integers(0, inputs + outputs, 2)
            column = slice(None) if rng.random() < 0.2 else slice(column, column + 1)
            part = table[span, column]
            match draw(st.sampled_from(["scale", "shift", "constant", "collinear", "wild"])):
                case "scale":
                    part *= draw(MAGNITUDES)
                case "shift":
                    part += draw(MAGNITUDES)
                case "constant":
                    part[:] = draw(st.sampled_from(EXTREMES) | st.floats())
                case "collinear":
                    part[:] = table[span, other, None] * draw(st.sampled_from([1, -3]))
                case "wild":
                    hit = rng.random(part.shape) < draw(st.sampled_from([0.01, 0.3, 1]))
                    part[hit] = rng.choice(EXTREMES, hit.sum())
    weights = rng.choice(
        draw(st.sampled_from([[1.0], [0.0, 1.0, 5.0], [1e-300, 1.0, 1e100]])), rows
    )
    return table[:, :inputs], table[:, inputs:], weights


def reopened(network):
    twin = Network.reopened(network.settings, network.facts())
    twin.net.restore(*network.net.export())
    return twin


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(SETTINGS, streams(), st.floats(0, 1))
def test_any_stream_leaves_a_finite_model_that_resumes_exactly(settings, stream, share):
    inputs, targets, weights = stream
    network, cut = Network(settings, inputs.shape[1], targets.shape[1]), int(share * len(inputs))
    first = network.run(inputs[:cut], targets[:cut], weights[:cut])
    resumed = reopened(network)  # This refuses what is not finite.
    rest = network.run(inputs[cut:], targets[cut:], weights[cut:])
    assert np.isfinite(first).all()
    assert np.isfinite(rest).all()
    np.testing.assert_array_equal(resumed.run(inputs[cut:], targets[cut:], weights[cut:]), rest)
    np.testing.assert_equal(reopened(network).net.export(), resumed.net.export())


@pytest.mark.parametrize("basis", ["thin_plate", "multiquadric"])
def test_lms_stays_finite_on_unbounded_units_and_unscaled_inputs(basis):
    table = np.random.default_rng(0).normal(size=(700, 3))
    switches = dict.fromkeys(["growth", "tracking", "robust", "scale"], False)
    network = Network(
        Settings(max_units=7, solver="lms", basis=basis, widths="neighbors", **switches), 3
    )
    assert np.isfinite(
        network.run(table * [1, 1, 1e150], np.sin(table.sum(1, keepdims=True)))
    ).all()
    reopened(network)


@pytest.mark.parametrize("seed", range(60))
def test_any_forecaster_on_any_log_stays_finite_ordered_and_savable(seed):
    random, n = np.random.default_rng(seed), 900

    def pick(*options):
        return options[random.integers(len(options))]

    def stretches(*options):
        return np.repeat(random.choice(options, n), random.integers(1, 120, n))[:n]

    model = RBFForecaster(
        horizon=pick(1, 5, 30),
        period=pick(None, None, False, 2, 7.5, "3h", [2, 5, "1D", 900]),
        known_ahead=pick(None, "u"),
        max_units=pick(0, 3, 16),
        history=pick(None, 60, 200),
        knots=pick(None, 2, 11),
        kind=pick(None, None, "counter", "angle"),
    )
    shape = pick(np.sin(np.arange(n)), np.arange(n) % 6 == 0, random.normal(size=n).cumsum())
    y = (shape + stretches(0, 0.1, 3) * random.normal(size=n)) * stretches(
        0, 1, 1, 1, 1e-200, 1e9, 1e99, np.nan
    )
    u = random.normal(size=n) * stretches(0, 1, 1, 1e50, np.nan)
    seconds = stretches(1, 600, 600, 600, 86_400) * random.choice(
        [1, 0, 0.1, 3, -50, 900], n, p=[0.95, *[0.01] * 5]
    )
    times = pd.Timestamp("2020-01-01", tz="Europe/London") + pd.to_timedelta(
        seconds.cumsum(), unit="s"
    )
    for row in range(n):
        model.learn_one(y[row], {"u": u[row]} if row > 100 else None, times[row])
        if row % 50 == 49:
            xs = {"u": u[:40]} if model.known_ahead else None
            quantiles = model.forecast_quantiles([0.01, 0.3, 0.5, 0.9], 40, xs)
            chances = model.chance(1, -1, 40, xs)
            assert (
                np.isfinite(model.forecast(40, xs)).all()
                and (quantiles[1:] >= quantiles[:-1]).all()
            )
            assert 0 <= chances.min() <= chances.max() <= 1 and 0 <= model.surprise <= 1
            model = pickle.loads(pickle.dumps(model))
