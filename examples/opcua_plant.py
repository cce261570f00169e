"""From a historian's export to live estimates from an OPC UA server, through a kill -9.

python examples/opcua_plant.py [FOLDER]

It simulates the plant, its historian and its server, and prints each command as it runs it.
"""

import asyncio
import json
import logging
import shlex
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from asyncua import Server, ua

import streamrbf

PAST, LIVE, LAB_DELAY = 3000, 240, 45  # Minutes.
TAGS = ["TI101", "FI102"]
MINUTE = pd.Timedelta(minutes=1)


def simulate() -> tuple[pd.DataFrame, pd.Series]:
    """Return each minute's readings, taken ten seconds past it, and the hourly lab results."""
    draw, n = np.random.default_rng(0), PAST + LIVE + 1
    times = pd.date_range("2025-03-01", periods=n, freq="min", tz="UTC")
    tags = pd.DataFrame(draw.normal(size=(n, 2)), times, TAGS).ewm(span=30).mean() * 8
    tags = (tags + np.array([150, 80])).round({"TI101": 3, "FI102": 0})
    sulfur = 5 + 0.6 * (tags["TI101"].shift(12) - 150) - 0.2 * (tags["FI102"].shift(1) - 80)
    return tags, (sulfur + 0.03 * draw.normal(size=n))[60::60].round(2).rename("sulfur")


def changes(tags: pd.DataFrame) -> pd.DataFrame:
    """A historian stores a value only when it changes."""
    long = tags.where(tags.diff() != 0).stack().dropna().rename_axis(["time", "tag"])
    return long.rename("value").reset_index().assign(time=lambda t: t["time"] + MINUTE / 6)


async def command(line: str, folder: Path, **streams: int) -> asyncio.subprocess.Process:
    print("$ streamrbf", line, flush=True)
    arguments = [sys.executable, "-m", "streamrbf.cli", *shlex.split(line)]
    return await asyncio.create_subprocess_exec(*arguments, cwd=folder, **streams)


async def serve(port: int) -> tuple[Server, dict]:
    """Return a running server with a node for each tag, whose history it keeps."""
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    await server.register_namespace("urn:example:plant")
    objects = server.nodes.objects
    nodes = {t: await objects.add_variable(f"ns=2;s={t}", t, 0.0) for t in [*TAGS, "sulfur"]}
    await server.start()
    return server, nodes


async def store(node: object, value: float, time: pd.Timestamp) -> None:
    await node.write_value(ua.DataValue(ua.Variant(value), SourceTimestamp=time.to_pydatetime()))


async def run(folder: Path) -> tuple[pd.Series, pd.Series]:
    tags, lab = simulate()
    start, stored = tags.index[PAST], changes(tags)
    known = lab[lab.index + LAB_DELAY * MINUTE < start - MINUTE]
    stored[stored["time"] < start].assign(quality="Good").to_csv(folder / "tags.csv", index=False)
    known.rename_axis("sampled").to_csv(folder / "lab.csv")
    line = f"soft-sensor tags.csv --lab lab.csv --target sulfur --delay {LAB_DELAY}min --save model"
    await (await command(line, folder, stdout=asyncio.subprocess.DEVNULL)).wait()
    twin = streamrbf.load(folder / "model")

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server, nodes = await serve(port)
    for row in stored[stored["time"] < start].drop_duplicates("tag", keep="last").itertuples():
        await store(nodes[row.tag], row.value, row.time)
    await store(nodes["sulfur"], known.iloc[-1], known.index[-1])
    await server.historize_node_data_change(list(nodes.values()), period=None)
    line = f"stream --checkpoint model --opcua opc.tcp://127.0.0.1:{port} --node 'ns=2;s={{tag}}'"
    stream, live, library = await command(line, folder, stdout=asyncio.subprocess.PIPE), {}, {}

    async def hear_up_to(time: pd.Timestamp) -> None:
        while time not in live:
            answer = json.loads(await asyncio.wait_for(stream.stdout.readline(), 300))
            live[pd.Timestamp(answer["time"])] = answer["estimate"]

    try:
        for minute, now in enumerate(tags.index[PAST:]):
            for row in stored[stored["time"].dt.floor("min") == now].itertuples():
                await store(nodes[row.tag], row.value, row.time)
            library[now] = twin.observe(tags.loc[now - MINUTE].to_dict(), now)
            if (sampled := now - LAB_DELAY * MINUTE) in lab.index:
                await store(nodes["sulfur"], lab[sampled], sampled)
                twin.label(lab[sampled], sampled)
            if minute in (0, LIVE // 3):
                await hear_up_to(now)
            if minute == LIVE // 3:
                print(f"$ kill -9 {stream.pid}", flush=True)
                stream.kill()
                await stream.wait()
            if minute == 2 * LIVE // 3:  # The plant has gone on meanwhile.
                stream = await command(line, folder, stdout=asyncio.subprocess.PIPE)
            await asyncio.sleep(0.002)
        await hear_up_to(now)
    finally:
        stream.terminate()
        await stream.wait()
        await server.stop()
    return pd.Series(live), pd.Series(library)


def main(folder: str | None = None) -> tuple[pd.Series, pd.Series]:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch:
        live, library = asyncio.run(run(Path(folder or scratch)))
    gap = (live - library).abs().max(skipna=False)
    print(f"{len(live)} live estimates differ from the library's by at most {gap:g}.")
    return live, library


if __name__ == "__main__":
    main(*sys.argv[1:])
