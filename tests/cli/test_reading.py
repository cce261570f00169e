import sys

import numpy as np
import pandas as pd
import pytest

from streamrbf.cli.reading import InputError, ReadOptions, find_column
from streamrbf.cli.reading.columns import find_inputs, other_readings
from streamrbf.cli.reading.log import log_of, read_table

TIMES = pd.date_range("2024-06-09 22:00", periods=4, freq="h")
LEVELS = [2.6, -2.0, 1234.5, 3.25]


def read_log(path, options):
    table = read_table(path, options)
    target = find_column(options.target, table.names, "--target")
    return log_of(table, options, [target, *find_inputs(options.inputs, table.names)])


@pytest.fixture
def read(tmp_path):
    def read(content, target="level", **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(path, ReadOptions(target, **options))

    return read


def log_text(head="time,level", row="{t:%Y-%m-%d %H:%M},{y}", comma=False, times=TIMES):
    cells = [str(y).replace(".", "," if comma else ".") for y in LEVELS]
    return "\n".join([head, *(row.format(t=t, y=y) for t, y in zip(times, cells, strict=True)), ""])


CLEAN = log_text()
SAME_LOG = {
    "clean": CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "latin-1": log_text("time,level (m³/h)").encode("latin-1"),
    "title": log_text('\ufeff"Plot Title: tank 1"\n\n"Date Time, GMT-04:00","Level, °C"'),
    "details": log_text("Station,Roof\nInterval,60\n\nTime,Level\n,m"),
    "campbell": log_text('"TOA5","Roof"\n"TIMESTAMP","Level"\n"TS","m"\n"","Avg"'),
    "semicolons": log_text("Date;Time;Level;;", "{t:%d/%m/%Y;%H.%M.%S};{y};;", comma=True),
    "quoted commas": log_text(row='{t},"{y}"', comma=True),
    "tabs": log_text("level\twhen", "{y}\t{t:%d.%m.%Y %H:%M}\t"),
    "spaces": log_text("Tank levels, by hand\n\n# time level", "  {t}   {y}"),
    "am and pm": log_text(row="{t:%m/%d/%y %I:%M:%S %p},{y}"),
    "month names": log_text(row="{t:%d-%b-%y %H:%M},{y}"),
    "short year first": log_text(row="{t:%y/%m/%d %H:%M},{y}"),
    "packed": log_text(row="{t:%Y%m%d%H%M},{y}"),
    "hour 24": CLEAN.replace("2024-06-10 00:00", "2024-06-09 24:00"),
    "newest first": "\n".join(["time,level", *CLEAN.splitlines()[:0:-1]]),
    "exported twice": CLEAN + CLEAN,
    "total": CLEAN + "Total,1238.35\n,\n",
    "comment": CLEAN.replace("2.6\n", "2.6\n# restarted\n   \n"),
    "event row": CLEAN.replace("2.6\n", "2.6\n2024-06-09 22:14,\n"),
    "tabs and spaces": log_text("Date Time\tTank Level (m)", "{t:%d %m %Y %H:%M}\t{y}"),
    "weekdays": log_text(row='"{t:%a, %d %b %Y %H:%M}",{y}'),
    "as date prints": log_text(row="{t:%a %b %d %H:%M:%S %Y},{y}"),
    "row names": log_text('"date","level"', '"r{t.hour}",{t},{y}'),
    "row names and spaces": log_text('"date" "level"', '"{t.hour}" "{t}" {y}'),
    "prose": log_text(
        "From a service, its stations, and their keepers\n\n# STN,YYYYMMDD, HH, level, U",
        " 260,{t:%Y%m%d}, {t.hour}, {y}, 80",
    ),
    "date and hour": log_text("date;hour;level", "{t:%d.%m.%Y};{t.hour};{y}"),
    "five columns": log_text("#YY MM DD hh mm level", "{t:%Y %m %d %H %M} {y}"),
    "day before month": log_text("Tag,Monat,Jahr,Stunde,level", "{t:%d,%m,%Y,%H},{y}"),
    "day of year": log_text("year,doy,hhmm,level", "{t:%Y,%j,%H%M},{y}"),
    "parts and a clock": log_text("year,month,day,time,level", "{t:%y,%m,%d,%H:%M},{y}"),
    "parts by other names": log_text("an,mois,jour,h_,level", "{t:%Y,%m,%d,%H},{y}"),
    "compact under any name": log_text("STATION;MESS;level", "44;{t:%Y%m%d%H};{y}"),
    "units": log_text(row="{t},{y} m³/h"),
    "units and commas": log_text("time;level", "{t};{y}°C", comma=True),
    "money": log_text(row="{t},${y}"),
    "json lines": log_text("", '{{"time": "{t}", "level": {y}}}'),
    "json": pd.DataFrame({"time": TIMES, "level": LEVELS}).to_json(
        orient="records", date_format="iso"
    ),
    "late sign": ("time,level,note\n" + "\n" * 300 + CLEAN[11:].replace("3.25", "3.25,5 °C"))
    .replace("\n2", ",\n2")
    .encode("cp1252"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("-2.0", "\u22122.0"),
}


@pytest.mark.parametrize("content", SAME_LOG.values(), ids=SAME_LOG)
def test_every_spelling_gives_the_same_log(read, content):
    log = read(content)
    assert log.target.tolist() == LEVELS
    assert list(log.times) == list(TIMES)
    assert (log.step, log.gaps) == (pd.Timedelta("1h"), 0)


@pytest.mark.parametrize("kind", ["parquet", "xlsx", "xlsx apart"])
def test_parquet_and_workbooks(tmp_path, kind):
    path = tmp_path / f"log.{kind.split()[0]}"
    frame = pd.DataFrame({"Level": LEVELS}, index=TIMES)
    if kind == "parquet":
        frame.to_parquet(path)
    else:
        if kind == "xlsx apart":
            frame = frame.set_axis(TIMES.normalize()).assign(Time=TIMES.time)
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
            frame.to_excel(book, sheet_name="June", startrow=2, startcol=1)
            frame.assign(Level=7.5).to_excel(book, sheet_name="July")
        assert set(read_log(path, ReadOptions("level", sheet="july")).target) == {7.5}
    log = read_log(path, ReadOptions("level"))
    assert (log.target.tolist(), list(log.times)) == (LEVELS, list(TIMES))


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    pd.DataFrame({"level": LEVELS}).to_excel(tmp_path / "log.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r'pip install "\.\[files\]"'):
        read_log(tmp_path / "log.xlsx", ReadOptions("level"))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_log(tmp_path / "absent.csv", ReadOptions("level"))


@pytest.mark.parametrize(
    ("wanted", "position"), [("T", 1), ("tdew (DEGC)", 2), ("dew", 2), ("1", 0), ("air_flow", 3)]
)
def test_naming_a_column(wanted, position):
    names = ["Date Time", "T (degC)", "Tdew (degC)", "AirFlow"]
    assert find_column(wanted, names, "--target") == position


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("time,level\n", {}, "no rows of numbers"),
        (b"PK\x03\x04 cut short", {}, "damaged"),
        (b"PAR1 cut short", {}, "damaged"),
        (CLEAN, {"target": "flow"}, "fits no column.*2 'level'"),
        (CLEAN, {"target": "e"}, "several columns: 1 'time', 2 'level'"),
        (CLEAN, {"inputs": ["2"]}, "chosen twice"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        ("date,level\n01/01/10,1\n01/01/11,2\n01/01/12,3\n", {}, "--day-first"),
        (CLEAN, {"encoding": "ansi?"}, "--encoding"),
        ("a,level\nabout 1,2.5\n3,4.5\n5,6.5\n", {"target": "a"}, "line 2: .about 1."),
        ("1 2\n3 4\n", {}, "number from 1 to 2"),
        ("a,level\n1,\n2,\n", {}, "no readings"),
        (CLEAN.replace("\n", "\n\n").replace("-2.0", "off?"), {}, "line 5: 'off.'.*--missing"),
        (CLEAN.replace("06-09 23", "06-39 23"), {}, "line 3: '2024-06-39 23:00'.*--time-format"),
        (CLEAN.replace("3.25", "3,25"), {}, "line 5 has 3 cells"),
        (log_text(comma=True), {}, "line 2 has 3 cells"),
        (CLEAN.replace("3.25", '"3.25'), {}, "unclosed quote"),
        ("a;level\n1;1,234\n2;2,500\n", {}, "line 2: '1,234'.*--decimal"),
        ("date,level\n05/06/2024,1\n", {}, "line 2: '05/06/2024'.*--day-first"),
        ("time,level\n45000,1\n45001,2\n", {}, "--time-format excel"),
        ("date,id,level\n2024-01-01,a,1\n2024-01-01,b,2\n", {}, "line 3 repeats.*--key"),
        ("id,level\na,1\n,2\n", {"key": "id"}, "line 3.*--key"),
        ("a b level\n1 2 3\n10 30\n100 2 3\n4 5 6\n", {}, "line 3 has fewer"),
    ],
)
def test_a_mistake_names_its_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_options_settle_what_the_file_does_not(read):
    dates = "date,level\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n"
    with pytest.raises(InputError, match="--month-first"):
        read(dates)
    assert read(dates, day_first=True).times[-1] == pd.Timestamp("2024-03-01")
    assert read(dates, day_first=False).times[-1] == pd.Timestamp("2024-01-03")
    numbers = "a;level\n1;1,234\n2;2,500\n"
    assert read(numbers, decimal=",").target.tolist() == [1.234, 2.5]
    assert read(numbers, decimal=".").target.tolist() == [1234, 2500]
    counts = "time,level\n45000,1\n45000.5,2\n"
    assert read(counts, time_format="excel").times[1] == pd.Timestamp("2023-03-15 12:00")
    assert read(counts, time_format="number").step == 0.5
    odd = read(log_text(row="{t:%j of %Y at %Hh},{y}"), time_format="%j of %Y at %Hh")
    assert list(odd.times) == list(TIMES)
    assert read(SAME_LOG["newest first"], time="none").target.tolist() == LEVELS[::-1]
    assert read("n,level\n20,1\n10,2\n", time="n").target.tolist() == [2, 1]


def test_offsets_and_epochs_give_utc(read):
    offsets = read("time,level\n2024-10-27T02:30+02:00,1\n2024-10-27T02:30+01:00,2\n")
    epochs = read("ts,level\n1729989000000,1\n1729992600000,2\n")
    expected = pd.date_range("2024-10-27 00:30", periods=2, freq="h", tz="UTC")
    assert list(offsets.times) == list(epochs.times) == list(expected)


def test_a_log_may_begin_in_the_second_of_the_repeated_hours(read):
    times = pd.date_range("2024-10-27 01:20", periods=4, freq="20min", tz="UTC")
    text = log_text(times=times.tz_convert("Europe/Berlin"))
    assert list(read(text, zone="Europe/Berlin").times) == list(times)


def test_the_order_of_uneven_dates_settles_the_day(read):
    dates = "date,level\n11/01/2024,1\n12/01/2024,2\n01/02/2024,3\n12/12/2024,4\n"
    assert read(dates).times[2] == pd.Timestamp("2024-02-01")


def test_a_time_of_day_alone_runs_over_midnight(read):
    assert read(log_text(row="{t:%H:%M},{y}")).times.tolist() == [79200, 82800, 86400, 90000]


def test_missing_values_become_gaps(read):
    text = "date,level\n" + "".join(
        f"2024-01-0{day},{cell}\n" for day, cell in enumerate([1, 2, "-200.0", 4, "Bad", 6, 7], 1)
    )
    assert "took -200 as no reading in 1 cell" in read(text, missing=["bad"]).summary
    assert read(text, missing=["-200", "bad"]).summary == (
        "Read 6 rows of 'level' from 2024-01-01 00:00:00 to 2024-01-07 00:00:00, step 1 d, 2 gaps; "
        "5 with a reading."
    )


@pytest.mark.parametrize("separator", [",", " "])
def test_a_sparse_lab_column_keeps_every_row(read, separator, tmp_path):
    rows = [("n", "lab", "flow")]
    rows += [(n, 0.5 if n in (450, 470) else "", n % 7 + 0.25) for n in range(500)]
    text = "".join(separator.join(f"{cell:>5}" for cell in row) + "\n" for row in rows)
    log = read(text, target="lab", inputs=["flow"])
    assert other_readings(read_table(tmp_path / "log.csv", ReadOptions()), [1]) == [2]
    assert log.target.dropna().to_dict() == {450: 0.5, 470: 0.5}
    assert log.inputs.to_dict("list") == {"flow": list(np.arange(500) % 7 + 0.25)}
    assert log.times is None


def test_one_column_with_decimal_commas(read):
    assert read(log_text("level", "{y}", comma=True)).target.tolist() == LEVELS


def test_many_sensors_in_long_format(read):
    rows = [f"{key},{t:%d/%m/%Y %H:%M},{n}\n" for key in ("NA", "007") for n, t in enumerate(TIMES)]
    log = read("sensor,time,level\n" + "".join(rows), key="sensor")
    assert list(log.keys) == ["007", "NA"] * 4
    assert list(log.times) == list(TIMES.repeat(2))
    assert log.target.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert (log.step, log.gaps) == (pd.Timedelta("1h"), 0)


def test_names_keep_their_signs(read):
    assert read(SAME_LOG["latin-1"]).target.name == "level (m³/h)"
    russian = log_text("время,уровень").encode("cp1251")
    assert read(russian, target="уровень", encoding="cp1251").target.tolist() == LEVELS


def test_a_blank_line_in_a_lone_column_is_a_missing_reading(read):
    np.testing.assert_array_equal(read("level\n1\n2\n\n4\n\n\n").target, [1, 2, np.nan, 4])
    assert read("level\n\n1\n\n2\n\n4\n").target.tolist() == [1, 2, 4]
    with pytest.raises(InputError, match="line 6"):
        read("level\n1\n2\n\n4\nx\n5\n6\n")


@pytest.mark.parametrize(
    "spelling", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "quoting": 1}]
)
@pytest.mark.parametrize("order", ["time flow level", "time rain flow level", "level time flow"])
def test_columns_follow_a_header_that_comes_again(read, tank, order, spelling):
    tank = tank[:60].assign(rain=7.5)
    parts = tank[:20], tank[20:30][order.split()], tank[30:]
    log = read("".join(part.to_csv(index=False, **spelling) for part in parts), inputs=["flow"])
    assert log.values.equals(tank[["level", "flow"]]) and log.gaps == 0


