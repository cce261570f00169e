import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf import Fleet, RBFForecaster, RBFRegressor, SlidingWindow, load, save
from streamrbf.cli import checkpoints
from streamrbf.cli.report.findings import find_faults

FORECAST = "forecast log.csv --target level --horizon 3"


@pytest.fixture
def forecast(command):
    def run(table, options="", *more, code=0):
        table.to_csv("log.csv", index=False)
        return command(f"{FORECAST} {options}", *more, code=code)

    return run


def test_it_prints_the_library_s_forecast_and_a_backtest(forecast, tank):
    result = forecast(tank, "--inputs FLOW --period 24h --level 0.5")
    model = RBFForecaster(horizon=3, period="24h")
    model.learn_many(tank, target="level")
    table = result.table()
    assert list(table) == ["time", "forecast", "lower", "upper"]
    assert table["time"].tolist() == list(map(str, model.forecast_times()))
    assert table["forecast"].tolist() == pytest.approx(model.forecast(), rel=1e-12)
    bands = model.forecast_interval(level=0.5)
    assert table["upper"].tolist() == pytest.approx([band.upper for band in bands], rel=1e-12)
    assert result.err.startswith("Read 400 rows of 'level' from 2024-06-01")
    assert "persistence" in result.err and "50% band" in result.err


def test_inputs_can_be_listed_in_three_ways(forecast, tank):
    tank["rain"] = tank["flow"].to_numpy()[::-1]
    ways = ["--inputs flow rain", "--inputs flow,rain", "--inputs flow --inputs 4", "--inputs flow"]
    *both, one = (forecast(tank, way).out for way in ways)
    assert len(set(both)) == 1 and one != both[0]


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "YE", "28D", "100ms"])
def test_times_ahead_follow_the_calendar(forecast, tank, step):
    times = pd.date_range("2001-01-01", periods=43, freq=step)
    table = forecast(tank[:40].assign(time=times[:40])).table()
    assert pd.to_datetime(table["time"]).tolist() == times[40:].tolist()


def test_a_time_zone_is_kept_through_a_change_of_the_clocks(command, tank):
    times = pd.date_range("2024-10-26", periods=43, freq="h", tz="Europe/Berlin")
    tank[:40].assign(time=times[:40]).to_parquet("log.csv")
    assert command(FORECAST).table()["time"].tolist() == list(map(str, times[40:]))


def test_without_times_it_counts_steps(forecast, tank):
    assert forecast(tank[["level"]]).table()["step"].tolist() == [1, 2, 3]
    assert forecast(tank.assign(time=tank.index * 5)).table()["time"].tolist() == [2000, 2005, 2010]


@pytest.mark.parametrize("first", [0, 100, 300], ids=["grown", "rolled", "only new"])
@pytest.mark.parametrize("clock", ["", "--time none"])
def test_no_row_is_learned_twice(forecast, tank, first, clock):
    tank.loc[200:, "level"] += 1000  # A lasting jump, which the model applies to its past.
    whole = forecast(tank, f"{clock} --inputs flow").out
    forecast(tank[:300], f"{clock} --inputs flow --save model")
    assert forecast(tank[first:], f"{clock} --load model --save model").out == whole
    assert forecast(tank[first:], f"{clock} --load model --save model").out == whole
    assert load("model").n_steps == 400


def test_a_logger_s_code_is_no_reading(forecast, tank):
    tank.loc[[50, *range(200, 230), 399], "level"] = -200
    found, told = forecast(tank), forecast(tank, "--missing -200")
    assert found.out == told.out != forecast(tank, "--missing none").out
    assert "took -200 as no reading in 32 cells" in found.err
    assert found.table()["time"][0] == "2024-06-17 16:00:00"


@pytest.mark.parametrize("clock", ["", "--time none"])
def test_each_key_gets_what_it_would_alone(forecast, tank, clock):
    other = tank[:350].assign(level=tank["flow"])
    both = pd.concat([tank.assign(tag="a"), other.assign(tag="=1+1")]).sort_index()
    forecast(both[:500], f"--key tag {clock} --save fleet")
    table = forecast(both, f"--key tag {clock} --load fleet --report page.html").table()
    for key, rows in (("a", tank), ("'=1+1", other)):
        own = table[table["key"] == key].drop(columns="key").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, forecast(rows, clock).table())
    assert "<h2>=1+1</h2>" in Path("page.html").read_text()


