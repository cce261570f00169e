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
from streamrbf.cli.live.tag_lines import Message, TagReader
from streamrbf.cli.messages import count, say
from streamrbf.cli.plant import estimating, watching
from streamrbf.cli.plant.laboratory import HELD_STEPS
from streamrbf.cli.plant.running import note_stops, running_tag
from streamrbf.cli.plant.sampling import Sampler, is_later, seconds_at, times_like
from streamrbf.cli.reading import ReadOptions

_LEAP = 30  # Steps.
_AHEAD = {True: 3600.0, False: 16 * 3600.0}  # Seconds past our clock, with and without a time zone.


class TagAnswerer:
    """Single readings are sampled at the model's step. So are rows, if it learned from readings."""

    def __init__(self, saved: Saved, options: ReadOptions, level: float) -> None:
        self.model, self.notes, self.level, self.learned = saved.model, saved.notes, level, 0
        self.inputs, self.lab = self.model.inputs, None
        if not self.inputs or not all(isinstance(name, str) for name in self.inputs):
            raise ValueError(
                f"{saved.path} has no inputs with names, as a stream's have. Use it from Python."
            )
        if not isinstance(self.model, Monitor):
            self.lab = saved.target(options.target or None)
            saved.check_target(self.lab)
            self.lab = self.notes["target"]
        self.columns = list(dict.fromkeys(self.inputs + running_tag(self.notes)))
        self.tags = self.columns + [self.lab] * (self.lab is not None)
        self.reader = TagReader(options, self.tags, self.model.last_time)
        self.rows: list[Message] = []
        self.readings: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.now, self.is_closed = self._latest(), False  # Whether a whole row came at that time.
        self.early: Message | None = None
        self.was_shown = bool(self.notes.get("held"))  # Whether the last line had a lab value.
        self.heard = self.now  # The latest reading's time.

    @property
    def skipped(self) -> int:
        return self.reader.skipped

    def _latest(self) -> float:
        learned, sampler = seconds_at(self.model.last_time), self.notes.get("sampler")
        return max(learned, (sampler and sampler["last"]) or -math.inf)

    def answer(self, lines: list[str]) -> Iterator[str]:
        for message in self.reader.read(lines):
            if message.silence:
                self.now = max(self.now, self.heard + message.silence)
                continue
            if self._is_future(message.time):
                self.reader.skip(message.line, "its time is in the future.")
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
        if self.skipped and not self.reader.understood:
            raise ValueError("No line could be read.")
        if self.early:
            self.reader.skip(self.early.line, "its time is far ahead, and no line follows it.")
        self.is_closed = True
        yield from self._flush()

    def _is_future(self, moment: float) -> bool:
        """Unless the model is there already, as in a simulation."""
        like = self.reader.like
        return (
            isinstance(like, pd.DatetimeIndex)
            and self.now < time.time() + _AHEAD[like.tz is not None] < moment
        )

    def _take(self, message: Message) -> Message:
        if math.isnan(message.time):
            message = message._replace(time=self.now + 1 if self.now > -math.inf else 0.0)
        # One wrong stamp must not carry the clock off, so a leap counts once the next line agrees.
        leap, early = _LEAP * self.notes.get("step", math.inf), self.early
        self.early = None
        if early and message.time >= early.time - leap / 2:
            self._note(early)
        elif early:
            self.reader.skip(early.line, "its time is far ahead of those around it.")
        if message.time - self.now > leap and self.now > -math.inf:
            self.early = message
        else:
            self._note(message)
        return message

    def _note(self, message: Message) -> None:
        if not message.is_row and "sampler" not in self.notes:
            if "step" not in self.notes:
                raise ValueError(
                    "Single readings need a time between rows. Give --step, as in 1min."
                )
            last = max([self._latest(), *(row.time for row in self.rows)])
            self.notes["sampler"] = vars(
                Sampler(self.notes["step"], last if last > -math.inf else None)
            )
        if "sampler" not in self.notes:
            self.rows.append(message)
        for tag, value in message.values.items() if "sampler" in self.notes else ():
            self.readings[tag].append((message.time, value))
            self.learned += 1
        self.heard = max(self.heard, message.time)
        if message.time >= self.now:
            self.now, self.is_closed = message.time, message.is_row

    def _is_fresh(self, message: Message, result: float) -> bool:
        """A lab value may be sent again and again, until there is a new one."""
        if math.isnan(message.time):
            self.reader.skip(message.line, "a lab result needs the time of its sample.")
            return False
        before, value = self.notes.get("latest result", (-math.inf, None))
        self.notes["latest result"] = message.time, result
        is_held = not message.is_stamped or (message.values and self.was_shown)
        apart = abs(message.time - before) > HELD_STEPS * self.notes.get("step", 1.0)
        return result != value or (apart and not is_held)

    def _label(self) -> None:
        """A result waits until its sample's row has been observed."""
        waiting, last = self.notes.get("waiting results", []), self._latest()
        for moment, result in (pair for pair in waiting if pair[0] <= last):
            when = times_like(np.array([moment]), self.reader.like)[0]
            if estimating.is_news(self.notes, moment, result) and estimating.take_result(
                self.model, result, when
            ):
                say(f"Learned {self.lab} = {result:g}, sampled at {when}.")
        waiting[:] = [pair for pair in waiting if pair[0] > last][-estimating.REMEMBERED :]

    def _flush(self) -> Iterator[str]:
        if rows := self.rows:
            self.rows, times = [], np.array([row.time for row in rows])
            new = is_later(pd.Index(times), self._latest())
            if not new.all():
                say(
                    f"From line {rows[new.argmin()].line}: left out "
                    f"{count(int((~new).sum()), 'row')} with a time that is not new."
                )
            cells = np.array(
                [[row.values.get(tag, math.nan) for tag in self.columns] for row in rows]
            )
            self.learned += int(new.sum())
            yield from self._run(times[new], cells[new])
        if "sampler" in self.notes:
            sampler = Sampler(**self.notes["sampler"])
            old = sum(
                sampler.add(tag, *zip(*sorted(own, key=lambda pair: pair[0]), strict=True))
                for tag, own in self.readings.items()
            )
            self.learned -= old
            if old:
                say(
                    f"Left out {count(old, 'reading')} from before "
                    f"{times_like(np.array([self.now]), self.reader.like)[0]}, where the model is."
                )
            self.readings.clear()
            ticks = sampler.ticks(self.columns, self.now, self.is_closed)
            self.notes["sampler"] = vars(sampler)
            yield from self._run(*ticks)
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
            tags = [
                watching.blamed([one]) if isinstance(one, dict) else []
                for one in table.pop("drivers")
            ]
            table = table.assign(alarm=table["status"] == "alarm", tags=tags)
        yield "".join(
            json.dumps(
                {"time": _plain(tick)} | {name: _plain(cell) for name, cell in answer.items()}
            )
            + "\n"
            for tick, answer in zip(rows.index, table.to_dict("records"), strict=True)
        )


def _plain(value: Any) -> Any:
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value
