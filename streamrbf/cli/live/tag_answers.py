"""Answer a plant's readings with a soft sensor's estimates, or a monitor's scores."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamrbf import Monitor
from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.live.responder import Responder
from streamrbf.cli.live.tag_lines import Message, TagReader
from streamrbf.cli.messages import count, say
from streamrbf.cli.plant import estimating, watching
from streamrbf.cli.plant.laboratory import are_fresh
from streamrbf.cli.plant.running import note_stops, running_tag
from streamrbf.cli.plant.sampling import is_later, sampler_in, seconds_at, times_like
from streamrbf.cli.reading import ReadOptions

_LEAP = 30  # Steps.
_AHEAD = {True: 3600.0, False: 16 * 3600.0}  # Seconds past our clock, with and without a time zone.


class TagAnswerer(Responder):
    """Single readings are sampled at the model's step. So are rows, if it learned from readings."""

    reader: TagReader

    def __init__(self, saved: Saved, options: ReadOptions, level: float) -> None:
        self.model, self.notes, self.level = saved.model, saved.notes, level
        self.inputs, self.lab = self.model.inputs, None
        if not self.inputs or not all(isinstance(name, str) for name in self.inputs):
            raise ValueError(
                f"{saved.path} has no inputs with names, as a stream's have. Use it from Python."
            )
        if not isinstance(self.model, Monitor):
            saved.check_target(saved.target(options.target))
            self.lab = self.notes["target"]
        self.columns = list(dict.fromkeys(self.inputs + running_tag(self.notes)))
        self.tags = self.columns + [self.lab] * (self.lab is not None)
        self.reader = TagReader(options, self.tags, self.model.last_time, self.notes.get("step"))
        self.sampler = sampler_in(self.notes) if "sampler" in self.notes else None
        self.rows: list[Message] = []
        self.readings: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.now, self.is_closed = self._latest(), False  # Whether a whole row came at that time.
        self.early: Message | None = None
        self.was_shown = bool(self.notes.get("held"))  # Whether the last line had a lab value.
        self.heard = self.now  # The latest reading's time.

    def _latest(self) -> float:
        tick = self.sampler.last if self.sampler else None
        return max(seconds_at(self.model.last_time), -math.inf if tick is None else tick)

    def _when(self, moment: float) -> Any:
        return times_like(np.array([moment]), self.reader.like)[0]

    def answer(self, texts: list[str]) -> Iterator[str]:
        messages = self.reader.read(self.numbered(texts))
        self.skip_bad_lines()
        for message in messages:
            if message.silence:
                self.now = max(self.now, self.heard + message.silence)
                continue
            if self._is_future(message.time):
                self.skip(message.line, "its time is in the future.")
                continue
            result = message.values.pop(self.lab, None) if self.lab else None
            if message.values or result is None:
                message = self._take(message)
            if result is not None and math.isfinite(result) and self._is_fresh(message, result):
                yield from self._flush()
                self.notes.setdefault("waiting results", []).append([message.time, result])
                self.learned += 1
                self._label()
            self.was_shown = result is not None and math.isfinite(result)
        yield from self._flush()

    def finish(self) -> Iterator[str]:
        yield from super().finish()
        if self.early:
            self.skip(self.early.line, "its time is far ahead, and no line follows it.")
        self.is_closed = True
        yield from self._flush()

    def _is_future(self, moment: float) -> bool:
        """Unless the model is there already, as in a simulation."""
        like = self.reader.like
        if not isinstance(like, pd.DatetimeIndex):
            return False
        return self.now < time.time() + _AHEAD[like.tz is not None] < moment

    def _take(self, message: Message) -> Message:
        if math.isnan(message.time):
            message = message._replace(time=self.now + 1 if self.now > -math.inf else 0.0)
        # One wrong stamp must not carry the clock off, so a leap counts once the next line agrees.
        leap, early = _LEAP * self.notes.get("step", math.inf), self.early
        self.early = None
        if early and message.time >= early.time - leap / 2:
            self._note(early)
        elif early:
            self.skip(early.line, "its time is far ahead of those around it.")
        if message.time - self.now > leap and self.now > -math.inf:
            self.early = message
        else:
            self._note(message)
        return message

    def _note(self, message: Message) -> None:
        if not (message.is_row or self.sampler):
            if "step" not in self.notes:
                raise ValueError("Single readings need a step. Give --step, as in 1min.")
            self.sampler = sampler_in(self.notes)
            self.sampler.last = self.heard if self.heard > -math.inf else None
        if self.sampler:
            for tag, value in message.values.items():
                self.readings[tag].append((message.time, value))
            self.learned += len(message.values)
        else:
            self.rows.append(message)
        self.heard = max(self.heard, message.time)
        if message.time >= self.now:
            self.now, self.is_closed = message.time, message.is_row

    def _is_fresh(self, message: Message, result: float) -> bool:
        """A lab value may be sent again and again, until there is a new one."""
        if math.isnan(message.time):
            self.skip(message.line, "a lab result needs the time of its sample.")
            return False
        is_held = not message.is_stamped or (bool(message.values) and self.was_shown)
        return are_fresh(self.notes, [message.time], [result], is_held)[0]

    def _label(self) -> None:
        """A result waits until its sample's row has been observed."""
        waiting, last = self.notes.get("waiting results", []), self._latest()
        for moment, result in (pair for pair in waiting if pair[0] <= last):
            is_news, when = estimating.is_news(self.notes, moment, result), self._when(moment)
            if is_news and estimating.take_result(self.model, result, when):
                say(f"Learned {self.lab} = {result:g}, sampled at {when}.")
        waiting[:] = [pair for pair in waiting if pair[0] > last][-estimating.REMEMBERED :]

    def _flush(self) -> Iterator[str]:
        if rows := self.rows:
            self.rows, times = [], np.array([row.time for row in rows])
            new = is_later(pd.Index(times), seconds_at(self.model.last_time))
            if not new.all():
                line, old = rows[new.argmin()].line, count((~new).sum(), "row")
                say(f"From line {line}: left out {old} with a time that is not new.")
            cells = [[row.values.get(tag, math.nan) for tag in self.columns] for row in rows]
            self.learned += int(new.sum())
            yield from self._run(times[new], np.array(cells)[new])
        if self.sampler:
            late = sum(
                self.sampler.add(tag, *zip(*sorted(own, key=lambda pair: pair[0]), strict=True))
                for tag, own in self.readings.items()
            )
            self.learned -= late
            if late:
                now = self._when(self.now)
                say(f"Left out {count(late, 'reading')} from before {now}, where the model is.")
            self.readings.clear()
            yield from self._run(*self.sampler.ticks(self.columns, self.now, self.is_closed))
        self._label()

    def _run(self, times: np.ndarray, cells: np.ndarray) -> Iterator[str]:
        if not len(times):
            return
        rows = pd.DataFrame(cells, times_like(times, self.reader.like), self.columns)
        running = note_stops(self.notes, rows)
        if self.lab:
            table = estimating.run_rows(self.model, rows[self.inputs], running, self.level)
        else:
            table = watching.run_rows(self.model, rows[self.inputs], running)
            tags = [watching.blamed([one] if one else []) for one in table.pop("drivers")]
            table = table.assign(alarm=table["status"] == "alarm", tags=tags)
        answers = table.rename_axis("time").reset_index().to_dict("records")
        yield "".join(
            json.dumps({name: _plain(cell) for name, cell in answer.items()}) + "\n"
            for answer in answers
        )


def _plain(value: Any) -> Any:
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value
