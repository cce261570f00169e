"""Named fields in one flat block of memory, read the same way from Python and from kernels.

A kernel receives a record as one pointer: no unpacking and no reference counts. The block starts
with a header that holds each scalar, and each array's offset and shape. Offsets are relative, so a
copy of the block is a copy of the record.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast

import numpy as np

from streamrbf.jit.vector import LANES, Array

Sizes = Mapping[str, int]
Fields = dict[str, Any]
SPARE_AXES = ("slots", "terms", "features")  # Room to grow, which may differ between revisions.


class OtherRevision(Exception):
    """Saved working state does not fit today's kernels."""


def pad(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line, where vector loads are fastest."""
    size = math.prod(shape)
    raw = np.zeros(size + LANES)
    start = -raw.ctypes.data // 8 % LANES
    return raw[start : start + size].reshape(shape)


@dataclass
class Field:
    """One named part of a record. `slot` is its place in the header."""

    kind: Any
    saved: bool = True
    axes: tuple[str, ...] = ()
    most: str | None = None
    gaps: bool = False
    fixed: bool = False
    renamed: dict[str, str] = field(default_factory=dict)
    slot: int = 0

    def __get__(self, record: Record | None, owner: type) -> Any:
        if record is None:
            return self
        if self.kind is float:
            return record.block.item(self.slot)
        if self.kind is int:
            return record.header.item(self.slot)
        offset, *shape = record.header[self.slot : self.slot + 1 + len(self.axes)].tolist()
        if self.kind is Array:
            return record.block[offset : offset + math.prod(shape)].reshape(shape)
        return self.kind(record.block[offset:], record + 8 * offset)

    def __set__(self, record: Record, value: float) -> None:
        {float: record.block, int: record.header}[self.kind][self.slot] = value

    def inner(self, sizes: Sizes) -> Sizes:
        return {**sizes, **{name: sizes[source] for name, source in self.renamed.items()}}

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes[axis] for axis in self.axes)

    def padded_shape(self, sizes: Sizes) -> tuple[int, ...]:
        *leading, last = self.shape(sizes)
        return (*leading, pad(last))


def setting(kind: type = int) -> Any:
    """Declare a number that Python sets and kernels only read. It is not saved."""
    return Field(kind, saved=False, fixed=True)


def real(*, saved: bool = True) -> Any:
    return Field(float, saved)


def count(*, most: str | None = None, saved: bool = True) -> Any:
    """Declare a whole number from 0. If it indexes an array, name the size that it cannot pass."""
    return Field(int, saved, most=most)


def array(*axes: str, saved: bool = True, gaps: bool = False) -> Any:
    """Declare floats, with axes named after sizes. The last axis is padded with zeros.

    Saved values are finite, unless `gaps` allows NaN.
    """
    return Field(Array, saved, axes, gaps=gaps)


def nested(kind: type[Record], *, saved: bool = True, **renamed: str) -> Any:
    """Declare a record within a record. `columns="inputs"` gives its size `columns` a value."""
    return Field(kind, saved, renamed=renamed)


class Record(int):
    """A view of a block, declared by its fields. Its value is the address that kernels receive.

    `owned` lists the fields that are the user's, under the names that they keep in every release.
    The other saved fields are working state.
    """

    owned: ClassVar[Mapping[str, str]] = {}
    sizes: Sizes  # Known only to a record that was allocated.
    fields: ClassVar[dict[str, Field]]
    header_length: ClassVar[int]
    block: Array
    header: Array

    def __init_subclass__(cls) -> None:
        cls.fields = {name: f for name, f in vars(cls).items() if isinstance(f, Field)}
        slot = 1  # Slot 0 holds the block's length.
        for part in cls.fields.values():
            part.slot = slot
            slot += 1 + len(part.axes)
        cls.header_length = pad(slot)

    def __new__(cls, block: Array, address: int = 0) -> Self:
        record = super().__new__(cls, address or block.ctypes.data)
        record.header = block[: cls.header_length].view(np.int64)
        record.block = block[: record.header.item(0)]
        return record

    def __reduce__(self) -> Any:
        raise TypeError("A record is an address. Copy its block, or save what export() returns.")

    @classmethod
    def _layout(cls, sizes: Sizes) -> dict[int, int]:
        return _lay_out(cast(Any, cls), tuple(sizes.items()))

    @classmethod
    def length(cls, sizes: Sizes) -> int:
        """Return how many floats the block takes."""
        return cls._layout(sizes)[0]

    @classmethod
    def allocate(cls, sizes: Sizes) -> Self:
        """Return a record of zeros."""
        header = cls._layout(sizes)
        block = aligned_zeros(header[0])
        block.view(np.int64)[list(header)] = list(header.values())
        record = cls(block)
        record.sizes = sizes
        return record

    def copy(self) -> Self:
        twin = self.allocate(self.sizes)
        twin.block[:] = self.block
        return twin

    def leaves(self, sizes: Sizes | None = None) -> Iterator[tuple[str, Field, Sizes, Array]]:
        """Yield each saved scalar and array: its dotted name, field, sizes and unpadded view."""
        block, whole = self.block, self.block.view(np.int64)
        places = _places(cast(Any, type(self)), tuple((sizes or self.sizes).items()))
        for name, part, own_sizes, place, shape, crop in places:
            source = whole if part.kind is int else block
            yield name, part, own_sizes, source[place].reshape(shape)[crop]

    def export(self) -> tuple[Fields, Fields]:
        """Return the user's fields and the working state, by name and free of the layout."""
        fields = {
            name: view.copy() if view.ndim else view.item() for name, *_, view in self.leaves()
        }
        return {name: fields.pop(path) for name, path in self.owned.items()}, fields

    def restore(self, owned: Fields, working: Fields | None) -> None:
        """Fill the record from an export. Kernels check no bounds, so this checks them all."""
        leaves: Fields = {name: rest for name, *rest in self.leaves()}
        for name, path in self.owned.items():
            _put(name, owned[name], *leaves.pop(path))
        if working is not None:
            shapes = {name: np.shape(value) for name, value in working.items()}
            if shapes != {name: leaf[-1].shape for name, leaf in leaves.items()}:
                raise OtherRevision
            for name, leaf in leaves.items():
                _put(name, working[name], *leaf)


def _put(name: str, saved: Any, *leaf: Any) -> None:
    (part, sizes, view), value = leaf, np.asarray(saved)
    if value.ndim == view.ndim and view.ndim and part.axes[-1] in SPARE_AXES:
        common = min(value.shape[-1], view.shape[-1])
        value, view = value[..., :common], view[..., :common]
    if value.shape != view.shape or value.dtype != view.dtype:
        raise ValueError(f"The saved {name} is not {view.dtype} of shape {view.shape}.")
    if part.kind is int and not 0 <= value <= (sizes[part.most] if part.most else 2**62):
        raise ValueError(f"The saved {name} is out of range: {value}.")
    if np.isinf(value).any() or (np.isnan(value).any() and not part.gaps):
        raise ValueError(f"The saved {name} is not finite.")
    view[...] = value


@functools.lru_cache(maxsize=256)
def _lay_out(kind: type[Record], named_sizes: tuple[tuple[str, int], ...]) -> dict[int, int]:
    """Return the offsets, shapes and lengths in a record's headers, by their place in the block."""
    sizes, header, offset = dict(named_sizes), {}, kind.header_length
    for part in kind.fields.values():
        if part.kind in (float, int):
            continue
        header[part.slot] = offset
        if part.kind is Array:
            shape = part.padded_shape(sizes)
            header.update(enumerate(shape, part.slot + 1))
            offset += math.prod(shape)
        else:
            inner = part.kind._layout(part.inner(sizes))
            header.update({offset + place: value for place, value in inner.items()})
            offset += inner[0]
    return header | {0: offset}


@functools.lru_cache(maxsize=256)
def _places(kind: type[Record], named_sizes: tuple[tuple[str, int], ...]) -> list[tuple[Any, ...]]:
    """Return each leaf's name, field and sizes, its slice of the block, padded shape and crop."""
    sizes, header = dict(named_sizes), _lay_out(cast(Any, kind), named_sizes)
    places: list[tuple[Any, ...]] = []
    for name, part in kind.fields.items():
        start = header.get(part.slot, part.slot)  # A scalar lies in the header itself.
        if part.saved and part.kind in (float, int, Array):
            shape = part.padded_shape(sizes) if part.axes else ()
            crop = (*map(slice, part.shape(sizes)), ...)
            places.append((name, part, sizes, slice(start, start + math.prod(shape)), shape, crop))
        elif part.saved:
            for inner, leaf, own, at, *rest in _places(part.kind, tuple(part.inner(sizes).items())):
                moved = slice(start + at.start, start + at.stop)
                places.append((f"{name}.{inner}", leaf, own, moved, *rest))
    return places
