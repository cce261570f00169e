import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from streamrbf import Fleet, RBFForecaster, RBFRegressor, spark
from tests import spark_job
from tests.formats import scenarios

pyspark = pytest.importorskip("pyspark")

TRIGGERS, TICKS, KEYS = 3, 60, [f"tag {n}" for n in range(8)]
ORDER = ["key", "origin", "step"]
PATIENCE = 300


@pytest.fixture(scope="module")
def triggers():
    """Shuffled rows over the hour that Berlin's clocks repeat, some late, doubled or blank."""
    rng, n = np.random.default_rng(0), TRIGGERS * TICKS
    tick = np.arange(n).repeat(len(KEYS))
    times = pd.date_range("2026-10-24 12:00", periods=n, freq="10min", tz="UTC", unit="us")
    rows = pd.DataFrame({"tag": KEYS * n, "at": times[tick], "u": rng.normal(size=len(tick))})
    rows["flow.rate"] = np.sin(tick * np.pi / 6) + 0.3 * rows["u"] + rng.normal(0, 0.1, len(tick))
    rows.loc[rng.random(len(rows)) < 0.02, "flow.rate"] = np.nan
    arrival = tick // TICKS + (rng.random(len(rows)) < 0.05)
    parts = [rows[arrival == trigger] for trigger in range(TRIGGERS)]
    parts[0] = parts[0][parts[0]["tag"] != KEYS[0]]
    parts[0] = pd.concat([parts[0], rows.head(1), rows[100:110].assign(**{"flow.rate": 0.0})])
    only_late = (parts[2]["tag"] != KEYS[1]) | (parts[2]["at"] < times[2 * TICKS - 5])
    parts[2] = parts[2][only_late]
    return [part.sample(frac=1, random_state=0) for part in parts]


@pytest.fixture(scope="module")
def source(triggers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for number, rows in enumerate(triggers):
        blank = rows.head(2).reset_index(drop=True)
        blank.loc[0, "tag"], blank.loc[1, "at"] = None, pd.NaT
        for half in range(2):
            path = folder / f"{number}-{half}.parquet"
            pd.concat([rows[half::2], blank]).to_parquet(path, index=False)
            os.utime(path, (1e9 + 2 * number + half,) * 2)  # Spark reads the oldest first.
    return folder


def local(triggers):
    fleet, frames = Fleet(spark_job.model()), []
    for rows in triggers:
        fleet.learn_frame(rows.sort_values("flow.rate"), **spark_job.COLUMNS)
        frame = fleet.forecast_frame(level=0.9)
        frame.insert(1, "origin", [fleet[key].last_time for key in frame["key"]])
        frames.append(frame)
    return pd.concat(frames).drop_duplicates(ORDER)


@pytest.fixture(scope="module")
def expected(triggers):
    """This also compiles the kernels, for the workers to load."""
    return local(triggers)


@pytest.fixture(scope="module")
def session(expected, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in spark_job.ENVIRONMENT.items():
            patch.setenv(name, value)
        with spark_job.session("local[1]", tmp_path_factory.mktemp("spark")) as session:
            yield session


def run_until(pattern, master, source, folder):
    """Run the job in a process group of its own, and kill -9 that group once a file exists."""
    home, deadline = folder / "home", time.monotonic() + PATIENCE
    home.mkdir()  # Executors write to SPARK_HOME, which would be among the installed packages.
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    with subprocess.Popen(
        [sys.executable, "-m", spark_job.__name__, master, source, folder],
        env=os.environ | spark_job.ENVIRONMENT | {"SPARK_HOME": str(home)},
        cwd=folder,
        start_new_session=True,
    ) as process:
        try:
            while not any(folder.glob(pattern)):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_equal(forecasts, expected):
    got = forecasts.toArrow().to_pandas()
    tables = [frame.sort_values(ORDER, ignore_index=True) for frame in (got, expected)]
    for table in tables:
        for name in table.select_dtypes("datetimetz"):
            table[name] = table[name].dt.tz_convert(None).dt.as_unit("us")
    pd.testing.assert_frame_equal(*tables, check_exact=True, check_dtype=False)


def test_a_stream_equals_a_local_fleet_and_keeps_its_buckets(session, source, expected, tmp_path):
    source = shutil.copytree(source, tmp_path / "source")
    spark_job.stream(session, source, tmp_path)
    assert_equal(session.read.parquet(str(tmp_path / "out")), expected)
    assert len(expected) == 3 * (TRIGGERS * len(KEYS) - 1)
    shutil.copy(source / "2-0.parquet", source / "more.parquet")
    with pytest.raises(Exception, match="checkpoint was made with buckets=4"):
        spark_job.stream(session, source, tmp_path, buckets=2)


def test_a_stream_carries_on_after_kill_9(session, source, expected, tmp_path):
    run_until("checkpoint/state/0/*/2*.changelog", "local[1]", source, tmp_path)  # In trigger 2.
    checkpoint = tmp_path / "checkpoint"
    assert (checkpoint / "commits/0").exists() and not (checkpoint / "commits/2").exists()
    spark_job.stream(session, source, tmp_path)
    assert_equal(session.read.parquet(str(tmp_path / "out")), expected)


def test_two_executors_give_the_same(session, source, expected, tmp_path):
    run_until("2 executors finished", "local-cluster[2,1,1024]", source, tmp_path)
    assert_equal(session.read.parquet(str(tmp_path / "out")), expected)


def test_a_batch_gives_each_keys_latest_forecast(session, source, triggers):
    readings = session.read.parquet(str(source))
    forecasts = spark.forecast(readings, spark_job.model(), **spark_job.COLUMNS, buckets=3)
    assert_equal(forecasts, local([pd.concat(triggers)]))


@pytest.mark.parametrize(
    ("clock", "times"),
    [
        ("if(id = 30, double('NaN'), id)", np.arange(30)),
        (
            "date_add(date '2026-10-10', if(id = 30, null, int(id)))",
            pd.date_range("2026-10-10", periods=30),
        ),
    ],
)
def test_whole_keys_other_clocks_horizon_and_level(session, clock, times):
    readings = session.range(31).selectExpr("int(id % 2) key", f"{clock} time", "id % 7 value")
    forecasts = spark.forecast(readings, spark_job.model(), horizon=5, level=0.5, buckets=1)
    fleet = Fleet(spark_job.model())
    fleet.learn(np.arange(30) % 2, np.arange(30) % 7, t=times)
    expected = fleet.forecast_frame(5, level=0.5)
    expected.insert(1, "origin", times[-2:].repeat(5))
    assert_equal(forecasts, expected)
    assert forecasts.schema["key"].dataType == readings.schema["key"].dataType


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": RBFRegressor()}, TypeError, "RBFForecaster"),
        ({"model": RBFForecaster(known_ahead="u")}, ValueError, "known_ahead"),
        ({"key": "tag"}, ValueError, "no column 'tag'"),
        ({"time": "text"}, TypeError, "'text' holds string"),
        ({"inputs": ["text"]}, TypeError, "'text' holds string"),
        ({"inputs": "value"}, ValueError, "different columns"),
        ({"buckets": 0}, ValueError, "buckets"),
        ({"horizon": 0}, ValueError, "horizon"),
        ({"level": 90}, ValueError, "level"),
    ],
)
def test_mistakes_are_refused_before_the_query_starts(session, arguments, error, message):
    readings = session.sql("select 1 key, 1 time, 1.5 value, 'a' text")
    with pytest.raises(error, match=message):
        spark.forecast(readings, **{"model": spark_job.model()} | arguments)


