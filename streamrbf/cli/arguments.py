"""The arguments that several commands share."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def _checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise typer.BadParameter("give a share between 0 and 1, such as 0.9.")
    return level


File = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV, text, JSON, Parquet or xlsx.")
]
Target = Annotated[
    str | None, option("COLUMN", "The column to predict: its name, a part or its number.")
]
Inputs = Annotated[list[str] | None, option("COLUMN...", "Columns that help to predict it.")]
Time = Annotated[str | None, option("COLUMN", "The time column, or 'none'. Found if not given.")]
Key = Annotated[str | None, option("COLUMN", "The column that names each row's sensor.")]
Horizon = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=10_000, help="How many steps to forecast.")
]
Period = Annotated[
    list[str] | None,
    option("LENGTH", "A cycle, in steps or as in 24h, or 'none'. Found if not given."),
]
Level = Annotated[
    float,
    typer.Option(metavar="SHARE", callback=_checked_level, help="What the intervals should hold."),
]
Load = Annotated[Path | None, option("MODEL", "Go on from a saved model.")]
Save = Annotated[Path | None, option("MODEL", "Save the model.")]
Report = Annotated[Path | None, option("OUT.html", "Write a page of charts.")]
Tags = Annotated[str | None, option("COLUMN", "In a long export, the column of tag names.")]
Step = Annotated[str | None, option("LENGTH", "How often a long export is sampled, as in 1min.")]
Running = Annotated[
    str | None, option("TAG", "The plant runs while this is not 0, or as in 'FI1>5'.")
]
Accept = Annotated[
    bool, typer.Option("--accept", help="A monitor takes the plant as it now is for healthy.")
]


_SPELLING = {
    "zone": Annotated[str | None, option("NAME", "The local time zone, such as Europe/Berlin.")],
    "missing": Annotated[list[str] | None, option("VALUE", "A value that means no reading.")],
    "day_first": Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ],
    "decimal": Annotated[str | None, option("SIGN", "The decimal sign, '.' or ','.")],
    "time_format": Annotated[
        str | None, option("FORMAT", "A strptime format, 'excel' or 'number'.")
    ],
    "sheet": Annotated[str | None, option("NAME", "A workbook's sheet.")],
    "encoding": Annotated[str | None, option("NAME", "The text's encoding, such as cp1251.")],
}


def with_spelling(command: Any) -> Callable[..., None]:
    """Declare the options that say how input is spelled. The command takes them as `**spelling`."""
    *own, _ = inspect.signature(command).parameters.values()
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _SPELLING.items()
        if name != "sheet" or "file" in command.__annotations__
    ]
    command.__signature__ = inspect.Signature(own + more)
    return command


def all_inputs(inputs: list[str] | None, more: list[str]) -> list[str] | None:
    """Let `--inputs a b` mean what `--inputs a --inputs b` does."""
    if more and not inputs:
        raise typer.BadParameter(
            f"{more[0]!r} belongs to no option. Give one FILE, and quote names that have spaces."
        )
    return inputs and [*inputs, *more]


def check_output(option: str, path: Path | None, *others: Path | None) -> None:
    """Refuse, before the work, a path that cannot be written or that is one of the other files."""
    if path is None:
        return
    target = path.resolve()
    if any(other and other.resolve() == target for other in others):
        raise ValueError(
            f"{option} {path} would overwrite another of its files. Choose a new name."
        )
    if target.is_dir() or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ValueError(f"{option} {path}: name a file in a folder that exists and is writable.")


def check_files(
    file: Path, load: Path | None, save: Path | None, report: Path | None, *more: Path | None
) -> None:
    check_output("--save", save, file, *more)
    check_output("--report", report, file, load, save, *more)


def check_target(target: str | None, load: Path | None) -> None:
    if target is None and load is None:
        raise typer.BadParameter("name the column to predict with --target.")
