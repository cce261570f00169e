"""When the plant runs, by a rule such as `pump` (not 0) or `feed>5`."""

import bisect
import operator
import re
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.plant.sampling import seconds

_REMEMBERED = 500
_RULE = re.compile(r"(.*?)\s*(?:(>=|<=|>|<|=)\s*([-+]?\d*\.?\d+))?\s*", re.S)
_TESTS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "": operator.ne,
}


def _parts(rule: str) -> tuple[str, ...]:
    match = _RULE.fullmatch(rule)
    assert match
    return match.groups("")


def split_rule(rule: str) -> tuple[str, str]:
    """
    >>> split_rule("feed > 5"), split_rule("pump")
    (('feed', '>5'), ('pump', ''))
    """
    tag, sign, limit = _parts(rule)
    return tag, sign + limit


def note_stops(notes: dict[str, Any], rows: pd.DataFrame) -> np.ndarray:
    """Return on which rows the plant runs, and note the times when that changed.

    Where the tag has no reading, the plant is taken to go on as it was.
    """
    if not notes.get("running"):
        return np.ones(len(rows), dtype=bool)
    (tag, sign, limit), turns = _parts(notes["running"]), notes.setdefault("stops and starts", [])
    del turns[: max(len(turns) - _REMEMBERED, 0) // 2 * 2]
    runs, before = _TESTS[sign](rows[tag], float(limit or 0)), len(turns) % 2 == 0
    running = (
        runs.astype(float).where(rows[tag].notna()).ffill().fillna(float(before)).to_numpy() > 0
    )
    turns += seconds(rows.index)[np.diff(running, prepend=before)].tolist()
    return running


def was_stopped(notes: dict[str, Any], time: float) -> bool:
    return bisect.bisect(notes.get("stops and starts", []), time) % 2 == 1
