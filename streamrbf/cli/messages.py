"""Writing to stdout and stderr: whole lines, no control characters, and no endless wait."""

import io
import os
import re
import select
import stat
import sys
import threading
from typing import TextIO

POLL_SECONDS = 0.1
stopping = threading.Event()  # Set by a signal.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LARGEST_PIPE = 1 << 20


def printable(text: str) -> str:
    r"""
    >>> print(printable("\x1b[2Jtank"))
    \x1b[2Jtank
    """
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    write_lines(sys.stderr, printable(message) + "\n")


def write_lines(stream: TextIO, text: str) -> bool:
    """Return False if the reader is not taking them, and a stop has been asked for."""
    stream.flush()
    try:
        waits = sys.platform != "win32" and not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except io.UnsupportedOperation:
        waits = False
    if not waits:
        stream.write(text)
        stream.flush()
        return True
    data, start = text.encode(stream.encoding, "backslashreplace"), 0
    while start < len(data):
        # A pipe that is ready takes PIPE_BUF bytes at once.
        end = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or data.index(b"\n", start) + 1
        while not _has_room(stream.fileno(), end - start):
            if stopping.is_set():
                return False
        while start < end:
            start += os.write(stream.fileno(), data[start:end])
    return True


def _has_room(descriptor: int, size: int) -> bool:
    """Wait a moment for room. A pipe takes a long line whole only if it is large and empty."""
    is_long = sys.platform == "linux" and size > select.PIPE_BUF
    if is_long and stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        import fcntl
        import termios

        if size > fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _LARGEST_PIPE)
        watch = select.poll()
        watch.register(descriptor, select.POLLERR)  # The reader is gone.
        for _ in range(100):
            is_empty = not any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
            if is_empty or watch.poll(1e3 * POLL_SECONDS / 100):
                return True
        return False
    return bool(select.select([], [descriptor], [], POLL_SECONDS)[1])


def count(number: int, noun: str) -> str:
    """
    >>> count(0, "gap"), count(1, "gap"), count(1200, "gap")
    ('no gaps', '1 gap', '1,200 gaps')
    """
    return f"{number or 'no':{',' if number else ''}} {noun}{'' if number == 1 else 's'}"
