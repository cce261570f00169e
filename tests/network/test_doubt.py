"""What is doubted, what is believed, and what the user is told of it."""

import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

from streamrbf import RBFClassifier, RBFMultiRegressor, RBFRegressor
from tests.streams import curved, rmse

solvers = pytest.mark.parametrize("solver", ["rls", "lms"])
ROW = {"a": 0.1, "b": 0.2, "c": 0.3}
TRUTH = np.sin(0.6)


def trained(**settings):
    model = RBFRegressor(**settings)
    model.learn_many(*curved())
    return model


def width(model, x):
    band = model.predict_one(x, with_interval=True)
    return band.upper - band.lower


@solvers
@pytest.mark.parametrize("jump", [-8, 100, 1e6])
def test_a_jump_is_followed_within_six_samples_and_taken_back(solver, jump):
    X, y = curved(2000)
    y[1000:1300] += jump
    model = RBFRegressor(solver=solver)
    astray = np.flatnonzero(np.abs(model.run(X, y) - y) > abs(jump) / 2)
    assert set(astray[astray > 100]) <= {*range(1000, 1006), *range(1300, 1306)}
    assert model.counts["changed"] >= 1


@solvers
@pytest.mark.parametrize(("share", "rest"), [(0.04, 0.0), (0.1, 7.5), (0.015, -1.0)])
def test_rare_large_targets_are_predicted_at_their_mean(solver, share, rest):
    rng = np.random.default_rng(0)
    X, cost = rng.normal(size=(8000, 3)), (rng.random(8000) < share) * rng.gamma(2, 500, 8000)
    predicted = RBFRegressor(solver=solver).run(X, rest + cost) - rest
    assert predicted[2000:].mean() == pytest.approx(cost[2000:].mean(), rel=0.25)


@pytest.mark.parametrize("route", ["rls", "lms", "fit"])
@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, n: rng.lognormal(0, 1.3, n),
        lambda rng, n: rng.gamma(0.3, 1, n),
        lambda rng, n: -rng.weibull(0.5, n),
    ],
)
def test_a_long_tail_is_predicted_at_its_mean(route, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    y = noise(rng, 8000) * np.exp(0.5 * X[:, 0])
    if route == "fit":
        predicted = RBFRegressor(max_units=8).fit(X, y).predict_many(X)
    else:
        predicted = RBFRegressor(solver=route).run(X, y)
    assert predicted[2000:].mean() == pytest.approx(y[2000:].mean(), rel=0.1)


@pytest.mark.parametrize("sizes", [np.full(160, 5.0), np.geomspace(0.3, 100, 160)])
def test_spikes_to_one_side_are_no_tail(sizes):
    (X, y), rng = curved(8000), np.random.default_rng(1)
    seen = y + rng.normal(0, 0.1, 8000)
    seen[rng.choice(8000, 160, replace=False)] += sizes
    assert abs((RBFRegressor().run(X, seen) - y)[2000:].mean()) < 0.025


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
def test_one_rare_target_foretells_no_other(share):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (12000, 2))
    mean = 5 + 2 * X[:, 0]
    y = mean * (rng.random(12000) < share) * rng.exponential(1 / share, 12000)
    assert rmse(RBFRegressor().run(X, y)[6000:], mean[6000:]) < 0.07 * y.std()


def test_a_vast_weight_leaves_predictions_finite():
    (X, y), weights = curved(3000), np.full(3000, 1e-280)
    y[1500], weights[1500] = y[1500] + 3, 1e100
    model = RBFRegressor()
    assert np.isfinite(model.run(X, y, weights)).all()
    assert np.isfinite(pickle.loads(pickle.dumps(model)).predict_one(ROW))


def test_a_fit_gives_rare_large_targets_their_mean_too():
    rng = np.random.default_rng(0)
    X, cost = rng.normal(size=(8000, 3)), (rng.random(8000) < 0.04) * rng.gamma(2, 500, 8000)
    predicted = RBFRegressor().fit(X, cost).predict_many(X)
    assert predicted.mean() == pytest.approx(cost.mean(), rel=0.25)


@solvers
def test_an_input_that_walks_out_of_its_range_is_real(solver):
    X, y = curved(3000)
    walk = np.r_[np.zeros(1500), np.arange(1500) / 3]
    misses = np.abs(
        RBFRegressor(solver=solver).run(X.assign(a=X.a + walk), y + 2 * walk) - y - 2 * walk
    )
    assert (misses / (2 * walk + 10))[1500:].max() < 0.25


@pytest.mark.parametrize(
    ("x", "y", "status"),
    [
        (ROW, TRUTH, "ok"),
        (ROW | {"a": 6.0}, TRUTH + 11.8, "extrapolated"),
        (ROW | {"b": None}, TRUTH, "guessed"),
        (ROW | {"b": -9999.0}, TRUTH, "doubted"),
        (ROW, 500.0, "doubted"),
        (ROW, None, "skipped"),
    ],
)
def test_each_sample_gets_a_status_and_is_counted(x, y, status):
    model = trained()
    expected = model.counts
    expected[status] += 1
    model.learn_one(x, y)
    assert (model.status, model.counts) == (status, expected)


