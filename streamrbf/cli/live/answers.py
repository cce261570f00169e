"""Learn a batch of readings, and word an answer to each."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamrbf.backtesting import CHUNK
from streamrbf.cli.live.lines import Batch
from streamrbf.cli.messages import count, say
from streamrbf.cli.models import check_untimed, is_blind
from streamrbf.core.compiler import direct
from streamrbf.core.forecasting import loops
from streamrbf.core.forecasting.members import member_at
from streamrbf.core.forecasting.state import Clock, Forecaster
from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster import RBFForecaster
from streamrbf.estimators.forecaster_readings import Readings
from streamrbf.estimators.forecaster_stream import NOTHING
from streamrbf.fleet import Fleet


class Answerer:
    """Runs the backtest's own compiled loop, on a forecaster or on a fleet's members in place."""

    def __init__(self, model: RBFForecaster | Fleet, horizon: int, level: float) -> None:
        self.model, self.horizon, self.level, self.learned = model, horizon, level, 0
        stream = model._roster.template if isinstance(model, Fleet) else model._stream
        self.kind = stream.kind
        # Compile now, and not while a line waits.
        whole, tables = np.empty(0, np.int64), [NOTHING] * 3
        self._count = direct(loops.count_ticks, stream.state.clock, np.empty(0), whole)
        self._run = direct(loops.run_readings, stream.state, NOTHING, NOTHING, whole, 0.5, *tables)

    def answer(self, batch: Batch) -> Iterator[str]:
        if batch.lines and not batch.kind:
            check_untimed(self.model)
        table = np.array(batch.numbers).reshape(-1, 2 + len(batch.names))
        size = max(CHUNK // self.horizon, 1)
        for rows in (slice(start, start + size) for start in range(0, len(table), size)):
            forecasts, widths, surprises, fresh = self._learn(batch, table[rows], batch.keys[rows])
            forecasts[is_blind(forecasts, widths, ~np.isnan(table[rows, 1:2]))] = np.nan
            self.learned += int(fresh.sum())
            lines = batch.lines[rows]
            if not fresh.all():
                say(
                    f"From line {lines[fresh.argmin()]}: did not learn "
                    f"{count(int((~fresh).sum()), 'reading')} with a time that is not new."
                )
            heads = [f'{{"line": {line}' for line in lines]
            for name, cells in (("key", batch.keys[rows]), ("time", batch.stamps[rows])):
                if cells:
                    pairs = zip(heads, map(json.dumps, cells), strict=True)
                    heads = [f'{head}, "{name}": {cell}' for head, cell in pairs]
            columns = (table[rows, 1], forecasts, forecasts - widths, forecasts + widths, surprises)
            yield "".join(
                f'{head}, "value": {value}, "forecast": {center}, "lower": {lower}, '
                f'"upper": {upper}, "surprise": {surprise}}}\n'
                for head, value, center, lower, upper, surprise in zip(
                    heads, *map(_as_json, columns), strict=True
                )
            )

    def _learn(self, batch: Batch, rows: Array, keys: list[str]) -> tuple[Array, ...]:
        """Return each row's forecasts, half widths and surprise, and whether its time was new."""
        readings = Readings(rows[:, 1], batch.names, rows[:, 2:], batch.kind, rows[:, 0])
        forecasts, widths = np.empty((2, len(rows), self.horizon))
        notes, (ticks, start) = np.empty((len(rows), 2)), np.zeros((2, len(rows)), np.int64)
        order, done = np.empty(len(rows), np.int64), 0
        for table, taken, sensors in self._sensors(readings, keys):
            times, first = table[:, 0].copy(), 0
            order[taken] = done + np.arange(len(taken))
            for state, length in sensors:
                own, out = slice(first, first + length), slice(done, done + length)
                self._count(Clock(state.clock.block.copy()), times[own], ticks[out])
                results = forecasts[out], widths[out], notes[out]
                self._run(state, table[own], NOTHING, start, self.level, *results)
                first, done = first + length, done + length
        return forecasts[order], widths[order], notes[order, 0], ticks[order] != 0

    def _sensors(
        self, readings: Readings, keys: list[str]
    ) -> Iterator[tuple[Array, Array, Iterable[tuple[Forecaster, int]]]]:
        """Yield a table sorted by sensor, its rows' places, and each sensor with its row count."""
        if not isinstance(self.model, Fleet):
            table = self.model._stream.table(readings)
            yield table, np.arange(len(table)), [(self.model._stream.state, len(table))]
            return
        for route in self.model._roster.route(list(keys), readings.names, readings.kind):
            lengths = Counter(route.addresses.tolist())
            sensors = zip(map(member_at, lengths), lengths.values(), strict=True)
            yield route.cohort.stream.table(readings)[route.rows], route.rows, sensors


def _as_json(numbers: Array) -> list[Any]:
    """Return rows that print as JSON. Python's own spelling will do, but for what is not finite."""
    rows = numbers.tolist()
    for at in np.flatnonzero(~np.isfinite(numbers).reshape(len(rows), -1).all(axis=1)):
        rows[at] = re.sub("-?inf|nan", "null", str(rows[at]))
    return rows
