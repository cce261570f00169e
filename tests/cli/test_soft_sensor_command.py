from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamrbf import load

COMMAND = "soft-sensor log.csv --target lab"


@pytest.fixture
def plant(tank):
    truth = 3 * tank["flow"].shift(2).fillna(0.5)
    sampled = truth.where(tank.index % 5 == 4)
    return tank.assign(lab=sampled, assay=2 * sampled), truth


def test_every_row_is_estimated_from_sensors_alone(command, plant):
    log, truth = plant
    log.to_csv("log.csv", index=False)
    result = command(f"{COMMAND} --delay 3")
    table = result.table()
    assert list(table) == ["time", "estimate", "lower", "upper", "measured", "status"]
    assert table["estimate"].isna().tolist() == [True] * 7 + [False] * 393
    assert (table["estimate"] - truth)[300:].abs().mean() < 0.1
    assert "Inputs: 'level', 'flow'." in result.err and "Over 79 results" in result.err
    assert command(f"{COMMAND} --delay 150min").out == result.out


def test_a_result_changes_nothing_before_it_arrives(command, plant):
    log, estimates = plant[0], []
    for change in (0.0, 0.3):
        log.loc[204, "lab"] += change
        log.to_csv("log.csv", index=False)
        estimates.append(command(f"{COMMAND} --delay 10").table()["estimate"].fillna(0))
    assert np.flatnonzero(estimates[0] != estimates[1])[0] == 214


@pytest.mark.parametrize(
    "options, message",
    [
        ("--delay soon", "count of rows or a duration"),
        ("--delay -1", "count of rows or a duration"),
        ("--delay 2h --time none", "needs dates and times"),
    ],
)
def test_a_bad_delay_is_explained(command, plant, options, message):
    plant[0].to_csv("log.csv", index=False)
    assert message in command(f"{COMMAND} {options}", code=1).err


HISTORIAN = "soft-sensor tags.csv --lab lab.csv --target sulfur"


def test_a_long_export_and_a_lab_file(command, historian):
    historian.write()
    result = command(f"{HISTORIAN} --save model --report page.html")
    table, gains = result.table().set_index("time"), load("model").gains()
    assert "sampled every 1 min" in result.err
    assert gains["gain"][["TI101", "FI102"]].tolist() == pytest.approx([0.6, -0.2], abs=0.04)
    assert gains["dead_time"]["TI101"] == 11
    assert table["estimate"].first_valid_index() == "2025-03-01 01:15:00"  # When it was reported.
    page = Path("page.html").read_text()
    assert "<td>TI101</td>" in page and "for holding the last result" in page


