import pickle

import numpy as np
import pandas as pd
import pytest
from river import compat
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score

from streamrbf import RBFClassifier, RBFMultiRegressor, RBFRegressor
from streamrbf.batch import design, fitting

FROZEN = {"centers": "fixed", "widths": "fixed", "growth": False}
BARE = FROZEN | {"trend": "none", "scale": False}


def surface(n, noise=0.0):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (n, 2))
    return X, np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + noise * random.normal(size=n)


def rms(error):
    return np.sqrt(np.mean(error**2))


def centers_of(model):
    return model.units().filter(like="center").to_numpy()


def widths_of(model):
    return model.units().filter(like="width").to_numpy()


def gaussians(X, centers, width):
    return np.exp(-cdist(X, centers, "sqeuclidean") / (2 * X.shape[1] * width**2))


@pytest.mark.filterwarnings("ignore:`degree`")
@pytest.mark.parametrize(
    "basis", ["gaussian", "multiquadric", "inverse_multiquadric", "thin_plate"]
)
def test_interpolation_agrees_with_scipy(basis):
    X, y = surface(200)
    model = RBFRegressor(max_units=60, basis=basis, width=0.4, **BARE)
    model.fit(X[:60], y[:60], centers="samples", weights="pinv")
    epsilon = 1 / (0.4 * np.sqrt(4 if basis == "gaussian" else 2))
    kernel = basis.replace("plate", "plate_spline")
    expected = RBFInterpolator(X[:60], y[:60], kernel=kernel, epsilon=epsilon, degree=-1)(X)
    assert abs(model.predict_many(X) - expected).max() < 1e-6


@pytest.mark.parametrize("trend", ["none", "linear"])
def test_ols_picks_what_brute_force_does(trend):
    X, y = surface(80, noise=0.1)
    columns, picked = gaussians(X, X, 0.5), []
    base = np.c_[X, np.ones(80)][:, : 3 if trend == "linear" else 0]

    def error(candidate):
        terms = np.c_[base, columns[:, [*picked, candidate]]]
        return rms(terms @ np.linalg.lstsq(terms, y)[0] - y)

    for _ in range(12):
        picked.append(min(set(range(80)) - set(picked), key=error))
    model = RBFRegressor(max_units=12, width=0.5, **BARE | {"trend": trend}).fit(X, y)
    assert centers_of(model) == pytest.approx(X[picked])


def test_ols_stops_as_soon_as_it_meets_the_goal():
    X, y = surface(300)
    y = 100 * y
    model = RBFRegressor(width=0.5, **FROZEN).fit(X, y, weights="pinv", goal=5.0)
    fewer = model.clone({"max_units": model.n_units - 1}).fit(X, y, weights="pinv")
    assert rms(model.predict_many(X) - y) <= 5.0 < rms(fewer.predict_many(X) - y)


def test_ridge_is_the_weighted_closed_form(monkeypatch):
    monkeypatch.setattr(design, "CHUNK", 500)
    (X, y), w = surface(200, noise=0.1), np.tile([0.5, 1.5], 100)
    model = RBFRegressor(width=0.5, **BARE).fit(X, y, w, centers=X[:10], ridge=2.0)
    terms = gaussians(X, X[:10], 0.5)
    expected = np.linalg.solve(terms.T * w @ terms + 2.0 * np.eye(10), terms.T * w @ y)
    assert model.units()["weight"].to_numpy() == pytest.approx(expected)


def test_each_target_is_solved_on_the_rows_that_have_it():
    X, y = surface(200, noise=0.1)
    Y = np.c_[y, np.where(np.arange(200) < 50, y, np.nan)]
    both = RBFMultiRegressor(**BARE).fit(X, Y, centers=X[:10], weights="pinv")
    alone = RBFRegressor(**BARE).fit(X[:50], y[:50], centers=X[:10], weights="pinv")
    assert both.predict_many(X)[:, 1] == pytest.approx(alone.predict_many(X))


def test_grnn_and_pnn_are_kernel_averages():
    X, y = surface(150, noise=0.3)
    X[:20] = X[20:40]
    train, test = X[:100], X[100:]
    shares = gaussians(test, train, 0.6)
    shares /= shares.sum(axis=1, keepdims=True)
    settings = BARE | {"max_units": 100, "width": 0.6, "normalize": True}
    plan = {"centers": "samples", "weights": "targets"}
    grnn = RBFRegressor(**settings).fit(train, y[:100], **plan)
    assert grnn.predict_many(test) == pytest.approx(shares @ y[:100])
    pnn = RBFClassifier(**settings).fit(train, y[:100] > 0, **plan)
    probability = pnn.predict_proba_many(test)[:, pnn.classes.index(True)]
    assert probability == pytest.approx(shares @ (y[:100] > 0))


