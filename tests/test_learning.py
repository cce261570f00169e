"""What each mechanism and setting does for the error."""

import numpy as np
import pytest

from streamrbf import RBFRegressor
from streamrbf.network.model import Network
from streamrbf.network.settings import CHOICES, Settings
from tests.streams import curved, late_error, rmse

X, Y = curved(3000)
SOLVERS = pytest.mark.parametrize("solver", CHOICES["solver"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "setting",
    [{name: choice} for name in ("basis", "centers", "widths") for choice in CHOICES[name][1:]]
    + [{"normalize": True}, {"growth": False}, {"width": 0.8}, {"memory": 200}, {"scale": False}]
    + [{"trend": "constant"}, {"trend": "none"}, {"max_units": 7}],
    ids=str,
)
@SOLVERS
def test_every_setting_has_an_effect_and_still_learns(solver, setting):
    error = late_error(RBFRegressor(solver=solver, **setting), X, Y)
    assert error != late_error(RBFRegressor(solver=solver), X, Y)
    line = late_error(RBFRegressor(solver=solver, max_units=0), X, Y)
    # LMS is slow to build a slope from units, so without the linear path it only has to learn.
    assert error < (
        0.6 * line if solver == "rls" else 0.6 * Y.std() if "trend" in setting else 1.2 * line
    )


@SOLVERS
def test_kmeans_spreads_centers_that_began_in_a_corner(rng, solver):
    x = np.r_[rng.uniform(0, 1, (300, 2)), rng.uniform(0, 3, (12_000, 2))]
    fixed = {"solver": solver, "max_units": 12, "growth": False, "widths": "fixed", "width": 0.5}
    moving, still = (
        late_error(RBFRegressor(centers=centers, tracking=False, **fixed), x, np.sin(2 * x).prod(1))
        for centers in ("kmeans", "fixed")
    )
    assert moving < 0.7 * still


@SOLVERS
def test_the_width_gradient_finds_the_input_that_matters(rng, solver):
    table = rng.normal(size=(8000, 5))
    y = np.sin(2 * table[:, 0])
    model = RBFRegressor(solver=solver, width=0.7)
    fixed = RBFRegressor(solver=solver, width=0.7, widths="fixed")
    assert late_error(model, table, y) < 0.5 * late_error(fixed, table, y)
    widths = model.units().filter(like="width").median()
    assert widths.iloc[0] < 0.5 * widths.iloc[1:].min()


@SOLVERS
def test_units_grow_where_the_error_is(rng, solver):
    x = np.r_[rng.uniform(-4, 0, 500), rng.uniform(-4, 4, 8000)][:, None]
    y = np.sin(4 * x[:, 0]) * (x[:, 0] > 1) + rng.normal(0, 0.02, len(x))
    settings = {"solver": solver, "max_units": 10, "centers": "fixed", "width": 0.3}
    model = RBFRegressor(**settings)
    assert late_error(model, x, y) < 0.6 * late_error(RBFRegressor(growth=False, **settings), x, y)
    assert (model.units()["center 0"] > 0.5).mean() >= 0.7


@SOLVERS
@pytest.mark.parametrize("slope", [0, 1])
def test_a_linear_or_noisy_stream_stays_small(rng, solver, slope):
    table, model = rng.normal(size=(10_000, 4)), RBFRegressor(solver=solver)
    assert late_error(model, table, slope * table.sum(1) + rng.normal(size=10_000), 5000) < 1.08
    assert model.n_units <= {"rls": 12, "lms": 24}[solver]  # LMS tries one now and then.


def drifting(rng):
    table = rng.normal(size=(5000, 3))
    slopes = 1 + np.cumsum(rng.normal(0, 0.01, (5000, 3)), axis=0)
    return table, (table * slopes).sum(1) + rng.normal(0, 0.05, 5000)


@pytest.mark.parametrize(
    ("fast", "slow"),
    [
        ({}, {}),
        ({"tracking": False, "forgetting": 0.95}, {}),
        ({"tracking": False, "learning_rate": 0.5}, {"solver": "lms", "learning_rate": 0.005}),
    ],
    ids=["tracking", "forgetting", "learning_rate"],
)
def test_ways_to_follow_drift(rng, fast, slow):
    table, y = drifting(rng)
    still = late_error(RBFRegressor(tracking=False, **slow), table, y, 2000)
    assert late_error(RBFRegressor(**slow | fast), table, y, 2000) < 0.8 * still


def test_a_drifting_curve_is_followed(rng):
    """Neither a line nor the last error can do this."""
    x = rng.normal(size=(8000, 1))
    y = (1 + np.cumsum(rng.normal(0, 0.01, 8000))) * np.cos(2 * x[:, 0]) + rng.normal(0, 0.05, 8000)
    still = late_error(RBFRegressor(tracking=False), x, y, 4000)
    assert late_error(RBFRegressor(), x, y, 4000) < 0.6 * still


def test_neighbors_hold_more_sites_than_there_are_units(rng):
    sites, values, visits = rng.normal(size=(150, 4)), rng.normal(size=150), rng.choice(150, 6000)
    table, y = sites[visits], values[visits] + rng.normal(0, 0.1, 6000)
    by_units = late_error(RBFRegressor(tracking=False), table, y, 3000)
    assert late_error(RBFRegressor(), table, y, 3000) < 0.7 * by_units


def test_a_changed_plant_is_relearned_and_a_returning_one_recalled(rng):
    table, second = rng.normal(size=(8000, 3)), np.arange(8000) // 2000 % 2 == 1
    a, b, c = table.T
    y = np.where(second, b - a + b * c, 2 * a + np.sin(2 * c)) + rng.normal(0, 0.05, 8000)
    errors = RBFRegressor().run(table, y) - y
    usual = np.sqrt(np.mean(errors[1500:2000] ** 2))
    recent = np.sqrt(np.convolve(errors**2, np.ones(30) / 30, "valid"))
    first, back, again = (np.argmax(recent[t:] < 1.5 * usual) for t in (2000, 4000, 6000))
    assert 0 < max(back, again) < 0.3 * first < 100


def test_several_outputs_share_one_layer_and_may_be_missing(rng):
    table = rng.normal(size=(3000, 2))
    truth = np.c_[np.sin(2 * table[:, 0]), 1000 * table[:, 0] * table[:, 1]]
    seen = truth + rng.normal(0, [0.02, 20], truth.shape)
    seen[rng.random(3000) < 0.8, 1] = np.nan
    errors = (Network(Settings(), 2, 2).run(table, seen)[..., 0] - truth)[2000:]
    assert (np.abs(errors).mean(0) < 0.05 * truth.std(0)).all()


@SOLVERS
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_while_the_noise_drifts(rng, solver, level):
    model, hits, widths = RBFRegressor(solver=solver), [], []
    y = Y + rng.standard_t(4, 3000) * np.geomspace(0.3, 5, 3000)
    for x, target in zip(X.to_dict("records"), y, strict=True):
        interval = model.predict_one(x, with_interval=True, level=level)
        hits.append(target in interval)
        widths.append(interval.width)
        model.learn_one(x, target)
    assert np.mean(hits[300:]) == pytest.approx(level, abs=0.03)
    assert np.mean(widths[-300:]) > 3 * np.mean(widths[300:600])


@SOLVERS
def test_unfamiliar_inputs(solver):
    model = RBFRegressor(solver=solver)
    assert model.unfamiliarity({"a": 0.0}) == np.inf
    model.learn_many(X, Y)
    points = [{"a": a, "b": 0.0, "c": 0.0} for a in (0.0, 8.0, 1e3, 1e200)]
    distances = [model.unfamiliarity(x) for x in points]
    assert distances[0] < 0.3 < 2 < distances[1] < distances[2] < distances[3] < np.inf
    usual, *others = (model.predict_one(x, with_interval=True).width for x in points)
    assert min(others) > 1.3 * usual


@pytest.mark.parametrize("basis", CHOICES["basis"])
def test_far_predictions_grow_no_faster_than_linearly(basis):
    model = RBFRegressor(basis=basis)
    model.learn_many(X, Y)
    for far in (10.0, 1e3, 1e8, 1e300):
        assert abs(model.predict_one({"a": far, "b": 0.0, "c": far})) < 10 * far


def test_a_long_stay_at_one_point_erases_nothing(rng):
    model = RBFRegressor()
    model.learn_many(X, Y)
    steady = X.sample(100_000, replace=True, random_state=0) * 1e-4 + 0.3
    model.learn_many(steady, 0.3 + np.sin(0.6) + rng.normal(0, 0.02, 100_000))
    assert rmse(model.predict_many(X), Y) < 0.1
