"""The reports of a soft sensor and of a monitor."""

from pathlib import Path

import pandas as pd

from streamrbf import SoftSensor, plot
from streamrbf.cli.report.pages import Part, chart, table, write_page

_MOST_TAGS = 6


def report_estimates(
    path: Path,
    summary: str,
    target: str,
    sensor: SoftSensor,
    rows: pd.DataFrame,
    score: tuple[str, str],
) -> None:
    gains, doubted = sensor.gains(), sensor.doubted()
    gains.columns = ["gain", "its standard error", "dead time (rows)", "time constant (rows)"]
    if getattr(rows.index, "tz", None) and len(doubted):
        doubted = doubted.tz_convert(rows.index.tz)
    parts: list[Part] = [
        ("text", summary),
        chart(plot.estimates, rows, rows["measured"].dropna().rename(target)),
        ("h3", "How well it has done"),
        ("text", score[0]),
        ("warning", score[1]),
        *table(rows["status"].value_counts().rename("rows").reset_index()),
        ("h3", "Gains"),
        ("text", f"What one unit more of a tag does to {target}, once it has settled."),
        *table(gains.rename_axis("tag").reset_index(), "No tag has a clear effect."),
        ("h3", "Doubted results"),
        *table(doubted.rename_axis("sampled").reset_index()),
    ]
    write_page(path, f"Soft sensor for {target}", parts)


def report_alarms(
    path: Path,
    summary: str,
    verdict: str,
    scores: pd.DataFrame,
    alarms: pd.DataFrame,
    rows: pd.DataFrame,
) -> None:
    longest_first = alarms.sort_values("rows", ascending=False)
    blamed = longest_first["tags"].astype(str).str.split("; ").explode()
    parts: list[Part] = [("text", summary), ("text", verdict), chart(plot.alarms, scores)]
    parts += [("h3", "Alarms"), *table(alarms)]
    parts += [chart(plot.series, rows[tag]) for tag in blamed.unique()[:_MOST_TAGS] if tag in rows]
    write_page(path, "Alarms", parts)
