"""Forecasts on Spark: keys are hashed into buckets, and each bucket's state is a `Fleet`."""

from __future__ import annotations

import dataclasses
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrbf import Fleet, RBFForecaster, load, save
from streamrbf.checks import check_whole
from streamrbf.tables.intervals import check_level

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import Column, DataFrame
    from pyspark.sql.streaming.state import GroupState

# For `SparkSession.builder.config(map=...)`: state on disk, and few buckets in one Arrow batch.
SETTINGS = {
    "spark.sql.streaming.stateStore.providerClass": (
        "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
    ),
    "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
}
# A running query's state holds these settings' values, in this order.
IDENTIFYING = "horizon period known_ahead lags input_lags max_units history knots"
MAX_STEPS = MAX_BUCKETS = 1_000_000
PASSED_OVER = "streamrbf_passed_over"
DATES = "1800-01-01", "2200-01-01"  # Arrow and pandas count nanoseconds, from 1677 to 2262.
LARGEST_COUNT = 1e100
MAX_BUCKET_BYTES = 2**30  # The JVM's arrays end at 2 GB.
WHOLE = ("byte", "short", "integer", "long")
NUMBERS = (*WHOLE, "float", "double", "decimal")
# How each type of time crosses to Python. An instant goes as microseconds, because Spark would
# hand it over on the session's wall clock, which repeats an hour in autumn.
CLOCKS = {"timestamp": "long", "timestamp_ntz": "timestamp_ntz", "date": "timestamp_ntz"}
CLOCKS |= dict.fromkeys(NUMBERS, "double")


