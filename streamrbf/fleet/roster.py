"""Which block belongs to which key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrbf.core.forecasting.members import member_at
from streamrbf.core.forecasting.state import Forecaster
from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster_layout import Layout
from streamrbf.estimators.forecaster_readings import KINDS, same_kind
from streamrbf.estimators.forecaster_stream import Stream
from streamrbf.fleet.cohort import Cohort, check_memory
from streamrbf.values import is_missing

Keys = list[Hashable] | Array


class Route(NamedTuple):
    """The rows of a call that go to one cohort, sorted by member and then as they came."""

    cohort: Cohort
    addresses: Array
    rows: Array


def read_keys(keys: Any) -> Keys:
    """Return keys as a list of our own, or as a flat array of numbers or text."""
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise TypeError(f"Expected a sequence of keys. For one key, write [{keys!r:.60}].")
    if len(shape := getattr(keys, "shape", (0,))) != 1:
        raise ValueError(f"Expected a flat sequence of keys, not shape {shape}.")
    if hasattr(keys, "__array__") and (array := np.asarray(keys)).dtype.kind in "iuUS":
        return array
    return keys.tolist() if hasattr(keys, "tolist") else list(keys)


def listed(keys: Keys) -> list[Hashable]:
    return keys if isinstance(keys, list) else keys.tolist()


def _distinct(keys: list[Hashable]) -> list[Hashable]:
    try:
        return list(dict.fromkeys(keys))
    except TypeError as error:
        raise TypeError(f"A key must be a string, a number or a tuple ({error}).") from None


def _new_key(key: Hashable) -> Hashable:
    if is_missing(key):
        raise ValueError(f"A key is missing ({key!r}). Leave out the rows that have no key.")
    return key.item() if isinstance(key, np.number | np.character) else key


def copied(like: Stream, state: Forecaster, kind: str | None) -> Stream:
    """Return a stream with a copy of a state. This skips the checks that make deepcopy slow."""
    stream = Stream(like.settings)
    stream.attach(like.layout, Forecaster.allocate(like.layout.sizes))
    stream.state.block[:], stream.kind = state.block, kind
    return stream


class Roster:
    """All that a fleet has learned. Members with the same inputs share a cohort."""

    def __init__(self, template: Stream) -> None:
        # The template's kind of time is the whole fleet's.
        self.template = copied(template, template.state, template.kind)
        self.cohorts = {tuple(template.layout.names): Cohort(self.template)}
        self.address_of: dict[Hashable, int] = {}
        self.cohort_of: dict[Hashable, Cohort] = {}
        self._forget_lookups()

    def _forget_lookups(self) -> None:
        self._everyone: tuple[tuple[Hashable, ...], Array] | None = None
        self._last_call: tuple[Any, list[Route]] = (None, [])

    def everyone(self) -> tuple[tuple[Hashable, ...], Array]:
        """Return all keys and their addresses, in the order that they joined."""
        if self._everyone is None:
            self._everyone = tuple(self.address_of), np.fromiter(self.address_of.values(), np.int64)
        return self._everyone

    def find(self, keys: Keys) -> Array:
        try:
            return np.fromiter(map(self.address_of.__getitem__, listed(keys)), np.int64, len(keys))
        except KeyError as error:
            raise KeyError(f"The fleet has no member {error}.") from None

    def _cohort(self, names: Sequence[Hashable]) -> Cohort:
        if (known := tuple(names)) not in self.cohorts:
            template, stream = self.template, Stream(self.template.settings)
            layout = Layout(names, **template.settings)
            stream.attach(layout, layout.widened(template.state, template.layout))
            self.cohorts[known] = Cohort(stream)
        return self.cohorts[known]

    def _with_inputs(self, stream: Stream, names: Sequence[Hashable]) -> Cohort:
        new = sorted((name for name in names if name not in stream.positions), key=repr)
        return self._cohort([*stream.layout.names, *new])

    def _check_room(self, joining: int, arrivals: Mapping[Cohort, int]) -> None:
        needed = sum((c.size + arrivals.get(c, 0)) * c.block_bytes for c in self.cohorts.values())
        check_memory(len(self.address_of) + joining, needed)

    def _admit(self, keys: list[Hashable], names: Sequence[Hashable], kind: str | None) -> None:
        """Give each key a block with room for these inputs, or raise and change nothing."""
        homes = list(map(self.cohort_of.get, keys))
        targets = {
            home: self._with_inputs(home.stream if home else self.template, names)
            for home in set(homes)
        }
        moves = [
            (key if home else _new_key(key), home, targets[home])
            for key, home in zip(keys, homes, strict=True)
            if targets[home] is not home
        ]
        if arrivals := Counter(target for _, _, target in moves):
            self._check_room(homes.count(None), arrivals)
            self._forget_lookups()
        for cohort, count in arrivals.items():
            cohort.reserve(count)
        self.template.admit([], kind)
        for key, home, target in moves:
            state, old = target.stream.state, self.address_of.get(key, 0)
            if home:
                state = target.stream.layout.widened(member_at(old), home.stream.layout)
            self.address_of[key], self.cohort_of[key] = target.add(state), target
            if home:
                home.remove(old)

    def route(self, keys: Keys, names: Sequence[Hashable], kind: str | None) -> list[Route]:
        """Admit a call's keys, inputs and kind of time, and say where its rows go."""
        kind = same_kind(self.template.kind, kind)
        # Most calls bring the keys of the call before, and one comparison replaces all lookups.
        call = (keys if isinstance(keys, list) else (keys.dtype.str, keys.tobytes()), names, kind)
        if call == self._last_call[0]:
            return self._last_call[1]
        every = listed(keys)
        distinct = _distinct(every)
        self._admit(distinct, names, kind)
        addresses = self.find(every)
        rows = np.argsort(addresses, kind="stable")
        routes = []
        for cohort in set(map(self.cohort_of.__getitem__, distinct)):
            own = rows[cohort.holds(addresses[rows])]
            routes.append(Route(cohort, addresses[own], own))
        if len(every) == len(distinct):
            self._last_call = call, routes
        return routes

    def drop(self, keys: Keys) -> None:
        distinct = _distinct(listed(keys))
        for key, address in zip(distinct, self.find(distinct).tolist(), strict=True):
            self.cohort_of.pop(key).remove(address)
            del self.address_of[key]
        self._forget_lookups()

    def stream(self, key: Hashable) -> Stream:
        """Return a copy of a member, as a lone forecaster holds it."""
        member = member_at(self.find([key])[0])
        kind = self.template.kind if member.clock.stamps else None
        return copied(self.cohort_of[key].stream, member, kind)

    def export(self) -> dict[str, Any]:
        keys, addresses = self.everyone()
        cohorts = []
        for names, cohort in self.cohorts.items():
            if cohort.size:
                places = np.flatnonzero(cohort.holds(addresses))
                fields = cohort.export(addresses[places])
                cohorts.append({"names": list(names), "places": places, "fields": fields})
        return {"keys": list(keys), "time_kind": self.template.kind, "cohorts": cohorts}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Fill an empty roster from an export, and check it all."""
        keys, parts = list(map(_new_key, saved["keys"])), saved["cohorts"]
        places = [part["places"].tolist() for part in parts]
        taken = sorted(place for own in places for place in own)
        if taken != list(range(len(keys))) or len(_distinct(keys)) != len(keys) or not all(places):
            raise ValueError("The saved keys do not match the saved members one to one.")
        if saved["time_kind"] not in KINDS:
            raise ValueError("The saved kind of time is unknown.")
        self.template.kind = same_kind(self.template.kind, saved["time_kind"])
        cohorts = [self._cohort(part["names"]) for part in parts]
        names = [cohort.stream.layout.names for cohort in dict.fromkeys(cohorts)]
        if names != [part["names"] for part in parts]:
            raise ValueError("The saved input names do not fit the settings.")
        self._check_room(len(keys), dict(zip(cohorts, map(len, places), strict=True)))
        self.address_of = dict.fromkeys(keys, 0)
        for cohort, own, part in zip(cohorts, places, parts, strict=True):
            for place, address in zip(own, cohort.restore(len(own), part["fields"]), strict=True):
                self.address_of[keys[place]], self.cohort_of[keys[place]] = address, cohort
