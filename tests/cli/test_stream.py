import json
import random
import select
import signal
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from streamrbf import Fleet, RBFForecaster, load
from streamrbf.checkpoint import read_notes

STREAM = "stream --checkpoint model"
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
    "row names": (lambda t: t.to_csv().removeprefix(","), "--target level"),
    "long banner": (lambda t: "Tanks, in m, by hand, daily\n" + t.to_csv(index=False), ""),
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


def test_a_lone_comma_may_be_a_decimal_sign(command):
    assert "one number or two" in command(STREAM, stdin="level\n2,6\n", code=1).err
    assert answers(command(f"{STREAM} --decimal ,", stdin="level\n2,6\n"), "value") == [[2.6]]


def test_missing_readings_pass_as_steps(command):
    result = command(f"{STREAM} --missing -200", stdin="1\n-200\nNaN\nn/a\n2\n")
    assert answers(result, "value") == [[1], [None], [None], [None], [2]]
    assert answers(command(STREAM, stdin="-200\n3\n"), "value") == [[None], [3]]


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


@pytest.mark.parametrize("odd", ['{"state": "booting", "uptime": 3}', "42", '{"value": 1}'])
def test_an_odd_first_line_settles_nothing(command, tank, odd):
    lines = as_json(tank[["time", "level"]][:30])
    plain = command("stream --checkpoint plain", stdin=lines)
    result = command(STREAM, stdin=f"{odd}\n{lines}")
    assert answers(result, "forecast") == answers(plain, "forecast")
    assert read_notes("model")["target"] == "level" and "Skipped line 1:" in result.err


@posix
def test_it_changes_its_mind_when_the_lines_come_one_by_one(start, tmp_path):
    process = start("streamrbf", *STREAM.split())
    print('{"uptime": 3}', file=process.stdin)
    assert json.loads(process.stdout.readline())["value"] == 3
    for level in (7, 8):
        print(json.dumps({"level": level}), file=process.stdin)
        time.sleep(0.05)
    out = process.communicate()[0]
    assert [json.loads(line)["value"] for line in out.splitlines()] == [7, 8]
    assert load(tmp_path / "model").readings.tolist() == [7, 8]


def test_every_answer_has_a_status(command):
    lines = [1 + n % 7 / 10 for n in range(100)] + [1e6]
    result = command(STREAM, stdin="\n".join(map(str, lines)))
    assert answers(result, "status")[-2:] == [["ok"], ["doubted"]]


def test_new_keys_meet_a_limit(command, monkeypatch):
    lines = "".join(json.dumps({"id": f"k{n % 9}", "value": n}) + "\n" for n in range(18))
    result = command(f"{STREAM} --key id --max-keys 4", stdin=lines)
    assert len(load("model")) == 4 and len(result.out.splitlines()) == 8
    assert "--max-keys" in result.err
    monkeypatch.setattr(Fleet, "capacity", 6)
    assert "memory allows only 6" in command(f"{STREAM} --key id", stdin=lines).err


@posix
@pytest.mark.parametrize("horizon", ["1", "500"])
def test_it_saves_and_stops_while_its_output_is_blocked(start, tmp_path, horizon):
    (tmp_path / "lines").write_text("".join(f"{n % 7}\n" for n in range(2000)))
    with open(tmp_path / "lines") as lines:
        process = start("streamrbf", *STREAM.split(), "--horizon", horizon, stdin=lines)
    select.select([process.stdout], [], [])
    time.sleep(0.3)
    process.terminate()
    assert process.wait(timeout=60) == 0 and load(tmp_path / "model").n_steps == 2000
    whole = [json.loads(line) for line in process.stdout]
    assert 0 < len(whole) < 2000


@pytest.fixture
def sensor(command, historian):
    """Save a model of the first 900 minutes. Return the rest as lines, and the file's estimates."""
    options = "--lab lab.csv --target sulfur"
    historian.write(until=900)
    command(f"soft-sensor tags.csv {options} --save model")
    end, readings = historian.tags.index[900], historian.readings()
    lab = historian.lab.rename_axis("time").rename("sulfur").reset_index()
    lab = lab.assign(at=lab["time"] + pd.Timedelta("44min 30s"))
    lab = lab[lab["at"].between(end - pd.Timedelta("1min"), end + pd.Timedelta("300min"))]
    readings = readings[readings["time"].between(end, end + pd.Timedelta("300min"))]
    lines = pd.Series(as_json(readings).splitlines(), readings["time"])
    results = pd.Series(as_json(lab.drop(columns="at")).splitlines(), lab["at"])
    historian.write(until=1200)
    expected = command(f"soft-sensor tags.csv {options} --load model").table()
    return pd.concat([lines, results]).sort_index(kind="stable").tolist(), expected


