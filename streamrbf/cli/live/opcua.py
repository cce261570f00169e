"""Readings from an OPC UA server's nodes, and answers to one node of it.

The client runs on a thread of its own. After any break it asks the server's history for the rest.
"""

import asyncio
import contextlib
import datetime as dt
import heapq
import json
import logging
import math
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from streamrbf.cli.live.access import Access
from streamrbf.cli.live.journal import Journal
from streamrbf.cli.live.records import SILENCE
from streamrbf.cli.messages import POLL_SECONDS, say, stopping

_PERIOD = 100  # Milliseconds between the server's messages.
_QUEUE = 10_000  # Changes that it keeps of a node between two of them.
_LAG = 5.0  # Seconds within which a change is taken to reach us.
_RETRY = 1.0
_OLDEST_SAMPLE = dt.timedelta(days=7)
_NODE_ID = re.compile(r"(?:nsu?|[isgb])=")
Change = tuple[str, Any]  # A tag and its DataValue.


def read_nodes(given: list[str], tags: list[str]) -> list[tuple[str | None, str]]:
    """Return each node's tag, if it is given, and its id.

    >>> read_nodes(["flow=ns=2;i=7", "ns=2;s={tag}.PV"], ["flow", "level"])
    [('flow', 'ns=2;i=7'), ('level', 'ns=2;s=level.PV')]
    """
    nodes: list[tuple[str | None, str]] = []
    for text in sorted(given, key=lambda text: "{tag}" in text):
        name, _, node = (None, "", text) if _NODE_ID.match(text) else text.partition("=")
        if not _NODE_ID.match(node):
            raise ValueError(f"--node is as in 'flow=ns=2;s=FI101', not {text!r}.")
        if "{tag}" in node:
            nodes += [(tag, node.replace("{tag}", tag)) for tag in tags if tag not in dict(nodes)]
        else:
            nodes.append((name, node))
    return nodes


