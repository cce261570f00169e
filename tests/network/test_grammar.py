"""Signals drawn from a grammar of what plants and loggers do."""

import numpy as np
import pytest

from streamrbf import RBFClassifier, RBFRegressor

ROWS, LAGS = 1500, 3
TICKS = np.arange(ROWS)
pytestmark = [
    pytest.mark.parametrize("solver", ["rls", "lms"]),
    pytest.mark.parametrize("seed", range(40)),
]


def stretch(rng, longest):
    start = rng.integers(5, ROWS)
    return (start <= TICKS) & (start + rng.integers(1, longest) > TICKS)


def level(rng, y):
    return y + rng.normal() * 10 ** rng.uniform(0, 3) * stretch(rng, 2 * ROWS)


def ramp(rng, y):
    return y + rng.normal() * 10 ** rng.uniform(-2, 0) * stretch(rng, ROWS).cumsum()


def cycle(rng, y):
    return y + 10 ** rng.uniform(-1, 1) * np.sin(TICKS / rng.uniform(1, 50))


def rounding(rng, y):
    step = np.nanstd(y) * 10 ** rng.uniform(-2, 0)
    return np.round(y / step) * step


def hold(rng, y):
    held = stretch(rng, 300)
    return np.where(held, y[held.argmax()], y)


def burst(rng, y):
    return y + 10 ** rng.uniform(1, 4) * rng.normal(size=ROWS) * stretch(rng, 30)


def gap(rng, y):
    return np.where(stretch(rng, 200) | (rng.random(ROWS) < 0.02), np.nan, y)


def reset(rng, y):
    count = TICKS % rng.integers(30, 600)
    return y + 10 ** rng.uniform(-2, 0) * count


def draw(seed):
    """Return a signal's lags and the signal, after one to four of the rules."""
    rng = np.random.default_rng(seed)
    rules = [level, ramp, cycle, rounding, hold, burst, gap, reset]
    y = np.sin(TICKS / 7) + rng.normal(0, 10 ** rng.uniform(-2, 0), ROWS)
    for rule in rng.choice(len(rules), rng.integers(1, 5)):
        y = rules[rule](rng, y)
    return np.column_stack([y[LAGS - lag : -lag] for lag in range(1, LAGS + 1)]), y[LAGS:]


def test_no_divergence(solver, seed):
    X, y = draw(seed)
    prediction, lower, upper = RBFRegressor(solver=solver).run(X, y, with_interval=True).T
    assert ((lower <= prediction) & (prediction <= upper)).all()
    # Nothing strays further from all that has been seen than a few times its range.
    known = ~np.isnan(y)
    low, high = np.minimum.accumulate(y[known])[49:-1], np.maximum.accumulate(y[known])[49:-1]
    later = prediction[known][50:]
    assert (np.maximum(low - later, later - high) < 3 * (high - low)).all()
    assert ((lower <= y) & (y <= upper))[known].mean() > 0.75  # Long gaps and holds are hard.


@pytest.mark.parametrize("factor", [-1.0, 2.0**-40, -(2.0**70)])
def test_no_answer_depends_on_the_unit_or_the_sign(solver, seed, factor):
    """Powers of two round alike, so the results have to be the same to the last bit."""
    X, y = draw(seed)
    plain = RBFRegressor(solver=solver).run(X, y)
    np.testing.assert_array_equal(
        RBFRegressor(solver=solver).run(factor * X, factor * y), factor * plain
    )


def test_no_class_depends_on_the_unit_or_the_sign(solver, seed):
    X, y = draw(seed)
    rises = y > X[:, 0]
    plain = RBFClassifier(solver=solver).run(X, rises)
    np.testing.assert_array_equal(RBFClassifier(solver=solver).run(-1024 * X, rises), plain)
