"""Sharing rows between threads."""

import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streamrbf.jit.vector import Array

ROWS_PER_THREAD = 1000  # Fewer do not repay starting a thread.
PARTS_PER_THREAD = 8  # So that a thread which meets refits leaves its other rows to the rest.


def share(work: Callable[[int, int], None], threads: int, runs: Array) -> None:
    """Call `work` with starts and stops that cover sorted `runs`, whose equal values stay together.

    No thread outlives the call, so a process may fork at any other time.
    """
    length = len(runs)
    threads = max(min(threads, length // ROWS_PER_THREAD), 1)
    if threads == 1:
        return work(0, length)
    n_parts = threads * PARTS_PER_THREAD
    starts = np.searchsorted(runs, runs[np.arange(n_parts) * length // n_parts])
    parts = deque(itertools.pairwise([*starts.tolist(), length]))

    def drain() -> None:
        while True:
            try:
                part = parts.popleft()
            except IndexError:
                return
            work(*part)

    with ThreadPoolExecutor(threads) as pool:
        try:
            helpers = [pool.submit(drain) for _ in range(threads - 1)]
            drain()
        finally:
            parts.clear()
    for helper in helpers:
        helper.result()
