import pickle

import numpy as np
import pytest
from river import anomaly, checks, datasets, preprocessing
from sklearn.metrics import roc_auc_score

from streamrbf import RBFAnomalyDetector, load, save
from streamrbf.datasets import CSTR


def two_regions(n, seed=0):
    """A plant at low or high load. Flow follows the valve, and the setpoint never moves."""
    draw = np.random.default_rng(seed)
    for _ in range(n):
        valve = draw.choice([20, 80]) + 3 * draw.normal()
        flow = 1e-3 * (valve + 0.3 * draw.normal())
        yield {"valve": valve, "flow": flow, "air": 300 + draw.normal(), "setpoint": 5.0}


def taught(rows, **settings):
    detector = RBFAnomalyDetector(**settings)
    for x in rows:
        detector.learn_one(x)
    return detector


USUAL = {"valve": 80.0, "flow": 0.08, "air": 300.0, "setpoint": 5.0}


def test_ranks_the_shuttle_as_well_as_half_space_trees():
    rows = list(datasets.Shuttle().take(5000))

    def area(detector):
        scores = [(detector.score_one(x), detector.learn_one(x))[0] for x, _ in rows]
        return roc_auc_score([y for _, y in rows], scores)

    trees = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=42)
    assert area(RBFAnomalyDetector()) >= max(area(trees), 0.95)


def test_rivers_checks(monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)
    checks.check_estimator(RBFAnomalyDetector())


@pytest.mark.parametrize(
    ("change", "culprits"),
    [
        ({"valve": 50.0, "flow": 0.05}, {"valve", "flow"}),
        ({"flow": 0.084}, {"valve", "flow"}),
        ({"air": 306.0}, {"air"}),
        ({"air": 1e200}, {"air"}),
        ({"setpoint": 5.1}, {"setpoint"}),
    ],
)
def test_odd_samples_stand_out_and_drivers_say_why(change, culprits):
    detector = taught(two_regions(2000))
    usual = np.quantile([detector.score_one(x) for x in two_regions(500, seed=1)], 0.9)
    assert usual < detector.score_one(USUAL | change) < np.inf
    drivers = detector.drivers(USUAL | change)
    assert sum(drivers[name] for name in culprits) > 0.8


def test_spikes_and_gaps_neither_alarm_nor_blind_it():
    rows = list(two_regions(2000))
    rows[5]["air"], rows[1500]["flow"], rows[1600]["air"], rows[1700] = 1e9, 1e9, None, {}
    detector = taught(rows)
    assert detector.score_one(USUAL) < 3 < detector.score_one(USUAL | {"flow": 0.084})


def test_an_absent_input_is_as_odd_as_it_is_rare():
    rows = [x | {"air": None} if k % 3 else x for k, x in enumerate(two_regions(2000))]
    detector = taught(rows)
    assert detector.score_one(USUAL | {"air": None}) < 3 < detector.score_one({})
    assert detector.drivers(USUAL | {"flow": None})["flow"] > 0.8


def test_the_first_scores_do_not_stick_rivers_quantile_filter():
    for seed in range(5):
        alarm = anomaly.QuantileFilter(RBFAnomalyDetector(), q=0.99)
        for x, _ in CSTR(3000, seed=seed):
            alarm.learn_one(x)
        assert alarm.classify(alarm.score_one(x | {"temperature": x["temperature"] + 3}))


def test_a_small_break_among_many_correlated_inputs():
    draw = np.random.default_rng(0)
    rows = draw.normal(size=(900, 5)) @ draw.normal(size=(5, 40)) + 0.1 * draw.normal(
        size=(900, 40)
    )
    rows[800:, 0] += 1.0
    detector = taught(dict(enumerate(row)) for row in rows[:500])
    scores = np.array([detector.score_one(dict(enumerate(row))) for row in rows[500:]])
    assert (scores[300:] > np.quantile(scores[:300], 0.99)).mean() > 0.9


def test_settings_have_their_effects():
    rows = list(two_regions(1500))
    assert taught(rows, max_units=3).n_units == 3 < taught(rows).n_units
    between = USUAL | {"valve": 50.0, "flow": 0.05}
    assert taught(rows, width=0.05).score_one(between) > 1.2 * taught(rows).score_one(between)
    low = rows + [x for x in two_regions(3000, seed=1) if x["valve"] < 50]
    assert taught(low, memory=100).score_one(USUAL) > 2 * taught(low).score_one(USUAL)


def test_resumes_bit_identically(tmp_path):
    rows = list(two_regions(600))
    save(taught(rows[:300]), tmp_path / "detector")
    resumed = pickle.loads(pickle.dumps(load(tmp_path / "detector")))
    for x in rows[300:]:
        resumed.score_one(x)
        resumed.learn_one(x)
    np.testing.assert_equal(resumed.__getstate__(), taught(rows).__getstate__())
    saved = resumed.__getstate__()
    saved["owned"]["regions"]["visits"][0] = np.nan
    with pytest.raises(ValueError, match="saved visits"):
        RBFAnomalyDetector().__setstate__(saved)
