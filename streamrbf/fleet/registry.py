"""Which block belongs to which key."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrbf.fleet.pool import Pool, Stack, check_memory
from streamrbf.forecasting.layout import Layout
from streamrbf.forecasting.loops import member_at
from streamrbf.forecasting.rebuilding import borrowed, widened
from streamrbf.forecasting.stream import Stream
from streamrbf.jit.vector import Array
from streamrbf.tables.calendars import ZoneName
from streamrbf.tables.readings import Readings
from streamrbf.tables.times import Kind, same_kind
from streamrbf.tables.values import is_missing

Keys = list[Hashable] | Array


class Route(NamedTuple):
    """The rows of a call that go to one pool, sorted by member and then as they came."""

    pool: Pool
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


def _identity(layout: Layout) -> tuple[Hashable, ...]:
    return repr(layout.defaults), *layout.names


class Registry:
    """All that a fleet has learned. Members with the same inputs share a pool."""

    def __init__(self, template: Stream) -> None:
        # The template's kind of time is the whole fleet's.
        state = borrowed(template.state)
        self.template = Stream(template.layout, state, template.kind, template.zone)
        self.pools = {_identity(template.layout): Pool(self.template)}
        self.address_of: dict[Hashable, int] = {}
        self.pool_of: dict[Hashable, Pool] = {}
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

    def _pool(self, layout: Layout) -> Pool:
        if (identity := _identity(layout)) not in self.pools:
            template = self.template
            alike = identity[0] == _identity(template.layout)[0]
            state = widened(template.state, template.layout, layout) if alike else None
            self.pools[identity] = Pool(Stream(layout, state))
        return self.pools[identity]

    def _with_inputs(self, home: Pool | None, names: Sequence[Hashable]) -> Pool:
        stream = home.stream if home else self.template
        new = stream.inputs.strangers(names)
        return self._pool(stream.layout.with_inputs(new) if new else stream.layout)

    def _check_room(self, joining: int, arrivals: Mapping[Pool, int]) -> None:
        needed = sum((c.size + arrivals.get(c, 0)) * c.block_bytes for c in self.pools.values())
        check_memory(len(self.address_of) + joining, needed)

    def _admit(
        self, keys: list[Hashable], names: Sequence[Hashable], kind: Kind, zone: ZoneName | None
    ) -> None:
        """Give each key a block with room for these inputs, or raise and change nothing."""
        homes = list(map(self.pool_of.get, keys))
        targets = {home: self._with_inputs(home, names) for home in set(homes)}
        moves = [
            (key if home else _new_key(key), home, targets[home])
            for key, home in zip(keys, homes, strict=True)
            if targets[home] is not home
        ]
        if arrivals := Counter(target for _, _, target in moves):
            self._check_room(homes.count(None), arrivals)
            self._forget_lookups()
        for pool, count in arrivals.items():
            pool.reserve(count)
        self.template.admit([], kind, zone)
        for key, home, target in moves:
            state, old = target.stream.state, self.address_of.get(key, 0)
            if home:
                state = widened(member_at(old), home.stream.layout, target.stream.layout)
            self.address_of[key], self.pool_of[key] = target.add(state), target
            if home:
                home.remove(old)

    def route(self, keys: Keys, readings: Readings) -> list[Route]:
        """Admit a call's keys, inputs and kind of time, and say where its rows go."""
        setup = readings.names, same_kind(self.template.kind, readings.kind), readings.zone
        # Most calls bring the keys of the call before, and one comparison replaces all lookups.
        call = keys if isinstance(keys, list) else (keys.dtype.str, keys.tobytes()), setup
        if call == self._last_call[0]:
            return self._last_call[1]
        every = listed(keys)
        distinct = _distinct(every)
        self._admit(distinct, *setup)
        addresses = self.find(every)
        rows = np.argsort(addresses, kind="stable")
        routes = []
        for pool in set(map(self.pool_of.__getitem__, distinct)):
            own = rows[pool.holds(addresses[rows])]
            routes.append(Route(pool, addresses[own], own))
        if len(every) == len(distinct):
            self._last_call = call, routes
        return routes

    def drop(self, keys: Keys) -> None:
        distinct = _distinct(listed(keys))
        for key, address in zip(distinct, self.find(distinct).tolist(), strict=True):
            self.pool_of.pop(key).remove(address)
            del self.address_of[key]
        self._forget_lookups()

    def stream(self, key: Hashable) -> Stream:
        """Return a copy of a member, as a lone forecaster holds it."""
        member, layout = member_at(self.find([key])[0]), self.pool_of[key].stream.layout
        member.sizes = layout.sizes
        kind = self.template.kind if member.clock.stamps else None
        return Stream(layout, member.copy(), kind, self.template.zone)

    def stacks(self) -> list[Stack]:
        addresses, used = self.everyone()[1], dict.fromkeys(self.pool_of.values())
        return [Stack(pool, addresses[pool.holds(addresses)]) for pool in used]

    def facts(self) -> dict[str, Any]:
        keys, addresses = self.everyone()
        pools = [
            stack.pool.stream.facts() | {"places": np.flatnonzero(stack.pool.holds(addresses))}
            for stack in self.stacks()
        ]
        kind, zone = self.template.kind, self.template.zone
        return {"keys": list(keys), "time_kind": kind, "zone": zone, "pools": pools}

    def reopen(self, facts: Mapping[str, Any]) -> None:
        """Give each saved key an empty member."""
        keys, parts = list(map(_new_key, facts["keys"])), facts["pools"]
        places = [part["places"].tolist() for part in parts]
        taken = sorted(place for own in places for place in own)
        firsts = [own[:1] for own in places]
        ordered = all(places) and all(own == sorted(own) for own in (*places, firsts))
        if taken != list(range(len(keys))) or len(_distinct(keys)) != len(keys) or not ordered:
            raise ValueError("The saved keys do not match the saved members one to one.")
        self.template.kind = same_kind(self.template.kind, facts["time_kind"])
        self.template.zone = facts["zone"]
        settings = self.template.layout.arguments
        pools = [self._pool(Stream.reopened(settings, part).layout) for part in parts]
        if len(set(pools)) < len(pools):
            raise ValueError("The saved members with the same inputs are not kept together.")
        self._check_room(len(keys), dict(zip(pools, map(len, places), strict=True)))
        self.address_of, self.pool_of = dict.fromkeys(keys, 0), dict.fromkeys(keys, *pools[:1])
        for pool, own in zip(pools, places, strict=True):
            pool.reserve(len(own))
            for place in own:
                self.address_of[keys[place]] = pool.add(pool.stream.state)
                self.pool_of[keys[place]] = pool