@pytest.mark.parametrize("clock", ["timestamp", "date"])
def test_rows_that_would_stop_a_query_are_counted_and_passed_over(session, tmp_path, clock):
    day = "case id when 5 then '0001-01-01' when 6 then '9999-12-31' else '2026-10-1' || id end"
    key = "if(id = 7, cast(x'ff' as string), 'pump')"
    rows = session.range(10).selectExpr(f"{key} key", f"cast({day} as {clock}) time", "1.0 value")
    rows.write.parquet(str(tmp_path / "in"))
    readings = session.readStream.schema(rows.schema).parquet(str(tmp_path / "in"))
    writer = spark.forecast(readings, spark_job.model(), buckets=1).writeStream
    query = writer.trigger(availableNow=True).start(
        str(tmp_path / "out"), checkpointLocation=str(tmp_path / "state")
    )
    query.awaitTermination()
    ((name, metric),) = query.recentProgress[0].observedMetrics.items()
    assert name.startswith("streamrbf_passed_over") and metric["rows"] == 3
    origins = session.read.parquet(str(tmp_path / "out")).selectExpr("day(origin)").collect()
    assert [row[0] for row in origins] == [19] * 3


def test_the_state_of_a_query_from_format_1_migrates():
    model = scenarios.forecaster()
    identity = (
        "buckets=4, string keys and "
        "{'horizon': 3, 'period': 19, 'known_ahead': None, 'lags': None, "
        "'input_lags': 1, 'max_units': 4, 'history': 100, 'knots': None}"
    )
    saved, updates = (identity, (scenarios.HERE / "1" / "Fleet.rbf").read_bytes()), []
    state = SimpleNamespace(exists=True, get=saved, update=updates.append)
    job = spark._Job(
        model, ["key", "time", "value"], False, None, 0.9, spark._identity(model, 4, "string")
    )
    rows = pd.DataFrame({"bucket": 0, "key": "one", "time": [300.0, 301.0], "value": 0.5})
    assert (pd.concat(job.run_trigger(0, [rows], state))["key"] == "one").sum() == 3
    assert b'"streamrbf_format": 2' in updates[0][1]
