"""When the plant runs, by a rule such as `pump` (not 0) or `feed>5`."""

import bisect
import re
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.plant.sampling import seconds

_REMEMBERED = 500
_RULE = re.compile(r"\s*(>=|<=|>|<|=)\s*([-+]?\d*\.?\d+)\s*$")
_TESTS = {">": "gt", ">=": "ge", "<": "lt", "<=": "le", "=": "eq", "": "ne"}  # A column's methods.


def split_rule(rule: str) -> list[str]:
    """
    >>> split_rule("feed > 5"), split_rule("pump")
    (['feed', '>', '5'], ['pump', '', ''])
    """
    return [*_RULE.split(rule), "", ""][:3]


def running_tag(notes: dict[str, Any]) -> list[str]:
    """Return the tag of a saved model's rule, if it has one."""
    return split_rule(notes["running"])[:1] if notes.get("running") else []


def note_stops(notes: dict[str, Any], rows: pd.DataFrame) -> np.ndarray:
    """Return on which rows the plant runs, and note the times when that changed.

    Where the tag has no reading, the plant is taken to go on as it was.
    """
    if not notes.get("running"):
        return np.ones(len(rows), dtype=bool)
    tag, sign, limit = split_rule(notes["running"])
    turns = notes.setdefault("stops and starts", [])
    del turns[: max(len(turns) - _REMEMBERED, 0) // 2 * 2]
    runs, before = getattr(rows[tag], _TESTS[sign])(float(limit or 0)), len(turns) % 2 == 0
    runs = runs.astype(float).where(rows[tag].notna())
    running = runs.ffill().fillna(float(before)).to_numpy() > 0
    turns += seconds(rows.index)[np.diff(running, prepend=before)].tolist()
    return running


def was_stopped(notes: dict[str, Any], time: float) -> bool:
    return bisect.bisect(notes.get("stops and starts", []), time) % 2 == 1
