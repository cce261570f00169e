"""Run a monitor over a plant's rows, and list its alarms."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from streamrbf import Monitor
from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import say
from streamrbf.cli.plant.export import Export, new_rows
from streamrbf.cli.plant.running import note_stops

_APART = 30  # Quiet rows that part one alarm from the next.
_BLAMED, _LEAST_SHARE = 3, 0.1


def run_rows(
    monitor: Monitor, rows: pd.DataFrame, running: np.ndarray, every: int = 1
) -> pd.DataFrame:
    """Return each row's score and status, and the drivers of `every` row of an alarm.

    The monitor sees no row of a stopped plant, so a stop is a gap to it.
    """
    names, alarmed = list(rows), 0
    answers: list[tuple[float, str, Any]] = []
    for time, values, runs in zip(rows.index, rows.to_numpy().tolist(), running, strict=True):
        if not runs:
            answers.append((np.nan, "stopped", None))
            continue
        score = monitor.observe(dict(zip(names, values, strict=True)), time)
        status = monitor.status
        alarmed = alarmed + 1 if status == "alarm" else 0
        is_sampled = alarmed and (alarmed - 1) % every == 0
        answers.append((score, status, monitor.drivers() if is_sampled else None))
    return pd.DataFrame(answers, rows.index, ["score", "status", "drivers"])


def watch(
    saved: Saved,
    export: Export,
    false_alarms: float | None,
    healthy_until: str | None,
    accept: bool,
) -> tuple[Monitor, pd.DataFrame]:
    monitor, rows = saved.model, new_rows(saved.model, export)
    if monitor is None:
        monitor = Monitor() if false_alarms is None else Monitor(false_alarms)
    elif false_alarms is not None:
        monitor = monitor.clone({"false_alarms": false_alarms}, include_attributes=True)
    say(f"Tags: {', '.join(map(repr, export.inputs))}.")
    running = note_stops(saved.notes, rows)
    if healthy_until is not None:
        healthy = rows.index <= _read_time(healthy_until, rows.index)
        monitor.learn_many(rows[export.inputs][healthy & running])
        rows, running = rows[~healthy], running[~healthy]
    if accept:
        monitor.accept()
    return monitor, run_rows(monitor, rows[export.inputs], running, every=_APART // 3)


def _read_time(text: str, like: pd.Index) -> Any:
    if isinstance(like, pd.DatetimeIndex):
        time = pd.to_datetime(text, format="ISO8601", errors="coerce")
        time = time if time.tzinfo else time.tz_localize(like.tz, True, "shift_forward")
    else:
        time = pd.to_numeric(text, errors="coerce")
    if pd.isna(time) or (getattr(time, "tzinfo", None) and like.tz is None):
        raise ValueError(
            "--healthy-until is a time such as '2025-03-01 14:00', or without dates a row, not "
            f"{text!r}."
        )
    return time


def blamed(drivers: list[dict[Any, float]]) -> list[Any]:
    shares: Counter[Any] = Counter()
    for one in drivers:
        shares.update(one)
    ranked = shares.most_common(_BLAMED)
    return [tag for tag, share in ranked if share >= min(_LEAST_SHARE * len(drivers), ranked[0][1])]


def alarms(table: pd.DataFrame) -> pd.DataFrame:
    raised = np.flatnonzero(table["status"] == "alarm")
    numbers, found = np.cumsum(np.diff(raised, prepend=0) > _APART), []
    for _, rows in table.iloc[raised].groupby(numbers):
        tags = "; ".join(map(str, blamed(rows["drivers"].dropna().tolist())))
        found.append((*rows.index[[0, -1]], len(rows), round(rows["score"].max(), 2), tags))
    return pd.DataFrame(found, columns=["start", "end", "rows", "score", "tags"])
