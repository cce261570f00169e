"""Whatever comes in, predictions and state stay finite. CI repeats this with bounds checks."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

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
    rows, inputs, outputs = (
        draw(st.integers(1, 700)),
        draw(st.integers(0, 10)),
        draw(st.integers(1, 3)),
    )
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