def test_a_stuck_target_is_told():
    model, (X, _) = trained(), curved(50, seed=1)
    model.learn_many(X, np.full(50, 0.25))
    assert model.status == "stuck"
    assert model.counts["stuck"] > 40


@pytest.mark.parametrize("kind", [RBFRegressor, RBFClassifier, RBFMultiRegressor])
def test_a_notebook_shows_a_summary_in_which_names_stay_text(kind):
    model, (X, y) = kind(), curved(300)
    assert kind.__name__ in model._repr_html_()
    targets = {RBFRegressor: y, RBFClassifier: y > 0, RBFMultiRegressor: y.to_frame("y")}
    model.learn_many(X.rename(columns={"a": "<script>"}), targets[kind])
    assert "<td>&lt;script&gt;, b, c" in model._repr_html_()


@solvers
@pytest.mark.parametrize("odd", [{"a": None}, {"a": 9.0}, {"a": 1e6}])
def test_bands_grow_for_what_was_guessed_or_extrapolated(solver, odd):
    model = trained(solver=solver)
    assert width(model, ROW | odd) > 3 * width(model, ROW)


@solvers
@pytest.mark.parametrize(
    "noise", [lambda x: 0.02 + x**2, lambda x: np.exp(-3 * x), lambda x: 0.1 + abs(x - 0.5)]
)
def test_bands_follow_the_input(solver, noise):
    rng = np.random.default_rng(0)
    x = rng.random(8000)
    y = x + noise(x) * rng.normal(size=8000)
    _, lower, upper = RBFRegressor(solver=solver).run(x[:, None], y, with_interval=True).T
    held, thirds = ((lower <= y) & (y <= upper))[3000:], (3 * x[3000:]).astype(int)
    assert np.bincount(thirds, held) / np.bincount(thirds) == pytest.approx(0.9, abs=0.07)


def test_bands_lean_with_the_noise():
    X, y = curved(4000)
    y += np.random.default_rng(1).exponential(1.0, 4000)
    bands = RBFRegressor().run(X, y, with_interval=True, level=0.9)[1000:]
    assert (y[1000:] < bands.lower).mean() == pytest.approx(0.05, abs=0.02)
    assert (y[1000:] > bands.upper).mean() == pytest.approx(0.05, abs=0.02)


def test_tables_give_the_bands_of_the_loop_and_no_early_nan():
    (X, y), model = curved(300), RBFRegressor()
    bands = RBFRegressor().run(X, y, with_interval=True, level=0.8)
    assert not bands.isna().any(axis=None)
    for x, target, (_, lower, upper) in zip(X.to_dict("records"), y, bands.to_numpy(), strict=True):
        band = model.predict_one(x, with_interval=True, level=0.8)
        assert (band.lower, band.upper) == (lower, upper)
        model.learn_one(x, target)
    band = model.predict_one(x, with_interval=True)
    assert model.predict_many(X, with_interval=True).iloc[-1].tolist()[1:] == [
        band.lower,
        band.upper,
    ]


@solvers
@pytest.mark.parametrize("delay", [1, 50, 700])
def test_late_labels_need_no_setting(solver, delay):
    X, y = curved(5000)
    y = (y + lfilter([0.3], [1, -0.9], np.random.default_rng(1).normal(size=5000))).to_numpy()
    rows, issued = X.to_dict("records"), []
    models = model, untracked = (
        RBFRegressor(solver=solver),
        RBFRegressor(solver=solver, tracking=False),
    )
    for t, x in enumerate(rows):
        band = model.predict_one(x, with_interval=True)
        issued.append((band.lower, band.upper, model.predict_one(x), untracked.predict_one(x)))
        for learner in models if t >= delay else ():
            learner.learn_one(rows[t - delay], y[t - delay])
    (lower, upper, ours, plain), y = np.array(issued)[2500:].T, y[2500:]
    assert ((lower <= y) & (y <= upper)).mean() == pytest.approx(0.9, abs=0.04)
    assert rmse(ours, y) < 1.05 * rmse(plain, y)
    assert model.counts["late"] > 3000


def test_units_never_leave_a_model_much_worse_than_its_line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    y = X @ rng.normal(size=6) + rng.normal(size=3000)
    errors = [rmse(RBFRegressor(max_units=units).run(X, y)[50:], y[50:]) for units in (48, 0)]
    assert errors[0] < 1.01 * errors[1]


@solvers
@pytest.mark.parametrize(("spike", "code"), [(1e6, -9999.0), (-9999.0, 65535.0), (3e4, 850.0)])
def test_two_faults_in_one_row_do_not_vouch_for_each_other(solver, spike, code):
    X, y = curved(9000)
    X, bad = X.assign(idle=np.random.default_rng(1).normal(size=9000)), y.copy()
    bad[[3000, 3300, 3600]] = code
    spiked = X.copy()
    spiked.loc[3000::300, "idle"] = spike
    clean, faulty = (RBFRegressor(solver=solver).run(*data) for data in ((X, y), (spiked, bad)))
    assert rmse(faulty[6000:], y[6000:]) < 1.3 * rmse(clean[6000:], y[6000:])
    model = RBFRegressor(solver=solver)
    model.learn_many(spiked, bad)
    assert model._network.net.model.inputs.scale.max() < 10
