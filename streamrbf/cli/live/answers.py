"""Learn a batch of readings, and word an answer to each."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamrbf import Fleet, RBFForecaster
from streamrbf.cli.live.lines import Batch
from streamrbf.cli.messages import count, say
from streamrbf.cli.models import check_untimed, is_blind

CHUNK = 50_000  # Forecast values worded at a time.


class Answerer:
    def __init__(self, model: RBFForecaster | Fleet, horizon: int, level: float) -> None:
        self.model, self.horizon, self.level, self.learned = model, horizon, level, 0
        RBFForecaster().run([0.0])  # Compile now, and not while a line waits.

    def answer(self, batch: Batch) -> Iterator[str]:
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
            forecasts, lower, upper, surprises, _, fresh = run(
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
                f'"upper": {upper}, "surprise": {surprise}}}\n'
                for head, value, center, lower, upper, surprise in zip(
                    heads, *map(_as_json, columns), strict=True
                )
            )


def _as_json(numbers: np.ndarray) -> list[Any]:
    """Return rows that print as JSON. Python's own spelling will do, but for what is not finite."""
    rows = numbers.tolist()
    for at in np.flatnonzero(~np.isfinite(numbers).reshape(len(rows), -1).all(axis=1)):
        rows[at] = re.sub("-?inf|nan", "null", str(rows[at]))
    return rows
