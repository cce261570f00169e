"""What a user can say about a file, and the error that asks them to say more."""

import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any


class InputError(ValueError):
    """A user's mistake. The message names the cause and the fix, and needs no traceback."""


class NoRows(InputError):
    """A file has at most its names."""


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name, as the messages spell it.

    A column is given by its name in any letter case, an unambiguous part of it, or its number
    from 1.

    Parameters
    ----------
    target
        The column to predict.
    inputs
        Other columns to read. `None` takes every other column of readings, but no row counter.
    time
        The time column, found by itself when not given. `"none"` keeps the file's row order.
    key
        The column that names each row's sensor, in a file that holds several.
    missing
        Further values that mean "no reading", such as `"-200"`. The usual codes are taken so
        anyway where they stand out, unless `"none"` is given.
    day_first
        `--day-first` or `--month-first`, for dates that the log's steady step does not settle.
    decimal
        The decimal sign, `"."` or `","`, for numbers such as 1,234 that nothing else settles.
    time_format
        A `strptime` format, `"excel"` for a spreadsheet's day numbers, or `"number"`.
    sheet
        A workbook's sheet. The default is the first one that has the target.
    encoding
        A text file's encoding, such as `"cp1251"`, if its names come out garbled.
    zone
        The local time zone, such as `"Europe/Berlin"`. Times without an offset are taken to be in
        it, and others are converted to it.
    """

    target: str
    inputs: Sequence[str] | None = ()
    time: str | None = None
    key: str | None = None
    missing: Sequence[str] = ()
    day_first: bool | None = None
    decimal: str | None = None
    time_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    zone: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], **rest: Any) -> "ReadOptions":
        """Take the options from a command's arguments."""
        own: dict[str, Any] = {
            field.name: given[field.name] for field in fields(cls) if field.name in given
        }
        own |= {"target": "", "missing": given["missing"] or (), **rest}
        return cls(**own)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8 or cp1252."
            ) from error
        try:
            zoneinfo.ZoneInfo(self.zone or "UTC")
        except (KeyError, ValueError, OSError) as error:
            raise InputError(
                f"--zone {self.zone!r} is unknown. Give a name such as Europe/Berlin or UTC."
            ) from error
