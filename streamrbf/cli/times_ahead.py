"""Write the times of forecasts as the log would write them."""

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
