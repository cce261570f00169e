"""Compiled code on disk. A stale, cut or altered file fails its checksum, and is rebuilt."""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

SHARED = ("streamrbf.jit", "streamrbf.signals", "streamrbf.network")


@functools.cache
def _digest(package: str) -> bytes:
    """Hash a package's modules, which may be in a zip."""
    files = sorted(resources.files(package).iterdir(), key=lambda file: file.name)
    code = (file.read_bytes() for file in files if file.name.endswith((".py", ".pyc")))
    return hashlib.sha256(b"".join(code)).digest()


class CheckedFiles:
    """Stands in for Numba's index and data files, which miss a change to a callee's source."""

    def __init__(self, stem: Path, package: str) -> None:
        sources = b"".join(map(_digest, (*SHARED, package)))  # All that a kernel may call.
        self.stem = stem
        self.stamp = sources + f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode()

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature_and_processor = repr(key[:2]).encode()
        return Path(f"{self.stem}.{hashlib.sha256(signature_and_processor).hexdigest()[:16]}.nbc")

    def _sealed(self, code: bytes) -> bytes:
        return hashlib.sha256(self.stamp + code).digest() + code

    def load(self, key: tuple[Any, ...]) -> Any:
        with contextlib.suppress(OSError):
            content = self._path(key).read_bytes()
            if content == self._sealed(content[32:]):
                return pickle.loads(content[32:])
        logging.getLogger("streamrbf.compiling").info("Compiling %s", self.stem.name)
        return None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        draft = Path(f"{self._path(key)}.{os.getpid()}")
        with contextlib.suppress(OSError):  # On a full disk, the next start compiles again.
            draft.write_bytes(self._sealed(dumps(compiled)))
            draft.replace(self._path(key))
