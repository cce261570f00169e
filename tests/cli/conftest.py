import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from streamrbf.cli.app import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command in this process and in a scratch folder, with `stdin` as its input."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, stdin="", code=0):
        Path("stdin").write_bytes(stdin if isinstance(stdin, bytes) else stdin.encode())
        with open("stdin") as source, pytest.raises(SystemExit) as stop:
            monkeypatch.setattr(sys, "stdin", source)
            main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return SimpleNamespace(out=out, err=err, table=lambda: pd.read_csv(io.StringIO(out)))

    return run


@pytest.fixture
def start(tmp_path):
    """Start programs that find `streamrbf` on their path, and end them after the test."""
    script = tmp_path / "bin" / "streamrbf"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m streamrbf.cli "$@"\n')
    script.chmod(0o755)
    root = str(Path(__file__).parents[2])
    env = os.environ | {"PATH": f"{script.parent}:{os.environ['PATH']}", "PYTHONPATH": root}
    started = []

    def popen(*arguments, **streams):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        options = {"env": env, "cwd": tmp_path, "text": True, "bufsize": 1}
        started.append(subprocess.Popen(arguments, start_new_session=True, **options, **streams))
        return started[-1]

    yield popen
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, 9)
        process.wait()


@pytest.fixture
def tank():
    """A level with a daily cycle, and a flow."""
    draw, hours = np.random.default_rng(0), np.arange(400)
    level = 20 + 5 * np.sin(hours * np.pi / 12) + 0.2 * draw.normal(size=400)
    times = pd.date_range("2024-06-01", periods=400, freq="h")
    return pd.DataFrame({"time": times, "level": level.round(3), "flow": draw.random(400).round(3)})


class Historian:
    """Tags that are stored on change, ten seconds past the minute, and a result each half hour."""

    def __init__(self, n=1500):
        draw, times = np.random.default_rng(0), pd.date_range("2025-03-01", periods=n, freq="min")
        tags = pd.DataFrame(draw.normal(size=(n, 2)), times, ["TI101", "FI102"])
        tags = tags.ewm(span=30, adjust=False).mean() * 8 + np.array([150, 80])
        self.tags = tags.round({"TI101": 2, "FI102": 0}).assign(
            PI103=(3 + 0.1 * draw.normal(size=n)).round(2)
        )
        lab = (
            5
            + 0.6 * (self.tags["TI101"].shift(12) - 150)
            - 0.2 * (self.tags["FI102"].shift(1) - 80)
        )
        self.lab = (lab + 0.02 * draw.normal(size=n))[30::30].round(2)

    def readings(self):
        long = self.tags.where(self.tags.diff() != 0).stack().dropna()
        long = long.rename_axis(["time", "tag"]).rename("value").reset_index()
        bad = long.index % 500 == 499
        return long.assign(
            time=long["time"] + pd.Timedelta("10s"),
            value=long["value"].mask(bad, 0.0),
            quality=np.where(bad, "Bad", "Good"),
        )

    def write(self, until=-1):
        end, readings = self.tags.index[until], self.readings()
        readings[readings["time"] < end].to_csv("tags.csv", index=False)
        lab = self.lab.rename_axis("sampled").rename("sulfur").reset_index()
        lab["reported"] = lab["sampled"] + pd.Timedelta("45min")
        lab[lab["reported"] < end].to_csv("lab.csv", index=False)


@pytest.fixture
def historian():
    return Historian()