def test_a_soft_sensor_goes_on_live_as_it_would_from_a_file(command, sensor):
    lines, expected = sensor
    halves = [command(STREAM, stdin="\n".join(part)) for part in (lines[:301], lines[301:])]
    found = [row for half in halves for row in answers(half, "estimate", "status")]
    assert [estimate for estimate, _ in found] == pytest.approx(
        expected["estimate"].tolist(), rel=1e-12
    )
    assert [status for _, status in found] == expected["status"].tolist()
    assert command(STREAM, stdin="\n".join(lines)).out == ""


@pytest.mark.parametrize(
    ("stamp", "times"), [("2025-03-01T19:00:00", 1), ("2099-01-01T00:00:00", 3)]
)
def test_a_wrong_stamp_does_not_carry_the_clock_off(command, sensor, stamp, times):
    lines, expected = sensor
    wrong = json.dumps({"tag": "TI101", "time": stamp, "value": 1})
    result = command(STREAM, stdin="\n".join([*lines[:50], *[wrong] * times, "junk", *lines[50:]]))
    assert len(result.out.splitlines()) == len(expected)
    assert "Skipped line 51: its time is" in result.err


def test_a_silence_is_not_bridged(command, sensor):
    lines = sensor[0]
    statuses = answers(command(STREAM, stdin="\n".join(lines[:20] + lines[-20:])), "status")
    assert statuses[5] != ["guessed"] == statuses[200]


def test_rows_of_csv_with_a_held_lab_value(command, historian):
    rows = historian.tags.assign(sulfur=historian.lab).ffill().rename_axis("time")
    rows[:900].to_csv("log.csv")
    command("soft-sensor log.csv --target sulfur --save model")
    rows[:1100].to_csv("log.csv")
    expected = command("soft-sensor log.csv --load model").table()["estimate"].tolist()
    found = answers(
        command(STREAM, stdin=rows[900:1100].assign(status="Running").to_csv()), "estimate"
    )
    assert [estimate for (estimate,) in found] == pytest.approx(expected, rel=1e-12)


def test_a_monitor_goes_on_live_until_the_change_is_accepted(command, historian):
    historian.tags.loc[historian.tags.index[1000:], "PI103"] += 1.0
    rows = historian.tags.rename_axis("time").reset_index()
    rows[:900].to_csv("log.csv", index=False)
    command("monitor log.csv --save model")
    found = answers(command(STREAM, stdin=as_json(rows[900:1100])), "alarm", "status", "tags")
    assert found[50] == [False, "ok", []] and found[-1] == [True, "alarm", ["PI103"]]
    accepted = command(f"{STREAM} --accept", stdin=as_json(rows[1100:1110]))
    assert answers(accepted, "status")[-1] == ["starting"]


@pytest.fixture
def later_rows(command, historian):
    """Save a monitor of the first 600 minutes, and return the next 20."""
    rows = historian.tags.rename_axis("time").reset_index()
    rows[:600].to_csv("log.csv", index=False)
    command("monitor log.csv --save model")
    return rows[600:620]


def apart(rows):
    halves = {"date": rows["time"].dt.date, "time": rows["time"].dt.time}
    return rows.drop(columns="time").assign(**halves)


ROWS = {
    "any name for the time": lambda t: t.rename(columns={"time": "when"}).to_csv(index=False),
    "a date and a time": lambda t: apart(t).to_csv(index=False),
    "a compact date": lambda t: apart(t).to_csv(index=False).replace("2025-03-01", "20250301"),
    "a compact time": lambda t: as_json(apart(t).assign(date=20250301, time=range(1000, 1020))),
    "another order after a restart": lambda t: t[:9].to_csv() + t[9:].iloc[:, ::-1].to_csv(),
}


def test_every_spelling_of_rows_gives_the_same_answers(command, later_rows):
    saved = Path("model").read_bytes()
    plain = command(STREAM, stdin=as_json(later_rows)).out
    for name, spell in ROWS.items():
        Path("model").write_bytes(saved)
        assert command(STREAM, stdin=spell(later_rows)).out == plain, name


def test_a_monitor_says_when_the_plant_is_stopped(command, later_rows):
    rows = later_rows.assign(FI102=later_rows["FI102"].where(later_rows.index % 10 < 5, 0))
    found = answers(command(f"{STREAM} --running FI102>5", stdin=as_json(rows)), "status", "tags")
    assert [row == ["stopped", []] for row in found] == (rows["FI102"] == 0).tolist()


