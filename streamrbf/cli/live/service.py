"""Keep a stream going: take what has arrived, answer it, save, and stop when told to."""

import codecs
import contextlib
import io
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from streamrbf import save
from streamrbf.cli.live.answers import Answerer
from streamrbf.cli.live.lines import MAX_LINE, LineReader
from streamrbf.cli.messages import count, say

_CHUNK_BYTES = 1 << 16
_POLL_SECONDS = 0.1
_STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


def serve(
    reader: LineReader, answerer: Answerer, checkpoint: Path, save_every: float, encoding: str
) -> None:
    """Lines that arrive together are learned in one compiled call, and none waits for another."""
    saved_at, saved_count = time.monotonic(), 0
    with _stop_request() as stop:
        say(f"{'Resuming from' if checkpoint.exists() else 'Starting a model in'} {checkpoint}.")
        try:
            for lines in _arrivals(stop, encoding):
                if batch := reader.read(lines):
                    sys.stdout.writelines(answerer.answer(batch))
                sys.stdout.flush()
                if answerer.learned > saved_count and time.monotonic() - saved_at >= save_every:
                    try:
                        save(answerer.model, checkpoint)
                        saved_count = answerer.learned
                    except OSError as error:  # A full disk may clear, and the model is still good.
                        say(f"Cannot save to {checkpoint}: {error.strerror}. Will try again.")
                    saved_at = time.monotonic()
        finally:
            if answerer.learned > saved_count:
                save(answerer.model, checkpoint)
    if reader.fields is None and (reader.skipped or len(reader.headers) > 1):
        raise ValueError("No line could be read.")
    learned, skipped = count(answerer.learned, "reading"), count(reader.skipped, "line")
    say(f"Learned {learned}, and skipped {skipped}.")


@contextlib.contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Turn signals into a flag, so that none cuts a step or a save in two."""
    stop = threading.Event()
    # One that is ignored, as SIGHUP is under nohup, stays ignored.
    heeded = [
        n for n in _STOP_SIGNALS if n != getattr(signal, "SIGHUP", 0) or not signal.getsignal(n)
    ]
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in heeded}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _arrivals(stop: threading.Event, encoding: str) -> Iterator[list[str]]:
    """Yield the whole lines that have come, and no lines now and then while stdin is silent."""
    chunks: queue.Queue[bytes | OSError] = queue.Queue(maxsize=2)
    threading.Thread(target=_pump, args=(sys.stdin.fileno(), chunks, stop), daemon=True).start()
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    unfinished = ""
    while not (stop.is_set() and chunks.empty()):
        try:
            chunk = chunks.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            yield []
            continue
        if isinstance(chunk, OSError):
            raise chunk
        *lines, unfinished = (unfinished + decoder.decode(chunk, not chunk)).split("\n")
        unfinished = unfinished[: MAX_LINE + 1]  # Enough to show that it is too long.
        if not chunk:
            # A writer that was stopped along with us may have left half a number.
            yield lines if stop.is_set() else [*lines, unfinished]
            return
        yield lines


def _pump(descriptor: int, chunks: queue.Queue[bytes | OSError], stop: threading.Event) -> None:
    try:
        while not stop.is_set():
            chunks.put(chunk := os.read(descriptor, _CHUNK_BYTES))
            if not chunk:
                return
    except OSError as error:
        chunks.put(error)