@pytest.mark.parametrize("cut", [5, 25])
def test_a_header_may_come_again_reversed_and_in_capitals(read, tank, cut):
    later = tank[cut:30].iloc[:, ::-1].rename(columns=str.upper)
    log = read(tank[:cut].to_csv(index=False) + later.to_csv(index=False))
    assert log.target.tolist() == tank["level"][:30].tolist()


def test_a_column_may_have_several_codes(read):
    assert read("level\n1\n-200\n2\n3\n-999\n4\n5\n").target.dropna().tolist() == [1, 2, 3, 4, 5]


def test_a_code_among_ordinary_values_is_a_reading(read):
    assert read("level\n-200\n-150\n-90\n0\n40\n100\n").target.count() == 6
    assert read("level\n999\n0\n0\n999\n0\n0\n").target.count() == 6


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(tmp_path, ending):
    path = tmp_path / f"log.csv.{ending}"
    pd.DataFrame({"time": TIMES, "level": LEVELS}).to_csv(path, index=False)
    assert read_log(path, ReadOptions("level")).target.tolist() == LEVELS
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="damaged"):
        read_log(path, ReadOptions("level"))


@pytest.mark.parametrize(
    "kind", ["timestamp[ms][pyarrow]", "date32[pyarrow]", "dates", "period[D]"]
)
def test_parquet_with_other_kinds_of_time(tmp_path, kind):
    days = pd.date_range("2024-06-09", periods=4)
    index = days.date if kind == "dates" else pd.Series(days).astype(kind)
    pd.DataFrame({"level": LEVELS}, index=index)[::-1].to_parquet(tmp_path / "log")
    log = read_log(tmp_path / "log", ReadOptions("level"))
    assert (log.target.tolist(), list(log.times)) == (LEVELS, list(days))


def test_a_preamble_with_numbers_and_a_name_too_many(read):
    head = "Measurement\t\nChannels\t2\t\t\nDelta\t0.1\t0.1\t\nX\tforce\tlevel\tComment\n"
    assert read(head + "".join(f"\t1.5\t{y}\n" for y in LEVELS * 5)).target.tolist() == LEVELS * 5


def test_words_are_gaps_and_are_listed(read):
    log = read(CLEAN.replace("-2.0", "unavailable").replace("1234.5", "I/O Timeout"))
    assert log.target.tolist() == [2.6, 3.25]
    assert "took 'unavailable', 'I/O Timeout' as no reading in 2 cells" in log.summary


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (log_text(row="{t},{y} °C").replace("3.25 °C", "3.25 °F"), "line 5.*not in the unit"),
        (log_text(row="{t},{y} kW").replace("3.25 kW", "3.25 MW"), "line 5.*not in the unit"),
        (log_text("n,level", "week {t.hour} of 2024 part 1,{y}"), "--time-format"),
        (log_text(row="{t},open"), "line 2: 'open'"),
    ],
)
def test_what_is_ambiguous_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
