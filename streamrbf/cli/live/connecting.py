"""Put a stream together from the command's options."""

import contextlib
import datetime as dt
import functools
import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd

from streamrbf import Monitor, SoftSensor
from streamrbf.cli import checkpoints, models
from streamrbf.cli.live import stdin
from streamrbf.cli.live.access import Access, part_for
from streamrbf.cli.live.answers import Answerer
from streamrbf.cli.live.journal import Journal
from streamrbf.cli.live.responder import Responder
from streamrbf.cli.live.service import Service, Sink, stop_on_signals
from streamrbf.cli.live.tag_answers import TagAnswerer
from streamrbf.cli.messages import say, write_lines
from streamrbf.cli.plant.historian import note_step
from streamrbf.cli.reading import ReadOptions

_KINDS = "RBFForecaster", "Fleet", "SoftSensor", "Monitor"
_FOR_FORECASTS, _FOR_TAGS = ("horizon", "period", "inputs"), ("step", "running", "accept")


def run(given: Mapping[str, Any]) -> None:
    path = given["checkpoint"]
    with stop_on_signals(), contextlib.ExitStack() as stack:
        saved = stack.enter_context(checkpoints.opened(path, path, *_KINDS, required=False))
        fields = {name: given[name] for name in ("target", "inputs", "time", "key")}
        options = saved.read_options(**fields, **given["spelling"])
        by_tag = isinstance(saved.model, SoftSensor | Monitor)
        responder = _responder(given, saved, options, by_tag)
        say(f"{'Starting a model in' if saved.model is None else 'Resuming from'} {path}.")
        journal = Journal(path, saved.notes) if given["mqtt"] or given["opcua"] else None
        sinks: list[Sink] = []
        source: Any = None
        server: Any = None
        if given["mqtt"]:
            access, topics = Access.of("mqtt", ("mqtt", "mqtts"), given), given["subscribe"] or []
            broker = part_for("mqtt").Broker(access, topics, given["publish"], journal, by_tag)
            stack.enter_context(broker)
            sinks += [broker.publish] if given["publish"] else []
            source = broker if topics else None
        if given["opcua"]:
            access, opcua = Access.of("opcua", ("opc.tcp",), given), part_for("opcua")
            nodes = opcua.read_nodes(given["node"] or [], getattr(responder, "tags", []))
            if len(nodes) > 1 and not (by_tag or given["key"]):
                raise ValueError("To forecast several nodes, add --key tag.")
            lab = getattr(responder, "lab", None)
            server = opcua.Server(access, nodes, given["write"], journal, lab, by_tag)
            sinks += [server.write] if given["write"] else []
            source = server if nodes else source
        if not given["publish"]:
            sinks.append(functools.partial(write_lines, sys.stdout))
        service = Service(responder, sinks, saved, journal if source else None)
        service.recover()
        if server:
            server.learned_up_to = functools.partial(_since, responder, options.zone)
            stack.enter_context(server)
            if by_tag and source is server:
                _check_nodes(responder, list(server.tags.values()))
        arrivals = source.arrivals() if source else stdin.arrivals(options.encoding or "utf-8-sig")
        service.serve(arrivals, given["save_every"])


def _responder(
    given: Mapping[str, Any], saved: checkpoints.Saved, options: ReadOptions, by_tag: bool
) -> Responder:
    for name in _FOR_FORECASTS if by_tag else _FOR_TAGS:
        if given[name]:
            kind = "a forecaster" if by_tag else "a saved soft sensor or monitor"
            raise ValueError(f"--{name} is for {kind}, which {saved.path} does not hold.")
    if not by_tag:
        return Answerer(
            saved, options, given["horizon"], given["period"], given["level"], given["max_keys"]
        )

    note_step(saved, given["step"], pd.Index([saved.model.last_time]))
    saved.setting("running", given["running"])
    if given["accept"]:
        if not isinstance(saved.model, Monitor):
            raise ValueError(f"--accept is for a monitor, which {saved.path} does not hold.")
        saved.model.accept()
    return TagAnswerer(saved, options, given["level"])


def _since(responder: Responder, zone: str | None) -> dt.datetime | None:
    """Return the time up to which the model has had a server's readings."""
    if (last := models.last_time(responder.model)) is None:
        return None
    if not isinstance(last, dt.datetime) or not (last.tzinfo or zone):
        raise ValueError(
            "OPC UA gives times in UTC, and the saved model's have no time zone. Say what they "
            "were with --zone, as in --zone Europe/Berlin or --zone UTC."
        )
    time = pd.Timestamp(last)
    time = time if time.tz else time.tz_localize(zone, True, "shift_forward")
    return time.tz_convert("UTC").to_pydatetime()


def _check_nodes(responder: Any, names: list[str]) -> None:
    found = set(map(responder.reader.tag_of, names))
    if lacking := [tag for tag in responder.columns if tag not in found]:
        raise ValueError(
            f"The model needs {lacking[:20]}. Give a node for each, as in --node "
            f"'{lacking[0]}=ns=2;i=7'."
        )
