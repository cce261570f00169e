import itertools
import math
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compat, datasets, forest
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import cross_val_score

from streamrbf import RBFClassifier, SlidingWindow


def rings(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 2))
    return X, np.digitize(np.hypot(*X.T), [0.9, 1.5])


def log_loss(model, samples):
    loss = 0.0
    for x, y in samples:
        loss -= math.log(max(model.predict_proba_one(x).get(y, 0.0), 1e-3))
        model.learn_one(x, y)
    return loss / len(samples)


def test_river_checks():
    checks.check_estimator(RBFClassifier())


def test_xor_is_learned_from_nothing():
    X = np.random.default_rng(0).integers(0, 2, (200, 2))
    y = X[:, 0] != X[:, 1]
    assert (RBFClassifier().run(X, y)[100:] == y[100:]).all()


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_bananas(solver):
    X, y = zip(*datasets.Bananas().take(3000), strict=True)
    predicted = RBFClassifier(solver=solver).run(pd.DataFrame(X), y)
    assert (predicted != list(y))[1000:].mean() < 0.15


def test_log_loss_beats_the_adaptive_forest():
    samples = list(datasets.Bananas().take(1200))
    assert log_loss(RBFClassifier(), samples) < log_loss(forest.ARFClassifier(seed=1), samples)


def test_probabilities_match_the_truth():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 1))
    truth = 1 / (1 + np.exp(-3 * X[:, 0]))
    model = RBFClassifier(max_units=0)  # A straight line, so that calibration has to bend it.
    model.learn_many(X, random.random(4000) < truth)
    assert abs(model.predict_proba_many(X)[:, model.classes.index(True)] - truth).mean() < 0.03


def test_units_gather_where_it_misclassifies():
    X = np.random.default_rng(0).uniform(-3, 3, (3000, 2))
    model = RBFClassifier(max_units=12, centers="fixed", widths="fixed", width=0.2)
    model.learn_many(X, np.hypot(*(X - 1.5).T) < 0.8)
    centers = model.units()[["center 0", "center 1"]].to_numpy()
    assert (np.hypot(*(centers - 1.5).T) < 1.3).mean() > 0.7  # That is 15% of the area.


def test_any_hashable_labels():
    labels = ["a", 7, ("x", 1), frozenset({2})]
    X = np.random.default_rng(0).integers(0, 4, (300, 1))
    y = [labels[k] for k in X[:, 0]]
    model = RBFClassifier()
    assert model.predict_one({0: 1}) is None and model.predict_proba_one({0: 1}) == {}
    model.learn_many(X, y)
    assert model.predict_many(X).tolist() == y
    assert RBFClassifier().fit(X, y).predict_many(X).tolist() == y


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_a_class_that_comes_late_and_all_at_once_keeps_the_others(solver):
    random = np.random.default_rng(0)
    places = np.array([[0, 0], [4, 0], [2, 3]])
    y = np.r_[random.integers(0, 2, 1000), np.full(300, 2), random.integers(0, 3, 100)]
    X = places[y] + 0.4 * random.normal(size=(len(y), 2))
    assert (RBFClassifier(solver=solver).run(X, y) == y)[-90:].mean() > 0.9


@pytest.mark.parametrize("fitted", [False, True])
def test_a_class_outlasts_a_long_absence(fitted):
    random = np.random.default_rng(0)
    X = np.r_[random.normal(size=(300, 2)), random.normal(size=(6000, 2)) * 2]
    X = X[(np.arange(len(X)) < 300) | (np.hypot(*X.T) > 1.2)]
    y = np.where(np.hypot(*X.T) < 0.8, "fault", "normal")
    model = RBFClassifier(memory=400)
    if fitted:
        model.fit(X[:3000], y[:3000])
    model.learn_many(X[3000 * fitted :], y[3000 * fitted :])
    assert model.predict_one({0: 0.0, 1: 0.0}) == "fault"


@pytest.mark.parametrize("fitted", [False, True])
def test_a_rare_class_with_far_readings_is_no_spike(fitted):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(4000, 3)), random.random(4000) < 0.01
    X[y, 0] += 60
    model = RBFClassifier()
    (model.fit if fitted else model.learn_many)(X[:3000], y[:3000])
    assert (model.predict_many(X[3000:]) == y[3000:]).all()


@pytest.mark.parametrize("rule", [lambda a, b: a * b > 0, lambda a, b: abs(a) > 0.7, np.greater])
def test_a_new_concept_starts_a_regime_of_its_own(rule):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 3))
    y = np.where(np.arange(4000) < 3000, X[:, 2] > 0, rule(X[:, 0], X[:, 1]))
    seen = y ^ (random.random(4000) < 0.05)
    assert (RBFClassifier().run(X, seen) == y)[3500:].mean() > 0.9


def test_it_follows_labels_that_swap():
    X, y = rings(3000)
    y = (y == 0) ^ (np.arange(3000) >= 2000)
    assert (RBFClassifier().run(X, y) == y)[2500:].mean() > 0.9


