"""Readings from an MQTT broker, and answers to it.

The session is kept by the broker, and a message is acknowledged once it is in the journal.
"""

import contextlib
import datetime as dt
import json
import queue
import re
import ssl
import threading
import zlib
from collections.abc import Iterator
from typing import Any, Self

from paho.mqtt import client as paho

from streamrbf.cli.live.access import Access
from streamrbf.cli.live.journal import Journal
from streamrbf.cli.messages import POLL_SECONDS, say, stopping

_PATIENCE = 15.0  # Seconds for the first connection.
_LAST_WAIT = 2.0  # Seconds for the last answers, after a signal.
_MOST_AT_ONCE = 1000


class Broker:
    """With `by_tag`, a message gets its time of arrival, for want of any other."""

    def __init__(
        self, access: Access, topics: list[str], publish: str | None, journal: Journal, by_tag: bool
    ) -> None:
        self.access, self.topics, self.publish_to = access, topics, publish
        self.journal, self.by_tag, self.where = journal, by_tag, access.url.geturl()
        if publish is not None and (not publish or {"+", "#"} & set(publish)):
            raise ValueError("--publish takes one topic, without + or #.")
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.settled, self.failure, self.resumed = threading.Event(), "", False
        self.unconfirmed, self.confirmed = 0, threading.Semaphore(0)
        name = f"streamrbf{journal.name}"
        self.client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, name, clean_session=False, manual_ack=True
        )
        client.username_pw_set(access.username, access.password)
        if access.url.scheme == "mqtts":
            context = ssl.create_default_context(cafile=access.trusted)
            if access.certificate:
                password = access.key_password or ""  # None would ask at the terminal.
                context.load_cert_chain(access.certificate, access.private_key, password)
            client.tls_set_context(context)
        elif access.trusted or access.certificate:
            raise ValueError("Certificates need an address that starts with mqtts://.")
        client.reconnect_delay_set(1, 15)
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_disconnect = self._disconnected
        client.on_message = lambda *args: self.messages.put((args[2], dt.datetime.now(dt.UTC)))
        client.on_publish = lambda *_: self.confirmed.release()

    def __enter__(self) -> Self:
        url = self.access.url
        port = url.port or (8883 if url.scheme == "mqtts" else 1883)
        try:
            self.client.connect(str(url.hostname), port, keepalive=30)
        except OSError as error:
            raise ValueError(f"Cannot connect to {self.where}: {error}") from error
        self.client.loop_start()
        if not self.settled.wait(_PATIENCE) or self.failure:
            self.__exit__()
            raise ValueError(f"Cannot connect to {self.where}: {self.failure or 'no answer'}.")
        return self

    def __exit__(self, *_: Any) -> None:
        self.client.on_disconnect = None
        self.client.disconnect()
        self.client.loop_stop()

    def _settle(self, failure: str) -> None:
        if not failure:
            say(f"Connected to {self.where}.")
        elif self.settled.is_set() and failure != self.failure:
            say(f"No connection to {self.where}: {failure}. Will try again.")
        if self.settled.is_set() or not self.failure:
            self.failure = failure
        self.settled.set()

    def _connected(self, client: Any, _: Any, flags: Any, reason: Any, __: Any) -> None:
        self.resumed = flags.session_present or self.settled.is_set()
        if reason.is_failure or not self.topics:
            self._settle(str(reason) if reason.is_failure else "")
            return
        try:
            client.subscribe([(topic, 1) for topic in self.topics])
        except ValueError:
            self._settle(f"{self.topics} are not all valid topics")

    def _subscribed(self, _: Any, __: Any, ___: Any, reasons: list[Any], ____: Any) -> None:
        refused = [topic for topic, r in zip(self.topics, reasons, strict=False) if r.is_failure]
        self._settle(f"it refuses to send {refused}" if refused else "")

    def _disconnected(self, *_: Any) -> None:
        if not self.failure:
            self._settle("it hung up")

    def arrivals(self) -> Iterator[list[str]]:
        while not stopping.is_set():
            taken = []
            with contextlib.suppress(queue.Empty):
                taken.append(self.messages.get(timeout=POLL_SECONDS))
                while len(taken) < _MOST_AT_ONCE:
                    taken.append(self.messages.get_nowait())
            lines, marks = [], []
            for message, arrived in taken:
                mark = f"{message.mid} {zlib.crc32(message.payload)}"
                is_known = message.dup and (mark in marks or mark in self.journal.recent)
                if not is_known and self._is_wanted(message):
                    lines += self._lines(message, arrived)
                    marks.append(mark)
            if lines:
                self.journal.add(lines, marks)
            for message, _ in taken:
                self.client.ack(message.mid, message.qos)
            yield lines

    def _is_wanted(self, message: Any) -> bool:
        """A kept session may have older subscriptions, and retained messages come at each start."""
        topics = (re.sub(r"^\$share/[^/]*/", "", topic) for topic in self.topics)
        subscribed = any(paho.topic_matches_sub(topic, message.topic) for topic in topics)
        repeated = message.retain and self.resumed and not self.by_tag
        return subscribed and not repeated and message.topic != self.publish_to

    def _lines(self, message: Any, arrived: dt.datetime) -> list[str]:
        """Add the topic to JSON and to a bare value. Other text goes on as it is."""
        text = message.payload.decode("utf-8-sig", "replace")
        more = {"topic": message.topic} | ({"received": arrived.isoformat()} if self.by_tag else {})
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            return text.splitlines()
        records = content if isinstance(content, list) else [content]
        return [
            json.dumps(more | (one if isinstance(one, dict) else {"value": one})) for one in records
        ]

    def publish(self, text: str) -> bool:
        """Wait until the broker has the answers, however long it is away."""
        for line in text.splitlines():
            self.client.publish(str(self.publish_to), line, qos=1)
            self.unconfirmed += 1
            if self.unconfirmed >= _MOST_AT_ONCE and not self._flush():
                return False
        return self._flush()

    def _flush(self) -> bool:
        while self.unconfirmed:
            stopped = stopping.is_set()
            if self.confirmed.acquire(timeout=_LAST_WAIT if stopped else POLL_SECONDS):
                self.unconfirmed -= 1
            elif stopped:
                return False
        return True
