"""Whatever a plant sends, results are finite, nothing warns, and the state can be restored."""

import pickle

import numpy as np
import pytest

from streamrbf import NARX, RBFAnomalyDetector, SoftSensor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 400
ODDITIES = {
    "constant": lambda v, draw: np.full(N, 7.0),
    "zero": lambda v, draw: np.zeros(N),
    "wakes late": lambda v, draw: np.where(np.arange(N) < 300, 1.0, v),
    "starts late": lambda v, draw: np.where(np.arange(N) < 100, np.nan, v),
    "patchy": lambda v, draw: np.where(draw.random(N) < 0.5, np.nan, v),
    "on or off": lambda v, draw: 1.0 * (v > 1),
    "tiny": lambda v, draw: 1e-100 * v,
    "huge": lambda v, draw: 1e100 * v,
    "wild": lambda v, draw: np.where(draw.random(N) < 0.03, draw.choice([1e299, -np.inf], N), v),
}


@pytest.fixture(params=[(kind, column) for kind in ODDITIES for column in (0, 1)], ids=str)
def stream(request):
    (kind, column), draw = request.param, np.random.default_rng(0)
    table = draw.normal(size=(N, 3))
    table[:, 0] += 3 * table[:, 1]
    table[:, column] = ODDITIES[kind](table[:, column], draw)
    return table[:, 0], table[:, 1:]


def test_soft_sensor(stream):
    (y, X), sensor = stream, SoftSensor(max_delay=20, memory=100)
    assert np.isfinite(sensor.run(X, y, delay=3)).all()
    assert pickle.loads(pickle.dumps(sensor)).observe({0: 1}) == sensor.observe({0: 1})


def test_narx(stream):
    (y, X), model = stream, NARX(2, 2, max_units=8)
    assert np.isfinite(model.run(y, X)).all()
    path = model.simulate(np.ones((20, 2)))
    assert np.isfinite([*path, *model.drivers().values(), *model.linearize().C[0]]).all()
    assert model.doubtful_inputs().keys() <= {0, 1}
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).simulate(np.ones((20, 2))), path
    )


def test_detector(stream):
    detector = RBFAnomalyDetector()
    for row in np.column_stack(stream).tolist():
        x = dict(enumerate(row))
        assert np.isfinite(detector.score_one(x))
        detector.learn_one(x)
    assert pickle.loads(pickle.dumps(detector)).drivers(x) == detector.drivers(x)