@pytest.mark.parametrize(
    "options, code, message",
    [
        ("--inputs wind", 1, "--inputs 'wind' fits no column"),
        ("--period soon", 1, "--period takes"),
        ("--period 24h --time none", 1, "Give --time"),
        ("--load numbered --key flow", 1, "not text"),
        ("--level 90", 2, "between 0 and 1"),
        ("stray", 2, "'stray' belongs to no option"),
        ("--save log.csv", 1, "would overwrite"),
        ("--load model --report model", 1, "would overwrite"),
        ("--save nowhere/model", 1, "folder that exists"),
        ("--load absent", 1, "absent: No such file"),
        ("--load log.csv", 1, "not a checkpoint"),
        ("--load regressor", 1, "needs an RBFForecaster"),
        ("--load model --period 12", 1, "cannot change"),
        ("--load model --time none", 1, "goes by time"),
        ("--load model --key flow", 1, "Leave out --key"),
    ],
)
def test_mistakes_get_a_message(forecast, tank, options, code, message):
    forecast(tank[:20], "--save model")
    save(RBFRegressor(), "regressor")
    fleet = Fleet(RBFForecaster())
    fleet.learn([1], [1.0])
    save(fleet, "numbered")
    result = forecast(tank, options, code=code)
    assert message in result.err and not result.out


def test_a_dead_sensor_gets_no_forecast(forecast, tank):
    both = pd.concat([tank.assign(tag="a"), tank.assign(tag="b", level=-999)])
    table = forecast(both, "--key tag --missing -999 --report page.html").table()
    assert table["forecast"].isna().tolist() == [False] * 3 + [True] * 3


def test_the_report_is_one_page_in_which_names_stay_text(command, tank):
    tank.rename(columns={"level": "<script>level</script>"}).to_csv("log.csv", index=False)
    command(f"{FORECAST} --report page.html")
    page = Path("page.html").read_text()
    assert "&lt;script&gt;level" in page and "<script" not in page
    assert page.count("<svg") == 5 and "nan" not in page
    assert not re.findall(r'src=|href="[^#]|url\([^#]', page)
    assert "Cycles in use: 24 steps (1 d), 168 steps (7 d)." in page


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_tiny_flat_file_gets_a_forecast_and_a_report(forecast, tank, rows):
    result = forecast(tank[:rows].assign(level=7), "--report page.html")
    assert result.table()["forecast"].tolist() == [7, 7, 7] and "inf" not in result.out


def test_faults_are_found_where_they_are(tank):
    level = tank.set_index("time")["level"]
    assert [fault.number for fault in find_faults(level)] == [0, 0, 0]
    level.iloc[24:30], level.iloc[48], level.iloc[72:92] = np.nan, 90, 21
    assert [fault.worst for fault in find_faults(level)] == [
        ["6 missing after 2024-06-01 23:00:00"],
        ["90 at 2024-06-03 00:00:00"],
        ["21 for 20 readings from 2024-06-04 00:00:00"],
    ]


def test_inspect_says_what_a_file_holds(forecast, command, tank):
    forecast(tank, "--inputs flow --save model")
    forecast(tank.assign(tag="pump"), "--key tag --save fleet")
    save(SlidingWindow(lags=3) | RBFRegressor(), "pipeline")
    for file, facts in {
        "model": ["Steps passed: 400", "Last time: 2024-06-17 15:00:00", "Inputs: 'flow'"],
        "fleet": ["Fleet", "Sensors: 'pump'"],
        "pipeline": ["SlidingWindow", "lags = 3", "RBFRegressor"],
    }.items():
        said = command(f"inspect {file}").out
        assert [fact for fact in facts if fact not in said] == []


def test_help_needs_no_heavy_library():
    code = "import sys, streamrbf.cli.app; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


def test_a_wrong_last_stamp_does_not_lock_a_saved_model_out(command, tank):
    table = tank[["time", "level"]]
    first = table[:100].assign(
        time=[*table["time"][:99], table["time"][99] + pd.Timedelta(days=27_000)]
    )
    first.to_csv("first.csv", index=False), table[100:].to_csv("rest.csv", index=False)
    command("forecast first.csv --target level --save model")
    command("forecast rest.csv --target level --load model --save model")
    assert streamrbf.load("model").last_time == table["time"].iloc[-1]


@pytest.fixture
def heating():
    """A load that rises to either side of 16 degrees, with tomorrow's temperatures filled in."""
    draw, hours = np.random.default_rng(0), np.arange(720)
    temp = 16 + 6 * np.sin(hours * np.pi / 12) + 5 * draw.normal(size=30).repeat(24)
    load = 100 + 4 * np.abs(temp - 16)
    times = pd.date_range("2025-01-01", periods=720, freq="h")
    level = pd.Series(load + draw.normal(size=720)).where(hours < 696)
    return pd.DataFrame({"time": times, "temp": temp, "level": level}), load[696:]


