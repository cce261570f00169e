import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf import Fleet, RBFForecaster, RBFRegressor, SlidingWindow, load, save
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
    assert not any(link in page for link in ("src=", "href=", "url("))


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
