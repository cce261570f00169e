"""The quality that a historian notes beside each reading."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.reading.cells import tidy
from streamrbf.cli.reading.columns import words_of
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.options import InputError

QUALITY = re.compile(
    r"(?:.* )?(?:(?:opc|data)?quality|qual|q?status|dataintegrity|questionable)(?: ?code)?"
)
VALUE = re.compile(r"(?:.* |tag|int|float)?(?:value|val|wert|reading|state|measurement)")
_GOOD = re.compile(r"good.*|ok|valid|true|normal|")
_OPC_GOOD = range(192, 220)


class Quality:
    """Tells good readings from bad ones. Historians disagree on codes, so the usual one is good."""

    def __init__(self, name: str = "") -> None:
        self.marks_doubt = "questionable" in name.lower()
        self.seen: Counter[float] = Counter()

    def note(self, cell: Any, times: int = 1) -> None:
        if (code := _code(cell)) is not None:
            self.seen[code] += times

    def is_good(self, cell: Any) -> bool:
        if self.marks_doubt:
            return str(cell).lower() not in ("true", "1", "1.0")
        if (code := _code(cell)) is None:
            return cell is None or cell != cell or bool(_GOOD.fullmatch(tidy(str(cell)).lower()))
        if any(seen in _OPC_GOOD for seen in self.seen):
            return code in _OPC_GOOD
        return code in (0, 1, 100) and code == self.seen.most_common(1)[0][0]


def _code(cell: Any) -> float | None:
    return float(cell) if re.fullmatch(r"-?\d+(\.0)?", str(cell).strip()) else None


def good_rows(table: Table, at: int | None) -> np.ndarray:
    if at is None:
        return np.ones(len(table.cells), dtype=bool)
    positions, distinct = pd.factorize(table.cells[at], use_na_sentinel=False)
    quality = Quality(name := table.names[at])
    for cell, times in zip(distinct, np.bincount(positions), strict=True):
        quality.note(cell, times)
    good = np.array([quality.is_good(cell) for cell in distinct])[positions]
    if not (good.any() or quality.marks_doubt):
        raise InputError(
            f"Column {name or at + 1!r} marks no reading as good. It has {list(distinct[:5])}. "
            "If it is no quality, give it another name."
        )
    return good


def quality_columns(names: list[str]) -> dict[int, int]:
    """Return each column's quality: `TI1 Quality` for `TI1`, `quality` for `value`."""
    places = {words_of(name): at for at, name in enumerate(names)}
    found: dict[int, int] = {}
    for words, at in places.items():
        owner, _, last = words.rpartition(" ")
        if last in ("quality", "questionable", "q") and owner:
            owners = [places.get(owner, places.get(f"{owner} value"))]
        else:
            owners = [places.get("value")] if words in ("quality", "questionable") else []
        found |= {own: at for own in owners if own is not None}
    return found
