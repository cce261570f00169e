"""`streamrbf inspect`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from streamrbf.cli.messages import printable

_LISTED = 12
_NOTES = {
    "target": "Target",
    "running": "Runs while",
    "zone": "Time zone",
    "missing": "Given as missing",
    "codes": "Codes for no reading",
}
_FACTS = {
    "keys": "Sensors",
    "n_steps": "Steps passed",
    "n_ticks": "Rows observed",
    "n_labels": "Results learned",
    "n_samples": "Samples learned",
    "last_time": "Last time",
    "step": "Time step",
    "periods": "Cycles, in steps",
    "inputs": "Inputs",
    "features": "Features",
    "n_units": "Radial units",
}


def inspect(model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]) -> None:
    """Check a saved model, and say what it holds."""
    from streamrbf.checkpoint import load, read_notes

    loaded, notes = load(model), read_notes(model)
    lines = [f"{model}: {model.stat().st_size:,} bytes, whole and readable", *_describe(loaded)]
    lines += [f"{label}: {notes[name]!r}" for name, label in _NOTES.items() if notes.get(name)]
    print(printable("\n".join(lines)))


def _describe(model: Any) -> Iterator[str]:
    from inspect import signature

    from river.compose import Pipeline

    from streamrbf.cli.models import input_names

    yield type(model).__name__
    if isinstance(model, Pipeline):
        yield from (f"  {line}" for step in model.steps.values() for line in _describe(step))
        return
    facts = {}
    for name, label in _FACTS.items():
        with contextlib.suppress(AttributeError, ValueError):  # It has none, or none yet.
            facts[label] = getattr(model, name)
    if type(model).__name__ == "Fleet":
        facts["Inputs"] = input_names(model)
    for label, fact in facts.items():
        if fact is not None and not callable(fact):
            yield f"  {label}: {_shown(fact)}"
    yield "  Settings:"
    for name in signature(type(model)).parameters:
        yield f"    {name} = {' '.join(repr(getattr(model, name)).split())}"


def _shown(fact: Any) -> str:
    if not hasattr(fact, "__len__"):
        return f"{fact:,}" if isinstance(fact, int) else str(fact)
    items = [f"{one:g}" if isinstance(one, float) else repr(one) for one in list(fact)[:_LISTED]]
    more = f" and {len(fact) - _LISTED:,} more" if len(fact) > _LISTED else ""
    return ", ".join(items) + more or "none"
