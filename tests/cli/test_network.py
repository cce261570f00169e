"""The stream against a real broker and a real server, on loopback, with each side restarted."""

import asyncio
import datetime as dt
import json
import os
import queue
import runpy
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from asyncua import Server, ua
from asyncua.crypto import cert_gen
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID
from paho.mqtt import client as paho

from streamrbf import load
from streamrbf.cli.live.journal import Journal

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
PATIENCE = 200
START = dt.datetime(2025, 3, 1, tzinfo=dt.UTC)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def said(process, words):
    assert any(words in line for line in process.stderr)


def certificate(folder, name):
    key = cert_gen.generate_private_key()
    both = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.DNSName("localhost")]
    made = cert_gen.generate_self_signed_app_certificate(key, name, {}, names, both)
    (folder / f"{name}.pem").write_bytes(made.public_bytes(Encoding.PEM))
    (folder / f"{name}-key.pem").write_bytes(cert_gen.dump_private_key_as_pem(key))


@pytest.fixture
def broker(start, tmp_path, port):
    def run(*settings):
        lines = [
            f"listener {port} 127.0.0.1",
            "persistence true",
            f"persistence_location {tmp_path}/",
        ]
        lines += ["user root"] * (os.getuid() == 0) + list(settings or ["allow_anonymous true"])
        (tmp_path / "broker.conf").write_text("\n".join([*lines, ""]))
        said(process := start(MOSQUITTO, "-c", "broker.conf"), "running")
        return process

    return run


@pytest.fixture
def plant(port):
    """A client that sends readings, and keeps the answers."""
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "plant", clean_session=False)
    subscribed = threading.Event()
    client.answers = queue.Queue()
    client.on_message = lambda _, __, message: client.answers.put(json.loads(message.payload))
    client.on_subscribe = lambda *_: subscribed.set()
    client.reconnect_delay_set(0.1, 0.1)

    def connect():
        client.connect("127.0.0.1", port)
        client.subscribe("tank/answers", 1)
        client.loop_start()
        assert subscribed.wait(PATIENCE)
        return client

    yield connect
    client.disconnect()
    client.loop_stop()


@needs_mosquitto
def test_no_reading_is_lost_or_repeated_when_either_side_restarts(
    start, broker, plant, port, tmp_path
):
    running, client, sent = broker(), plant(), iter(range(1000))
    line = f"streamrbf stream --checkpoint model --mqtt mqtt://127.0.0.1:{port}"
    line += " --subscribe tank/# --publish tank/answers"

    def send(n):
        for _ in range(n):
            message = client.publish("tank/level", str(next(sent)), qos=1)
        message.wait_for_publish(PATIENCE)

    def hear(n):
        return [client.answers.get(timeout=PATIENCE)["value"] for _ in range(n)]

    said(stream := start(*line.split()), "Connected")
    send(30)
    assert hear(30) == list(range(30))
    time.sleep(0.3)
    stream.kill()  # Before any save.
    stream.wait()
    send(50)
    stream = start(*line.split())
    assert hear(50) == list(range(30, 80))
    time.sleep(0.3)
    running.terminate()
    running.wait()
    said(stream, "Will try again")
    broker()
    said(stream, "Connected")
    send(20)
    assert hear(20) == list(range(80, 100))
    stream.terminate()
    assert stream.wait() == 0 and client.answers.empty()
    assert load(tmp_path / "model").readings.tolist() == list(range(100))


def test_the_names_of_a_csv_outlast_a_restart(tmp_path):
    journal = Journal(tmp_path / "model", notes := {})
    journal.add(["time,level", "2025-03-01,7"])
    with journal.emptied(notes):
        journal.add(["2025-03-02,8"])
    assert Journal(tmp_path / "model", notes).unsaved == [(["time,level"], True)]


@needs_mosquitto
def test_a_soft_sensor_takes_its_tags_from_topics(command, start, broker, plant, port, historian):
    historian.write(until=400)
    command("soft-sensor tags.csv --lab lab.csv --target sulfur --save model")
    broker()
    client, line = plant(), f"streamrbf stream --checkpoint model --mqtt mqtt://127.0.0.1:{port}"
    said(start(*line.split(), "--subscribe", "unit/+", "--publish", "tank/answers"), "Connected")
    client.publish("unit/ti101", json.dumps({"time": "2025-03-01T06:40:10", "value": 150}), qos=1)
    answer = client.answers.get(timeout=PATIENCE)
    assert answer["time"] == "2025-03-01T06:40:00" and answer["lower"] < answer["estimate"]


