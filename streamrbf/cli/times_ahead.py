"""Times between a log's spelling and a model's."""

import datetime as dt
from typing import Any

import pandas as pd

_RECENT = 100


def as_logged(ahead: pd.Index, times: pd.Index, step: Any) -> pd.Index:
    """Put dates in the log's zone, and make numbers as round as the log's."""
    if isinstance(times, pd.DatetimeIndex):
        return ahead.tz_convert(times.tz) if times.tz else ahead
    if step >= 1 and (times[-_RECENT:] % 1 == 0).all():
        return ahead.round().astype("Int64")
    return ahead.map(lambda time: float(f"{time:.14g}"))


def as_learned(times: pd.Index, last: Any, zone: str | None) -> pd.Index:
    """Return dates with or without a zone, as a model has had them. `last` is its latest."""
    if not (isinstance(times, pd.DatetimeIndex) and isinstance(last, dt.datetime)):
        return times
    if last.tzinfo is None and times.tz is not None and zone:
        return times.tz_convert(zone).tz_localize(None)
    if (last.tzinfo is None) != (times.tz is None):
        model, these = ("no", "one") if last.tzinfo is None else ("a", "none")
        raise ValueError(
            f"The saved model's times have {model} time zone, and these have {these}. Say what "
            "local time is with --zone, as in --zone Europe/Berlin."
        )
    return times
