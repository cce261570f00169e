"""Reading format 1, which release 0.1.0 wrote. Its working state is left behind, and rebuilt.

The names and numbers here are those of that release, and never change.
"""

import math
from typing import Any

import numpy as np

from streamrbf.tables.lags import input_lags

State = dict[str, Any]
FUNCTION = {
    "input means": "model.inputs.mean",
    "input scales": "model.inputs.scale",
    "target means": "model.targets.mean",
    "target scales": "model.targets.scale",
    "units": "model.layer.n_units",
    "centers": "model.layer.centers",
    "relevance": "model.layer.relevance",
    "sharpness": "model.layer.sharpness",
    "shapes": "model.layer.shape",
    "weights": "model.weights",
}
NETWORK = FUNCTION | {
    "samples seen": "seen",
    "fixed by a fit": "pinned",
    "not one-hot": "dense",
    "regime": "model.regime",
    "rows remembered": "memory.filled",
    "row inputs": "memory.inputs",
    "row targets": "memory.targets",
    "row weights": "memory.weight",
    "row numbers": "memory.born",
    "row regimes": "memory.regime",
}
FORECASTER = {
    "stamps": "clock.stamps",
    "last time": "clock.last",
    "step": "clock.step",
    "time due": "clock.grid",
    "ticks": "window.tick",
    "history": "history",
}
PLANT = {
    "paused": "paused",
    "ticks in this recording": "age",
    "rows logged": "logged",
    "log": "log",
    "measured outputs": "measured",
    "rows that follow on": "follows",
    "row regimes": "regime",
    "next row follows on": "joined",
}


def _picked(names: dict[str, str], fields: State) -> State:
    return {name: fields[path] for name, path in names.items()}


def _network(settings: State, state: State, widths: tuple[float, float] = (1.25, 0.5)) -> State:
    saved = state["network"]
    learned = settings.get("widths", "gradient") in ("gradient", "per_input")
    width = settings.get("width") or (widths[settings.get("solver") == "lms"] if learned else 1.0)
    shape = {"inputs": saved["n_inputs"], "outputs": saved["n_outputs"]}
    resolved = shape | {"memory": len(saved["fields"]["memory.weight"]), "width": width}
    network = _picked(NETWORK, saved["fields"])
    rows = network["row targets"].shape
    network |= {
        "counts": np.array([network["samples seen"], *[0.0] * 8]),
        "shares": np.zeros(8),
        "offsets": np.zeros(rows[0]),
        "row offsets": np.zeros(rows),
        "row trust": np.ones(rows[1]),
    }
    return state | {"resolved": resolved, "network": network}


def _classifier(settings: State, state: State) -> State:
    state = _network(settings, state, (0.8, 0.4))
    state["network"]["shares"][:2] = state["head"]["slope"], state["head"]["power"]
    return state


def _detector(settings: State, state: State) -> State:
    return _network(settings, state) | {"regions": {"visits": state["regions"]["visits"]}}


def _forecaster(settings: State, state: State) -> State:
    """The fields may have a row for each member of a fleet."""
    fields, horizon, knots = state["fields"], settings["horizon"], [0]
    n = max(fields["blend.fitted"].shape[-1], 8 * (settings["knots"] is None), 2)
    horizon = max(horizon, n)
    bend = max(math.log(horizon / n), 1.0) * 2.0
    for i in range(n):
        step = 1 + (horizon - 1) * math.expm1(bend * i / (n - 1)) / math.expm1(bend)
        knots.append(min(max(int(step + 0.4), knots[-1] + 1), horizon - n + i + 1))
    defaults = {"lags": [1, 2, 4], "input_lags": [0, 1, 2, 3, 4, 6, 9]}
    resolved = {
        name: lags if settings[name] is None else settings[name] for name, lags in defaults.items()
    }
    own, profiles = _picked(FORECASTER, fields), fields["window.profiles"]
    length, (*each, n_profiles, bins) = own["history"].shape[-1], profiles.shape
    resolved |= {"knots": knots[1:], "history": length, "bins": bins}
    zero, ticks = 0.0 * own["step"], np.asarray(own["ticks"])
    # Today's profiles start from its steady, quick and longer ones.
    rows = np.minimum([0, 1, 1, 0, 0, 3, 2, 4], n_profiles - 1)
    periods = fields["periods"][..., rows] if n_profiles else np.zeros((*each, 8))
    own |= {
        "first time": own["last time"] - ticks * own["step"],
        "time before last": own["last time"] - own["step"],
        "ticks remembered": np.minimum(ticks, length),
        "ticks since the last believed": 0 * ticks,
        "cycles found": periods[..., :2] * [0, settings["period"] is None],
        "periods": periods,
        "phases": ticks[..., None] % np.maximum(periods, 1),
        "bins": np.clip(np.floor(periods + 0.5), 1, max(bins, 1)),
        "profiles": profiles[..., rows, :] if n_profiles else np.zeros((*each, 8, 0)),
        "profile ages": np.asarray(fields["window.age"])[..., None] + np.zeros(8),
        "counts": ticks[..., None] * np.eye(9)[0],
    } | {"weekends left out": zero, "offset": zero, "gain": zero + 1.0}
    return state | {"resolved": resolved, "forecaster": own, "zone": None}


