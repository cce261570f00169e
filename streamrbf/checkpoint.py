"""Saving and loading models: one uncompressed zip of `model.json` and `.npy` arrays."""

import functools
import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from river import compose

import streamrbf
from streamrbf.saving.persistent import FORMAT, Persistent
from streamrbf.saving.plain import Arrays, decode, encode

MANIFEST = "model.json"
MAX_FILE_BYTES = 64 * 2**30
MAX_MANIFEST_BYTES = 2**30


class CheckpointError(ValueError):
    """A file is not a checkpoint that this streamrbf can open."""


def _public_class(name: str) -> type[Persistent] | None:
    kind = getattr(streamrbf, name) if name in streamrbf.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Persistent) else None


def _describe(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if isinstance(value, compose.Pipeline):
        return "pipeline", list(value.steps.items())
    if kind is _public_class(kind.__name__):
        return "model", (kind.__name__, value.__getstate__())
    raise TypeError(
        f"A checkpoint cannot hold a {kind.__name__}. It holds streamrbf's models and pipelines of "
        "them, with strings, numbers, times or tuples as names and labels. Use pickle for others."
    )


def _rebuild(tag: str, content: Any, rehearsal: bool = False) -> Any:
    if tag == "pipeline":
        from streamrbf.estimators.pipeline import Pipeline

        return Pipeline(*((str(name), _checked(step)) for name, step in content))
    kind = _public_class(content[0]) if tag == "model" else None
    if kind is None:
        raise ValueError(f"it holds something unknown, tagged {tag!r:.40}")
    return kind._rehearse(content[1]) if rehearsal else kind._opened(content[1])


def _checked(model: Any) -> Any:
    if not isinstance(model, Persistent | compose.Pipeline):
        raise TypeError(f"A {type(model).__name__} is not one of streamrbf's models: use pickle.")
    return model


def _write(file: IO[bytes], manifest: bytes, arrays: Arrays) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def save(model: Any, path: str | os.PathLike[str], notes: dict[str, Any] | None = None) -> None:
    """Write a model, or a pipeline of streamrbf's models, to a file.

    The file is replaced in one step: whatever happens, it is either the old or the new model. A
    model that `load` would refuse raises `CheckpointError`, and leaves the file as it was.
    `notes` is anything that JSON can hold, for `read_notes` to return.
    """
    arrays: Arrays = {}
    content = encode(_checked(model), "", arrays, _describe)
    manifest = json.dumps({"streamrbf_format": FORMAT, "content": content, "notes": notes}).encode()
    size = sum(array.nbytes for array in arrays.values())
    if len(manifest) > MAX_MANIFEST_BYTES or size > 0.99 * MAX_FILE_BYTES:
        raise CheckpointError("The model is too large to be loaded again. Split it.")
    try:
        content = json.loads(manifest)["content"]
        decode(content, dict(arrays), functools.partial(_rebuild, rehearsal=True))
    except Exception as error:
        raise CheckpointError(f"Not saving to {path}, as it would not load: {error}") from error
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is not a regular file.")
    draft = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            _write(file, manifest, arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _read(file: IO[bytes], size: int, only_notes: bool) -> Any:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        # Nothing is compressed, so that reading cannot take more memory than the file's size.
        compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if compressed or sum(member.file_size for member in members) > size:
            raise ValueError("its parts claim more bytes than the file has")
        if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"its {MANIFEST} is over {MAX_MANIFEST_BYTES:,} bytes")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["streamrbf_format"] > FORMAT:
            raise ValueError(
                f"it has format {manifest['streamrbf_format']}, and this streamrbf reads up to "
                f"format {FORMAT}. Upgrade streamrbf"
            )
        if only_notes:
            return dict(manifest.get("notes") or {})
        arrays = {}
        for member in members:
            if member.filename != MANIFEST:
                with archive.open(member) as stream:
                    name = member.filename.removesuffix(".npy")
                    arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
                    if stream.read(1):  # Reaching the end also verifies the checksum.
                        raise ValueError(f"{member.filename} is longer than its array")
    return _checked(decode(manifest["content"], arrays, _rebuild))


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run, and all of it is checked first."""
    return _open(path, only_notes=False)


def read_notes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the notes that a model was saved with."""
    return _open(path, only_notes=True)


def _open(path: str | os.PathLike[str], only_notes: bool) -> Any:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise CheckpointError(f"Cannot load {path}: it is over {MAX_FILE_BYTES >> 30} GB.")
        try:
            return _read(file, size, only_notes)
        except zipfile.BadZipFile as error:
            cause = "it is not a checkpoint, or it was cut short or altered"
            raise CheckpointError(f"Cannot load {path}: {cause} ({error}).") from error
        except Exception as error:  # A damaged file can fail any check, of any model.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise CheckpointError(f"Cannot load {path}: {cause}.") from error
