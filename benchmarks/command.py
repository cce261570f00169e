"""The command's speed and memory, as ratios from one run.

    python benchmarks/command.py --rows 1000000 10000000 --lines 200000 2000000

The bars: `forecast` takes under 3 times `pandas.read_csv` plus `backtest`, and as long a row for
any file. `stream` has at least half the rate of a loop that only parses and prints, and the same
memory for any length. Each run is a process of its own. A tiny run's time, which is all start-up,
is taken off.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

COMMAND = [sys.executable, "-m", "streamrbf.cli"]
TINY = 100
LIBRARY = """
import sys, pandas, streamrbf
streamrbf.backtest(streamrbf.RBFForecaster(horizon=24), pandas.read_csv(sys.argv[1])["value"])
"""
PARSE_AND_PRINT = """
import datetime, json, math, sys
is_csv, names = sys.argv[1] == "csv", None
for number, line in enumerate(sys.stdin, 1):
    if is_csv and not names:
        names = line.rstrip().split(",")
        continue
    row = dict(zip(names, line.rstrip().split(","))) if is_csv else json.loads(line)
    datetime.datetime.fromisoformat(row["time"])
    value = row["value"] = float(row["value"])
    y = value / math.pi
    answer = {"forecast": [y], "lower": [y - 1], "upper": [y + 1], "surprise": y / 100}
    print(json.dumps({"line": number, **row, **answer}))
"""
# A child's peak memory starts at its parent's, so a small process stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def readings(n: int, keys: int = 0) -> pd.DataFrame:
    steps = np.arange(n) // max(keys, 1)
    noise = np.random.default_rng(0).normal(size=n)
    times = np.datetime64("2000-01-01T00:00:00") + 60 * steps
    value = (20 + 5 * np.sin(steps * 2 * np.pi / 144) + noise).round(3)
    table = pd.DataFrame({"time": times.astype(str), "value": value})
    return table.assign(key=np.arange(n) % keys) if keys else table


def run(command: list, stdin: Path | str = os.devnull) -> tuple[float, int]:
    """Return a command's seconds and peak memory."""
    with open(stdin) as source:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *command], stdin=source, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, int(done.stdout)


def measure_forecast(folder: Path, sizes: list[int]) -> None:
    file = folder / "log.csv"

    def seconds(n: int) -> np.ndarray:
        readings(n).to_csv(file, index=False)
        ours = run([*COMMAND, "forecast", file, "--target", "value"])[0]
        return np.array([ours, run([sys.executable, "-c", LIBRARY, file])[0]])

    seconds(TINY)  # Compile.
    start_up, first = seconds(TINY), None
    for n in sizes:
        whole = seconds(n)
        ours, library = whole - start_up
        first = first or ours / n
        print(
            f"forecast, {n:,} rows: {ours / library:.2f} of the library's time "
            f"({whole[0] / whole[1]:.2f} with start-up), {ours / n / first:.2f} of the first "
            "size's time a row"
        )


def measure_stream(folder: Path, sizes: list[int], form: str, keys: int) -> None:
    file, model = folder / "lines", folder / "model"

    def costs(n: int) -> np.ndarray:
        if form == "csv":
            readings(n, keys).to_csv(file, index=False)
        else:
            readings(n, keys).to_json(file, orient="records", lines=True)
        model.unlink(missing_ok=True)
        options = ["--key", "key"] if keys else []
        ours, memory = run([*COMMAND, "stream", "--checkpoint", model, *options], file)
        return np.array([ours, run([sys.executable, "-c", PARSE_AND_PRINT, form], file)[0], memory])

    costs(TINY)
    start_up, first = costs(TINY) * [1, 1, 0], None
    for n in sizes:
        ours, loop, memory = costs(n) - start_up
        first = first or memory
        print(
            f"stream, {form}, {keys or 'no'} keys, {n:,} lines: {loop / ours:.2f} of the bare "
            f"loop's rate, {memory / first:.2f} of the first size's memory"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--lines", type=int, nargs="*", default=[200_000, 2_000_000])
    parser.add_argument("--keys", type=int, default=100, help="sensors in the stream with --key")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.rows:
            measure_forecast(Path(scratch), given.rows)
        if given.lines:
            for form, keys in (("json", 0), ("csv", 0), ("json", given.keys)):
                measure_stream(Path(scratch), given.lines, form, keys)
