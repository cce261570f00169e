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
from streamrbf.cli.live.responder import PATIENCE, Responder
from streamrbf.cli.live.stamps import as_written
from streamrbf.cli.messages import count, say
from streamrbf.cli.reading import ReadOptions

CHUNK = 50_000  # Forecast values worded at a time.
_SURE = 5  # Readings after which a target that was only guessed is noted in the checkpoint.


class Answerer(Responder):
    """If most of a new model's first lines have other fields than the first, it starts over."""

    reader: LineReader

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
        target, step = saved.notes.get("target", ""), models.first_of(self.model).step
        self.new_reader = functools.partial(LineReader, options, target, inputs, last, step)
        self.reader, self.is_guess = self.new_reader(), not (options.target or target)
        self.first_lines: list[tuple[int, str]] = []
        self.understood: set[int] = set()  # Of those.
        self.answered = 0
        RBFForecaster().run([0.0])  # Compile now, and not while a line waits.

    def answer(self, texts: list[str]) -> Iterator[str]:
        lines = self.numbered(texts)
        batch = self.reader.read(lines)
        if self.saved.model is None and len(self.first_lines) < PATIENCE:
            batch = self._reconsider(lines, batch)
        self.skip_bad_lines()
        if batch and (fields := self.reader.fields):
            if not self.answered:
                say(fields.summary)
            self.answered += len(batch)
            if self.answered >= _SURE or not self.is_guess:
                self.saved.check_target(fields.target_name, self.reader.names)
            if isinstance(self.model, Fleet):
                batch = self._within_limit(batch)
            yield from self._learn(batch)

    def finish(self) -> Iterator[str]:
        if not self.reader.understood and len(self.reader.headers) > 1:
            raise ValueError("No line could be read.")
        return super().finish()

    def _reconsider(self, lines: list[tuple[int, str]], batch: Batch) -> Batch:
        self.first_lines += lines
        self.understood.update(batch.lines)
        first, rest = self.first_lines[:PATIENCE], self.first_lines[PATIENCE:]
        ours = [line for line, _ in first if line in self.understood]
        others = [(line, text) for line, text in first if line not in self.understood]
        if not 0 < len(ours) < len(others) or len(self.new_reader().read(others)) <= len(ours):
            return batch
        self.reader, self.model, self.answered = self.new_reader(), self.model.clone(), 0
        self.saved.notes.pop("target", None)
        batch = self.reader.read(others + rest)
        self.reader.bad += [(line, "it is not like most.") for line in ours]
        self.understood = set(batch.lines)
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
        line, keys = batch.lines[kept.argmin()], count(len(refused), "new key")
        say(f"From line {line}: skipped {keys}, as {why} allows only {limit:,}.")
        return batch.rows(kept)

    def _learn(self, batch: Batch) -> Iterator[str]:
        if batch.times is None:
            models.check_untimed(self.model)
        starts = {*range(0, len(batch), max(CHUNK // self.horizon, 1)), len(batch)}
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
            forecasts[models.is_blind(forecasts, upper, ~np.isnan(values[:, None]))] = np.nan
            self.learned += int(fresh.sum())
            lines = batch.lines[rows]
            if not fresh.all():
                line, old = lines[fresh.argmin()], count((~fresh).sum(), "reading")
                say(f"From line {line}: did not learn {old} with a time that is not new.")
            heads = [f'{{"line": {line}' for line in lines]
            if keys:
                heads = _with_field(heads, "key", keys[0])
            if t is not None:
                heads = _with_field(heads, "time", list(map(as_written, batch.stamps[rows])))
            columns = values, forecasts, lower, upper, surprises
            yield "".join(
                f'{head}, "value": {value}, "forecast": {center}, "lower": {lower}, '
                f'"upper": {upper}, "surprise": {surprise}, "status": "{status}"}}\n'
                for head, status, value, center, lower, upper, surprise in zip(
                    heads, statuses, *map(_as_json, columns), strict=True
                )
            )


def _with_field(heads: list[str], name: str, cells: list[Any]) -> list[str]:
    """Encode all the cells in one call. JSON escapes line breaks, so they can part the cells."""
    texts = json.dumps(cells, separators=("\n", ":"))[1:-1].split("\n")
    return [f'{head}, "{name}": {text}' for head, text in zip(heads, texts, strict=True)]


def _as_json(numbers: np.ndarray) -> list[Any]:
    """Return rows that print as JSON. Python's own spelling will do, but for what is not finite."""
    rows = numbers.tolist()
    for at in np.flatnonzero(~np.isfinite(numbers).reshape(len(rows), -1).all(axis=1)):
        rows[at] = re.sub("-?inf|nan", "null", str(rows[at]))
    return rows