@dataclasses.dataclass(frozen=True)
class _Job:
    """What runs on the workers."""

    model: RBFForecaster
    columns: list[str]  # Key, time, value, then inputs.
    instants: bool
    horizon: int | None
    level: float
    identity: str  # All that must stay the same for a checkpoint to be carried on.

    def advance(self, fleet: Fleet, rows: pd.DataFrame) -> pd.DataFrame:
        """Learn a bucket's rows, and return forecasts for the keys whose time moved on."""
        import pandas as pd

        key, time, value, *inputs = self.columns
        # Rows come in any order. Sorting by value too settles which of two at one time is learned.
        rows = rows.drop(columns="bucket").set_axis(self.columns, axis=1)
        rows = rows.sort_values([time, value, *inputs])
        if self.instants:
            rows[time] = pd.to_datetime(rows[time].to_numpy().astype("datetime64[us]"), utc=True)
        before = fleet.last_times
        fleet.learn_frame(rows, key, time, value, inputs)
        origins, moved = fleet.last_times, np.ones(len(fleet), bool)
        if len(before):
            moved[: len(before)] = origins[: len(before)] != before
        keys = [fleet.keys[place] for place in np.flatnonzero(moved)]
        out = fleet.forecast_frame(self.horizon, level=self.level, keys=keys)
        out.insert(1, "origin", origins[moved].repeat(self.horizon or self.model.horizon))
        if self.instants:
            for name in ("origin", "time"):
                times = out[name].to_numpy("datetime64[us]")
                out[name] = pd.arrays.IntegerArray(times.astype(np.int64), np.isnat(times))
        return out

    def run_batch(self, rows: Any) -> Any:
        return self.advance(Fleet(self.model, threads=1), rows)

    def run_trigger(
        self, bucket: Any, chunks: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        import pandas as pd

        # A checkpoint, and not a pickle, so that reading the state runs none of it.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "fleet")
            if not state.exists:
                fleet = Fleet(self.model, threads=1)
            elif state.get[0] == self.identity:
                path.write_bytes(state.get[1])
                fleet = load(path)
            else:
                raise ValueError(
                    f"The checkpoint was made with {state.get[0]}, and this query has "
                    f"{self.identity}. Go back to those, or use a new checkpointLocation."
                )
            out = self.advance(fleet, pd.concat(chunks, ignore_index=True))
            if fleet.nbytes > MAX_BUCKET_BYTES:
                raise ValueError(
                    f"A bucket has {len(fleet):,} keys and {fleet.nbytes / 2**30:.1f} GB, and the "
                    f"limit is {MAX_BUCKET_BYTES / 2**30:g} GB. Start a query with more buckets."
                )
            save(fleet, path)
            state.update((self.identity, path.read_bytes()))
        if len(out):
            yield out


def _identity(model: RBFForecaster, buckets: int, keys: str) -> str:
    settings = {name: getattr(model, name) for name in IDENTIFYING.split()}
    settings |= {name: value for name in ("limits", "kind") if (value := getattr(model, name))}
    return f"buckets={buckets}, {keys} keys and {settings}"


def _column(readings: DataFrame, name: str, types: Iterable[str]) -> tuple[Column, str]:
    """Return a column and the name of its type, which must be one of these."""
    if name not in readings.columns:
        raise ValueError(f"There is no column {name!r}. The columns are {readings.columns[:20]}.")
    if (kind := readings.schema[name].dataType.typeName()) not in types:
        raise TypeError(f"Column {name!r} holds {kind}. Cast it to one of: {', '.join(types)}.")
    return readings["`" + name.replace("`", "``") + "`"], kind


def _bucketed(readings: DataFrame, columns: list[str], buckets: int) -> tuple[DataFrame, str, str]:
    """Return the usable rows with their buckets, and the types of the key and of the time.

    The others are counted in an observation whose name starts with `PASSED_OVER`.
    """
    from pyspark.sql import functions as F

    key, key_type = _column(readings, columns[0], ("string", *WHOLE))
    time, time_type = _column(readings, columns[1], CLOCKS)
    numbers = [_column(readings, name, (*NUMBERS, "boolean"))[0] for name in columns[2:]]
    key = key.cast("string" if key_type == "string" else "long")  # The hash depends on the type.
    # A row that raised would stop the query at every restart. To Spark, NaN is above infinity.
    if time_type in NUMBERS:
        dated = F.abs(time.cast("double")) < LARGEST_COUNT
    else:
        dated = time.between(*(F.lit(day).cast(time_type) for day in DATES))
    named = F.is_valid_utf8(key) if key_type == "string" else key.isNotNull()
    # Two forecasts in one query need two names.
    observation = f"{PASSED_OVER}_{zlib.crc32(repr([readings.semanticHash(), columns]).encode()):x}"
    usable = F.coalesce(named & dated, F.lit(False))
    time = F.unix_micros(time) if time_type == "timestamp" else time.cast(CLOCKS[time_type])
    rows = (
        readings.observe(observation, F.count_if(~usable).alias("rows"))
        .where(usable)
        .select(
            F.pmod(F.xxhash64(key), F.lit(buckets)).alias("bucket"),
            key.alias("key"),
            time.alias("time"),
            *(number.cast("double").alias(f"number_{i}") for i, number in enumerate(numbers)),
        )
    )
    return rows, key_type, time_type


def forecast(
    readings: DataFrame,
    model: RBFForecaster,
    key: str = "key",
    time: str = "time",
    value: str = "value",
    inputs: str | Sequence[str] = (),
    horizon: int | None = None,
    level: float = 0.9,
    buckets: int = 256,
) -> DataFrame:
    """Turn a streaming or batch DataFrame of readings into one of forecasts.

    Each key learns its rows in time order, in its own copy of `model`. After each trigger, or at
    the end of a batch, each key with a newer reading gives a row a step ahead: key, origin (the
    time of that reading), step, time, forecast, and the interval from lower to upper at `level`.
    Rows with no key, one that is not UTF-8, or no time from 1800 to 2200 are passed over, and
    counted in a query's `observedMetrics`. Write a stream in append mode.

    Aim for about 100 keys in each of the `buckets`. A checkpoint fixes their number.
    """
    from pyspark.sql import functions as F

    model = Fleet(model).model
    if model.known_ahead:
        raise ValueError(
            "Spark's rows hold no future inputs, so the model cannot have known_ahead. "
            "Name those columns in inputs= instead."
        )
    if horizon is not None:
        check_whole("horizon", horizon, 1, MAX_STEPS)
    check_whole("buckets", buckets, 1, MAX_BUCKETS)
    columns = [key, time, value, *([inputs] if isinstance(inputs, str) else inputs)]
    if len(set(columns)) < len(columns):
        raise ValueError(f"key, time, value and inputs must be different columns, not {columns}.")
    rows, key_type, time_type = _bucketed(readings, columns, int(buckets))
    instants, clock, sent = time_type == "timestamp", CLOCKS[time_type], rows.schema["key"].dataType
    identity = _identity(model, buckets, sent.typeName())
    job = _Job(model, columns, instants, horizon, check_level(level), identity)
    schema = (
        f"key {sent.typeName()}, origin {clock}, step long, time {clock}, "
        "forecast double, lower double, upper double"
    )
    groups = rows.groupBy("bucket")
    if readings.isStreaming:
        out = groups.applyInPandasWithState(
            lambda bucket, chunks, state: job.run_trigger(bucket, chunks, state),
            schema,
            "identity string, fleet binary",
            "append",
            "NoTimeout",
        )
    else:
        out = groups.applyInPandas(lambda rows: job.run_batch(rows), schema)
    if instants:
        out = out.withColumns({name: F.timestamp_micros(name) for name in ("origin", "time")})
    return out.withColumn("key", F.col("key").cast(key_type))
