import json
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from streamrbf import RBFForecaster, load

STREAM = "stream --checkpoint model"
MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def as_json(table):
    return table.to_json(orient="records", lines=True, date_format="iso")


def answers(result, *names):
    rows = [json.loads(line, parse_constant=pytest.fail) for line in result.out.splitlines()]
    return [[row[name] for name in names] for row in rows]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_answer_is_the_library_s(command, tank):
    options = "--target level --inputs flow --horizon 2 --level 0.8 --period 24"
    result = command(f"{STREAM} {options}", stdin=as_json(tank))
    model, expected = RBFForecaster(horizon=2, period=24), []
    for row in tank.itertuples():
        model.learn_one(row.level, {"flow": row.flow}, t=row.time)
        upper = [band.upper for band in model.forecast_interval(level=0.8)]
        expected.append([model.forecast(), upper, model.surprise])
    assert answers(result, "forecast", "upper", "surprise")[5:] == expected[5:]
    assert answers(result, "line", "value", "upper")[0] == [1, tank["level"][0], [None, None]]
    assert load("model").forecast() == model.forecast()


SPELLINGS = {
    "csv": (lambda t: t.to_csv(index=False), ""),
    "windows": (lambda t: t.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"), ""),
    "utf-16": (lambda t: t.to_csv(index=False).encode("utf-16"), "--encoding utf-16"),
    "no header": (lambda t: t.to_csv(index=False, header=False).rstrip(), ""),
    "banner": (lambda t: "booting\n\n" + t.to_csv(index=False, sep="\t", quoting=1), ""),
    "restart": (lambda t: t[:9].to_csv(index=False) + t[9:].to_csv(index=False), ""),
    "units": (lambda t: t.to_csv(index=False).replace("\n", ",\nUTC,m\n", 1), "--target level"),
    "spaces": (lambda t: t.to_csv(index=False).replace(",", "  ").replace("time", "day time"), ""),
    "commas": (lambda t: t.to_csv(index=False, sep=";", decimal=","), "--decimal ,"),
    "format": (
        lambda t: t.to_csv(index=False, date_format="%d.%m.%Y/%H"),
        "--time-format %d.%m.%Y/%H",
    ),
    "epoch": (lambda t: as_json(t.assign(time=1_700_000_000_000 + 1000 * t.index)), ""),
    "bare": (lambda t: t["level"].to_csv(index=False, header=False), ""),
}


@pytest.mark.parametrize("spell, options", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_answers(command, tank, spell, options):
    table = tank[["time", "level"]][:30]
    plain = command("stream --checkpoint plain --period 5", stdin=as_json(table))
    other = command(f"{STREAM} --period 5 {options}", stdin=spell(table))
    assert answers(other, "value", "forecast") == answers(plain, "value", "forecast")


def test_bad_lines_are_reported_by_number_and_change_nothing(command, tank):
    good = as_json(tank[:20]).encode().splitlines()
    when = b'{"time": "2024-06-01T09:30:00", '
    bad = [b"{", b"[1]", b"\xff\x00", b"[" * 50_000, b"7" * 3_000_000, b'{"level": 1}']
    bad += [when + b'"level": "high"}', when + b'"level": [1]}', when + b'"other": 1}']
    bad += [b'{"time": "noon", "level": 1}', b'{"time": 5, "level": 1}']
    clean = command("stream --checkpoint clean --target level", stdin=b"\n".join(good))
    dirty = command(f"{STREAM} --target level", stdin=b"\n".join(good[:10] + bad + good[10:]))
    assert answers(dirty, "forecast") == answers(clean, "forecast")
    reported = [line.split(":")[0] for line in dirty.err.splitlines() if "Skipped" in line]
    assert reported == [f"Skipped line {11 + n}" for n in range(len(bad))]
    assert "line 15: it is longer than" in dirty.err


def test_missing_readings_pass_as_steps(command):
    result = command(f"{STREAM} --missing -200", stdin="1\n-200\nNaN\nn/a\n2\n")
    assert answers(result, "value") == [[1], [None], [None], [None], [2]]


def test_there_is_no_forecast_before_the_first_reading(command):
    result = command(STREAM, stdin='{"value": null}\n{"value": 0}\n')
    assert answers(result, "forecast") == [[[None]], [[0]]]


def test_it_resumes_from_a_file_s_model_and_learns_no_time_twice(command, tank):
    tank[:300].to_csv("log.csv", index=False)
    command("forecast log.csv --target level --inputs flow --horizon 3 --save model")
    resumed = command(f"{STREAM} --target level", stdin=as_json(tank[290:]))
    options = "--checkpoint whole --target level --inputs flow --horizon 3"
    whole = command(f"stream {options}", stdin=as_json(tank))
    assert answers(resumed, "forecast", "lower")[10:] == answers(whole, "forecast", "lower")[300:]
    assert "did not learn 10 readings" in resumed.err and "Learned 100 readings" in resumed.err


def test_each_key_is_answered_as_if_alone(command, tank):
    sensors = {"a": tank, 'b"': tank.assign(level=tank["flow"])}
    both = pd.concat([rows.assign(tag=key) for key, rows in sensors.items()]).sort_index()
    halves = (as_json(both[:301]), as_json(both[301:]))
    results = [command(f"{STREAM} --target level --key tag", stdin=half) for half in halves]
    together = [row for result in results for row in answers(result, "key", "forecast", "surprise")]
    for key, rows in sensors.items():
        alone = command(f"stream --checkpoint {key} --target level", stdin=as_json(rows))
        own = [row[1:] for row in together if row[0] == key]
        assert own == answers(alone, "forecast", "surprise")


def test_wrong_options_stop_it_and_leave_no_model(command, tank):
    result = command(STREAM, stdin=as_json(tank), code=1)
    assert "--target" in result.err and "first 100 lines" in result.err
    assert not Path("model").exists()


def test_a_damaged_checkpoint_is_left_alone(command):
    Path("model").write_text("notes")
    assert "not a checkpoint" in command(STREAM, stdin="1\n", code=1).err
    assert Path("model").read_text() == "notes"


@posix
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_answers_at_once_and_saves_when_stopped(start, tmp_path, number):
    process = start("streamrbf", *STREAM.split())
    for value in (1, 2, 3):
        print(value, file=process.stdin)
        assert json.loads(process.stdout.readline())["value"] == value
    assert not (tmp_path / "model").exists()
    process.send_signal(number)
    assert process.wait() == 0 and load(tmp_path / "model").n_steps == 3


@posix
def test_it_saves_while_stdin_is_silent(start, tmp_path):
    process = start("streamrbf", *STREAM.split(), "--save-every", "0.5")
    print(1, file=process.stdin)
    wait_until((tmp_path / "model").exists)
    assert process.poll() is None and load(tmp_path / "model").n_steps == 1


@posix
def test_it_restarts_whole_after_kill_9(start, tmp_path):
    draw, steps = random.Random(0), [0]
    for _ in range(3):
        process = start("streamrbf", *STREAM.split(), "--save-every", "0")
        for _ in range(draw.randrange(3, 30)):
            print(draw.random(), file=process.stdin)
            assert process.stdout.readline()
        time.sleep(draw.random() * 0.005)  # Every answer is followed by a save.
        process.kill()
        process.wait()
        steps.append(load(tmp_path / "model").n_steps)
    assert steps == sorted(set(steps))


@pytest.mark.skipif(not (MOSQUITTO and shutil.which("mosquitto_sub")), reason="needs mosquitto")
def test_the_mqtt_example(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    settings = [f"listener {port} 127.0.0.1", "allow_anonymous true"]
    settings += ["log_type information", "log_type subscribe"]
    (tmp_path / "broker.conf").write_text("\n".join([*settings, ""]))
    broker = start(MOSQUITTO, "-c", "broker.conf")

    def logged(word):
        assert any(line.split()[-1:] == [word] for line in broker.stderr)

    logged("running")
    address = ["-h", "127.0.0.1", "-p", port, "-q", "1"]
    listener = start("mosquitto_sub", *address, "-t", "tank/forecast", "-C", "3", "-W", "300")
    logged("tank/forecast")
    example = Path(__file__).parents[2] / "examples" / "mqtt.sh"
    start(
        "sh", example, "127.0.0.1", port, "tank/level", "tank/forecast", "model", "--horizon", "2"
    )
    logged("tank/level")
    for _ in range(3):
        publish = ["mosquitto_pub", *address, "-t", "tank/level", "-m", '{"value": 7.5}']
        subprocess.run(publish, check=True)
    assert [json.loads(line)["forecast"] for line in listener.stdout] == [[7.5, 7.5]] * 3


@pytest.mark.parametrize(
    "spelling",
    ["%d.%m.%Y %H:%M", "%Y%m%d%H%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M", "%Y-%m-%dT%H:%M+02:00"],
)
def test_a_stream_reads_times_as_a_file_does(command, tank, spelling):
    times = pd.date_range("2024-06-29 20:00", periods=60, freq="h")  # On into 01.07.
    text = tank[["level"]][:60].assign(time=times.strftime(spelling)).to_csv(index=False)
    Path("times.csv").write_text(text)
    command("forecast times.csv --target level --horizon 1 --save filed")
    command("stream --checkpoint streamed", stdin=text)
    filed, streamed = load("filed"), load("streamed")
    assert (streamed.last_time, streamed.n_steps) == (filed.last_time, 60)
    assert streamed.last_time.month == 7
