"""Place lines, a band and ticks on a chart. The page's template draws them as SVG."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEFT, RIGHT, TOP, BOTTOM = 64, 24, 10, 26  # Margins.
_MOST_POINTS = 2000
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Chart:
    """`lines` holds each line's name, style and SVG path."""

    width: int
    height: int
    lines: list[tuple[str, str, str]]
    band: str
    x_ticks: Ticks
    y_ticks: Ticks


def chart(
    lines: list[tuple[str, str, pd.Series]],
    band: pd.DataFrame | None = None,
    wide: bool = False,
    including: tuple[float, ...] = (),
) -> Chart:
    """Lay out lines by name and style, over a `band` of two columns. The y axis has `including`."""
    width, height = 920 if wide else 450, 250
    drawn = [(name, style, _thinned(line)) for name, style, line in lines if line.notna().any()]
    edges = [] if band is None else [edge[np.isfinite(edge)] for _, edge in band.items()]
    series = [line for _, _, line in drawn] + edges
    xs = np.concatenate([_numbers(line.index) for line in series])
    ys = np.concatenate([*(line.to_numpy(float) for line in series), including])
    x_range, y_range = _padded(xs, 0.0), _padded(ys, 0.05)

    def across(x: np.ndarray) -> np.ndarray:
        return np.interp(x, x_range, (LEFT, width - RIGHT)).round(1)

    def up(y: np.ndarray) -> np.ndarray:
        return np.interp(y, y_range, (height - BOTTOM, TOP)).round(1)

    def path(line: pd.Series) -> str:
        x, y = across(_numbers(line.index)), up(line.to_numpy(float))
        known = np.isfinite(y)
        starts = known & ~np.r_[False, known[:-1]]
        # A piece begins with a line of no length, so that a lone point shows as a dot.
        return "".join(
            f"M{a},{b}h0" if start else f"L{a},{b}"
            for a, b, start in zip(x[known], y[known], starts[known], strict=True)
        )

    x_ticks, x_labels = _x_ticks(series[0].index, *x_range, most=7 if wide else 4)
    y_ticks = _round_numbers(*y_range, most=6)
    return Chart(
        width,
        height,
        [(name, style, path(line)) for name, style, line in drawn],
        path(pd.concat([edges[0], edges[1][::-1]])) if edges else "",
        list(zip(across(x_ticks).tolist(), x_labels, strict=True)),
        list(zip(up(y_ticks).tolist(), _labels(y_ticks), strict=True)),
    )


def _numbers(index: pd.Index) -> np.ndarray:
    return (
        index.as_unit("us").asi8 / 1e6 if isinstance(index, pd.DatetimeIndex) else index.to_numpy()
    )


def _thinned(line: pd.Series) -> pd.Series:
    """Keep each short stretch's lowest and highest point, so that no spike is lost."""
    if len(line) <= _MOST_POINTS:
        return line
    known = line.dropna()
    stretch = np.arange(len(known)) * (_MOST_POINTS // 2) // len(known)
    groups = known.reset_index(drop=True).groupby(stretch)
    return known.iloc[np.union1d(groups.idxmin(), groups.idxmax())]


def _padded(values: np.ndarray, share: float) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    margin = share * (high - low) if high > low else max(abs(low) * 1e-6, 1.0)
    return low - margin, high + margin


def _round_numbers(low: float, high: float, most: int, least_step: float = 0.0) -> np.ndarray:
    rough = max((high - low) / most, least_step, 1e-12 * abs(high))
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step


def _labels(ticks: np.ndarray) -> list[str]:
    """With the fewest digits, from six, that tell the ticks apart."""
    spellings = ([f"{tick:.{digits}g}" for tick in ticks] for digits in range(6, 18))
    return next(labels for labels in spellings if len(set(labels)) == len(labels))


_TIME_TICKS = [  # Seconds, pandas' frequency and the label.
    *((n, f"{n}s", "%H:%M:%S") for n in (1, 5, 15)),
    *((60 * n, f"{n}min", "%d %b %H:%M") for n in (1, 5, 15, 60, 180, 360, 720)),
    *((86_400 * n, f"{n}D", "%d %b %Y") for n in (1, 2, 4, 7, 14)),
    *((2_630_000 * n, f"{n}MS", "%b %Y") for n in (1, 3, 6)),
    *((31_560_000 * n, f"{n}YS", "%Y") for n in (1, 2, 5, 10, 50, 2500)),
]


def _x_ticks(index: pd.Index, low: float, high: float, most: int) -> tuple[np.ndarray, list[str]]:
    if not isinstance(index, pd.DatetimeIndex):
        ticks = _round_numbers(low, high, most + 2, least_step=index.dtype.kind == "i")
        return ticks, _labels(ticks)
    seconds, every, pattern = next(tick for tick in _TIME_TICKS if high - low <= most * tick[0])
    first, last = pd.to_datetime([round(low * 1e6), round(high * 1e6)], unit="us")
    times = pd.date_range(first.ceil(every if seconds < 86_400 else "D"), last, freq=every)
    return _numbers(times), list(times.strftime(pattern))
