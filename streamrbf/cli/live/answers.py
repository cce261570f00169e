"""Learn a batch of readings, and word an answer to each."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamrbf.backtesting import CHUNK
from streamrbf.cli.live.lines import Batch
from streamrbf.cli.messages import count, say
from streamrbf.core.forecasting import loops
from streamrbf.core.forecasting.state import Clock
from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster_readings import Readings
from streamrbf.estimators.forecaster_stream import NOTHING


class Answerer:
    def __init__(self, model: Any, horizon: int, level: float) -> None:
        self.model, self.horizon, self.level = model, horizon, level
        self.kind: str | None = model._stream.kind
        self.learned = 0
        self._learn(Batch(), np.empty((0, 2)), [])  # Compile now, and not while a line waits.

    def answer(self, batch: Batch) -> Iterator[str]:
        table = np.array(batch.numbers).reshape(-1, 2 + len(batch.names))
        size = max(CHUNK // self.horizon, 1)
        for rows in (slice(start, start + size) for start in range(0, len(table), size)):
            forecasts, widths, surprises, fresh = self._learn(batch, table[rows], batch.keys[rows])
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
        n, stream = len(rows), self.model._stream
        table = stream.table(Readings(rows[:, 1], batch.names, rows[:, 2:], batch.kind, rows[:, 0]))
        forecasts, widths = np.empty((2, n, self.horizon))
        notes, ticks = np.empty((n, 2)), np.empty(n, np.int64)
        loops.count_ticks(Clock(stream.state.clock.block.copy()), rows[:, 0].copy(), ticks)
        start = np.zeros(n, np.int64)
        loops.run_readings(
            stream.state, table, NOTHING, start, self.level, forecasts, widths, notes
        )
        return forecasts, widths, notes[:, 0], ticks != 0


def _as_json(numbers: Array) -> list[Any]:
    """Return rows that print as JSON. Python's own spelling will do, but for what is not finite."""
    rows = numbers.tolist()
    for at in np.flatnonzero(~np.isfinite(numbers).reshape(len(rows), -1).all(axis=1)):
        rows[at] = json.dumps(np.where(np.isfinite(numbers[at]), numbers[at], None).tolist())
    return rows
