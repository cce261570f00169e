"""The soft sensor."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streamrbf.checks import check_whole, read_range
from streamrbf.network.settings import SMALLEST_MEMORY
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor import explanation, loops
from streamrbf.process.sensor.laboratory import SKIP
from streamrbf.process.sensor.loops import ESTIMATE, STATUS
from streamrbf.process.sensor.model import SensorModel
from streamrbf.process.sensor.state import STATUSES
from streamrbf.process.sensor.timeline import Timeline
from streamrbf.process.ticks import Ticks
from streamrbf.saving.locking import locks_itself
from streamrbf.saving.persistent import Persistent, State
from streamrbf.signals.doubt import FREEDOM
from streamrbf.tables.frames import frame_like, series_like, with_column
from streamrbf.tables.intervals import Interval, check_level
from streamrbf.tables.lags import LagSpec, input_lags
from streamrbf.tables.times import write_index
from streamrbf.tables.values import Row, number

if TYPE_CHECKING:
    import pandas as pd

REST = "(lab results)"


class SoftSensor(Persistent, base.Base):
    """Estimates a quality on every tick from fast measurements, and learns from late lab results.

    It is a Bayesian regression on the inputs' recent past and on radial units. It finds dead times,
    shrinks what does not matter, and follows drift by the latest results.

    Parameters
    ----------
    lags
        By default it searches each input's last 512 ticks. Otherwise a count, a sequence of lags,
        or a mapping from inputs to either.
    max_delay
        How many ticks late a label may be. The default is a week of minutes.
    max_units
        The most radial units. With 0 the network is linear.
    memory
        How many labels are kept to choose lags and refit from.
    limits
        The lowest and the highest that the quality can be, such as (0, None).

    Examples
    --------
    >>> import random
    >>> draw, sensor = random.Random(0), SoftSensor()
    >>> flows = [draw.random() for _ in range(1000)]
    >>> for now, flow in enumerate(flows):
    ...     estimate = sensor.observe({"flow": flow}, t=now)
    ...     if now >= 100 and now % 20 == 0:
    ...         sensor.label(3 * flows[now - 57], t=now - 50)
    >>> round(estimate / flows[-8], 2), sensor.status
    (3.0, 'ok')
    >>> sensor.gains()[["gain", "dead_time"]].round(2)
          gain  dead_time
    flow   3.0        7.0

    References
    ----------
    Kadlec, Gabrys and Strandt (2009), Data-driven soft sensors in the process industry.
    """

    def __init__(
        self,
        lags: LagSpec | None = None,
        max_delay: int = 10_080,
        max_units: int = 48,
        memory: int = 2000,
        limits: tuple[float | None, float | None] | None = None,
    ) -> None:
        self.lags, self.max_delay, self.max_units, self.memory = lags, max_delay, max_units, memory
        check_whole("max_delay", max_delay, 1, 10_000_000)
        check_whole("memory", memory, SMALLEST_MEMORY, 1_000_000)
        check_whole("max_units", max_units, 0, 1_000_000)
        self.limits, table = limits, None if lags is None else input_lags(lags)
        self._model = SensorModel(table, int(max_delay), int(memory), max_units, read_range(limits))
        self._timeline = Timeline(self._model)

    @locks_itself
    def observe(
        self, x: Row, t: Any = None, with_interval: bool = False, level: float = 0.9
    ) -> Any:
        """Take the next tick's readings, and return its estimate or a `river.conf.Interval`.

        `t` is a number or a timestamp. Without it, ticks are numbered from 0. Until the first
        label the estimate is 0, or the nearest limit.
        """
        with self._lock:
            model, timeline, ticks = self._model, self._timeline, self._timeline.ticks
            if with_interval:
                level = check_level(level)
            kind, time = ticks.next(t)
            if not model.columns.load_quickly(x):
                values = model.columns.read(x, "Input")
                model.widen(list(values))
                model.columns.load(values)
            if time - ticks.last > SKIP * timeline.step or not model.room:
                timeline.prepare_for(time)
            timeline.step, ticks.kind, ticks.last = time - ticks.last, kind, time
            model.room -= 1
            estimate = loops.observe.quick(model.sensor, time)
            if with_interval:
                estimate = Interval(*loops.bounds.quick(model.sensor, level))
            if len(timeline.pending):
                timeline.learn_due()
            return estimate

    def label(self, y: Any, t: Any) -> None:
        """Learn a result whose sample was drawn at time `t`, which goes to the nearest tick.

        It replaces any earlier result for that tick. The same value on the next tick is that
        result, held, and counts once.
        """
        value = number(y, "The label")
        tick = self._model.n_ticks - self._timeline.ticks_ago(t, "The label")
        if abs(value) <= LARGEST:
            self._timeline.learn(tick, value)

    def withdraw(self, t: Any) -> None:
        """Forget the result whose sample was drawn at time `t`, and all that it taught."""
        self._timeline.withdraw(t)

    def run(
        self,
        X: Any,
        labels: Any,
        delay: Any = 0,
        t: Any = None,
        with_interval: bool = False,
        level: float = 0.9,
        with_status: bool = False,
    ) -> Any:
        """Replay a history just as `observe` and `label` would, and return every row's estimate.

        Parameters
        ----------
        X
            A frame or an array, with a row for each tick.
        labels
            A value for each row, missing where no sample was drawn. Or a dict of times
            and values. Or a shorter pandas series, indexed by timestamps or like the frame.
        delay
            How late the labels arrive, in ticks or as a duration: one for all, or one each. A
            label is learned just before the row at which it arrives, and never before its own.
            Those that arrive after the last row wait for later ticks.
        t
            The rows' times, or their column's name. By default a pandas index of timestamps.
        with_interval, level
            Return a table of `estimate`, `lower` and `upper`.
        with_status
            Return a table whose last column is each estimate's `status`.
        """
        level = check_level(level) if with_interval else 0.0
        out = self._timeline.replay(X, labels, delay, t, level)
        if not (with_interval or with_status):
            return series_like(X, out[:, ESTIMATE].copy())
        names = ["estimate", "lower", "upper"][: 3 if with_interval else 1]
        table = frame_like(X, names, out[:, : len(names)].copy())
        statuses = np.array(STATUSES, dtype=object)[out[:, STATUS].astype(int)]
        return with_column(table, "status", statuses) if with_status else table

    def pause(self) -> None:
        """Go on estimating, but ignore labels that arrive, or whose samples are drawn, from now."""
        self._model.sensor.paused = 1

    def resume(self) -> None:
        """Learn again."""
        self._model.sensor.paused = 0

    @property
    def paused(self) -> bool:
        return bool(self._model.sensor.paused)

    @property
    def status(self) -> str:
        """How the latest estimate came about. See `counts`."""
        return STATUSES[self._model.sensor.status] if self.n_ticks else "starting"

    @property
    def counts(self) -> dict[str, int]:
        """How many estimates had each status.

        "ok", or else "starting" (too few results for a band), "extrapolated" (beyond the results so
        far), or an input that matters was "guessed" (missing), "doubted" (far) or "stuck".
        """
        return dict(zip(STATUSES, map(int, self._model.sensor.counts), strict=False))

    def gains(self) -> "pd.DataFrame":
        """Return a row for each input that matters, the most influential first.

        `gain` is the mean settled effect of one unit more, with the other inputs held, and `error`
        its standard error. `dead_time` and `time_constant` are in ticks.
        """
        import pandas as pd

        sensor, columns = self._model.sensor, ["gain", "error", "dead_time", "time_constant"]
        shown = explanation.inputs_that_matter(sensor)
        index = pd.Index([self._model.names[i] for i in shown], tupleize_cols=False)
        return pd.DataFrame(explanation.gains(sensor)[shown], index, columns)

    def drivers(self, since: Any = None) -> dict[Hashable, float]:
        """Return how far each input that matters has moved the estimate, largest first.

        `since` is a time, and by default that of the newest result's sample. "(lab results)" is the
        rest of the move, which comes from what was learned meanwhile.
        """
        model, tape = self._model, self._model.tape
        if not len(rows := model.labelled_rows()):
            return {}
        row = rows[-1]
        if since is not None:
            row = tape.filled - self._timeline.ticks_ago(since, "The start")
        moves = explanation.moves_since(model.sensor, row)
        shown = explanation.inputs_that_matter(model.sensor)
        parts = {model.names[i]: float(moves[i]) for i in shown}
        whole = tape.estimate[tape.filled - 1] - tape.estimate[row]
        parts[REST] = float(whole - moves[shown].sum())
        return dict(sorted(parts.items(), key=lambda part: -abs(part[1])))

    def doubted(self) -> "pd.DataFrame":
        """Return each remembered `result` far from what was `expected`, by time of sampling."""
        import pandas as pd

        tape, rows = self._model.tape, self._model.labelled_rows()
        rows = rows[tape.doubt[rows] > FREEDOM]
        columns = {"result": tape.label[rows], "expected": tape.expected[rows]}
        return pd.DataFrame(columns, write_index(self._timeline.ticks.kind, tape.time[rows]))

    @property
    def last_time(self) -> Any:
        """The latest row's time, in UTC if it had a zone, or None."""
        return self._timeline.ticks.last_time

    @property
    def inputs(self) -> list[Hashable]:
        """The names of all inputs so far."""
        return list(self._model.names)

    @property
    def features(self) -> list[Hashable]:
        """The lags that matter, such as `flow[t-5]`, or `mean8(flow)` for a moving average."""
        model = self._model
        return explanation.feature_names(model.sensor, model.names, self.lags is not None)

    @property
    def n_ticks(self) -> int:
        """How many ticks have been observed."""
        return self._model.n_ticks

    @property
    def n_labels(self) -> int:
        """How many labels have been learned."""
        return self._model.sensor.labels

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        return self._model.sensor.fit.n_units

    def _facts(self) -> State:
        model, timeline = self._model, self._timeline
        return {
            "names": list(model.names),
            "time_kind": timeline.ticks.kind,
            "waiting labels": timeline.pending.copy(),
            "latest label": timeline.latest.copy(),
            "reach": model.reach,
        }

    def _records(self) -> dict[str, Any]:
        return {"sensor": self._model.sensor}

    def _reopen(self, facts: State) -> None:
        model, rows = self._model, len(facts["sensor"]["row ticks"])
        if facts["reach"] != model.reach:
            raise ValueError("The saved history does not match the saved lags.")
        model.allocate(list(facts["names"]), max(rows, model.reach))
        timeline = self._timeline
        timeline.ticks = Ticks(facts["time_kind"])
        timeline.pending = np.array(facts["waiting labels"], dtype=float)
        timeline.latest = np.array(facts["latest label"], dtype=float).reshape(1, 3)

    def _resume(self, rebuild: bool) -> None:
        self._model.resume(rebuild)
        self._timeline.resume()
