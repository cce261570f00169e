"""What a user can say about a file, and the error that asks them to say more."""

import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, field


class InputError(ValueError):
    """A user's mistake. The message names the cause and the fix, and needs no traceback."""


class NoRows(InputError):
    """A file has at most its names."""


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line option of the same name, which `arguments.py` describes.

    `codes` is none: it has the codes for no reading that were found in each column. Readers add
    to it.
    """

    target: str = ""
    inputs: Sequence[str] = ()
    time: str | None = None
    key: str | None = None
    missing: Sequence[str] = ()
    day_first: bool | None = None
    decimal: str | None = None
    time_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    zone: str | None = None
    codes: dict[str, list[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8 or cp1252."
            ) from None
        try:
            zoneinfo.ZoneInfo(self.zone or "UTC")
        except (KeyError, ValueError, OSError) as error:
            raise InputError(
                f"--zone {self.zone!r} is unknown. Give a name such as Europe/Berlin or UTC."
            ) from error