def test_tracking_exploits_runs_of_labels():
    X, y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) // 25 % 2
    assert (RBFClassifier().run(X, y) == y).mean() > 0.85
    assert (RBFClassifier(tracking=False).run(X, y) == y).mean() < 0.6


def test_behind_a_window():
    values = np.random.default_rng(0).normal(size=600)
    model, right = SlidingWindow(lags=2) | RBFClassifier(), []
    for before, value in itertools.pairwise(values):
        right.append(model.predict_one({"v": value}) == (value * before > 0))
        model.learn_one({"v": value}, value * before > 0)
    assert np.mean(right[300:]) > 0.85


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_what_rows_do(library):
    X, y = rings(300)
    labels = [None if row % 10 == 3 else "abc"[k] for row, k in enumerate(y)]
    rows = [{"u": u, "v": v} for u, v in X]
    one, expected = RBFClassifier(), []
    for x, label in zip(rows, labels, strict=True):
        expected.append(one.predict_one(x))
        one.learn_one(x, label)
    many, frame = RBFClassifier(), library.DataFrame(rows)
    assert many.run(frame, library.Series(labels)).to_list()[1:] == expected[1:]
    assert many.predict_many(frame).to_list() == [one.predict_one(x) for x in rows]
    probabilities = many.predict_proba_many(frame)
    assert probabilities["b"].to_list() == [one.predict_proba_one(x)["b"] for x in rows]


def test_whole_labels_stay_whole_beside_none():
    predicted = RBFClassifier().run(pd.DataFrame({"a": [1.0, 1.0]}), [2**60 + 1] * 2)
    assert predicted.tolist() == [None, 2**60 + 1]


def test_weights_shift_the_odds():
    X, y = np.random.default_rng(0).normal(size=(1000, 1)), np.arange(1000) % 2
    model = RBFClassifier(tracking=False)
    model.learn_many(X, y, w=1 + 3 * y)
    assert model.predict_proba_one({0: 0.0})[1] == pytest.approx(0.8, abs=0.06)


def test_a_copy_goes_on_alike():
    X, y = rings(600)
    model = RBFClassifier().fit(X[:300], y[:300])
    copy = pickle.loads(pickle.dumps(model))
    for each in (model, copy):
        each.learn_many(X[300:], y[300:])
    assert (model.predict_proba_many(X) == copy.predict_proba_many(X)).all()


def test_a_damaged_state_is_refused():
    model = RBFClassifier()
    model.learn_many(*rings(30))
    saved = model.__getstate__()
    saved["owned"]["outputs"].pop()
    with pytest.raises(ValueError, match="output names"):
        RBFClassifier().__setstate__(saved)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({"new": 1.0}, ["list"]), "unhashable"),
        (lambda m: m.learn_one({"new": "text"}, "new"), "must be a number"),
        (lambda m: m.learn_one({"new": 1.0}, "new", w=-1), "weight"),
        (lambda m: m.learn_many(np.ones((3, 3)), [1, 2]), "one label for each"),
        (lambda m: m.learn_many(np.ones((2000, 3)), np.arange(2000.0)), "RBFRegressor"),
        (lambda m: m.fit(np.ones((2, 3)), [None, math.nan]), "nothing to fit"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(call, message):
    model = RBFClassifier()
    model.learn_many(*rings(50))
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)
    assert pickle.dumps(model) == before


def test_fit_gives_usable_probabilities():
    X, y = rings(3000)
    order = np.argsort(y[:2000])
    model = RBFClassifier().fit(X[order], y[order])
    given = model.predict_proba_many(X[2000:])[np.arange(1000), y[2000:]]
    assert -np.log(given).mean() < 0.1
    assert (model.run(X[2000:], y[2000:]) == y[2000:]).mean() > 0.96


@pytest.mark.parametrize(("solver", "loss"), [("rls", 0.02), ("lms", 0.1)])
@pytest.mark.parametrize(
    ("rows", "classes", "files"),
    [(600, 2, 1), (12000, 3, 1), (9000, 3, 2), (12000, 6, 1), (2000, 10, 1)],
)
def test_a_table_sorted_by_class_teaches_what_a_shuffled_one_does(
    solver, loss, rows, classes, files
):
    X, y = make_blobs(rows + 1000, 4, centers=classes, cluster_std=3.0, random_state=1)
    accuracies = []
    for order in (np.arange(rows), np.lexsort([y[:rows], np.arange(rows) % files])):
        model = RBFClassifier(solver=solver)
        model.learn_many(X[order], y[order])
        accuracies.append((model.predict_many(X[rows:]) == y[rows:]).mean())
    assert accuracies[1] > accuracies[0] - loss


def test_cross_validation_on_rows_sorted_by_class():
    wrapped = compat.convert_river_to_sklearn(RBFClassifier())
    assert cross_val_score(wrapped, *load_iris(return_X_y=True)).mean() > 0.9


def test_the_example_tells_faults_apart():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "classify_faults.py")
    before, after = example["main"]()
    assert before["catalyst"]["catalyst"] == 0
    assert min(after[fault][fault] / after.sum_row[fault] for fault in after.classes) > 0.85
