"""The state that pickle, deepcopy and checkpoints all go through.

It has three parts. `settings` are the constructor's arguments. `owned` is what belongs to the
user, and keeps its names and meanings in every release. `working` is what today's algorithms
derive from that. It is used if it has today's revision, and rebuilt if not.
"""

import copy
import inspect
from typing import Any, Self

from streamrbf.jit.record import OtherRevision
from streamrbf.saving import format1
from streamrbf.saving.locking import Locked

FORMAT = 2
REVISION = 3  # Raise it when working state changes its meaning. New shapes are noticed anyway.
State = dict[str, Any]


class Persistent(Locked):
    """A model that is its constructor's arguments, plain facts and records.

    Plain data is None, booleans, numbers, strings, datetimes, timedeltas, ranges and NumPy arrays,
    nested in lists, tuples and dicts, and other persistent models.
    """

    def _facts(self) -> State:
        """Return what the user owns outside the records, sharing no memory with the model."""
        raise NotImplementedError

    def _records(self) -> dict[str, Any]:
        return {}

    def _reopen(self, facts: State) -> None:
        """Give a new model these facts, and empty records to match. Trust nothing in them."""
        raise NotImplementedError

    def _resume(self, rebuild: bool) -> None:
        """Check the records, now filled. If told, derive the working state from the rest."""

    def _arguments(self) -> State:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __getstate__(self) -> State:
        with self._lock:
            owned, working = self._facts(), dict[str, Any](revision=REVISION)
            for name, record in self._records().items():
                owned[name], working[name] = record.export()
        return {"format": FORMAT, "settings": self._arguments(), "owned": owned, "working": working}

    def __setstate__(self, saved: State) -> None:
        if saved["format"] == 1:
            saved = format1.migrated([kind.__name__ for kind in type(self).__mro__], saved)
        elif saved["format"] != FORMAT:
            raise ValueError(
                f"The model was saved in format {saved['format']!r}, and this streamrbf reads up "
                f"to format {FORMAT}. Upgrade streamrbf."
            )
        try:
            self._open(saved, rebuild=saved["working"]["revision"] != REVISION)
        except OtherRevision:
            self._open(saved, rebuild=True)

    def _open(self, saved: State, rebuild: bool) -> None:
        vars(self).clear()
        type(self).__init__(self, **saved["settings"])
        self._reopen(saved["owned"])
        for name, record in self._records().items():
            record.restore(saved["owned"][name], None if rebuild else saved["working"][name])
        self._resume(rebuild)

    @classmethod
    def _opened(cls, saved: State) -> Self:
        model = cls.__new__(cls)
        model.__setstate__(saved)
        return model

    @classmethod
    def _rehearse(cls, saved: State) -> Self:
        """Raise what opening this state would raise. The result may hold only a part of it."""
        return cls._opened(saved)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(2)  # Older protocols would skip `__new__`.

    def clone(self, new_params: State | None = None, include_attributes: bool = False) -> Any:
        """Return a model with the same settings and, if asked, all that this one has learned."""
        if not include_attributes:
            return type(self)(**copy.deepcopy(self._arguments() | (new_params or {})))
        saved = self.__getstate__()  # River's own would copy views of one block apart.
        return self._opened(saved | {"settings": saved["settings"] | (new_params or {})})
