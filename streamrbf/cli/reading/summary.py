"""Measure a log's step and gaps, and put what was read into one line."""

import pandas as pd

from streamrbf.cli.messages import count

# A clock's jitter and the months' lengths stay under this many steps; a skipped row does not.
GAP = 1.5
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60))


def find_step(
    times: pd.Index | None, keys: pd.Categorical | None
) -> tuple[pd.Timedelta | float | None, int]:
    """The median distance between one sensor's rows, and the number of gaps."""
    if times is None:
        return None, 0
    series = pd.Series(times)
    steps = (series if keys is None else series.groupby(keys.codes)).diff().dropna()
    if steps.empty:
        return None, 0
    step = steps.quantile(0.5, interpolation="lower")
    return step, int((steps > GAP * step).sum())


def describe(
    values: pd.DataFrame,
    times: pd.Index | None,
    keys: pd.Categorical | None,
    step: pd.Timedelta | float | None,
    gaps: int,
    notes: list[str],
) -> str:
    target = values.iloc[:, 0]
    line = f"Read {count(len(values), 'row')} of {target.name!r}"
    if keys is not None:
        line += f" for {count(len(keys.categories), 'key')}"
    if times is None:
        line += " in file order, with no time column"
    else:
        line += f" from {times[0]} to {times[-1]}"
    if step is not None:
        line += f", step {duration(step)}, {count(gaps, 'gap')}"
    if target.hasnans:
        notes = [f"{target.count():,} with a reading", *notes]
    return "; ".join([line, *notes]) + "."


def duration(step: pd.Timedelta | float) -> str:
    if not isinstance(step, pd.Timedelta):
        return f"{step:g}"
    seconds = step.total_seconds()
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds % size == 0), ("s", 1))
    return f"{seconds / size:g} {unit}"
