"""Score the default forecaster on many kinds of series, beside large pretrained forecasters.

The model learns each reading once, with its time, and is told only the horizon and which inputs
are known ahead. Both sides forecast from the same origins. Ratios under 1 are wins.
"""

from __future__ import annotations

import argparse
import json
import statistics
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ORIGINS, LEVEL = 40, 0.8
PEER = "chronos-2"
HERE = Path(__file__).parent


def load_series(folder: Path, pattern: str = "") -> Iterator[tuple[str, int, pd.DataFrame]]:
    """Yield each name, horizon and table. Columns after `value` are known ahead."""
    for name, horizon in json.loads((HERE / "series.json").read_text()).items():
        if pattern in name:
            path = folder / f"{name}.csv.gz"
            yield name, horizon, pd.read_csv(path, index_col="time", parse_dates=True)


def origins(name: str, horizon: int, table: pd.DataFrame) -> list[int]:
    """Return seeded rows in the last three quarters, with a reading and most of their future."""
    known = table["value"].notna()
    future = known.rolling(horizon).mean().shift(-horizon)
    rows = np.flatnonzero(known & (future >= 0.5))
    rows = rows[rows >= len(table) // 4]
    random = np.random.default_rng(zlib.crc32(name.removesuffix("_ahead").encode()))
    return [int(random.choice(part)) for part in np.array_split(rows, ORIGINS)]


def scores(actual: np.ndarray, paths: np.ndarray) -> dict[str, float]:
    """Return the MAE and Winkler's interval score of paths shaped (origin, 3, step)."""
    lower, middle, upper = (paths[:, i][np.isfinite(actual)] for i in range(3))
    actual = actual[np.isfinite(actual)]
    missed = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return {
        "mae": float(np.abs(middle - actual).mean()),
        "band": float((upper - lower + 2 / (1 - LEVEL) * missed).mean()),
    }


def futures(table: pd.DataFrame, rows: list[int], horizon: int) -> np.ndarray:
    return np.array([table["value"].iloc[row + 1 : row + 1 + horizon] for row in rows])


def our_paths(table: pd.DataFrame, rows: list[int], horizon: int, **settings: Any) -> np.ndarray:
    import streamrbf

    inputs = list(table.columns[1:])
    model = streamrbf.RBFForecaster(horizon=horizon, known_ahead=inputs or None, **settings)
    paths, start = [], 0
    for row in rows:
        model.learn_many(table.iloc[start : row + 1], target="value")
        start = row + 1
        xs = table[inputs].iloc[start : start + horizon].to_dict("records") if inputs else None
        band = model.forecast_interval(horizon, xs=xs, level=LEVEL)
        paths.append(
            [[b.lower for b in band], model.forecast(horizon, xs), [b.upper for b in band]]
        )
    return np.array(paths)


def m4_hourly(folder: Path) -> float:
    """Return the M4 competition's OWA on its 414 hourly series, learned by one fleet."""
    import streamrbf

    train, test = (
        pd.read_csv(folder / f"m4_hourly_{part}.csv.gz", index_col=0) for part in ("train", "test")
    )
    fleet = streamrbf.Fleet(streamrbf.RBFForecaster(horizon=48, period=24))
    longest = train.shape[1]
    ending_together = np.array([np.roll(y, np.isnan(y).sum()) for y in train.to_numpy()])
    for tick in range(longest):
        known = np.isfinite(ending_together[:, tick])
        fleet.learn(train.index[known].tolist(), ending_together[known, tick])
    forecast, actual = fleet.forecast(48, keys=train.index.tolist()), test.to_numpy()
    error = np.abs(forecast - actual)
    smape = np.mean(200 * error / (np.abs(forecast) + np.abs(actual)))
    mase = np.mean(error.mean(axis=1) / train.diff(24, axis=1).abs().mean(axis=1).to_numpy())
    return float(smape / 18.383 + mase / 2.395) / 2  # Over the competition's Naive2.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with the series, or with the M4 data")
    parser.add_argument("pattern", nargs="?", default="", help="part of a series' name, or m4")
    parser.add_argument("--set", default="{}", help='settings as JSON, e.g. {"max_units": 0}')
    args = parser.parse_args()
    if args.pattern == "m4":
        print(f"M4 hourly: OWA {m4_hourly(args.folder):.3f}")
        return

    peers = json.loads((HERE / "series_peers.json").read_text())
    errors, bands = [], []
    print(f"{'series':24}{'MAE':>11}{'/ naive':>9}{'/ Bolt':>9}{'/ Chronos-2':>13}{'band':>7}")
    for name, horizon, table in load_series(args.folder, args.pattern):
        rows, theirs = origins(name, horizon, table), peers[name]
        paths = our_paths(table, rows, horizon, **json.loads(args.set))
        ours = scores(futures(table, rows, horizon), paths)
        errors.append(ours["mae"] / theirs[PEER]["mae"])
        bands.append(ours["band"] / theirs[PEER]["band"])
        naive, bolt = (
            ours["mae"] / theirs[peer]["mae"] for peer in ("naive", "chronos-bolt-small")
        )
        print(
            f"{name:24}{ours['mae']:11.4g}{naive:9.2f}{bolt:9.2f}{errors[-1]:13.2f}{bands[-1]:7.2f}"
        )
    found = statistics.geometric_mean(errors), max(errors), statistics.geometric_mean(bands)
    print("Over Chronos-2: mean {:.3f}, worst {:.3f}, band {:.3f}".format(*found))


if __name__ == "__main__":
    main()
