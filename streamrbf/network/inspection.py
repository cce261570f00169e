"""Reading a network in its users' own units."""

from __future__ import annotations

import html
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.network.reading import input_value
from streamrbf.network.state import LARGEST, TREND_LINEAR, Net

if TYPE_CHECKING:
    import pandas as pd


def unit_geometry(net: Net) -> tuple[Array, Array]:
    """Return centers and widths, a row for each unit, with r² = Σ ((x - center) / width)²."""
    model, d = net.model, net.n_inputs
    layer, m = model.layer, model.layer.n_units
    mean, scale = model.inputs.mean[:d], model.inputs.scale[:d]
    precision = layer.sharpness[:m, None] * layer.relevance[:d]
    if len(layer.shape):
        precision = precision * layer.shape[:, :m].T
    with np.errstate(divide="ignore", invalid="ignore"):
        widths = np.where(precision > 0, scale / np.sqrt(precision), np.inf)
    return mean + layer.centers[:, :m].T * scale, widths


def raw_weights(net: Net) -> tuple[Array, Array, Array]:
    """Return the intercepts, the inputs' slopes and the units' weights, a row for each output."""
    model, d, outputs = net.model, net.n_inputs, net.n_outputs
    weights = model.weights * model.targets.scale[:outputs, None]
    slopes = weights[:, :d] * model.inputs.inverse[:d] * (net.rules.trend == TREND_LINEAR)
    intercepts = model.targets.mean[:outputs] + weights[:, d] - slopes @ model.inputs.mean[:d]
    return intercepts, slopes, weights[:, d + 1 : d + 1 + model.layer.n_units]


def unit_table(net: Net, inputs: Sequence[Hashable], outputs: Sequence[Hashable]) -> pd.DataFrame:
    import pandas as pd

    columns = [*outputs, *(f"{part} {name}" for part in ("center", "width") for name in inputs)]
    values = np.hstack([raw_weights(net)[2].T, *unit_geometry(net)])
    return pd.DataFrame(values, columns=columns).rename_axis("unit")


def unfamiliarity(net: Net) -> float:
    """Return how far the loaded inputs are from the nearest remembered row."""
    d = net.n_inputs
    memory, scaling = net.memory, net.model.inputs
    values = np.array([input_value(net, i) for i in range(d)])
    rows = memory.inputs[: memory.filled, :d]
    if not len(rows):
        return np.inf
    known = ~np.isnan(values)
    offsets = np.nan_to_num(rows[:, known], nan=scaling.mean[:d][known]) - values[known]
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        # Any change of an input that never varied is infinitely far.
        steps = np.where(offsets == 0, 0.0, offsets / scaling.scale[:d][known])
        return float(np.hypot.reduce(steps, axis=1, initial=0.0).min() / max(known.sum(), 1) ** 0.5)


def explain(net: Net, names: Sequence[Hashable], decimals: int, most_units: int = 5) -> str:
    """Return the parts of the first output of the prediction just made, as a table."""
    from river.utils.pretty import print_table

    d = net.n_inputs
    now, model, m = net.now, net.model, net.model.layer.n_units
    _, slopes, unit_weights = raw_weights(net)
    scale = model.targets.scale[0]
    parts = model.weights[0, : d + 1 + m] * now.terms[: d + 1 + m] * scale
    rows: list[tuple[Any, ...]] = [("typical target", None, None, model.targets.mean[0] + parts[d])]
    for i, name in enumerate(names):
        guessed = bool(now.n_unknown and now.unknown[i])
        value = (
            model.inputs.mean[i] + now.z[i] * model.inputs.scale[i] if guessed else net.inputs[i]
        )
        label = f"{name} (guessed)" if guessed else str(name)
        rows.append((label, value if abs(value) <= LARGEST else 0.0, slopes[0, i], parts[i]))
    order = np.argsort(-np.abs(parts[d + 1 :]))
    for unit in order[:most_units]:
        rows.append(
            (f"unit {unit}", now.terms[d + 1 + unit], unit_weights[0, unit], parts[d + 1 + unit])
        )
    if m > most_units:
        rows.append(
            (f"{m - most_units} other units", None, None, parts[d + 1 + order[most_units:]].sum())
        )
    rows.append(("tracking", None, None, (now.blended[0] - now.output[0]) * scale))
    rows.append(("prediction", None, None, net.prediction[0]))
    labels, *numbers = zip(*rows, strict=True)
    cells = [["" if v is None else f"{v:,.{decimals}f}" for v in column] for column in numbers]
    return print_table(["Part", "Value", "Weight", "Contribution"], [list(labels), *cells])


def summary(net: Net, title: str, names: Sequence[Hashable], counts: dict[str, int]) -> str:
    """Return what a network has learned, as a small HTML table."""
    d, n, layer = net.n_inputs, net.n_outputs, net.model.layer
    facts = {"Samples": ", ".join(f"{count:,} {status}" for status, count in counts.items())}
    if net.seen:
        # An input matters by its slope on the line, and by its share of what the units add.
        curve = (net.spread.line_level[:n] - net.model.level[:n]).clip(0.0).sum()
        effect = (net.spread.line[:, :d] ** 2 / net.diagonal[:d]).sum(axis=0)
        effect += curve * layer.relevance[:d] / (layer.relevance.sum() or 1.0)
        facts["Inputs, by effect"] = ", ".join(str(names[i]) for i in np.argsort(-effect)[:8])
        facts["Radial units"] = f"{layer.n_units} of at most {net.rules.max_units}"
    if net.seen and not net.rules.classes:
        errors = np.sqrt(net.spread.recent[:n]) * net.model.targets.scale[:n]
        facts["Recent error"] = ", ".join(f"{error:.3g}" for error in errors[:8])
    rows = (
        f"<tr><th>{name}</th><td>{html.escape(fact or 'none')}</td></tr>"
        for name, fact in facts.items()
    )
    return f"<table><caption>{html.escape(title)}</caption>{''.join(rows)}</table>"