def test_rows_count_when_a_single_reading_comes_with_them(command, later_rows):
    reading = json.dumps({"tag": "TI101", "time": "2025-03-01T10:19:30", "value": 150})
    assert len(command(STREAM, stdin=f"{as_json(later_rows)}{reading}\n").out.splitlines()) == 20


def test_local_times_run_through_the_repeated_hour(command):
    times = pd.date_range("2024-10-27 01:00", periods=24, freq="10min", tz="Europe/Berlin")
    lines = [json.dumps({"time": f"{time:%Y-%m-%d %H:%M}", "value": 1}) for time in times]
    for part in (lines[:12], lines[12:]):
        command(f"{STREAM} --zone Europe/Berlin", stdin="\n".join(part))
    assert (load("model").n_steps, load("model").last_time) == (24, times[-1])


RESTARTS = {
    "reordered": lambda t: t[["time", "flow", "level"]].to_csv(index=False),
    "reversed": lambda t: t.iloc[:, ::-1].to_csv(index=False),
    "a new column": lambda t: t.assign(rain=7)[["time", "rain", "level"]].to_csv(index=False),
    "fewer columns": lambda t: t[["level", "time"]].to_csv(index=False),
    "respelled": lambda t: t.iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False, sep=";"),
}


@pytest.mark.parametrize("spell", RESTARTS.values(), ids=RESTARTS)
def test_columns_follow_a_header_that_comes_again(command, tank, spell):
    first, last = ("Tank 7\n" + tank[at : at + 9].to_csv(index=False) for at in (0, 18))
    result = command(f"{STREAM} --target level", stdin=first + spell(tank[9:18]) + last)
    assert answers(result, "value") == tank[["level"]][:27].to_numpy().tolist()
    assert "Skipped" not in result.err


def test_no_other_column_stands_in_for_a_target_that_has_gone(command, tank):
    text = tank[:9].to_csv(index=False) + tank[9:18].rename(columns={"level": "rain"}).to_csv()
    result = command(f"{STREAM} --target level", stdin=text)
    assert load("model").n_steps == 9 and "it has no field 'level'" in result.err


def test_a_row_s_last_cells_may_be_empty(command):
    text = "time,level,flow,note\n2024-06-01,1,,\n2024-06-02,,,\n2024-06-03,3,4,\n"
    result = command(f"{STREAM} --target level --inputs flow", stdin=text)
    assert answers(result, "value") == [[1], [None], [3]]
    headless = command("stream --checkpoint other --target 2", stdin=text.partition("\n")[2])
    assert answers(headless, "value") == [[1], [None], [3]]


@pytest.mark.parametrize("cell, is_unclear", [("1,234", True), ("20.1 °C", False), ("5%", False)])
def test_only_an_unclear_sign_calls_for_decimal(command, cell, is_unclear):
    result = command(STREAM, stdin=f'{{"value": 1}}\n{{"value": "{cell}"}}\n')
    assert ("Give --decimal" in result.err) == is_unclear


def autumn(step, periods=12):
    return pd.date_range("2024-10-26 22:00", periods=periods, freq=step, tz="Europe/Berlin")


def local(times, **fields):
    return [json.dumps({"time": f"{time:%F %T}", "value": 1} | fields) for time in times]


@pytest.mark.parametrize("restart", [0, 4, 5, 6])
@pytest.mark.parametrize("step", ["1h", "45min", "3601s", "150min"])
def test_slow_readings_keep_the_repeated_hour(command, step, restart):
    lines, options = local(autumn(step)), f"{STREAM} --zone Europe/Berlin"
    results = [command(options, stdin="\n".join(p)) for p in (lines[:restart], lines[restart:])]
    assert not any("not new" in result.err for result in results)
    assert load("model").readings.tolist() == [1] * 12


@pytest.mark.parametrize("lag", ["0min", "5min"])
def test_each_key_has_its_own_repeated_hour(command, lag):
    pairs = zip(
        local(autumn("h"), id="a"), local(autumn("h") + pd.Timedelta(lag), id="b"), strict=True
    )
    command(f"{STREAM} --zone Europe/Berlin --key id", stdin="\n".join(map("\n".join, pairs)))
    assert [load("model")[key].readings.tolist() for key in "ab"] == [[1] * 12] * 2


