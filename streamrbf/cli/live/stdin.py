"""Lines from standard input."""

import codecs
import io
import os
import queue
import sys
import threading
from collections.abc import Iterator

from streamrbf.cli.live.records import MAX_LINE
from streamrbf.cli.messages import POLL_SECONDS, stopping

_CHUNK_BYTES = 1 << 16


def arrivals(encoding: str) -> Iterator[list[str]]:
    """Yield the whole lines that have come, and no lines now and then while stdin is silent."""
    chunks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=2)
    threading.Thread(target=_pump, args=(sys.stdin.fileno(), chunks), daemon=True).start()
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    unfinished = ""
    while not (stopping.is_set() and chunks.empty()):
        try:
            chunk = chunks.get(timeout=POLL_SECONDS)
        except queue.Empty:
            yield []
            continue
        if isinstance(chunk, OSError):
            raise chunk
        *lines, unfinished = (unfinished + decoder.decode(chunk, not chunk)).split("\n")
        unfinished = unfinished[: MAX_LINE + 1]  # Enough to show that it is too long.
        if not chunk:
            # A writer that was stopped along with us may have left half a number.
            yield lines if stopping.is_set() else [*lines, unfinished]
            return
        yield lines


def _pump(descriptor: int, chunks: queue.Queue[bytes | OSError]) -> None:
    try:
        while not stopping.is_set():
            chunks.put(chunk := os.read(descriptor, _CHUNK_BYTES))
            if not chunk:
                return
    except OSError as error:
        chunks.put(error)
