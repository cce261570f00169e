"""Score streamrbf's defaults against the peers in peers.json. Ratios under 1 are wins.

bars.json holds, per track, the most allowed for the geometric mean of (our error / the best
peer's error) and for the worst single task. In the mean no ratio counts as less than 0.1, so
that one easy task cannot carry a track.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from tracks import HERE, HORIZON, TRACKS, Task, load_tasks

import streamrbf

FIRST_ORDER_PEERS = ("persistence", "river LinearRegression", "river RBFSampler", "vw")


def default_model(task: Task) -> Any:
    """Build the model from what a user knows up front, with nothing tuned."""
    match task.track:
        case "one_step":
            return streamrbf.RBFRegressor()
        case "soft_sensor":
            return streamrbf.SoftSensor()
        case "forecast":
            return streamrbf.RBFForecaster(horizon=HORIZON, period=task.period)
        case "simulate":
            return streamrbf.NARX(output_lags=task.lags, input_lags=task.lags)
        case _:
            return streamrbf.RBFClassifier()


def lms_model() -> Any:
    return streamrbf.RBFRegressor(solver="lms", max_units=32)


def best(scores: dict[str, float | None], prefix: str | tuple[str, ...]) -> tuple[float, str]:
    found = [(s, name) for name, s in scores.items() if s is not None and name.startswith(prefix)]
    return min(found, default=(math.nan, "none"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the data sets")
    parser.add_argument("pattern", nargs="?", default="", help="e.g. forecast/ or silverbox")
    parser.add_argument("--lms", action="store_true", help="solver='lms' against first-order peers")
    args = parser.parse_args()
    peers = json.loads((HERE / "peers.json").read_text())
    bars = json.loads((HERE / "bars.json").read_text())

    ratios = defaultdict(list)
    print(f"{'task':32}{'error':>11}{'/ River':>9}{'/ best':>9}  best peer")
    for task in load_tasks(args.data, args.pattern):
        if args.lms and task.track != "one_step":
            continue
        model = lms_model() if args.lms else default_model(task)
        error = TRACKS[task.track](task, model)
        river, _ = best(peers[task.key], "river")
        top, name = best(peers[task.key], FIRST_ORDER_PEERS if args.lms else "")
        ratios["lms" if args.lms else task.track].append(error / top)
        print(f"{task.key:32}{error:11.4g}{error / river:9.3g}{error / top:9.3g}  {name}")

    passed = bool(ratios)
    for track, values in ratios.items():
        mean, worst = statistics.geometric_mean(max(v, 0.1) for v in values), max(values)
        mean_bar, worst_bar = bars[track]
        passed &= mean <= mean_bar and worst <= worst_bar
        print(f"{track}: mean {mean:.3g} (bar {mean_bar}), worst {worst:.3g} (bar {worst_bar})")
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
