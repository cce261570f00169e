"""The versioned state that pickle, deepcopy and checkpoints all go through."""

from __future__ import annotations

import abc
import inspect
from typing import Any

FORMAT = 1
State = dict[str, Any]


class Persistent(abc.ABC):
    """A model that is its constructor's arguments plus plain data.

    Plain data is None, booleans, numbers, strings, datetimes, timedeltas, ranges and NumPy arrays,
    nested in lists, tuples and dicts, and other persistent models.
    """

    @abc.abstractmethod
    def _state(self) -> State:
        """Return all that was learned, as plain data that shares no memory with the model."""

    @abc.abstractmethod
    def _restore(self, state: State) -> None:
        """Take over a state on a new model. It may come from a damaged file: check it all."""

    def __getstate__(self) -> State:
        settings = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        return {"format": FORMAT, "settings": settings, "state": self._state()}

    def __setstate__(self, saved: State) -> None:
        if saved["format"] != FORMAT:
            raise ValueError(
                f"The model was saved in format {saved['format']!r}, and this streamrbf reads "
                f"format {FORMAT}. Upgrade streamrbf."
            )
        type(self).__init__(self, **saved["settings"])
        self._restore(saved["state"])