def test_placements():
    X, y = surface(300)

    def placed(method, count, **plan):
        return centers_of(RBFRegressor(max_units=count, **BARE).fit(X, y, centers=method, **plan))

    drawn = placed("random", 10)
    assert (cdist(drawn, X).min(axis=1) == 0).all()
    assert (drawn == placed("random", 10)).all() and (drawn != placed("random", 10, seed=1)).any()
    means = placed("kmeans", 4)
    nearest = cdist(X, means).argmin(axis=1)
    assert means == pytest.approx(pd.DataFrame(X).groupby(nearest).mean().to_numpy(), abs=0.02)
    steps = np.linspace(X.min(axis=0), X.max(axis=0), 3)
    grid = [[a, b] for a in steps[:, 0] for b in steps[:, 1]]
    assert placed("even", 10) == pytest.approx(np.array(grid))
    assert np.sort(placed("even", 3), axis=0) == pytest.approx(steps)


def test_width_rules():
    (X, y), model = surface(100), RBFRegressor(**BARE)
    apart = np.sort(cdist(X[:8], X[:8]), axis=1)
    model.fit(X, y, centers=X[:8], widths="isotropic")
    assert widths_of(model) == pytest.approx(apart.max() / np.sqrt(16))
    model.fit(X, y, centers=X[:8], widths="neighbors")
    assert widths_of(model)[:, 0] == pytest.approx(apart[:, 1:3].mean(axis=1))


@pytest.mark.parametrize("normalize", [False, True])
def test_descent_finds_the_units_that_made_the_data(normalize):
    X, _ = surface(300)
    truth = np.array([[-1.0, 0.5], [1.0, -0.5], [0.5, 1.2]])
    terms = gaussians(X, truth, 0.5)
    y = (terms / terms.sum(axis=1, keepdims=True) if normalize else terms) @ [1.0, -2.0, 3.0]
    model = RBFRegressor(width=0.7, normalize=normalize, **BARE)

    def error(**plan):
        return rms(model.fit(X, y, centers=truth + 0.3, **plan).predict_many(X) - y)

    assert error(epochs=100) < 0.5 * error(epochs=100, momentum=0.0) < 0.5 * error()
    assert 0.02 < error(epochs=600, goal=0.05) <= 0.05
    assert error(epochs=600) < 0.005
    assert normalize or centers_of(model) == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize("solver", ["rls", "lms"])
@pytest.mark.parametrize("centers", ["ols", "kmeans", "random", "even"])
def test_online_learning_carries_on_without_a_jump(solver, centers):
    X, y = surface(5000, noise=0.02)
    model = RBFRegressor(solver=solver).fit(X[:3000], y[:3000], centers=centers)
    frozen = rms(model.predict_many(X[3000:]) - y[3000:])
    errors = (model.run(X[3000:], y[3000:]) - y[3000:]).reshape(10, 200)
    assert frozen < 0.08
    assert max(map(rms, errors)) < 1.6 * frozen


def test_refits_keep_what_only_old_history_showed():
    X, y = surface(6000, noise=0.02)
    order = np.argsort(X[:, 0] > 0, stable=True)
    X, y = X[order], y[order]
    model = RBFRegressor(memory=500).fit(X[:5800], y[:5800])
    model._net.refit_in = 100
    model.learn_many(X[5800:], y[5800:])
    assert rms(model.predict_many(X[:2000]) - y[:2000]) < 0.04


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_fixed_units_stay_as_fitted(solver):
    X, y = surface(3000, noise=0.02)
    model = RBFRegressor(max_units=20, solver=solver, scale=False, **FROZEN)
    model.fit(X[:500], y[:500], centers="kmeans", widths="neighbors", epochs=5)
    centers, widths = centers_of(model), widths_of(model)
    model.learn_many(X[500:], y[500:])
    assert centers_of(model) == pytest.approx(centers) and widths_of(model) == pytest.approx(widths)


def test_intervals_hold_straight_after_a_fit():
    X, y = surface(2000, noise=0.1)
    model = RBFRegressor().fit(X[:1000], y[:1000])
    intervals = [model.predict_one(dict(enumerate(x)), with_interval=True) for x in X[1000:]]
    held = [i.lower <= value <= i.upper for i, value in zip(intervals, y[1000:], strict=True)]
    assert np.mean(held) == pytest.approx(0.9, abs=0.07)