@pytest.mark.parametrize("key", ["", "--key tag"])
def test_inputs_known_ahead_come_from_the_rows_without_a_target(command, heating, key):
    table, truth = heating
    table.assign(tag="a").to_csv("log.csv", index=False)
    line = f"forecast log.csv --target level {key}"
    result = command(f"{line} --known-ahead temp --save model")
    assert result.table()["time"][0] == "2025-01-30 00:00:00"
    assert np.abs(result.table()["forecast"] - truth).mean() < 2.5
    assert command(f"{line} --load model").out == result.out
    assert "lower --horizon" in command(f"{line} --load model --horizon 30", code=1).err
    assert command(f"{line} --inputs temp").table()["time"][0] == "2025-01-30 00:00:00"
    table[:696].assign(tag="a").to_csv("log.csv", index=False)
    for clock in ("--load model", "--known-ahead temp --time none"):
        assert "no such rows" in command(f"{line} {clock}", code=1).err


def test_each_key_goes_as_far_as_its_inputs(command, heating):
    table = heating[0]
    pd.concat([table.drop([700, 701]).assign(tag="a"), table[:708].assign(tag="b")]).to_csv(
        "log.csv"
    )
    result = command("forecast log.csv --target level --key tag --known-ahead temp")
    assert result.table()["key"].value_counts().to_dict() == {"a": 24, "b": 12}


def test_quantiles_and_an_alert(forecast, tank):
    result = forecast(tank, "--quantiles 0.95,0.05 --above 17 --below 0 --horizon 12")
    table = result.table()
    assert table["q0.05"].tolist() == pytest.approx(table["lower"].tolist())
    assert table["chance_above"].iloc[[0, -1]].round().tolist() == [0, 1]
    assert "Alert: it is likely to be above 17 by 2024-06-17 22:00:00." in result.err
    assert "The chance of a reading below 0 is 0%." in result.err


@pytest.mark.parametrize("order", [1, -1])
def test_a_zone_tells_the_repeated_hour_apart(forecast, tank, order):
    times = pd.date_range("2024-10-12", periods=403, freq="h", tz="Europe/Berlin")
    local = tank.assign(time=times[:400].tz_localize(None))[::order]
    result = forecast(local, "--zone Europe/Berlin --report page.html")
    assert "Read 400 rows" in result.err and "no gaps" in result.err
    assert result.table()["time"].tolist() == list(map(str, times[400:]))
    assert result.out == forecast(tank.assign(time=times[:400]), "--zone Europe/Berlin").out
    assert str(times[400]) in Path("page.html").read_text()


def test_a_band_that_held_badly_is_mentioned(forecast, tank):
    assert "held only" not in forecast(tank).err
    growing = np.random.default_rng(0).normal(size=400) * 10.0 ** (np.arange(400) // 5)
    assert "held only" in forecast(tank.assign(level=growing), "--report page.html").err
    assert "held only" in Path("page.html").read_text()


def test_a_checkpoint_keeps_to_its_target(forecast, command, tank):
    first = forecast(tank, "--save model").out
    assert command("forecast log.csv --load model").out == first
    other = command("forecast log.csv --target flow --load model", code=1)
    assert "has learned 'level'" in other.err
    line, lines = "stream --checkpoint model", '{"time": "2025-01-01", "flow": 1}'
    assert "has learned 'level'" in command(line, stdin=lines, code=1).err
    assert "Target: 'level'" in command("inspect model").out


def test_saving_spares_other_files_and_other_writers(forecast, tank):
    Path("notes").write_text("mine")
    assert "not a checkpoint" in forecast(tank, "--save notes", code=1).err
    assert Path("notes").read_text() == "mine"
    with checkpoints.opened(None, Path("model")):
        assert "Another streamrbf is writing" in forecast(tank, "--save model", code=1).err
    forecast(tank, "--save model")


def test_control_characters_reach_no_terminal(command, tank):
    name = "level\x1b[2J\x9b"
    tank.rename(columns={"level": name}).assign(tag="a\x1b]0;b\x07").to_csv("log.csv", index=False)
    results = [
        command(f"{FORECAST} --key tag --save model --above 0"),
        command("inspect model"),
        command("forecast --target level", "no\x1b[2Jfile", code=1),
    ]
    assert not re.findall("[\x1b\x07\x9b]", "".join(r.out + r.err for r in results))


def test_it_says_that_it_is_compiling(start, tank, tmp_path):
    tank.to_csv(tmp_path / "log.csv", index=False)
    process = start("env", f"NUMBA_CACHE_DIR={tmp_path}", "streamrbf", *FORECAST.split())
    assert any(line.startswith("Compiling") for line in process.stderr)