def _fleet(settings: State, state: State) -> State:
    model = dict(vars(settings["model"]))
    parts = sorted(state["cohorts"], key=lambda part: part["places"][0])
    pools = [_forecaster(model, part) | {"time_kind": None} for part in parts]
    stacks = {f"pool {n}": pool["forecaster"] for n, pool in enumerate(pools)}
    return state | {"pools": pools, "zone": None} | stacks


def _soft_sensor(settings: State, state: State) -> State:
    """It kept the latest ticks, and a few lags and averages for each label. The readings between
    those are interpolated."""
    fields, clock, n = state["sensor"], state["clock"], len(state["names"])
    offered: Any = (range(31), (0, 2, 4, 8, 12, 16, 24), (0, 8, 16), (0,))
    reach, ticks, depth = 512, fields["ticks"], len(fields["times"])
    if settings["lags"] is not None:
        offered = (input_lags(settings["lags"]).used or (0,),)
        reach = (offered[0][-1] + 8) // 8 * 8
    ages = [lag + 4**channel - 1 for channel, some in enumerate(offered) for lag in some]
    labels = min(fields["labels"], len(fields["label_tick"]))
    sampled, recent = fields["label_tick"][:labels], np.arange(max(ticks - depth, 0), ticks)
    if not ((sampled >= 0) & (sampled < ticks)).all():
        raise ValueError("The saved labels do not match the saved ticks.")
    taps = fields["label_taps"].reshape(len(fields["label_tick"]), len(ages), n)
    taps = taps[:labels].swapaxes(0, 1)
    known = np.vstack([fields["channels"].reshape(depth, 4, n)[recent % depth, 0], *taps])
    known_at = np.concatenate([recent, *(sampled - age for age in ages)])
    before = np.arange(-reach, 0) + max(ticks - depth, 0)
    kept = np.unique(np.r_[before, recent, (sampled[:, None] - np.arange(reach)).ravel()])
    kept = kept[-max(2**25 // (n + 12), depth + reach) :]
    readings = np.full((n, len(kept)), np.nan)
    for i, column in enumerate(known.T):
        at, first = np.unique(known_at[~np.isnan(column)], return_index=True)
        readings[i] = np.interp(kept, at, column[~np.isnan(column)][first]) if len(at) else np.nan
    second = 1.0 if clock["kind"] == "number" else 1e9  # Times were counted from the first.
    times = clock["origin"] / second + fields["times"][recent % depth] / second
    results, whole = np.full(len(kept), np.nan), sampled >= kept[reach - 1]
    results[np.searchsorted(kept, sampled[whole])] = fields["label_value"][:labels][whole]
    paused = np.zeros(len(kept))
    paused[len(kept) - len(recent) :] = fields["issued"][recent % depth, 11]
    start = np.r_[0, recent], np.r_[clock["origin"] / second, times]
    sensor = {
        "paused": fields["paused"],
        "labels": fields["labels"],
        "counts": ticks * np.eye(6)[0],
        "rows filled": len(kept),
        "row ticks": kept + float(reach),
        "row times": np.interp(kept, *start),
        "rows paused": paused,
        "row readings": readings,
        "row labels": results,
        "row ignorance": np.zeros(len(kept)),
    }
    facts = {"time_kind": clock["kind"] or None, "waiting labels": state["pending"]}
    facts |= {"latest label": np.full((1, 3), -2.0), "reach": reach}
    return state | facts | {"sensor": sensor}


def _narx(settings: State, state: State) -> State:
    if (model := state["model"]) is None:
        return state | {"inputs": None}
    facts = {"paused": state["paused"], "outputs": None if state["lone"] else model["outputs"]}
    plant, ring = _picked(PLANT, model["plant"]), model["plant"]["window"]
    ticks = np.arange(max(model["plant"]["age"] - len(ring), 0), model["plant"]["age"])
    facts |= {"spare rows": 100, "wiring": None, "window": ring[ticks % len(ring)], "plant": plant}
    return _network({}, model) | facts


MIGRATIONS: dict[str, Any] = {
    "RBFRegressor": _network,
    "RBFMultiRegressor": _network,
    "RBFFeatures": _network,
    "RBFClassifier": _classifier,
    "RBFAnomalyDetector": _detector,
    "RBFForecaster": _forecaster,
    "Fleet": _fleet,
    "SoftSensor": _soft_sensor,
    "NARX": _narx,
    "SlidingWindow": lambda settings, state: state,
}


def migrated(ancestry: list[str], saved: State) -> State:
    """Return a model's state in format 2. `ancestry` names its class and that one's bases."""
    migrate = next(MIGRATIONS[name] for name in ancestry if name in MIGRATIONS)
    owned = migrate(saved["settings"], saved["state"])
    return {"settings": saved["settings"], "owned": owned, "working": {"revision": None}}
