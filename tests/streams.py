"""Seeded streams and loops that several test files use."""

import numpy as np
import pandas as pd


def curved(rows=1500, seed=0, noise=0.02):
    """Three inputs; the target is linear in two and bends with the third."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return X, 2 * X.a - X.b + np.sin(2 * X.c) + rng.normal(0, noise, rows)


def predict_then_learn(model, xs, ys):
    predictions = []
    for x, y in zip(xs, ys, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return np.array(predictions)


def rmse(predicted, actual):
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2)))


def late_error(model, X, y, last=500):
    return rmse(np.asarray(model.run(X, y))[-last:], np.asarray(y)[-last:])