SPELLINGS = {
    "by tag, newest first": lambda t: t.sort_values(["tag", "time"], ascending=False),
    "other names": lambda t: t.set_axis(["TimeStamp", "TagName", "Val", "Status"], axis=1),
    "codes of OPC": lambda t: t.assign(quality=np.where(t["quality"] == "Good", 192, 0)),
    "good is 0": lambda t: t.assign(quality=np.where(t["quality"] == "Good", 0, 1)),
    "words alone": lambda t: t.assign(
        value=t["value"].where(t["quality"] == "Good", "Bad Input")
    ).drop(columns="quality"),
    "questionable": lambda t: t.assign(Questionable=t["quality"] != "Good").drop(columns="quality"),
    "long names": lambda t: t.set_axis(
        ["IP_TREND_TIME", "NAME", "IP_TREND_VALUE", "IP_TREND_QSTATUS"], axis=1
    ),
    "a column for each type": lambda t: pd.DataFrame(
        {
            "tagpath": t["tag"],
            "intvalue": t["value"].where(t["tag"] == "FI102"),
            "floatvalue": t["value"].where(t["tag"] != "FI102"),
            "dataintegrity": np.where(t["quality"] == "Good", 192, 0),
            "t_stamp": t["time"],
        }
    ),
    "a mistyped year": lambda t: pd.concat([t, t[:1].assign(time="2052-03-01 00:00:10")]),
    "a tag of words": lambda t: pd.concat([t, t[:9].assign(tag="mode", value="auto")]),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_an_export_gives_the_same(command, historian, spell):
    historian.write(until=400)
    plain = command(HISTORIAN).out
    spell(pd.read_csv("tags.csv")).to_csv("tags.csv", index=False, sep=";")
    assert command(HISTORIAN).out == plain


def test_lab_results_may_be_a_tag_or_one_of_many_analyses(command, historian):
    historian.write(until=600)
    lab, tags = pd.read_csv("lab.csv"), pd.read_csv("tags.csv")
    plain = command(HISTORIAN).out
    long = lab.rename(columns={"sulfur": "value"}).assign(name="Sulfur")
    long = pd.concat([long, long.assign(name="density", value=2 * long["value"])])
    long.to_csv("lab.csv", index=False)
    assert command(HISTORIAN).out == plain
    long = long.rename(columns={"sampled": "time", "name": "tag"}).drop(columns="reported")
    pd.concat([tags, long]).to_csv("tags.csv", index=False)
    within = command("soft-sensor tags.csv --target sulfur --delay 45min")
    assert within.out == plain and "own rows: 'density'" in within.err


def test_growing_files_are_learned_once(command, historian):
    historian.write()
    whole = command(f"{HISTORIAN} --lags 10-13 --inputs ti101").table().set_index("time")
    historian.write(until=1000)
    command(f"{HISTORIAN} --lags 10-13 --inputs ti101 --save model")
    historian.write()
    rest = command("soft-sensor tags.csv --lab lab.csv --load model --save model").table()
    assert load("model").lags == range(10, 14) and len(rest) == len(whole) - 999
    assert load("model").n_labels == len(pd.read_csv("lab.csv"))
    assert np.abs(rest.set_index("time")["estimate"] - whole["estimate"]).mean() < 0.02
    assert command("soft-sensor tags.csv --lab lab.csv --load model").table().empty


def test_a_stopped_plant_is_neither_estimated_nor_learned(command, historian):
    stop = historian.tags.index[600:800]
    historian.tags.loc[stop, "FI102"] = 0.0
    historian.lab[historian.lab.index.isin(stop[1:])] = 99.0
    historian.write()
    table = command(f"{HISTORIAN} --running fi102>5 --save model").table()
    assert (table["status"] == "stopped").sum() == 200 and table["measured"].max() < 20
    assert table["estimate"][table["status"] == "stopped"].isna().all()


def test_a_mistyped_result_is_listed(command, historian):
    historian.lab.iloc[30] = 77.7
    historian.write()
    command(f"{HISTORIAN} --report page.html")
    assert "<td>77.7</td>" in Path("page.html").read_text().partition("Doubted")[2]


def test_held_lab_values_count_once_and_leak_nothing(command, tank):
    lab = pd.Series(np.random.default_rng(1).normal(size=40).repeat(10))
    setpoint = (tank.index + 5) // 130
    tank.assign(lab=lab, density=lab + 0.01, setpoint=setpoint).to_csv("log.csv", index=False)
    result = command(COMMAND)
    assert result.table()["measured"].count() == 40
    assert "Inputs: 'level', 'flow', 'setpoint'." in result.err
    assert "['setpoint'] change as seldom as" in result.err


def test_the_monitor_lists_alarms_with_their_times_and_tags(command, historian):
    historian.tags.loc[historian.tags.index[1200:1300], "PI103"] += 1.0
    historian.write(until=900)
    assert command("monitor tags.csv --save model").table().empty
    historian.write()
    result = command("monitor tags.csv --load model --report page.html")
    (alarm,) = result.table().to_dict("records")
    assert alarm["start"][:15] == "2025-03-01 20:0" and alarm["tags"] == "PI103"
    assert 95 < alarm["rows"] < 130 and "<td>PI103</td>" in Path("page.html").read_text()
    assert command("monitor tags.csv --healthy-until", "2025-03-01 22:00").table().empty
    assert len(command("monitor tags.csv --load model --false-alarms 0.1").table()) > 1


@pytest.mark.parametrize(
    "options, message",
    [
        ("--step 5", "length of time"),
        ("--lags some", "--lags is a count"),
        ("--running pump", "fits no tag"),
        ("--target zinc", "In lab.csv"),
        ("--zone Mars", "--zone"),
        ("--save lab.csv", "would overwrite"),
    ],
)
def test_a_mistake_about_an_export_is_explained(command, historian, options, message):
    historian.write()
    assert message in command(f"{HISTORIAN} {options}", code=1).err


LAB_FILES = {
    "dates and clocks": lambda t: pd.DataFrame(
        {
            f"{name} {part}": t[name].str[span]
            for name in ("sampled", "reported")
            for part, span in (("date", slice(10)), ("time", slice(11, None)))
        }
        | {"sulfur": t["sulfur"]}
    ),
    "a third time": lambda t: t.assign(
        received=pd.to_datetime(t["sampled"]) + pd.Timedelta("9min")
    ),
    "other names": lambda t: t.set_axis(["A", "sulfur", "B"], axis=1).iloc[:, ::-1],
    "statuses": lambda t: pd.concat(
        [t.assign(status="Approved"), t[:3].assign(sulfur=50, status="Rejected")]
    ),
    "corrections first": lambda t: pd.concat([t, t[5:8].assign(sulfur=50, reported=t["sampled"])]),
}


@pytest.mark.parametrize("spell", LAB_FILES.values(), ids=LAB_FILES)
def test_no_spelling_of_a_lab_file_lets_a_result_in_early(command, historian, spell):
    historian.write(until=400)
    plain = command(HISTORIAN).out
    spell(pd.read_csv("lab.csv")).to_csv("lab.csv", index=False)
    assert command(HISTORIAN).out == plain


def test_a_slice_needs_no_result_and_no_change_of_every_tag(command, historian):
    historian.write(until=400)
    command(f"{HISTORIAN} --save model")
    historian.write(until=405)
    pd.read_csv("tags.csv").query("time > '2025-03-01 06:40' and tag != 'FI102'").to_csv(
        "tags.csv", index=False
    )
    pd.read_csv("lab.csv")[:0].to_csv("lab.csv", index=False)
    for lab in ("--lab lab.csv", ""):
        table = command(f"soft-sensor tags.csv {lab} --load model").table()
        assert len(table) == 5 and "guessed" not in set(table["status"])


def test_a_wide_export_with_qualities_and_a_late_tag(command, historian):
    rows = historian.tags.assign(sulfur=historian.lab.round()).rename_axis("time")[:900]
    rows.loc[rows.index[:500], "TI101"] = np.nan
    rows.assign(**{"FI102 Quality": np.where(np.arange(900) % 90, 192, 0)}).to_csv("log.csv")
    result = command("soft-sensor log.csv --target sulfur")
    assert "Inputs: 'TI101', 'FI102', 'PI103'." in result.err
    assert "10 of bad quality in 'FI102'" in result.err and result.table()["measured"].count() == 29
