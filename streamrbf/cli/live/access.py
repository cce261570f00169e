"""What it takes to be let in by a broker or a server."""

import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import SplitResult, urlsplit


@dataclass(frozen=True)
class Access:
    url: SplitResult
    username: str | None
    password: str | None
    trusted: Path | None
    certificate: Path | None
    private_key: Path | None
    key_password: str | None

    @classmethod
    def of(cls, protocol: str, schemes: tuple[str, ...], given: Mapping[str, Any]) -> "Access":
        option, prefix, url = f"--{protocol}", f"STREAMRBF_{protocol.upper()}_", given[protocol]
        parts = urlsplit(url)
        if "@" in url:  # Other users of a machine can read a command's arguments.
            raise ValueError(
                f"Put the user in {prefix}USERNAME and the password in {prefix}PASSWORD, not in "
                f"{option}."
            )
        if parts.scheme not in schemes or not parts.hostname:
            raise ValueError(f"{option} takes an address such as {schemes[0]}://HOST:PORT.")
        files = [given[f"{protocol}_{name}"] for name in ("trust", "cert", "key")]
        trusted, certificate, private_key = files
        for file in filter(None, files):
            file.open("rb").close()
        if bool(certificate) != bool(private_key):
            raise ValueError(f"Give {option}-cert and {option}-key together.")
        username, password, key_password = (
            os.environ.get(prefix + name) for name in ("USERNAME", "PASSWORD", "KEY_PASSWORD")
        )
        return cls(parts, username, password, trusted, certificate, private_key, key_password)


def part_for(protocol: str) -> ModuleType:
    try:
        return importlib.import_module(f"streamrbf.cli.live.{protocol}")
    except ImportError as error:
        raise ValueError(
            f'--{protocol} needs the "{protocol}" extra. In your clone of streamrbf, run: '
            f'pip install ".[{protocol}]"'
        ) from error