def test_a_line_that_is_sent_twice_does_not_turn_the_clocks(command):
    lines = local(autumn("10min", 48).repeat(2))
    command(f"{STREAM} --zone Europe/Berlin", stdin="\n".join(lines))
    assert load("model").readings.tolist() == [1] * 48


def test_a_replay_does_not_turn_the_clocks(command):
    lines = local(autumn("10min", 48))
    for part in (lines[:28], lines):
        command(f"{STREAM} --zone Europe/Berlin", stdin="\n".join(part))
    assert load("model").readings.tolist() == [1] * 48


def test_an_hourly_plant_keeps_the_repeated_hour(command, historian):
    times = pd.date_range(end="2024-10-27 05:00", periods=60, freq="h", tz="Europe/Berlin")
    rows = historian.tags[:60].assign(time=times.tz_localize(None))
    rows[:50].to_csv("log.csv", index=False)
    command("monitor log.csv --zone Europe/Berlin --save model")
    saved = Path("model").read_bytes()
    for lines in (rows[50:], rows[50:].melt("time", ignore_index=False).sort_index()):
        Path("model").write_bytes(saved)
        found = answers(command(STREAM, stdin=as_json(lines)), "time")
        assert found == [[time.isoformat()] for time in times[50:]]


@pytest.mark.parametrize("codes", [[-200], [9999], [-999.9, -99]])
def test_a_logger_s_code_is_no_reading(command, tank, codes):
    for column, rows in (("level", [0, 20, 21, 50]), ("flow", [30, 31, 32, 33])):
        tank.loc[rows, column] = codes * (4 // len(codes))
    options = "--target level --inputs flow"
    blank = command(
        f"stream --checkpoint blank {options}", stdin=as_json(tank.replace(codes, None))
    )
    found = command(f"{STREAM} {options}", stdin=as_json(tank))
    assert found.out == blank.out and f"Took {codes[0]} in 'level'" in found.err
    kept = command(f"stream --checkpoint kept {options} --missing none", stdin=as_json(tank))
    assert answers(kept, "value")[0] == [codes[0]]


@pytest.mark.parametrize(
    "values", [range(990, 1010), range(0, -300, -20), [0, 999] * 9, range(-90, -110, -1)]
)
def test_a_code_among_ordinary_values_is_a_reading(command, values):
    result = command(STREAM, stdin="\n".join(map(str, values)))
    assert answers(result, "value") == [[value] for value in values]


def test_a_model_keeps_the_codes_of_each_column(command, tank):
    tank = tank.assign(flow=tank.index % 9 + 995.0)
    tank.loc[[50, 300, 302], "level"] = 999
    tank[:300].to_csv("log.csv", index=False)
    command("forecast log.csv --target level --inputs flow --save model")
    assert read_notes("model")["codes"] == {"level": [999]}
    assert answers(command(STREAM, stdin=as_json(tank[300:302])), "value")[0] == [None]
    tank[302:304].to_csv("log.csv", index=False)
    assert "took 999 as no reading in 1 cell" in command("forecast log.csv --load model").err


def test_a_plant_s_code_raises_no_alarm(command, later_rows):
    saved, is_out = Path("model").read_bytes(), later_rows.index % 10 > 6
    blank = command(
        STREAM, stdin=as_json(later_rows.assign(PI103=later_rows["PI103"].mask(is_out)))
    )
    Path("model").write_bytes(saved)
    coded = later_rows.assign(PI103=later_rows["PI103"].mask(is_out, -9999))
    assert command(STREAM, stdin=as_json(coded)).out == blank.out


@pytest.mark.parametrize(
    "name, good, bad", [("Quality", "Good", "Bad"), ("q", 192, 0), ("Questionable", False, True)]
)
def test_a_reading_of_bad_quality_is_missing(command, later_rows, name, good, bad):
    is_bad, saved = later_rows.index % 10 > 6, Path("model").read_bytes()
    blank = later_rows.assign(PI103=later_rows["PI103"].mask(is_bad))
    marked = blank.fillna(0).assign(**{f"PI103 {name}": [bad if one else good for one in is_bad]})
    found = []
    for number, rows in enumerate((blank, marked)):
        Path("model").write_bytes(saved)
        runs = STREAM, f"stream --checkpoint {number} --target PI103"
        found.append([command(run, stdin=rows.to_csv(index=False)).out for run in runs])
    assert found[0] == found[1]


def test_a_field_that_is_only_named_quality_hides_no_reading(command):
    assert answers(command(STREAM, stdin="value,quality\n1,87\n2,high\n"), "value") == [[1], [2]]
