"""What a fleet costs, in one process or on Spark: python fleet.py {local,spark} --help."""

import argparse
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from streamrbf import Fleet, RBFForecaster, spark

PERIOD, HORIZON = 48, 24
MODELS = {
    "default": {"period": PERIOD},
    "lean": {"horizon": 12, "period": False, "lags": 1, "max_units": 0, "history": 128, "knots": 3},
}


def readings(keys, ticks):
    """Return each key's own stretch of one noisy cycle."""
    steps = np.arange(np.max(keys) + np.max(ticks) + 1)
    noise = np.random.default_rng(0).normal(0, 0.1, len(steps))
    return (np.sin(steps * 2 * np.pi / PERIOD) ** 3 + noise)[keys + ticks]


def warmed(model, sensors, ticks):
    fleet = Fleet(model)
    for keys in np.array_split(np.arange(sensors), -(-sensors // 1000)):
        fleet.learn(keys.repeat(ticks), readings(keys[:, None], np.arange(ticks)).ravel())
    return fleet


def tick_seconds(fleet, tick):
    keys = np.arange(len(fleet))
    values, start = readings(keys, tick), time.perf_counter()
    fleet.learn(keys, values)
    fleet.forecast(HORIZON)
    return time.perf_counter() - start


def bandwidth(threads):
    """Return the GB/s at which this many threads update memory that fits in no cache."""
    parts, best = np.split(np.ones(threads * 2**25), threads), np.inf
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(3):
            start = time.perf_counter()
            list(pool.map(lambda part: np.negative(part, out=part), parts))
            best = min(best, time.perf_counter() - start)
    return threads * parts[0].nbytes / best / 1e9


def local(options, model):
    for threads in options.threads:
        print(f"{threads} threads update memory at {bandwidth(threads):.1f} GB/s")
    smallest = None
    for sensors in options.sensors:
        fleet = warmed(model, sensors, options.warm)
        tick_seconds(fleet, options.warm)
        times = np.empty((options.ticks, len(options.threads)))
        for tick, (row, column) in enumerate(np.ndindex(times.shape), options.warm + 1):
            fleet.threads = options.threads[column]  # In turns, so that all meet the same ages.
            times[row, column] = tick_seconds(fleet, tick)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(
            f"{sensors:,} sensors: {fleet.nbytes / sensors / 1000:.1f} KB each, process peak "
            f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f} GB"
        )
        costs = times.mean(0) / sensors * 1e6
        smallest = costs if smallest is None else smallest
        for column, threads in enumerate(options.threads):
            print(
                f"  {threads} threads: {costs[column]:.2f} µs a sensor and tick, speed-up "
                f"{costs[0] / costs[column]:.2f}x, {costs[column] / smallest[column]:.2f}x the "
                f"first size's cost, slowest tick "
                f"{times[:, column].max() / np.median(times[:, column]):.2f}x the median"
            )
        del fleet


def trigger_seconds(session, model, folder, buckets, sensors, ticks, options):
    """Return the median time of a trigger that brings `ticks` rows for each sensor."""
    (folder / "in").mkdir(parents=True)
    edges = [0, *(options.warm + ticks * np.arange(options.triggers + 1))]
    for trigger in range(len(edges) - 1):
        tick, key = np.mgrid[edges[trigger] : edges[trigger + 1], :sensors].reshape(2, -1)
        path = folder / "in" / f"{trigger}.parquet"
        pd.DataFrame({"key": key, "time": tick, "value": readings(key, tick)}).to_parquet(path)
        os.utime(path, (1e9 + trigger,) * 2)  # Spark reads the oldest first.
    source = session.readStream.schema("key long, time long, value double")
    rows = source.option("maxFilesPerTrigger", 1).parquet(str(folder / "in"))
    writer = spark.forecast(rows, model, horizon=HORIZON, buckets=buckets).writeStream.format(
        "noop"
    )
    writer = writer.option("checkpointLocation", str(folder / "checkpoint"))
    query = writer.trigger(availableNow=True).start()
    query.awaitTermination()
    return np.median([p.durationMs["triggerExecution"] for p in query.recentProgress[1:]]) / 1000


def on_spark(options, model):
    """Vary buckets, sensors and rows in turn on one core, and solve for the cost of each."""
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = spark.SETTINGS | {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
    }
    buckets, sensors, ticks = options.buckets, options.sensors, options.ticks
    cases = [(buckets, sensors, 1), (buckets, sensors, ticks), (4 * buckets, sensors, 1), (1, 1, 1)]
    warmed(model, 1, 2).forecast_frame(level=0.9)  # Compile once, for the workers to load.
    builder = SparkSession.builder.master("local[1]").config(map=settings)
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as session:
        times = [
            trigger_seconds(session, model, Path(folder, str(number)), *case, options)
            for number, case in enumerate([cases[0], *cases])
        ][1:]  # The first query only warms the JVM.
    counts = [(1, buckets, sensors, sensors * ticks) for buckets, sensors, ticks in cases]
    for (_, *count), seconds in zip(counts, times, strict=True):
        print("{:,} buckets, {:,} sensors, {:,} rows: {:.2f} s a trigger".format(*count, seconds))
    costs = np.linalg.solve(counts, times) * 1000
    for name, cost in zip(("trigger", "bucket", "sensor", "row"), costs, strict=True):
        print(f"{name}: {cost:.3f} ms")
    print(f"state: {warmed(model, 1, 1).nbytes / 1000:.1f} KB a sensor")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    alone, cluster = commands.add_parser("local"), commands.add_parser("spark")
    for command, run, warm in ((alone, local, 500), (cluster, on_spark, 300)):
        command.add_argument("--model", choices=MODELS, default="default")
        command.add_argument("--warm", type=int, default=warm, help="ticks before the timing")
        command.set_defaults(run=run)
    alone.add_argument("--sensors", type=int, nargs="+", default=[10_000, 100_000])
    alone.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    alone.add_argument("--ticks", type=int, default=30, help="timed, for each count of threads")
    cluster.add_argument("--sensors", type=int, default=2000)
    cluster.add_argument("--buckets", type=int, default=20)
    cluster.add_argument("--ticks", type=int, default=10, help="rows a sensor in a long trigger")
    cluster.add_argument("--triggers", type=int, default=4, help="timed, for each case")
    options = parser.parse_args()
    options.run(options, RBFForecaster(**MODELS[options.model]))


if __name__ == "__main__":
    main()
