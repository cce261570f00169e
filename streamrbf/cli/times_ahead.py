"""Write the times of forecasts as the log would write them."""

from typing import Any

import numpy as np
import pandas as pd

_MONTH = pd.Timedelta(days=365.25 / 12)
_RECENT = 100


def as_logged(ahead: pd.Index, horizon: int, times: pd.Index, step: Any) -> pd.Index:
    """Make a model's evenly spaced times as round as the log's, and let months follow the calendar.

    `ahead` has `horizon` times for each sensor.
    """
    recent = times[-_RECENT:]
    if not isinstance(recent, pd.DatetimeIndex):
        if step >= 1 and (recent % 1 == 0).all():
            return ahead.round().astype("Int64")
        return ahead.map(lambda time: float(f"{time:.14g}"))
    at_month_ends = recent.is_month_end.all()
    if step / _MONTH > 0.9 and (at_month_ends or recent.day.nunique() == 1):
        firsts = np.round((ahead[::horizon] - recent[-1]) / _MONTH).to_numpy()
        months = (firsts[:, None] + round(step / _MONTH) * np.arange(horizon)).ravel()
        dates = {
            n: recent[-1] + pd.DateOffset(months=int(n)) for n in set(months[months == months])
        }
        moved = pd.DatetimeIndex([dates.get(n) for n in months])
        return moved + pd.offsets.MonthEnd(0) if at_month_ends else moved
    steady = recent.tz_convert("UTC") if recent.tz else recent  # Local hours may repeat.
    for unit in ("D", "h", "min", "s", "ms"):
        if step > 0.9 * pd.Timedelta(1, unit) and (steady.floor(unit) == steady).all():
            ahead = ahead.round(unit)
            break
    return ahead.tz_convert(recent.tz) if recent.tz else ahead
