"""A command's checkpoint: one writer at a time, and notes of what its model was taught from."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from streamrbf import checkpoint
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.columns import is_same_name

_NAMELESS = re.compile(r"value|y|column \d+", re.I)


@dataclass
class Saved:
    """`model` is what was loaded from `path`, or None. `notes` are saved along with the next."""

    path: Path | None
    destination: Path | None
    model: Any
    notes: dict[str, Any]

    def setting(self, name: str, given: Any) -> Any:
        """Return an option, or else what it was when the model was saved."""
        if given is not None:
            self.notes[name] = given
        return self.notes.get(name)

    def read_options(self, **given: Any) -> ReadOptions:
        """The zone and the codes for no reading hold for all of a model's input, so they last."""
        given |= {name: self.setting(name, given[name]) for name in ("zone", "missing")}
        given["codes"] = self.notes.setdefault("codes", {})
        return ReadOptions(**{name: value for name, value in given.items() if value is not None})

    def target(self, given: str | None) -> str:
        if not (name := given or self.notes.get("target")):
            raise ValueError(f"{self.path} does not say what it predicts. Give --target.")
        return name

    def check_target(self, found: str, names: Iterable[str] = ()) -> None:
        """Note the target, or refuse another one. `names` are all that it could have been."""
        known = self.notes.setdefault("target", found)
        nameless = _NAMELESS.fullmatch(known) or _NAMELESS.fullmatch(found)
        by_number = known.startswith("column ") and found.startswith("column ")
        if not is_same_name(known, found) and (known in names or by_number or not nameless):
            raise ValueError(
                f"{self.path} has learned {known!r}, not {found!r}. Give --target {known!r}, or "
                "start a new model in another file."
            )

    def save(self, model: Any) -> None:
        if self.destination:
            checkpoint.save(model, self.destination, self.notes)


def beside(path: Path, ending: str) -> Path:
    return path.resolve().with_name(f".{path.resolve().name[:100]}.{ending}")


@contextlib.contextmanager
def opened(
    load: Path | None, save: Path | None, *kinds: str, required: bool = True
) -> Iterator[Saved]:
    """Load a model of one of these kinds, and keep other writers from `save` meanwhile."""
    with contextlib.ExitStack() as stack:
        if save:
            try:
                stack.enter_context(filelock.FileLock(beside(save, "lock"), timeout=0))
            except filelock.Timeout:
                raise ValueError(
                    f"Another streamrbf is writing to {save}. Stop it, or use another file."
                ) from None
        if save and save != load and save.exists() and save.stat().st_size:
            try:
                checkpoint.read_notes(save)
            except checkpoint.CheckpointError:
                raise ValueError(
                    f"{save} exists and is not a checkpoint, so it is kept. Choose another name."
                ) from None
        if load is None or not (required or load.exists()):
            yield Saved(load, save, None, {})
            return
        model = checkpoint.load(load)
        if (kind := type(model).__name__) not in kinds:
            needed = ("an " if kinds[0].startswith("R") else "a ") + " or a ".join(kinds)
            raise ValueError(f"{load} holds a {kind}, and this command needs {needed}.")
        yield Saved(load, save, model, checkpoint.read_notes(load))
