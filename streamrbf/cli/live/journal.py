"""What has come over the network since the last save, so that a crash loses and repeats nothing.

It is a file of JSON lines beside the checkpoint. The first names the save that it follows. Each
further one is a batch of lines, or marks the oldest unanswered batch as answered.
"""

import contextlib
import json
import os
import shutil
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streamrbf.cli.checkpoints import beside
from streamrbf.cli.live.records import find_separator, is_json
from streamrbf.cli.reading.cells import Kind, kind_of

_RECENT = 2000


class Journal:
    """`name` is this stream's own, and `recent` holds the marks of the latest messages."""

    def __init__(self, checkpoint: Path, notes: dict[str, Any]) -> None:
        self.checkpoint, self.path, entries = checkpoint, beside(checkpoint, "journal"), []
        with contextlib.suppress(FileNotFoundError, ValueError), self.path.open() as file:
            for line in file:  # A crash may have cut the last one short.
                entries.append(json.loads(line))
        self.name = entries[0]["name"] if entries else uuid.uuid4().hex[:12]
        self.recent = deque((mark for entry in entries for mark in entry.get("marks", ())), _RECENT)
        kept = entries[1:] if entries and entries[0]["after"] == notes.get("save") else []
        batches = [entry["lines"] for entry in kept if "lines" in entry]
        answered = len(kept) - len(batches)
        self.unsaved = [(lines, number < answered) for number, lines in enumerate(batches)]
        self.names = entries[0]["names"] if entries else []  # The last line of a CSV's names.
        self.unsaved[:0] = [(self.names, True)]
        self._note_names([line for lines in batches for line in lines])
        self._begin(notes.get("save"), kept)

    def _note_names(self, lines: list[str]) -> None:
        texts = [line for line in lines if not is_json(line)]
        rows = [(text, text.replace('"', "").split(find_separator(text, None))) for text in texts]
        for text, cells in rows:
            if len(cells) > 1 and {*map(kind_of, cells)} == {Kind.TEXT}:
                self.names = [text]

    def _begin(self, after: str | None, entries: list[Any]) -> None:
        draft = self.path.with_suffix(".draft")
        with draft.open("w") as file:
            if self.checkpoint.exists():
                shutil.copymode(self.checkpoint, draft)
            first = {"name": self.name, "after": after, "names": self.names}
            first["marks"] = list(self.recent)
            file.writelines(json.dumps(entry) + "\n" for entry in [first, *entries])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def _append(self, entry: Any, durable: bool) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def add(self, lines: list[str], marks: Sequence[str] = ()) -> None:
        self.recent += marks
        self._note_names(lines)
        self._append({"lines": lines, "marks": marks}, durable=True)

    def mark_answered(self) -> None:
        self._append({}, durable=False)

    @contextlib.contextmanager
    def emptied(self, notes: dict[str, Any]) -> Iterator[None]:
        """Go around a save. After a crash within, the names tell which of the two files is old."""
        notes["save"] = uuid.uuid4().hex
        yield
        self._begin(notes["save"], [])
