"""The fleet."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numba
import numpy as np

from streamrbf.checks import check_whole
from streamrbf.fleet.frames import read_long, write_long
from streamrbf.fleet.pool import BESIDES, SAVABLE, memory_limit
from streamrbf.fleet.registry import Keys, Registry, listed, read_keys
from streamrbf.fleet.threads import share
from streamrbf.forecasting import loops
from streamrbf.forecasting.forecaster import RBFForecaster
from streamrbf.forecasting.layout import check_restored
from streamrbf.forecasting.loops import NOTHING
from streamrbf.forecasting.rebuilding import rebuild_forecaster
from streamrbf.forecasting.stream import (
    NO_LEVELS,
    Answers,
    Forecasts,
    Stream,
    band_levels,
    check_steps,
    describe,
    read_levels,
    read_limits,
)
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.network.state import STATUSES
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.calendars import zone_of
from streamrbf.tables.readings import Readings, read_readings
from streamrbf.tables.times import read_time, write_times

MAX_THREADS = 1024
FIRST_SLICE = 8000  # Rows for each thread, before Ctrl-C is first looked for.
REHEARSED = 1000  # Members at a time, so that saving does not build a second fleet.


def _holding(stream: Stream) -> RBFForecaster:
    model = RBFForecaster(**stream.layout.arguments)
    model._stream = stream
    return model


class Fleet(Persistent):
    """An independent forecaster for each key, stepped in parallel.

    Each member gives exactly the numbers that a lone model would give for the same readings.

    Parameters
    ----------
    model
        An `RBFForecaster`. Each new key starts from it. If it has learned, the key borrows its
        habits for the first cycles, with a clock, a level and a scale of its own.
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
        with model._lock:
            self.model = _holding(model._stream.copy())
        self.threads, self._registry = threads, Registry(self.model._stream)

    def _facts(self) -> State:
        return self._registry.facts()

    def _records(self) -> dict[str, Any]:
        return {f"pool {n}": stack for n, stack in enumerate(self._registry.stacks())}

    def _reopen(self, facts: State) -> None:
        self._registry.reopen(facts)

    def _resume(self, rebuild: bool) -> None:
        for key, address in self._registry.address_of.items():
            state, layout = loops.member_at(address), self._registry.pool_of[key].stream.layout
            state.sizes, state.clock.zone = layout.sizes, self._registry.template.calendar()
            check_restored(state)
            if rebuild:
                rebuild_forecaster(state)

    @classmethod
    def _rehearse(cls, saved: State) -> Self:
        owned, working = saved["owned"], saved["working"]
        fleet = cls._opened(saved | {"owned": owned | {"keys": [], "pools": []}})
        for n, pool in enumerate(owned["pools"]):
            for start in range(0, len(pool["places"]), REHEARSED):
                rows = slice(start, start + REHEARSED)
                keys = [owned["keys"][place] for place in pool["places"][rows]]
                facts = {"keys": keys, "pools": [pool | {"places": np.arange(len(keys))}]}
                own, work = (
                    part | {"pool 0": {k: v[rows] for k, v in part[f"pool {n}"].items()}}
                    for part in (owned, working)
                )
                cls._opened(saved | {"owned": own | facts, "working": work})
        return fleet

    @property
    def keys(self) -> tuple[Hashable, ...]:
        """The members' keys, in the order that they joined."""
        return self._registry.everyone()[0]

    @property
    def nbytes(self) -> int:
        """The memory that the members' models take."""
        return sum(pool.size * pool.block_bytes for pool in self._registry.pools.values())

    @property
    def capacity(self) -> int:
        """How many members this machine's memory can hold, and still save."""
        largest = max(pool.block_bytes for pool in self._registry.pools.values())
        return max(int(SAVABLE * (min(memory_limit(), 2.0**62) - BESIDES) / largest), 1)

    @property
    def surprise(self) -> Array:
        """Each member's `RBFForecaster.surprise` at its latest reading."""
        return describe(self._addresses(None))[loops.SURPRISE]

    @property
    def status(self) -> Array:
        """Each member's `RBFForecaster.status`."""
        return np.array(STATUSES)[describe(self._addresses(None))[loops.STATUS].astype(int)]

    @property
    def last_times(self) -> Array:
        """Each member's latest time learned, in UTC if it had a zone, or NaT or NaN."""
        last = describe(self._addresses(None))[loops.LAST]
        return write_times(self._registry.template.kind, last)

    def __len__(self) -> int:
        return len(self._registry.address_of)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.keys)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._registry.address_of

    def __getitem__(self, key: Hashable) -> RBFForecaster:
        """Return a copy of a member, as an ordinary model."""
        return _holding(self._registry.stream(key))

    def drop(self, keys: Any) -> None:
        """Forget these members. New keys reuse their memory."""
        self._registry.drop(read_keys(keys))

    def learn(self, keys: Any, values: Any, X: Any = None, t: Any = None) -> None:
        """Learn a reading for each key. New keys join, and a repeated key learns in order.

        `X` is a frame or array of inputs, a row a reading. `t` is one time for all, or one each.
        """
        self._learn(*_read(keys, values, X, t), Answers())

    def run(
        self,
        keys: Any,
        values: Any,
        X: Any = None,
        t: Any = None,
        horizon: int | None = None,
        xs: Any = None,
        level: float = 0.9,
    ) -> Forecasts:
        """Do as `learn` does, and return the forecast made after each reading."""
        keys, readings = _read(keys, values, X, t)
        steps = check_steps(horizon, self.model.horizon)
        futures = self._registry.template.futures(xs, len(keys), steps)
        out = Forecasts.room(len(keys), steps)
        self._learn(keys, readings, Answers(futures, band_levels(level), *out))
        return Forecasts.of(*out)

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
        layout = self._registry.template.layout
        more = [inputs] if isinstance(inputs, str) else inputs
        names: list[Any] = [*layout.names[: layout.n_ahead], *more]
        self._learn(*read_long(frame, key, time, value, list(dict.fromkeys(names))), Answers())

    def _learn(self, keys: Keys, readings: Readings, answers: Answers) -> None:
        if not len(keys):
            return
        template = self._registry.template
        for pool, addresses, rows in self._registry.route(keys, readings):
            table = pool.stream.table(readings._replace(kind=template.kind))
            rest = template.calendar(), table, *answers
            self._share(partial(loops.run_rows, addresses, rows), addresses, *rest)

    def _share(self, loop: Callable[..., None], runs: Array, *rest: Any) -> None:
        """Call a loop on threads, from a start to a stop. Equal values of `runs` stay together."""
        threads = self.threads or numba.config.NUMBA_NUM_THREADS

        def work(part: slice) -> None:
            first, some = part.indices(len(runs))[0], runs[part]
            share(lambda start, stop: loop(first + start, first + stop, *rest), threads, some)

        in_slices(work, len(runs), FIRST_SLICE * min(threads, os.cpu_count() or 1))

    def forecast(self, horizon: int | None = None, xs: Any = None, keys: Any = None) -> Array:
        """Return the next readings, with a row for each of `keys`, or else of `fleet.keys`.

        `xs` holds the inputs that are known ahead: what a lone model takes, to be shared by all,
        or a mapping from each name to an array with a row a key and a column a step.
        """
        return self._bands(horizon, xs, NO_LEVELS, keys)[:, 0]

    def forecast_interval(
        self, horizon: int | None = None, xs: Any = None, level: float = 0.9, keys: Any = None
    ) -> tuple[Array, Array]:
        """Return the lower and upper bounds that hold each reading at `level`."""
        bands = self._bands(horizon, xs, band_levels(level)[1:], keys)
        return bands[:, 0], bands[:, 1]

    def forecast_quantiles(
        self, levels: Any, horizon: int | None = None, xs: Any = None, keys: Any = None
    ) -> Array:
        """Return a table for each key, with a row a level and a column a step."""
        return self._bands(horizon, xs, read_levels(levels), keys)

    def chance(
        self,
        above: Any = None,
        below: Any = None,
        horizon: int | None = None,
        xs: Any = None,
        keys: Any = None,
    ) -> Array:
        """Return a row for each key: the chance that a reading has passed a limit by each step.

        A limit is one number for all, or one for each key.
        """
        addresses, steps = self._addresses(keys), check_steps(horizon, self.model.horizon)
        n, out = len(addresses), np.empty((len(addresses), steps))
        futures = self._registry.template.futures(xs, n, steps)
        limits = read_limits(above, below, n)
        self._share(partial(loops.run_chances, addresses), np.arange(n), futures, limits, out)
        return out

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
        bands = self._bands(horizon, xs, NO_LEVELS if level is None else band_levels(level), keys)
        template, tables = self._registry.template, {}
        if template.kind:
            tables["time"] = template.times_ahead(self._addresses(keys), bands.shape[2])
        tables |= zip(("forecast", "lower", "upper"), bands.swapaxes(0, 1), strict=False)
        named = self.keys if keys is None else listed(keys)
        return write_long(named, tables, template.kind, template.zone, backend)

    def _bands(self, horizon: int | None, xs: Any, levels: Array, keys: Any) -> Array:
        """Return a table for each key: of its quantiles or, without levels, of its forecasts."""
        addresses, steps = self._addresses(keys), check_steps(horizon, self.model.horizon)
        rows, bands = np.arange(len(addresses)), np.empty((len(addresses), len(levels) or 1, steps))
        answers = Answers(self._registry.template.futures(xs, len(rows), steps), levels, bands)
        self._share(partial(loops.run_rows, addresses, rows), rows, 0, NOTHING, *answers)
        return bands

    def _addresses(self, keys: Any) -> Array:
        registry = self._registry
        return registry.everyone()[1] if keys is None else registry.find(read_keys(keys))


def _read(keys: Any, values: Any, X: Any, t: Any) -> tuple[Keys, Readings]:
    one_time = t is not None and not (hasattr(t, "__len__") and not isinstance(t, str))
    keys, readings = read_keys(keys), read_readings(values, X, None if one_time else t)
    if len(keys) != len(readings.values):
        raise ValueError(f"There are {len(keys):,} keys for {len(readings.values):,} values.")
    if one_time:
        kind, time = read_time(t)
        readings = readings._replace(kind=kind, times=np.full(len(keys), time), zone=zone_of(t))
    return keys, readings