@needs_mosquitto
def test_a_broker_with_tls_certificates_and_a_password(
    command, broker, port, tmp_path, monkeypatch
):
    for name in ("broker", "us", "other"):
        certificate(tmp_path, name)
    subprocess.run(["mosquitto_passwd", "-b", "-c", "users", "ann", "secret"], check=True)
    broker(
        "cafile us.pem",
        "certfile broker.pem",
        "keyfile broker-key.pem",
        "require_certificate true",
        "password_file users",
    )
    line = f"stream --checkpoint model --mqtt mqtts://localhost:{port} --publish tank/answers"
    ours = "--mqtt-cert us.pem --mqtt-key us-key.pem"
    monkeypatch.setenv("STREAMRBF_MQTT_USERNAME", "ann")
    monkeypatch.setenv("STREAMRBF_MQTT_PASSWORD", "secret")
    assert "Learned 2" in command(f"{line} --mqtt-trust broker.pem {ours}", stdin="1\n2\n").err
    assert "verify failed" in command(f"{line} --mqtt-trust other.pem {ours}", code=1).err
    assert "Cannot connect" in command(f"{line} --mqtt-trust broker.pem", code=1).err
    monkeypatch.setenv("STREAMRBF_MQTT_PASSWORD", "wrong")
    assert "Not authorized" in command(f"{line} --mqtt-trust broker.pem {ours}", code=1).err


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--mqtt mqtt://127.0.0.1:PORT --subscribe a", 1, "Cannot connect"),
        ("--opcua opc.tcp://127.0.0.1:PORT --node i=1", 1, "Cannot connect"),
        ("--mqtt mqtt://ann:secret@127.0.0.1:PORT --subscribe a", 1, "STREAMRBF_MQTT_PASSWORD"),
        ("--mqtt 127.0.0.1 --subscribe a", 1, "an address such as"),
        ("--opcua opc.tcp://127.0.0.1:PORT --node level", 1, "--node is as in"),
        ("--subscribe a", 2, "--mqtt goes with"),
    ],
)
def test_a_failure_is_named_and_is_no_success(command, port, options, code, message):
    result = command(f"stream --checkpoint model {options}".replace("PORT", str(port)), code=code)
    assert message in result.err and "secret" not in result.err


class Users:
    def get_user(self, _, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("ann", "secret") else None


class Tank:
    """An OPC UA server on a thread of its own, with a level and a node for answers."""

    def __init__(self, port, folder):
        self.port, self.folder, self.loop = port, folder, asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(PATIENCE)

    async def start(self, minute):
        self.server = server = Server(user_manager=Users())
        await server.init()
        server.set_endpoint(f"opc.tcp://127.0.0.1:{self.port}")
        await server.set_application_uri("urn:server")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        await server.load_certificate(self.folder / "server.pem")
        await server.load_private_key(self.folder / "server-key.pem")
        self.level = await server.nodes.objects.add_variable("ns=1;s=level", "level", 0.0)
        self.answer = await server.nodes.objects.add_variable("ns=1;s=answer", "answer", -1.0)
        await self.answer.set_writable()
        await self.store(minute)
        await server.start()

    async def store(self, minute, status=ua.StatusCodes.Good):
        when = START + dt.timedelta(minutes=minute)
        await self.level.write_value(
            ua.DataValue(ua.Variant(7.0 + minute), ua.StatusCode(status), when)
        )


@pytest.fixture
def opcua(port, tmp_path):
    for name in ("server", "us"):
        certificate(tmp_path, name)
    tank = Tank(port, tmp_path)
    tank.do(tank.start(0))
    yield tank
    tank.do(tank.server.stop())
    tank.loop.call_soon_threadsafe(tank.loop.stop)


def test_a_secured_server_that_restarts(command, start, opcua, port, monkeypatch):
    line = f"stream --checkpoint model --opcua opc.tcp://127.0.0.1:{port} --node ns=1;s=level"
    line += " --opcua-cert us.pem --opcua-key us-key.pem --opcua-trust server.pem"
    login = ["env", "STREAMRBF_OPCUA_USERNAME=ann", "STREAMRBF_OPCUA_PASSWORD=secret", "streamrbf"]
    assert "BadUserAccessDenied" in command(line, code=1).err
    monkeypatch.setenv("STREAMRBF_OPCUA_USERNAME", "ann")
    monkeypatch.setenv("STREAMRBF_OPCUA_PASSWORD", "secret")
    assert "Cannot connect" in command(f"{line} --opcua-trust us.pem", code=1).err
    assert "ns=1;s=typo" in command(f"{line} --write ns=1;s=typo", code=1).err

    def heard(stream):
        answer = json.loads(stream.stdout.readline())
        return (pd.Timestamp(answer["time"]) - START).seconds // 60, answer["value"]

    stream = start(*login, *line.split())
    assert heard(stream) == (0, 7.0)
    opcua.do(opcua.store(1, ua.StatusCodes.BadSensorFailure))
    assert heard(stream) == (1, None)
    assert opcua.do(opcua.answer.read_value()) == -1.0
    opcua.do(opcua.server.stop())
    said(stream, "Will try again")
    opcua.do(opcua.start(2))
    assert heard(stream) == (2, 9.0)
    stream.terminate()
    assert stream.wait() == 0

    stream = start(*login, *line.split(), "--write", "ns=1;s=answer")
    said(stream, "Connected")
    opcua.do(opcua.store(3))
    answer = json.loads(stream.stdout.readline())
    stream.terminate()
    assert stream.wait() == 0 and answer["value"] == 10.0
    written = opcua.do(opcua.answer.read_data_value(raise_on_bad_status=False))
    assert written.Value.Value == answer["forecast"][0]


def test_the_example_agrees_with_the_library_through_a_kill(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", str(root))
    live, library = runpy.run_path(root / "examples" / "opcua_plant.py")["main"](tmp_path)
    pd.testing.assert_series_equal(live, library, check_exact=True)
