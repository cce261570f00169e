"""Answer each reading with a forecast."""

import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamrbf import Fleet, RBFForecaster
from streamrbf.cli import models
from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.live.lines import Batch, LineReader
from streamrbf.cli.live.records import PATIENCE
from streamrbf.cli.messages import count, say
from streamrbf.cli.models import check_untimed, is_blind
from streamrbf.cli.reading import ReadOptions

CHUNK = 50_000  # Forecast values worded at a time.
_SURE = 5  # Readings after which a target that was only guessed is noted in the checkpoint.


class Answerer:
    """If most of a new model's first lines have other fields than the first, it starts over."""

    def __init__(
        self,
        saved: Saved,
        options: ReadOptions,
        horizon: int | None,
        period: list[str] | None,
        level: float,
        most_keys: int,
    ) -> None:
        self.model = models.forecaster(saved, horizon or 1, period, options.key is not None, [])
        self.saved, self.level, self.most_keys = saved, level, most_keys
        self.horizon = horizon or models.pattern_of(self.model).horizon
        inputs, last = models.input_names(self.model), models.last_time(self.model)
        options = dataclasses.replace(options, inputs=options.inputs or list(map(str, inputs)))
        self.new_reader = functools.partial(
            LineReader, options, saved.notes.get("target", ""), inputs, last
        )
        self.reader, self.is_guess = (
            self.new_reader(),
            not options.target and "target" not in saved.notes,
        )
        self.first_lines: list[tuple[int, str]] | None = [] if saved.model is None else None
        self.understood: set[int] = set()  # Of those.
        self.line = self.learned = self.skipped = self.answered = 0
        RBFForecaster().run([0.0])  # Compile now, and not while a line waits.

    def answer(self, texts: list[str]) -> Iterator[str]:
        lines, self.line = list(enumerate(texts, self.line + 1)), self.line + len(texts)
        batch = self.reader.read(lines)
        if self.first_lines is not None:
            batch = self._reconsider(lines, batch, self.first_lines)
        for line, why in sorted(self.reader.bad):
            self.skipped += 1
            say(f"Skipped line {line}: {why}")
            if self.reader.fields is None and self.skipped >= PATIENCE:
                raise ValueError(f"None of the first {line} lines could be read.")
        self.reader.bad.clear()
        if batch and (fields := self.reader.fields):
            if not self.answered:
                say(fields.summary)
            self.answered += len(batch.lines)
            if self.answered >= _SURE or not self.is_guess:
                self.saved.check_target(fields.target_name, self.reader.names)
            yield from self._learn(
                self._within_limit(batch) if isinstance(self.model, Fleet) else batch
            )

    def finish(self) -> Iterator[str]:
        if self.reader.fields is None and (self.skipped or len(self.reader.headers) > 1):
            raise ValueError("No line could be read.")
        yield from ()

    def _reconsider(
        self, lines: list[tuple[int, str]], batch: Batch | None, first: list[tuple[int, str]]
    ) -> Batch | None:
        first += lines
        self.understood.update(batch.lines if batch else ())
        if len(first) >= PATIENCE:
            self.first_lines = None
        others = [line for line in first[:PATIENCE] if line[0] not in self.understood]
        ours = len(first[:PATIENCE]) - len(others)
        if (
            not 0 < ours < len(others)
            or not (trial := self.new_reader().read(others))
            or len(trial.lines) <= ours
        ):
            return batch
        self.reader, self.model, self.answered = self.new_reader(), self.model.clone(), 0
        self.saved.notes.pop("target", None)
        batch = self.reader.read(others + first[PATIENCE:])
        self.reader.bad += [
            (line, "it is not like most.") for line in self.understood if line <= PATIENCE
        ]
        self.understood = set(batch.lines if batch else ())
        return batch

    def _within_limit(self, batch: Batch) -> Batch:
        """Leave out new keys once there are so many that the fleet might not be saved."""
        if not (new := [key for key in dict.fromkeys(batch.keys) if key not in self.model]):
            return batch
        limit = min(self.most_keys, self.model.capacity)
        if not (refused := set(new[max(limit - len(self.model), 0) :])):
            return batch
        kept = np.array([key not in refused for key in batch.keys])
        self.skipped += int((~kept).sum())
        why = "--max-keys" if limit == self.most_keys else "memory"
        say(
            f"From line {batch.lines[kept.argmin()]}: skipped {count(len(refused), 'new key')}, "
            f"as {why} allows only {limit:,}."
        )
        parts: list[Any] = [batch.lines, batch.keys, batch.stamps]
        lines, keys, stamps = (list(itertools.compress(part, kept)) for part in parts)
        times = None if batch.times is None else batch.times[kept]
        return Batch(batch.names, lines, keys, stamps, times, batch.numbers[kept])

    def _learn(self, batch: Batch) -> Iterator[str]:
        if batch.times is None:
            check_untimed(self.model)
        starts = {*range(0, len(batch.lines), max(CHUNK // self.horizon, 1)), len(batch.lines)}
        if batch.times is not None and not isinstance(self.model, Fleet):
            # A forecaster sorts what it is given at once, and lines count as they came.
            latest = pd.Series(batch.times).ffill()
            starts.update(np.flatnonzero(latest < latest.shift()).tolist())
        for rows in itertools.starmap(slice, itertools.pairwise(sorted(starts))):
            values, *inputs = batch.numbers[rows].T
            keys = [batch.keys[rows]] if isinstance(self.model, Fleet) else []
            X = dict(zip(batch.names, inputs, strict=True)) or None
            t = None if batch.times is None else batch.times[rows]
            run: Any = self.model.run
            forecasts, lower, upper, surprises, _, fresh, statuses = run(
                *keys, values, X, t, horizon=self.horizon, level=self.level
            )
            forecasts[is_blind(forecasts, upper, ~np.isnan(values[:, None]))] = np.nan
            self.learned += int(fresh.sum())
            lines = batch.lines[rows]
            if not fresh.all():
                say(
                    f"From line {lines[fresh.argmin()]}: did not learn "
                    f"{count(int((~fresh).sum()), 'reading')} with a time that is not new."
                )
            heads = [f'{{"line": {line}' for line in lines]
            for name, cells in (("key", keys and keys[0]), ("time", batch.stamps[rows])):
                if cells:
                    pairs = zip(heads, map(json.dumps, cells), strict=True)
                    heads = [f'{head}, "{name}": {cell}' for head, cell in pairs]
            columns = values, forecasts, lower, upper, surprises
            yield "".join(
                f'{head}, "value": {value}, "forecast": {center}, "lower": {lower}, '
                f'"upper": {upper}, "surprise": {surprise}, "status": "{status}"}}\n'
                for head, status, value, center, lower, upper, surprise in zip(
                    heads, statuses, *map(_as_json, columns), strict=True
                )
            )


def _as_json(numbers: np.ndarray) -> list[Any]:
    """Return rows that print as JSON. Python's own spelling will do, but for what is not finite."""
    rows = numbers.tolist()
    for at in np.flatnonzero(~np.isfinite(numbers).reshape(len(rows), -1).all(axis=1)):
        rows[at] = re.sub("-?inf|nan", "null", str(rows[at]))
    return rows
