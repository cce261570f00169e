"""How well quantiles and chances say what then happens: python quantiles.py SERIES.

Each figure is the largest gap, in points, between what was said and the share that came true. For
quantiles it is over the nine deciles, and for chances over the steps and four limits.
"""

import sys
from pathlib import Path

import numpy as np
from scoreboard.wide import load_series

from streamrbf import RBFForecaster

DECILES, LIMITS, EVERY = np.arange(1, 10) / 10, (0.05, 0.3, 0.7, 0.95), 5


def gaps(series, horizon):
    model, y, under, excess = RBFForecaster(horizon), series.to_numpy(float), [], []
    model.learn_many(series[: len(y) // 4])
    for end in range(len(y) // 4 + EVERY, len(y) - horizon, EVERY):
        model.learn_many(series[end - EVERY : end])
        future, quantiles = y[end : end + horizon], model.forecast_quantiles(DECILES)
        if np.isfinite(y[end - 1 : end + horizon]).all():
            # A reading that equals a quantile, as on a floor, is on whichever side makes it right.
            under.append([(future < quantiles).mean(axis=1), (future <= quantiles).mean(axis=1)])
            low, lowish, highish, high = np.nanquantile(y[max(end - 500, 0) : end], LIMITS)
            excess.append(
                [model.chance(below=v) - np.maximum.accumulate(future < v) for v in (low, lowish)]
                + [
                    model.chance(above=v) - np.maximum.accumulate(future > v)
                    for v in (highish, high)
                ]
            )
    below, up_to = np.mean(under, axis=0)
    return np.abs(DECILES - DECILES.clip(below, up_to)).max(), np.abs(np.mean(excess, axis=0)).max()


if __name__ == "__main__":
    for name, horizon, table in load_series(Path(sys.argv[1])):
        if table.shape[1] == 1 and table["value"].count() > 5000:
            quantiles, chances = gaps(table["value"], horizon)
            print(f"{name:20} quantiles {100 * quantiles:4.1f}   chances {100 * chances:4.1f}")
