"""Keep a stream going: take what has arrived, answer it, save, and stop when told to."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator

from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.live.journal import Journal
from streamrbf.cli.live.responder import Responder
from streamrbf.cli.messages import count, say, stopping

_STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
Sink = Callable[[str], bool]  # Takes lines of JSON, and says whether they got there.


class Service:
    def __init__(
        self, responder: Responder, sinks: list[Sink], saved: Saved, journal: Journal | None
    ) -> None:
        self.responder, self.sinks, self.saved, self.journal = responder, sinks, saved, journal
        self.saved_at, self.saved_count, self.delivered = time.monotonic(), 0, True

    def _deliver(self, answers: Iterator[str]) -> None:
        for text in answers:
            self.delivered = self.delivered and all(sink(text) for sink in self.sinks)

    def _take(self, lines: list[str]) -> None:
        self._deliver(self.responder.answer(lines))
        if self.journal and self.delivered:
            self.journal.mark_answered()

    def recover(self) -> None:
        """Learn what came after the last save, and answer what had no answer."""
        for lines, answered in self.journal.unsaved if self.journal else ():
            if answered:
                list(self.responder.answer(lines))
            else:
                self._take(lines)

    def _save(self) -> None:
        """Answers that did not get out stay in the journal, for the next start."""
        if self.responder.learned == self.saved_count or (self.journal and not self.delivered):
            return
        with self.journal.emptied(self.saved.notes) if self.journal else contextlib.nullcontext():
            self.saved.save(self.responder.model)
        self.saved_count = self.responder.learned

    def serve(self, arrivals: Iterator[list[str]], save_every: float) -> None:
        """Lines that arrive together are learned together, and none waits for another."""
        try:
            for lines in arrivals:
                if lines:
                    self._take(lines)
                if time.monotonic() - self.saved_at >= save_every:
                    try:
                        self._save()
                    except OSError as error:  # A full disk may clear, and the model is still good.
                        say(f"Cannot save to {self.saved.path}: {error.strerror}. Will try again.")
                    self.saved_at = time.monotonic()
            if not stopping.is_set():
                self._deliver(self.responder.finish())
        except BaseException:
            self.delivered = False
            raise
        finally:
            self._save()
        learned, skipped = self.responder.learned, self.responder.skipped
        say(f"Learned {count(learned, 'reading')}, and skipped {count(skipped, 'line')}.")


@contextlib.contextmanager
def stop_on_signals() -> Iterator[None]:
    """Turn signals into a flag, so that none cuts a step or a save in two."""
    # One that is ignored, as SIGHUP is under nohup, stays ignored.
    hangup = getattr(signal, "SIGHUP", None)
    heeded = [
        number for number in _STOP_SIGNALS if number != hangup or not signal.getsignal(number)
    ]
    before = {number: signal.signal(number, lambda *_: stopping.set()) for number in heeded}
    try:
        yield
    finally:
        stopping.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
