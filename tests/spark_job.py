"""The streaming job of test_spark.py. As a script, it takes a master, a source and a folder."""

import sys
import time
from pathlib import Path

from streamrbf import RBFForecaster, spark

ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SCALA_VERSION": "2.13",  # For the executors of local-cluster.
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # For a quick start.
    "PYSPARK_PYTHON": sys.executable,
    "PYTHONPATH": str(Path(__file__).parents[1]),
}
SCHEMA = "tag string, at timestamp, `flow.rate` double, u double"
COLUMNS = {"key": "tag", "time": "at", "value": "flow.rate", "inputs": "u"}


def model():
    return RBFForecaster(horizon=3, period=12, history=200, max_units=4)


def session(master, folder):
    from pyspark.sql import SparkSession

    settings = spark.SETTINGS | {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder / "scratch"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.executorEnv.PYTHONPATH": ENVIRONMENT["PYTHONPATH"],
        "spark.sql.session.timeZone": "Europe/Berlin",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "50",  # So that a bucket comes in chunks.
        "spark.locality.wait": "0",
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def stream(session, source, folder, buckets=4):
    readings = (
        session.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 2).parquet(str(source))
    )
    forecasts = spark.forecast(readings, model(), **COLUMNS, buckets=buckets)
    writer = forecasts.writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start(str(folder / "out")).awaitTermination()


if __name__ == "__main__":
    master, source, folder = sys.argv[1], *map(Path, sys.argv[2:])
    running = session(master, folder)
    tracker = running.sparkContext._jsc.sc().statusTracker()
    while master.startswith("local-cluster") and len(tracker.getExecutorInfos()) < 3:
        time.sleep(0.1)  # For the driver and both executors.
    stream(running, source, folder)
    (folder / f"{len(tracker.getExecutorInfos()) - 1} executors finished").touch()
    time.sleep(60)  # The test ends the process group.
