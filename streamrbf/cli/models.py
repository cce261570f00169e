"""Start a forecaster from the options, or check a saved one against them."""

import datetime as dt
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import streamrbf
from streamrbf import RBFForecaster
from streamrbf.cli.checkpoints import Saved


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


def forecaster(
    saved: Saved,
    horizon: int,
    period: list[str] | None,
    keyed: bool,
    known_ahead: list[str] | None = None,
) -> Any:
    """Return the forecaster, or with `keyed` the fleet, that was saved, or a new one."""
    cycle, model, path = read_period(period), saved.model, saved.path
    if model is None:
        model = RBFForecaster(horizon=horizon, period=cycle, known_ahead=known_ahead or None)
        return streamrbf.Fleet(model) if keyed else model
    kind = type(model).__name__
    if keyed != (kind == "Fleet"):
        held, fix = ("one sensor", "Leave out") if keyed else ("many sensors", "Give")
        raise ValueError(f"{path} holds the model of {held}. {fix} --key, or use another file.")
    if keyed and not all(isinstance(key, str) for key in model.keys):
        raise ValueError(f"{path} has keys that are not text, as a file's are. Use it from Python.")
    pattern = pattern_of(model)
    if period and cycle != pattern.period:
        raise ValueError(
            f"{path} was started with period {pattern.period}, which cannot change. Leave out "
            "--period, or start a new model."
        )
    if known_ahead is not None and set(known_ahead) != set(names_ahead(model)):
        raise ValueError(
            f"{path} was started with {names_ahead(model)} known ahead, which cannot change. Use "
            "`forecast` without --known-ahead, or start a new model."
        )
    return model


def pattern_of(model: Any) -> RBFForecaster:
    """Return the forecaster itself, or the one that a fleet's members are copies of."""
    return model if isinstance(model, RBFForecaster) else model.model


def names_ahead(model: Any) -> list[Any]:
    known = pattern_of(model).known_ahead
    return [known] if isinstance(known, str) else list(known or [])


def first_of(model: Any) -> Any:
    """Return the model itself, or the member that stands for a fleet."""
    if not isinstance(model, streamrbf.Fleet):
        return model
    return model[model.keys[0]] if len(model) else model.model


def input_names(model: Any) -> list[Hashable]:
    return first_of(model).inputs


def last_time(model: Any) -> Any:
    return first_of(model).last_time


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
