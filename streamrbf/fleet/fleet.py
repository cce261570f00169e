"""The fleet."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numba
import numpy as np

from streamrbf.core.forecasting import members
from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster import RBFForecaster
from streamrbf.estimators.forecaster_readings import Readings, read_readings, seconds
from streamrbf.estimators.forecaster_stream import MAX_STEPS, Stream
from streamrbf.estimators.frames import floats
from streamrbf.fleet.frames import as_times, read_long, write_long
from streamrbf.fleet.roster import Keys, Roster, Route, copied, listed, read_keys
from streamrbf.fleet.threads import share
from streamrbf.intervals import check_level
from streamrbf.persistent import Persistent, State
from streamrbf.settings import check_whole

MAX_THREADS = 1024


def _holding(stream: Stream) -> RBFForecaster:
    model = RBFForecaster(**stream.settings)
    model._stream = stream
    return model


class Fleet(Persistent):
    """An independent forecaster for each key, stepped in parallel.

    Each member gives exactly the numbers that a lone model would give for the same readings.

    Parameters
    ----------
    model
        An `RBFForecaster`. Each new key starts as a copy of it, as it is now.
    threads
        The most threads that a call uses. The default is one a core, or `NUMBA_NUM_THREADS`.

    Examples
    --------
    >>> fleet = Fleet(RBFForecaster(horizon=2))
    >>> for step in range(600):
    ...     fleet.learn(["pump", "fan"], [[10, 20, 40, 20][step % 4], 7])
    >>> fleet.keys
    ('pump', 'fan')
    >>> fleet.forecast().round()
    array([[10., 20.],
           [ 7.,  7.]])
    """

    def __init__(self, model: RBFForecaster, threads: int | None = None) -> None:
        if type(model) is not RBFForecaster:
            raise TypeError(
                "A Fleet holds copies of an RBFForecaster, as in Fleet(RBFForecaster()), and "
                f"was given a {type(model).__name__}. Keep other models in a dict."
            )
        if threads is not None:
            check_whole("threads", threads, 1, MAX_THREADS)
        stream = model._stream
        self.model, self.threads = _holding(copied(stream, stream.state, stream.kind)), threads
        self._roster = Roster(stream)

    def _state(self) -> State:
        return self._roster.export()

    def _restore(self, state: State) -> None:
        self._roster.restore(state)

    @property
    def keys(self) -> tuple[Hashable, ...]:
        """The members' keys, in the order that they joined."""
        return self._roster.everyone()[0]

    @property
    def nbytes(self) -> int:
        """The memory that the members' models take."""
        return sum(cohort.size * cohort.block_bytes for cohort in self._roster.cohorts.values())

    @property
    def surprise(self) -> Array:
        """Each member's `RBFForecaster.surprise` at its latest reading."""
        return self._describe(self._addresses(None))[members.SURPRISE]

    @property
    def last_times(self) -> Array:
        """Each member's latest time learned, in UTC if it had a zone, or NaT or NaN."""
        last = self._describe(self._addresses(None))[members.LAST]
        return as_times(self._roster.template.kind, last)

    def __len__(self) -> int:
        return len(self._roster.address_of)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._roster.address_of

    def __getitem__(self, key: Hashable) -> RBFForecaster:
        """Return a copy of a member, as an ordinary model."""
        return _holding(self._roster.stream(key))

    def drop(self, keys: Any) -> None:
        """Forget these members. New keys reuse their memory."""
        self._roster.drop(read_keys(keys))

    def learn(self, keys: Any, values: Any, X: Any = None, t: Any = None) -> None:
        """Learn a reading for each key. New keys join, and a repeated key learns in order.

        `X` is a frame or array of inputs, a row a reading. `t` is one time for all, or one each.
        """
        one_time = t is not None and not (hasattr(t, "__len__") and not isinstance(t, str))
        keys, readings = read_keys(keys), read_readings(values, X, None if one_time else t)
        if len(keys) != len(readings.values):
            raise ValueError(f"There are {len(keys):,} keys for {len(readings.values):,} values.")
        if one_time:
            kind, time = seconds(t)
            readings = readings._replace(kind=kind, times=np.full(len(keys), time))
        self._learn(keys, readings)

    def learn_frame(
        self,
        frame: Any,
        key: str = "key",
        time: str | None = "time",
        value: str = "value",
        inputs: str | Sequence[str] = (),
    ) -> None:
        """Learn a long pandas or polars frame in time order, or in row order if `time` is None.

        `inputs` names further columns to learn from, beside those that are known ahead. A row
        without a time is skipped.
        """
        names = [*self._known_ahead(), *([inputs] if isinstance(inputs, str) else inputs)]
        self._learn(*read_long(frame, key, time, value, list(dict.fromkeys(names))))

    def _learn(self, keys: Keys, readings: Readings) -> None:
        if len(keys):
            for route in self._roster.route(keys, readings.names, readings.kind):
                self._teach(route, readings._replace(kind=self._roster.template.kind))

    def _teach(self, route: Route, readings: Readings) -> None:
        cohort, addresses, rows = route
        table = cohort.stream.table(readings)

        def work(part: slice) -> None:
            members.learn_members(addresses[part], rows[part], table)

        share(work, len(rows), self._threads(), addresses)

    def forecast(self, horizon: int | None = None, xs: Any = None, keys: Any = None) -> Array:
        """Return the next readings, with a row for each of `keys`, or else of `fleet.keys`.

        `xs` holds the inputs that are known ahead: what a lone model takes, to be shared by all,
        or a mapping from each name to an array with a row a key and a column a step.
        """
        steps = self.model.horizon if horizon is None else horizon
        check_whole("horizon", steps, 0, MAX_STEPS)
        addresses = self._addresses(keys)
        futures, out = self._futures(xs, len(addresses), steps), np.empty((len(addresses), steps))

        def work(part: slice) -> None:
            own = futures if len(futures) == 1 else futures[part]
            members.forecast_members(addresses[part], own, out[part])

        share(work, len(out), self._threads(), None)
        return out

    def forecast_interval(
        self, horizon: int | None = None, xs: Any = None, level: float = 0.9, keys: Any = None
    ) -> tuple[Array, Array]:
        """Return the lower and upper bounds that hold each reading at `level`."""
        if isinstance(xs, float):
            raise TypeError(f"The second argument is xs. For a level, write level={xs}.")
        keys = None if keys is None else read_keys(keys)
        return self._bounds(self.forecast(horizon, xs, keys), level, keys)

    def forecast_frame(
        self,
        horizon: int | None = None,
        xs: Any = None,
        level: float | None = None,
        keys: Any = None,
        backend: str = "pandas",
    ) -> Any:
        """Return a long frame of key, step, time, forecast and, at a `level`, lower and upper.

        `backend` is "pandas" or "polars". There is no time column if the readings had no times,
        and a member's times are missing until it has had two.
        """
        keys = None if keys is None else read_keys(keys)
        centers, kind, tables = self.forecast(horizon, xs, keys), self._roster.template.kind, {}
        if kind:
            facts = self._describe(self._addresses(keys))[:, :, None]
            ahead = np.arange(1, centers.shape[1] + 1)
            tables["time"] = facts[members.GRID] + facts[members.STEP] * ahead
        tables["forecast"] = centers
        if level is not None:
            tables["lower"], tables["upper"] = self._bounds(centers, level, keys)
        return write_long(self.keys if keys is None else listed(keys), tables, kind, backend)

    def _bounds(self, centers: Array, level: float, keys: Any) -> tuple[Array, Array]:
        addresses, level, widths = self._addresses(keys), check_level(level), np.empty_like(centers)

        def work(part: slice) -> None:
            members.bound_members(addresses[part], level, widths[part])

        share(work, len(widths), self._threads(), None)
        return centers - widths, centers + widths

    def _futures(self, xs: Any, n_keys: int, steps: int) -> Array:
        """Return tables of the inputs known ahead: one for all keys, or one each."""
        names = self._known_ahead()
        if not (names and isinstance(xs, Mapping)):
            return self._roster.template.future(xs, steps)[None]
        futures = np.empty((n_keys, steps, len(names)))
        for position, name in enumerate(names):
            given = floats(xs[name], f"Feature {name!r}") if name in xs else np.empty(())
            if not given.ndim or given.shape[:-1] not in ((), (n_keys,)) or given.shape[-1] < steps:
                raise ValueError(
                    f"{name!r} is known ahead, so xs needs it with shape ({steps},) for all keys, "
                    f"or ({n_keys}, {steps}) for each."
                )
            futures[:, :, position] = given[..., :steps]
        return futures

    def _known_ahead(self) -> list[Any]:
        layout = self._roster.template.layout
        return layout.names[: layout.n_ahead]

    def _addresses(self, keys: Any) -> Array:
        return self._roster.everyone()[1] if keys is None else self._roster.find(read_keys(keys))

    def _describe(self, addresses: Array) -> Array:
        facts = np.empty((len(members.FACTS), len(addresses)))
        members.describe_members(addresses, facts)
        return facts

    def _threads(self) -> int:
        return self.threads or numba.config.NUMBA_NUM_THREADS
