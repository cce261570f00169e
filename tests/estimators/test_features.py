import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, datasets, evaluate, linear_model, metrics, optim

from streamrbf import RBFFeatures, SlidingWindow

X = np.random.default_rng(0).normal(size=(1000, 2)) * [1, 100]


def learned(rows=X, **settings):
    model = RBFFeatures(**settings)
    model.learn_many(rows)
    return model


def geometry(model):
    return np.hsplit(model.units().to_numpy(), 2)


def test_river_checks():
    checks.check_estimator(RBFFeatures())


def test_it_lets_a_linear_model_separate_bananas():
    def accuracy(model):
        return evaluate.progressive_val_score(datasets.Bananas(), model, metrics.Accuracy()).get()

    assert accuracy(linear_model.LogisticRegression()) < 0.6
    assert accuracy(RBFFeatures() | linear_model.LogisticRegression()) > 0.75
    assert accuracy(RBFFeatures() | linear_model.LogisticRegression(optim.SGD(0.3))) > 0.85


def test_centers_find_the_clusters():
    random, places = np.random.default_rng(0), np.array([[0, 0], [0, 9], [9, 0]])
    rows = places[random.integers(0, 3, 2000)] + 0.3 * random.normal(size=(2000, 2))
    centers, _ = geometry(learned(rows, max_units=3))
    assert abs(centers[:, None] - places).max(axis=2).min(axis=0).max() < 0.1


def test_centers_follow_the_inputs_to_a_new_place():
    centers, _ = geometry(learned(np.r_[X, np.tile(X + np.array([10, 0]), (2, 1))], max_units=12))
    assert (centers[:, 0] > 7).sum() >= 4


def test_features_are_gaussians_as_wide_as_their_neighbors_are_far():
    model = learned(X[:996] / [1, 100], max_units=12, width=1.5, scale=False)
    centers, widths = geometry(model)
    apart = np.sort(np.linalg.norm(centers[:, None] - centers, axis=2), axis=1)
    assert widths[:, 0] == pytest.approx(1.5 * apart[:, 1:3].mean(axis=1))
    expected = np.exp(-0.5 * (((0.3 - centers) / widths) ** 2).sum(axis=1))
    assert model.transform_one({0: 0.3, 1: 0.3}) == pytest.approx(
        {f"unit {k}": value for k, value in enumerate(expected)}
    )


def test_settings():
    assert learned(max_units=7).transform_many(X).shape == (1000, 7)
    assert learned(normalize=True).transform_many(X).sum(axis=1) == pytest.approx(1.0)
    assert learned(basis="multiquadric").transform_many(X).min() >= 1.0
    with pytest.raises(ValueError, match="max_units"):
        RBFFeatures(max_units=0)


def test_gaps_and_spikes_do_not_take_units():
    rows = X.copy()
    rows[50::100, 0], rows[7::9, 1] = 1e9, np.nan
    model = learned(rows)
    assert abs(geometry(model)[0][:, 0]).max() < 5
    assert np.isfinite(model.transform_many(rows)).all()


def test_frames_give_what_rows_do():
    frame, one = pd.DataFrame(X[:200], columns=["a", "b"]), RBFFeatures()
    for x in frame.to_dict("records"):
        one.learn_one(x)
    many = pickle.loads(pickle.dumps(learned(frame[:100])))
    many.learn_many(frame[100:])
    expected = [one.transform_one(x) for x in frame.to_dict("records")]
    assert many.transform_many(frame).to_dict("records") == expected


def test_behind_a_window():
    values = X[:, 0].tolist() * 3
    samples = [({"v": v}, v * before > 0) for before, v in itertools.pairwise(values)]
    model = SlidingWindow(lags=2) | RBFFeatures() | linear_model.LogisticRegression()
    assert evaluate.progressive_val_score(samples, model, metrics.Accuracy()).get() > 0.75
