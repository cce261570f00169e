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
