"""A memory pool for the members that have the same inputs, and so blocks of the same layout."""

import contextlib
import ctypes
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamrbf.forecasting.state import Forecaster
from streamrbf.forecasting.stream import Stream
from streamrbf.jit.record import Fields, aligned_zeros
from streamrbf.jit.vector import Array

MOST_SPARE_BYTES = 2**28
USABLE = 0.9  # Of the machine's memory.
SAVABLE = 0.35  # Saving takes a copy.
BESIDES = 500e6  # Bytes of Python and the libraries.


def memory_limit(root: Path = Path("/")) -> float:
    """Return the bytes that the machine has, or that the process's control groups allow."""
    limits = [math.inf]  # Windows has neither source, and refuses the allocation itself.
    with contextlib.suppress(AttributeError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):  # Version 2, or version 1.
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                # A container sees its own group as the top one.
                for folder in (own := Path(group.lstrip("/")), *own.parents):
                    with contextlib.suppress(OSError, ValueError):
                        file = root / "sys/fs/cgroup" / controllers / folder / name
                        limits.append(int(file.read_text()))
    return min(limits)


def check_memory(members: int, needed: int) -> None:
    if needed > USABLE * (limit := memory_limit()):
        raise MemoryError(
            f"A fleet of {members:,} members needs {needed / 1e9:,.1f} GB, and this machine has "
            f"{limit / 1e9:,.1f} GB in all. Drop keys, lower the model's history, max_units or "
            "knots, or spread the keys over machines with streamrbf.spark."
        )


class Pool:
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

    def across(self, slab: Array, leaf: Array) -> Array:
        """Return a view of one field in every row of a slab, given its view in the template."""
        if not leaf.size:
            return np.empty((len(slab), *leaf.shape), leaf.dtype)
        offset = leaf.ctypes.data - self.stream.state.block.ctypes.data
        shape, strides = (len(slab), *leaf.shape), (self.block_bytes, *leaf.strides)
        return np.ndarray(shape, leaf.dtype, slab, offset, strides)

    def holds(self, addresses: Array) -> Array:
        """Return which of the addresses are this pool's."""
        starts = np.array([slab.ctypes.data for slab in self.slabs])
        edges = np.sort([*starts, *(starts + [slab.nbytes for slab in self.slabs])])
        return np.searchsorted(edges, addresses, side="right") % 2 == 1


@dataclass
class Stack:
    """Members of one pool, saved as one record whose fields each have a row a member."""

    pool: Pool
    addresses: Array

    def export(self) -> tuple[Fields, Fields]:
        pool, fields, places = self.pool, {}, []
        for slab in pool.slabs:
            rows = (self.addresses - slab.ctypes.data) // pool.block_bytes
            inside = np.flatnonzero((rows >= 0) & (rows < len(slab)))
            places.append((slab, inside, rows[inside]))
        for name, _, _, leaf in pool.stream.state.leaves():
            fields[name] = np.empty((len(self.addresses), *leaf.shape), leaf.dtype)
            for slab, inside, rows in places:
                fields[name][inside] = pool.across(slab, leaf)[rows]
        return {name: fields.pop(path) for name, path in Forecaster.owned.items()}, fields

    def restore(self, owned: Fields, working: Fields | None) -> None:
        """Fill members that are the whole of the pool's first slab, and check every field."""
        pool, count, probe = self.pool, len(self.addresses), self.pool.stream.layout.start()
        fields = {path: owned[name] for name, path in Forecaster.owned.items()} | (working or {})
        for name, stack in fields.items():
            if not isinstance(stack, np.ndarray) or stack.shape[:1] != (count,):
                raise ValueError(f"The saved {name} does not have a row for each of {count} keys.")
        # Every member is within a field's limits if its lowest and highest values are.
        gaps = {name for name, part, _, _ in probe.leaves() if part.gaps}
        for strict, lenient in ((np.minimum, np.fmin), (np.maximum, np.fmax)):
            extremes = {n: (lenient if n in gaps else strict).reduce(s) for n, s in fields.items()}
            own = {name: extremes.pop(path) for name, path in Forecaster.owned.items()}
            probe.restore(own, None if working is None else extremes)
        for name, _, _, leaf in pool.stream.state.leaves():
            if name in fields:
                common: Any = (..., *map(slice, np.minimum(leaf.shape, fields[name].shape[1:])))
                pool.across(pool.slabs[0], leaf)[common] = fields[name][common]
