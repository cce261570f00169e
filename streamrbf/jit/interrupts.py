"""Compiled code cannot be interrupted, so long work goes in slices."""

import signal
import threading
import time
from collections.abc import Callable
from typing import Any

SLICE_SECONDS = 0.03


def in_slices(work: Callable[[slice], object], length: int, size: int = 32) -> None:
    """Call `work` on slices that cover the length. Ctrl-C takes effect between two of them."""
    if length <= size:
        work(slice(0, length))
        return
    held: list[Any] = []
    handler: Any = signal.getsignal(signal.SIGINT)
    holding = callable(handler) and threading.current_thread() is threading.main_thread()
    if holding:
        signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        start = 0
        while start < length:
            began, rows = time.perf_counter(), slice(start, min(start + size, length))
            work(rows)
            while held:
                handler(*held.pop())
            quick = time.perf_counter() - began < SLICE_SECONDS
            start, size = rows.stop, 4 * size if quick else size // 2 + 1
    finally:
        if holding:
            signal.signal(signal.SIGINT, handler)