def test_forgetting_favors_the_end_of_history():
    X, y = surface(2000)
    model = RBFRegressor(forgetting=0.99).fit(X, np.r_[-y[:1000], y[1000:]])
    assert rms(model.predict_many(X) - y) < 0.1


def test_spikes_outliers_and_gaps():
    X, y = surface(2000, noise=0.02)
    dirty, wrong = X.copy(), y.copy()
    dirty[5::100, 0], dirty[9::50, 1] = -9999, np.nan
    wrong[20::100], wrong[33::100], wrong[2::40] = 1e6, 2.0, np.nan
    assert rms(RBFRegressor().fit(dirty, wrong).predict_many(X) - y) < 0.03


@pytest.mark.parametrize("centers", ["ols", "kmeans", "random", "even", "samples"])
@pytest.mark.parametrize("plan", [{}, {"weights": "pinv", "epochs": 3}])
@pytest.mark.parametrize("widths", ["gradient", "neighbors"])
@pytest.mark.parametrize("distinct", [1, 3])
def test_singular_and_duplicated_data(centers, plan, widths, distinct):
    v = np.tile(np.arange(distinct, dtype=float), 12)
    X, y = np.c_[v, 2 * v, np.ones_like(v), np.nan * v], v**2 + 5
    model = RBFRegressor(widths=widths).fit(X, y, centers=centers, **plan)
    assert model.predict_many(X) == pytest.approx(y, abs=0.01)
    assert model.run(X, y) == pytest.approx(y, abs=0.1)


def test_frames_and_given_centers_match_by_name():
    X, y = surface(100)
    frame = pd.DataFrame({"b": 100 * X[:, 0], "a": X[:, 1]})
    model = RBFRegressor().fit(frame, y, centers=frame[["a", "b"]][:5])
    assert model.units()["center b"].to_numpy() == pytest.approx(frame.b[:5])


def test_fit_replaces_what_was_learned():
    X, y = surface(100)
    used = RBFRegressor()
    used.learn_one({"other": 1.0}, 3.0)
    assert (used.fit(X, y).predict_many(X) == RBFRegressor().fit(X, y).predict_many(X)).all()


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"centers": "grid"}, "centers must be one of"),
        ({"centers": "samples"}, "100 centers are more than max_units=48"),
        ({"centers": [[0.0]]}, "every feature"),
        ({"centers": "random", "goal": 0.1}, "goal needs"),
        ({"widths": "fixed"}, "overwrite"),
        ({"weights": "targets"}, "normalize=True"),
        ({"weights": "pinv", "ridge": 1.0}, "ridge needs"),
        ({"epochs": -1}, "epochs"),
        ({"w": 0.0}, "nothing to fit"),
    ],
)
def test_a_bad_plan_leaves_the_model_as_it_was(plan, message):
    X, y = surface(100)
    model = RBFRegressor(widths="neighbors").fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, **plan)
    assert pickle.dumps(model) == before


def test_too_large_a_fit_is_refused():
    with pytest.raises(ValueError, match="50,000 units needs about"):
        RBFRegressor(max_units=50_000, solver="lms").fit(*surface(50_000), centers="samples")
    with pytest.raises(ValueError, match="learn_many"):
        RBFRegressor().fit(np.broadcast_to(1.0, (10**8, 9)), np.broadcast_to(1.0, 10**8))


@pytest.mark.parametrize(
    ("delay", "progress", "shown"), [(0, True, True), (0, False, False), (1e3, True, False)]
)
def test_only_a_long_fit_shows_progress(delay, progress, shown, monkeypatch, capsys):
    monkeypatch.setattr(fitting, "PROGRESS_DELAY", delay)
    RBFRegressor().fit(*surface(50), progress=progress)
    assert ("100%" in capsys.readouterr().err) == shown


def test_scikit_learn_can_cross_validate():
    wrapped = compat.convert_river_to_sklearn(RBFRegressor())
    assert cross_val_score(wrapped, *surface(900), cv=3).min() > 0.95


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_fixed_units_stay_as_fitted_when_the_scales_change(solver):
    x = np.random.default_rng(0).normal(size=(4000, 2)) * np.linspace(1, 2, 4000)[:, None]
    y = np.sin(x).sum(axis=1)
    model = RBFRegressor(12, solver, centers="fixed", widths="fixed", growth=False)
    fitted = model.fit(x[:500], y[:500], centers="kmeans").units().drop(columns="weight")
    model.learn_many(x[500:], y[500:])
    np.testing.assert_allclose(model.units().drop(columns="weight"), fitted, rtol=1e-9)