class Server:
    """`lab` is the tag whose times are those of samples. With `beats`, a silence is time passing.

    Before entering, set `learned_up_to` to tell how far the model has come.
    """

    def __init__(
        self,
        access: Access,
        nodes: list[tuple[str | None, str]],
        write: str | None,
        journal: Journal,
        lab: str | None,
        beats: bool,
    ) -> None:
        self.access, self.given, self.write_to, self.journal = access, nodes, write, journal
        self.lab, self.beats, self.where = lab, beats, access.url.geturl()
        if bool(access.certificate) != bool(access.trusted):
            raise ValueError(
                "Give --opcua-cert and --opcua-key, and the server's certificate as --opcua-trust."
            )
        self.learned_up_to: Callable[[], dt.datetime | None] = lambda: None
        self.tags: dict[Any, str] = {}
        self.batches: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        self.settled, self.closing = threading.Event(), threading.Event()
        # What went wrong with the first connection, with later ones, and with writing.
        self.refusal = self.failure = self.complaint = ""
        self.answer: dict[str, Any] | None = None
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)

    def __enter__(self) -> Self:
        self.thread = threading.Thread(
            target=asyncio.run, args=[self._stay_connected()], daemon=True
        )
        self.thread.start()
        while not (self.settled.wait(POLL_SECONDS) or stopping.is_set()):
            pass
        if self.refusal:
            raise ValueError(f"Cannot connect to {self.where}: {self.refusal}.")
        return self

    def __exit__(self, *_: Any) -> None:
        self.closing.set()
        self.thread.join(_LAG)

    async def _stay_connected(self) -> None:
        while not self.closing.is_set():
            try:
                async with await self._client() as client:
                    await self._listen(client)
            except Exception as error:  # The library raises all kinds on a connection that is lost.
                failure = (str(error) or type(error).__name__).rstrip(".")
                if not self.settled.is_set():
                    self.refusal = failure
                    self.settled.set()
                    return
                if not self.failure and not self.closing.is_set():
                    say(f"No connection to {self.where}: {failure}. Will try again.")
                self.failure = failure
                await asyncio.sleep(_RETRY)

    async def _client(self) -> Client:
        client, access = Client(self.where, timeout=10), self.access
        if access.username:
            client.set_user(access.username)
            client.set_password(access.password or "")
        if access.certificate and access.private_key:
            extensions = (await uacrypto.load_certificate(access.certificate)).extensions
            names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            for uri in names.get_values_for_type(x509.UniformResourceIdentifier):
                client.application_uri = uri  # Servers check that the two agree.
            policy = security_policies.SecurityPolicyBasic256Sha256
            ours = access.certificate, access.private_key, access.key_password
            await client.set_security(policy, *ours, str(access.trusted))
        return client

    async def _find(self, client: Client, node_id: str) -> tuple[Any, str]:
        try:
            node = client.get_node(node_id)
            return node, (await node.read_browse_name()).Name
        except ua.UaError as error:
            raise ValueError(f"node {node_id!r}: {error}") from error

    async def _listen(self, client: Client) -> None:
        self.tags = {}
        for tag, node_id in self.given:
            node, name = await self._find(client, node_id)
            self.tags[node] = tag or name
        outlet = self.write_to and (await self._find(client, self.write_to))[0]
        if outlet in self.tags:
            raise ValueError("the node to write is also one to read")
        self.changes: list[Change] = []
        self.since = self.learned_up_to() if self.tags else None
        if self.tags:
            subscription = await client.create_subscription(_PERIOD, self)
            handles: Any = await subscription.subscribe_data_change(
                list(self.tags), queuesize=_QUEUE, sampling_interval=0.0
            )
            for tag, handle in zip(self.tags.values(), handles, strict=True):
                if isinstance(handle, ua.StatusCode):
                    raise ValueError(f"{tag!r} cannot be read: {handle.name}")
        missed = [one for node, tag in self.tags.items() for one in await self._missed(node, tag)]
        self.failure = ""
        say(f"Connected to {self.where}.")
        self.settled.set()
        heard = checked = time.monotonic()
        while not self.closing.is_set() or self.answer:
            waiting = len(self.changes)
            await asyncio.sleep(0.3 * _PERIOD / 1000)
            # One message's changes come one by one, and belong in one batch.
            is_whole = len(self.changes) == waiting or time.monotonic() - heard > 1.0
            if (missed or self.changes) and is_whole:
                self._pass_on([*missed, *self.changes])
                missed, self.changes, heard = [], [], time.monotonic()
            if outlet and (answer := self.answer):
                await self._write(outlet, answer)
                self.answer = None if self.answer is answer else self.answer
            if time.monotonic() - checked > 1.0:
                await client.nodes.server_state.read_value()
                checked = time.monotonic()
                if self.beats and self.tags and checked - heard > _LAG:
                    self.batches.put([json.dumps({SILENCE: checked - heard - _LAG})])

    def datachange_notification(self, node: Any, _: Any, data: Any) -> None:
        self.changes.append((self.tags[node], data.monitored_item.Value))

    async def _missed(self, node: Any, tag: str) -> list[Change]:
        """Without a history, a tag that has changed meanwhile was unknown up to its last change."""
        if self.since is None:
            return []
        start, values = self.since - _OLDEST_SAMPLE * (tag == self.lab), []
        now = await node.read_data_value(raise_on_bad_status=False)
        with contextlib.suppress(ua.UaError):
            end = max(dt.datetime.now(dt.UTC), _time_of(now)) + dt.timedelta(days=1)
            values = await node.read_raw_history(start, end, return_bounds=False)
        if not values and self.beats and tag != self.lab and _time_of(now) > self.since:
            lost = ua.StatusCode(ua.StatusCodes.BadNoCommunication)
            values = [ua.DataValue(None, lost, self.since + dt.timedelta(milliseconds=1))]
        return [(tag, value) for value in [*values, now]]

    def _pass_on(self, changes: list[Change]) -> None:
        """A lab result goes in its place by when the server had it, and the rest by their times."""
        if self.since and not self.beats:  # Each start brings the present values again.
            changes = [change for change in changes if _time_of(change[1]) > self.since]
        distinct = {(_time_of(one), tag, repr(one.Value)): one for tag, one in reversed(changes)}
        ordered = [(key[1], distinct[key]) for key in sorted(distinct)]
        readings = [change for change in ordered if change[0] != self.lab]
        results = sorted((change for change in ordered if change[0] == self.lab), key=_arrival)
        self.batches.put([_line(*one) for one in heapq.merge(readings, results, key=_arrival)])

    async def _write(self, node: Any, answer: dict[str, Any]) -> None:
        value = answer.get("alarm", answer.get("estimate", answer.get("forecast")))
        value = value[0] if isinstance(value, list) else value
        is_sure = answer["status"] in ("ok", "alarm")
        code = ua.StatusCodes.Good if is_sure else ua.StatusCodes.Uncertain
        code = ua.StatusCodes.BadNoData if value is None else code
        try:
            kind = await node.read_data_type_as_variant_type()
            cast = {"Boolean": bool, "Float": float, "Double": float}.get(kind.name, round)
            variant = ua.Variant(cast(value or 0), kind)
            await node.write_value(ua.DataValue(variant, ua.StatusCode(code)))
        except ua.UaStatusCodeError as error:
            if str(error) != self.complaint:
                status = answer["status"]
                say(f"Cannot write an answer that is {status!r} to {self.write_to}: {error}")
            self.complaint = str(error)

    def arrivals(self) -> Iterator[list[str]]:
        while not stopping.is_set():
            try:
                if lines := self.batches.get(timeout=POLL_SECONDS):
                    self.journal.add(lines)
            except queue.Empty:
                lines = []
            yield lines

    def write(self, text: str) -> bool:
        """A node holds one value, so only the newest answer counts."""
        self.answer = json.loads(text.splitlines()[-1])
        return True


def _time_of(value: Any) -> dt.datetime:
    stamp = value.SourceTimestamp or value.ServerTimestamp or dt.datetime.now(dt.UTC)
    return stamp.replace(tzinfo=stamp.tzinfo or dt.UTC)


def _arrival(change: Change) -> dt.datetime:
    stamp = change[1].ServerTimestamp
    return stamp.replace(tzinfo=dt.UTC) if stamp else _time_of(change[1])


def _line(tag: str, value: Any) -> str:
    reading = value.Value and value.Value.Value
    is_good = not value.StatusCode or value.StatusCode.is_good()
    if not (is_good and isinstance(reading, str | int | float)) or reading in (math.inf, -math.inf):
        reading = None
    return json.dumps({"tag": tag, "time": _time_of(value).isoformat(), "value": reading})
