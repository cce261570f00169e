"""The memory of the members that have the same inputs, and so blocks of the same layout."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from streamrbf.core.forecasting.members import member_at
from streamrbf.core.forecasting.state import Forecaster
from streamrbf.core.record import aligned_zeros
from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster_layout import check_restored
from streamrbf.estimators.forecaster_stream import Stream

MOST_SPARE_BYTES = 2**28
USABLE = 0.9  # Of the machine's memory.


def memory_limit() -> float:
    """Return the bytes that the machine, or its container, has."""
    limit = math.inf  # Windows has neither source, and refuses the allocation itself.
    with contextlib.suppress(AttributeError):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_memory(members: int, needed: int) -> None:
    if needed > USABLE * (limit := memory_limit()):
        raise MemoryError(
            f"A fleet of {members:,} members needs {needed / 1e9:,.1f} GB, and this machine has "
            f"{limit / 1e9:,.1f} GB in all. Drop keys, lower the model's history, max_units or "
            "knots, or spread the keys over machines with streamrbf.spark."
        )


class Cohort:
    """Slabs with a block in each row. A block never moves: growing adds a slab."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream  # Its state is what a new member starts from.
        self.block_bytes = stream.state.block.nbytes
        self.slabs: list[Array] = []
        self.free: list[int] = []
        self.size = 0

    def reserve(self, count: int) -> None:
        if (lacking := count - len(self.free)) > 0:
            rows = max(lacking, min(self.size, MOST_SPARE_BYTES // self.block_bytes))
            self.slabs.append(aligned_zeros(rows, self.block_bytes // 8))
            start = self.slabs[-1].ctypes.data
            self.free[:0] = range(start, start + rows * self.block_bytes, self.block_bytes)[::-1]

    def add(self, state: Forecaster) -> int:
        """Copy a forecaster into a reserved block, and return its address."""
        address = self.free.pop()
        ctypes.memmove(address, state.block.ctypes.data, self.block_bytes)
        self.size += 1
        return address

    def remove(self, address: int) -> None:
        self.free.append(address)
        self.size -= 1
        if not self.size:
            self.slabs, self.free = [], []

    def _across(self, slab: Array, leaf: Array) -> Array:
        """Return a view of one field in every row of a slab, given its view in the template."""
        if not leaf.size:
            return np.empty((len(slab), *leaf.shape), leaf.dtype)
        offset = leaf.ctypes.data - self.stream.state.block.ctypes.data
        shape, strides = (len(slab), *leaf.shape), (self.block_bytes, *leaf.strides)
        return np.ndarray(shape, leaf.dtype, slab, offset, strides)

    def _rows(self, addresses: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each slab, which of the addresses are in it, and their rows."""
        for slab in self.slabs:
            rows = (addresses - slab.ctypes.data) // self.block_bytes
            inside = np.flatnonzero((rows >= 0) & (rows < len(slab)))
            yield slab, inside, rows[inside]

    def holds(self, addresses: Array) -> Array:
        """Return which of the addresses are this cohort's."""
        starts = np.array([slab.ctypes.data for slab in self.slabs])
        edges = np.sort([*starts, *(starts + [slab.nbytes for slab in self.slabs])])
        return np.searchsorted(edges, addresses, side="right") % 2 == 1

    def export(self, addresses: Array) -> dict[str, Array]:
        """Return each saved field of these members, stacked."""
        places, fields = list(self._rows(addresses)), {}
        for name, _, _, leaf in self.stream.state.leaves(self.stream.layout.sizes):
            fields[name] = np.empty((len(addresses), *leaf.shape), leaf.dtype)
            for slab, inside, rows in places:
                fields[name][inside] = self._across(slab, leaf)[rows]
        return fields

    def restore(self, count: int, fields: Mapping[str, Any]) -> list[int]:
        """Fill an empty cohort from an export, checked, and return the members' addresses."""
        layout = self.stream.layout
        leaves = list(self.stream.state.leaves(layout.sizes))
        for name, stack in fields.items():
            if not isinstance(stack, np.ndarray) or stack.shape[:1] != (count,):
                raise ValueError(f"The saved {name} does not have a row for each of {count} keys.")
        # Every member is within a field's limits if its lowest and highest values are.
        gaps, probe = {name for name, part, _, _ in leaves if part.gaps}, layout.start()
        for strict, lenient in ((np.minimum, np.fmin), (np.maximum, np.fmax)):
            extremes = {n: (lenient if n in gaps else strict).reduce(s) for n, s in fields.items()}
            probe.restore(layout.sizes, extremes)
        self.reserve(count)
        addresses = [self.add(probe) for _ in range(count)]
        for name, _, _, leaf in leaves:
            self._across(self.slabs[0], leaf)[:] = fields[name]
        for address in addresses:
            check_restored(member_at(address))
        return addresses
