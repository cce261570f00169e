"""Put backtests into words."""

import numpy as np
import pandas as pd

_TOLERATED = 1.5  # Times as many readings outside the band as there should be.


def spread(length: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, most).round().astype(int))


def band_warning(held: float, level: float, trials: float) -> str:
    """Return a sentence if the band held too little for chance to explain, and else nothing."""
    chance = 2 * np.sqrt(level * (1 - level) / max(trials, 1))
    if 1 - held <= max(_TOLERATED * (1 - level), 1 - level + chance):
        return ""
    return (
        f"The band held only {held:.0%}, where it should hold {100 * level:g}%. Expect larger "
        "errors than it shows."
    )


def summary(tables: list[pd.DataFrame], level: float) -> str:
    if not tables:
        return "There are too few new rows for a backtest."
    table, trials = _pooled(tables), sum(table["n"].max() for table in tables)
    title = "Backtest: mean absolute error, against repeating the last reading (persistence)."
    warning = band_warning(table["coverage"].mean(), level, trials)
    return "\n".join(filter(None, [title, *_lines(table, level), warning]))


def _pooled(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Join several sensors' backtests, with each forecast counting once."""
    rows = pd.concat(tables)
    rows = rows[rows["n"] > 0]
    columns = ["mae", "persistence_mae", "coverage"]
    sums = rows[columns].mul(rows["n"], axis=0).groupby("step").sum()
    means = sums.div(rows["n"].groupby("step").sum(), axis=0)
    return means.assign(skill=1 - means["mae"] / means["persistence_mae"])


def _lines(table: pd.DataFrame, level: float) -> list[str]:
    """A few of a backtest's steps, as the lines of a table."""
    shown = table.iloc[spread(len(table), 4)]
    lines = [
        f"{'step':>6} {'error':>11} {'persistence':>12} {'skill':>7}  in {100 * level:g}% band"
    ]
    for row in shown.itertuples():
        skill = f"{row.skill:.0%}" if np.isfinite(row.skill) else "-"
        errors = f"{row.mae:>11.4g} {row.persistence_mae:>12.4g}"
        lines.append(f"{row.Index:>6} {errors} {skill:>7} {row.coverage:>12.0%}")
    return lines
