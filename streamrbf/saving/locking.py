"""Calls on one model take turns. Kernels share its scratch space, even to predict."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
SPECIAL = ("__contains__", "__getitem__", "__iter__", "__len__", "_repr_html_")


def locks_itself(method: F) -> F:
    """Mark a method that says `with self._lock`, as a wrapper would double the lock's cost."""
    method.locked = True  # type: ignore[attr-defined]
    return method


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def in_turn(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return method if hasattr(method, "locked") else locks_itself(in_turn)


class Locked:
    """Every public method and property of a subclass holds the model's lock."""

    __slots__ = ("_lock",)
    _lock: threading.RLock

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        model._lock = threading.RLock()
        return model

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in (name for name in dir(cls) if name in SPECIAL or not name.startswith("_")):
            member = inspect.getattr_static(cls, name)
            if inspect.isfunction(member):
                setattr(cls, name, _locked(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(_locked(member.fget)))
