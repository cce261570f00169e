"""Start a forecaster from the options, or take one up from a checkpoint."""

import datetime as dt
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import streamrbf
from streamrbf import RBFForecaster


def read_period(given: list[str] | None) -> Any:
    """Return `--period` as the forecaster takes it.

    >>> read_period(["24"]), read_period(["24h,168h"]), read_period(["none"])
    (24.0, ['24h', '168h'], False)
    """
    if not given:
        return None
    parts = [part.strip() for text in given for part in text.split(",")]
    if [part.lower() for part in parts] == ["none"]:
        return False
    periods = [count_or_duration(part) for part in parts]
    try:
        RBFForecaster(period=periods)
    except ValueError:
        raise ValueError(
            "--period takes up to 4 counts of 2 steps or more, or durations "
            f"such as 24h, or 'none', and not {','.join(parts)!r}."
        ) from None
    return periods if len(periods) > 1 else periods[0]


def count_or_duration(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def open_model(path: Path | None, horizon: int, period: list[str] | None, keyed: bool) -> Any:
    """Return the forecaster, or with `keyed` the fleet, that is saved at `path`, or a new one."""
    cycle = read_period(period)
    if path is None:
        model = RBFForecaster(horizon=horizon, period=cycle)
        return streamrbf.Fleet(model) if keyed else model
    model = streamrbf.load(path)
    kind = type(model).__name__
    if kind not in ("RBFForecaster", "Fleet"):
        raise ValueError(f"{path} holds a {kind}, and this command needs an RBFForecaster.")
    if keyed != (kind == "Fleet"):
        held, fix = ("one sensor", "Leave out") if keyed else ("many sensors", "Give")
        raise ValueError(f"{path} holds the model of {held}. {fix} --key, or use another file.")
    if keyed and not all(isinstance(key, str) for key in model.keys):
        raise ValueError(f"{path} has keys that are not text, as a file's are. Use it from Python.")
    saved = pattern_of(model)
    if period and cycle != saved.period:
        raise ValueError(
            f"{path} was started with period {saved.period}, which cannot change. Leave out "
            "--period, or start a new model."
        )
    if saved.known_ahead:
        raise ValueError(f"{path} needs future values of {saved.known_ahead}. Use it from Python.")
    return model


def pattern_of(model: Any) -> RBFForecaster:
    """Return the forecaster itself, or the one that a fleet's members are copies of."""
    return model if isinstance(model, RBFForecaster) else model.model


def input_names(model: Any) -> list[Hashable]:
    if not isinstance(model, RBFForecaster):
        return input_names(model[model.keys[0]]) if len(model.keys) else []
    return model.inputs


def last_time(model: Any) -> Any:
    """Return the latest time of the forecaster, or of a fleet's first member."""
    if isinstance(model, RBFForecaster):
        return model.last_time
    return model[model.keys[0]].last_time if len(model) else None


def is_blind(forecasts: Any, widths: Any, has_reading: Any) -> Any:
    """Tell the 0 that a model gives before its first reading from a real forecast."""
    return (forecasts == 0) & np.isinf(widths) & ~has_reading


def check_untimed(model: Any) -> None:
    periods = np.ravel(np.array(pattern_of(model).period, object))
    if any(isinstance(period, str | dt.timedelta | np.timedelta64) for period in periods):
        raise ValueError("The period is a duration, which needs times. Give --time, or steps.")


def check_inputs(learned: Sequence[Hashable], found: Sequence[Hashable]) -> None:
    if learned and set(learned) != set(found):
        raise ValueError(
            f"The saved model learned from the inputs {list(learned)}, but these are "
            f"{list(found)}. Leave out --inputs, name the columns as before, or start a new model."
        )
