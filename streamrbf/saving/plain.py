"""Plain data as JSON plus named arrays, and back. Reading builds only the types listed here."""

import datetime as dt
import math
import zoneinfo
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamrbf.tables.calendars import zone_key

Arrays = dict[str, np.ndarray]
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _zoned(value: Any, zone: str | None) -> Any:
    return value.astimezone(zoneinfo.ZoneInfo(zone)) if zone else value


def encode(value: Any, name: str, arrays: Arrays, other: Callable[[Any], tuple[str, Any]]) -> Any:
    """Return JSON data. Whatever JSON lacks becomes {tag: content}; `other` tags further types."""

    def inner(item: Any, part: Any) -> Any:
        return encode(item, f"{name}/{part}", arrays, other)

    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is float:
        return {"float": repr(value)}
    if kind is list:
        return [inner(item, position) for position, item in enumerate(value)]
    if kind in _COLLECTIONS.values():
        return {kind.__name__: inner(list(value), "")}
    if isinstance(value, Mapping):
        return {"dict": [[inner(key, "key"), inner(item, key)] for key, item in value.items()]}
    if kind is np.ndarray and not value.dtype.hasobject:
        # The number keeps names apart; the rest is for people.
        label = "".join(c if c.isascii() and c.isalnum() else "_" for c in name.rsplit("/", 1)[-1])
        member = f"{len(arrays)}_{label[:60]}"
        arrays[member] = value
        return {"array": member}
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        return {"scalar": inner(np.asarray(value), "scalar")}
    if kind is range:
        return {"range": [value.start, value.stop, value.step]}
    if kind is bytes:
        return {"bytes": value.hex()}
    if isinstance(value, dt.datetime):
        tag = "datetime" if kind is dt.datetime else "timestamp"
        return {tag: [value.isoformat(), zone_key(value)]}
    if kind is dt.date:
        return {"date": value.isoformat()}
    if isinstance(value, dt.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    tag, content = other(value)
    return {tag: inner(content, tag)}


def decode(data: Any, arrays: Arrays, other: Callable[[str, Any], Any]) -> Any:
    """Undo `encode`. Each array is used once."""
    if isinstance(data, list):
        return [decode(item, arrays, other) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    content = decode(content, arrays, other)
    match tag:
        case "float":
            return float(content)
        case "tuple" | "set" | "frozenset":
            return _COLLECTIONS[tag](content)
        case "dict":
            return dict(content)
        case "array":
            return arrays.pop(content)
        case "scalar":
            return content[()]
        case "range":
            return range(*content)
        case "bytes":
            return bytes.fromhex(content)
        case "datetime":
            return _zoned(dt.datetime.fromisoformat(content[0]), content[1])
        case "timestamp":
            import pandas as pd

            return _zoned(pd.Timestamp(content[0]), content[1])
        case "date":
            return dt.date.fromisoformat(content)
        case "timedelta":
            return dt.timedelta(*content)
    return other(tag, content)
