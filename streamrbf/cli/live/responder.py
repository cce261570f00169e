"""What answers a stream's lines, whichever model it runs."""

import abc
from collections.abc import Iterator
from typing import Any

from streamrbf.cli.live.records import Reader
from streamrbf.cli.messages import say

PATIENCE = 100  # If this many lines fail before any is read, the options are wrong.


class Responder(abc.ABC):
    model: Any
    reader: Reader
    line = learned = skipped = 0

    @abc.abstractmethod
    def answer(self, texts: list[str]) -> Iterator[str]:
        """Learn these lines, and yield lines of JSON."""

    def finish(self) -> Iterator[str]:
        """The input has ended."""
        if self.skipped and not self.reader.understood:
            raise ValueError("No line could be read.")
        yield from ()

    def numbered(self, texts: list[str]) -> list[tuple[int, str]]:
        first, self.line = self.line + 1, self.line + len(texts)
        return list(enumerate(texts, first))

    def skip(self, line: int, why: str) -> None:
        self.skipped += 1
        say(f"Skipped line {line}: {why}")
        if not self.reader.understood and self.skipped >= PATIENCE:
            raise ValueError(f"None of the first {line} lines could be read.")

    def skip_bad_lines(self) -> None:
        for line, why in sorted(self.reader.bad):
            self.skip(line, why)
        self.reader.bad.clear()
