import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from streamrbf.tables.times import instant
from streamrbf.tables.values import is_missing, is_number


def test_missing_values():
    missing = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]
    assert all(map(is_missing, missing))
    assert not any(map(is_missing, [0, False, "", "nan", np.inf, dt.date(2024, 1, 1)]))


def test_numbers():
    assert all(map(is_number, [1, 1.5, True, np.True_, np.uint8(1), Decimal(1)]))
    assert not any(map(is_number, ["1", None, 1j, [1], np.timedelta64(1, "s")]))


def test_every_spelling_of_a_time_is_one_instant():
    day = "2024-03-01"
    spellings = [
        dt.date(2024, 3, 1),
        dt.datetime(2024, 3, 1),
        pd.Timestamp(day),
        np.datetime64(day),
    ]
    assert len(set(map(instant, spellings))) == 1
    fine = day + "T00:00:00.000000005"
    assert instant(np.datetime64(fine)) == instant(pd.Timestamp(fine)) > instant(spellings[0])


@pytest.mark.parametrize("time", [None, pd.NaT, np.inf, "2024-03-01"])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(ValueError, match="time"):
        instant(time)
