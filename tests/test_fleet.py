import copy
import datetime as dt
import multiprocessing
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamrbf
from streamrbf import Fleet, RBFForecaster, RBFRegressor
from streamrbf.fleet import pool, threads
from streamrbf.fleet.pool import memory_limit
from streamrbf.forecasting import loops

START = dt.datetime(2026, 3, 1)
HOUR = dt.timedelta(hours=1)


def small(**settings):
    return RBFForecaster(**{"horizon": 4, "period": 12, "history": 200, "max_units": 4} | settings)


def signals(n_keys, n_ticks, seed=0):
    rng = np.random.default_rng(seed)
    phase = np.arange(n_ticks)[:, None] * 2 * np.pi / 12 + rng.uniform(0, 6, n_keys)
    return 10 + np.sin(phase) ** 3 * rng.uniform(1, 5, n_keys) + rng.normal(0, 0.2, phase.shape)


def trained(keys="abc", n_ticks=150, **settings):
    fleet = Fleet(small(**settings))
    for tick, row in enumerate(signals(len(keys), n_ticks)):
        fleet.learn(list(keys), row, t=START + tick * HOUR)
    return fleet


def long_frame(n_ticks=80):
    times = pd.date_range(START, periods=n_ticks, freq="h").repeat(3)
    values = signals(3, n_ticks).ravel()
    return pd.DataFrame({"key": list("abc") * n_ticks, "time": times, "value": values})


def assert_same(fleet, models):
    assert fleet.keys == tuple(models)
    lower, upper = fleet.forecast_interval(6, level=0.8)
    for row, (key, model) in enumerate(models.items()):
        assert fleet.forecast(6)[row].tolist() == model.forecast(6) == fleet[key].forecast(6)
        bounds = model.forecast_interval(6, level=0.8)
        assert lower[row].tolist() == [bound.lower for bound in bounds]
        assert upper[row].tolist() == [bound.upper for bound in bounds]
        assert fleet.surprise[row] == model.surprise
        assert np.array_equal(fleet.last_times[row], np.float64(model.last_time), equal_nan=True)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_members_equal_lone_models_through_joins_drops_repeats_and_new_inputs(
    n_threads, monkeypatch
):
    monkeypatch.setattr(threads, "ROWS_PER_THREAD", 2)
    rng, fleet, models = np.random.default_rng(1), Fleet(small(), n_threads), {}
    for call, row in enumerate(signals(9, 300)):
        keys = rng.integers(0, min(2 + call // 10, 9), rng.integers(0, 14))
        values = row[keys] + rng.normal(0, 0.1, len(keys))
        times = call + rng.choice([0, 0, 0, 0.5, -3], len(keys))
        names = {100: ["u"], 101: ["v"], 200: ["v", "u"]}.get(call, ["u"] if call > 250 else [])
        X = pd.DataFrame(rng.normal(size=(len(keys), len(names))), columns=names)
        fleet.learn(keys, values, X if names else None, times)
        for i, key in enumerate(keys.tolist()):
            if key not in models:
                models[key] = small()
            models[key].learn_one(values[i], X.iloc[i].to_dict(), times[i])
        if call in (60, 150):
            fleet.drop([1])
            del models[1]
        if call in (120, 220):
            fleet = pickle.loads(pickle.dumps(fleet))
    assert_same(fleet, models)


def test_the_same_array_of_keys_may_be_changed_between_calls():
    fleet, keys = Fleet(small()), np.array([1, 2])
    fleet.learn(keys, [10, 20])
    keys[:] = 2, 3
    fleet.learn(keys, [20, 30])
    fleet.drop([2])
    fleet.learn(keys, [25, 30])
    assert [(key, fleet[key].n_steps) for key in fleet] == [(1, 1), (3, 2), (2, 1)]


def test_one_sensors_faults_touch_no_other():
    fleet, faults = Fleet(small()), [np.nan, np.inf, 1e308, None, -1e99, 0.0]
    for tick, row in enumerate(signals(3, 150)):
        wild = START + (tick if tick % 7 else 10**6) * HOUR
        times = [START + tick * HOUR, wild, START + tick * HOUR, START + tick * HOUR]
        fleet.learn(["a", "bad", "b", "c"], [row[0], faults[tick % 6], *row[1:]], t=times)
    assert np.array_equal(fleet.forecast(keys=list("abc")), trained().forecast())


def test_members_start_as_the_model_was_and_come_out_as_copies():
    model = small()
    model.learn_many(signals(1, 100)[:, 0])
    fleets = Fleet(model), Fleet(copy.deepcopy(model))
    model.learn_one(99.0)
    for fleet in fleets:
        fleet.learn([("site", 1)], [11.0])
    fleet["site", 1].learn_one(50.0)
    assert_same(fleet, {("site", 1): fleets[0]["site", 1]})
    assert ("site", 1) in fleet and "site" not in fleet and len(fleet) == 1


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1000, 0), (0.01, -40), (1, 1e6)])
@pytest.mark.parametrize("start", [-5000, 203, 10**5 + 7])
def test_a_new_sensor_borrows_habits_but_neither_clock_nor_scale(gain, offset, start):
    def sensor(ticks, seed):
        noise = np.random.default_rng(seed).normal(0, 0.1, len(ticks))
        return 10 + 4 * np.sin(ticks * np.pi / 12) + noise, START + ticks * np.timedelta64(
            1, "h"
        ).item()

    model = RBFForecaster(period="24h")
    model.learn_many(*sensor(np.arange(600), 0)[:1], t=sensor(np.arange(600), 0)[1])
    fleet, (y, t) = Fleet(model), sensor(start + np.arange(330), 1)
    for first, last, most in ((0, 12, 1.0), (12, 300, 0.2)):
        fleet.learn(["new"] * (last - first), gain * y[first:last] + offset, t=t[first:last])
        assert np.abs((fleet.forecast()[0] - offset) / gain - y[last : last + 24]).mean() < most
        assert (fleet["new"].n_steps, fleet["new"].last_time) == (last, t[last - 1])


def test_quantiles_and_chances_are_those_of_lone_models():
    fleet, limits = trained(), [9.0, 11.0, 50.0]
    quantiles = fleet.forecast_quantiles([0.2, 0.7], 6)
    chances = fleet.chance(above=limits, horizon=6)
    for row, key in enumerate(fleet):
        assert np.array_equal(quantiles[row], fleet[key].forecast_quantiles([0.2, 0.7], 6))
        assert np.array_equal(chances[row], fleet[key].chance(above=limits[row], horizon=6))
    assert chances[0, -1] > 0.9 and chances[2, -1] < 0.01
    fleet.learn(["b"], [1e6], t=START + 150 * HOUR)
    assert fleet.status.tolist() == ["ok", "doubted", "ok"]


def test_inputs_known_ahead_are_shared_or_given_for_each_key():
    fleet, rng = Fleet(small(known_ahead="u")), np.random.default_rng(2)
    for row in signals(2, 200):
        u = rng.normal(size=2)
        fleet.learn(["a", "b"], row + 3 * u, pd.DataFrame({"u": u}))
    plans = rng.normal(size=(2, 4))
    each = fleet.forecast(xs={"u": plans})
    for row, key in enumerate(fleet):
        xs = [{"u": u} for u in plans[row]]
        assert each[row].tolist() == fleet[key].forecast(4, xs)
        assert np.array_equal(fleet.forecast(xs=xs)[row], each[row])
        assert np.array_equal(fleet.forecast(xs={"u": plans[row]})[row], each[row])
        assert not np.allclose(fleet.forecast(xs=xs)[1 - row], each[1 - row])
    for xs in (None, {"v": plans}, {"u": plans[:, :3]}, {"u": np.zeros((3, 4))}):
        with pytest.raises(ValueError, match="known ahead"):
            fleet.forecast(xs=xs)


@pytest.mark.parametrize("backend", ["pandas", "polars"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_shuffled_long_frames_go_in_and_come_out(backend, zone):
    frame = long_frame().assign(note="text", u=np.sin(np.arange(240)))
    frame["time"] = frame["time"].dt.tz_localize(zone)
    undated = frame.head(1).assign(value=-5.0, time=frame["time"].shift().head(1))
    messy = pd.concat([frame, undated]).sample(frac=1, random_state=0)
    fleet = Fleet(small())
    fleet.learn_frame(messy if backend == "pandas" else pl.from_pandas(messy), inputs="u")
    out = fleet.forecast_frame(level=0.9, backend=backend)
    assert type(out).__module__.startswith(backend)
    out = out if backend == "pandas" else out.to_pandas()
    assert list(out) == ["key", "step", "time", "forecast", "lower", "upper"]
    for key, rows in frame.groupby("key"):
        model, own = small(), out[out["key"] == key]
        model.learn_many(rows["value"], rows[["u"]], rows["time"])
        assert own["step"].tolist() == [1, 2, 3, 4]
        assert own["forecast"].tolist() == model.forecast()
        assert own["time"].tolist() == model.forecast_times()
        assert own["upper"].tolist() == [bound.upper for bound in model.forecast_interval()]


def test_frames_of_unknown_times_chosen_keys_and_no_members():
    fleet = trained()
    fleet.learn(["new"], [1.0], t=START)
    out = fleet.forecast_frame(1, keys=["new", "a"])
    assert out["key"].tolist() == ["new", "a"] and out["time"].isna().tolist() == [True, False]
    fleet = Fleet(small())
    assert fleet.forecast().shape == (0, 4) and fleet.forecast_frame().empty
    fleet.learn_frame(long_frame(), time=None)
    assert list(fleet.forecast_frame()) == ["key", "step", "forecast"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f.learn(["a", "z"], [1.0]), ValueError, "2 keys for 1 values"),
        (lambda f: f.learn(["a", "z"], [1.0, "x"]), TypeError, "must be a number"),
        (lambda f: f.learn(["z", None], [1.0, 2.0]), ValueError, "key is missing"),
        (lambda f: f.learn(pl.Series([1, None]), [1.0, 2.0]), ValueError, "key is missing"),
        (lambda f: f.learn(["z", ["a"]], [1.0, 2.0]), TypeError, "A key must be"),
        (lambda f: f.learn("ab", [1.0, 2.0]), TypeError, "sequence of keys"),
        (lambda f: f.learn(["z"], [1.0], t=5), ValueError, "earlier times"),
        (lambda f: f.learn(["a", "z"], [1, 2], np.ones((2, 900))), ValueError, "inputs"),
        (lambda f: f.learn(np.arange(10**5), np.ones(10**5)), MemoryError, "100,003 members need"),
        (lambda f: f.learn_frame(long_frame(), key="tag"), ValueError, "no column .'tag'"),
        (lambda f: f.drop(["a", "z"]), KeyError, "no member 'z'"),
        (lambda f: f["z"], KeyError, "no member 'z'"),
        (lambda f: f.forecast(-1), ValueError, "horizon"),
        (lambda f: f.forecast_interval(4, 0.9), TypeError, "level=0.9"),
        (lambda f: f.forecast_interval(level=90), ValueError, "level"),
        (lambda f: Fleet(RBFRegressor()), TypeError, "given a RBFRegressor"),
        (lambda f: Fleet(small(), threads=0), ValueError, "threads"),
        (lambda f: Fleet(small(period="24h")).learn([1], [1]), ValueError, "need times"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, message, monkeypatch):
    monkeypatch.setattr(pool, "memory_limit", lambda: 1e9)
    fleet = trained(n_ticks=20)
    before = pickle.dumps(fleet)
    with pytest.raises(error, match=message):
        call(fleet)
    assert pickle.dumps(fleet) == before


def test_a_saved_fleet_carries_on_exactly(tmp_path):
    fleet = trained(["a", 2, ("c", 3)])
    streamrbf.save(fleet, tmp_path / "fleet")
    loaded = streamrbf.load(tmp_path / "fleet")
    for each in (fleet, loaded):
        for tick, row in enumerate(signals(3, 150, seed=1), 150):
            each.learn([2, "a", "new"], row, t=START + tick * HOUR)
    pd.testing.assert_frame_equal(loaded.forecast_frame(level=0.9), fleet.forecast_frame(level=0.9))


@pytest.mark.parametrize(
    "damage",
    [
        lambda state, fields: fields["ticks remembered"].put(1, 999),
        lambda state, fields: fields["ticks"].put(1, -1),
        lambda state, fields: fields["bins"][1].put(3, 5000),
        lambda state, fields: fields["profiles"][1].put(0, np.nan),
        lambda state, fields: fields["history"][1:].put([0, 200], [np.inf, np.nan]),
        lambda state, fields: fields["step"].put(1, -1.0),
        lambda state, fields: fields.update(history=fields["history"][:2]),
        lambda state, fields: fields.update(history=fields["history"][..., :1]),
        lambda state, fields: state.update(keys=["a", "a", "c"]),
        lambda state, fields: state.update(keys=["a", "b", "c", "d"]),
        lambda state, fields: state.update(time_kind="other"),
    ],
)
def test_a_damaged_state_is_refused(damage):
    saved = trained(n_ticks=20).__getstate__()
    damage(saved["owned"], saved["owned"]["pool 0"])
    with pytest.raises(ValueError, match=r"saved|kind of time"):
        Fleet._opened(saved)


def test_growing_moves_no_member_and_dropping_frees_its_block():
    fleet, addresses = Fleet(small()), []
    for key in range(100):
        fleet.learn([key], [1.0])
        addresses.append(fleet._registry.address_of[key])
    assert list(fleet._registry.address_of.values()) == addresses
    size = fleet.nbytes
    fleet.drop([7])
    assert fleet.nbytes == size * 99 // 100
    fleet.learn(["new"], [1.0])
    assert fleet._registry.address_of["new"] == addresses[7] and fleet["new"].n_steps == 1


def test_members_that_started_together_are_reviewed_on_different_ticks():
    fleet, keys = Fleet(small()), np.arange(100)
    fleet.learn(np.tile(keys, 400), signals(100, 400).ravel())
    due = [int(fleet[key]._stream.state.review_in) for key in keys]
    assert np.bincount(due).max() <= 8


@pytest.mark.parametrize(("n_threads", "n_rows", "used"), [(1, 4000, 1), (2, 4000, 2), (2, 50, 1)])
def test_only_large_calls_use_threads(n_threads, n_rows, used, monkeypatch):
    seen, meeting = set(), threading.Barrier(used, timeout=20)

    def learn_members(*_):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            meeting.wait()

    monkeypatch.setattr(loops, "run_rows", learn_members)
    Fleet(small(), n_threads).learn(np.arange(n_rows) % 50, np.ones(n_rows))
    assert len(seen) == used and threading.get_ident() in seen


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork():
    fleet, keys, values = Fleet(small(), 2), np.tile(np.arange(20), 100), signals(20, 100).ravel()
    fleet.learn(keys, values)
    fleet.forecast()
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def carry_on():
        fleet.learn(keys, values)
        return fleet.forecast()

    child = context.Process(target=lambda: results.put(carry_on()), daemon=True)
    child.start()
    assert np.array_equal(results.get(timeout=60), carry_on())
    child.join()


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/", "memory.max"),
        ("0::/system.slice/plant.service", "system.slice/memory.max"),
        ("5:cpu:/\n4:memory:/docker/1f", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_containers_memory_limit_is_read(tmp_path, groups, file):
    for path, text in (("proc/self/cgroup", groups), (f"sys/fs/cgroup/{file}", "123456\n")):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    assert memory_limit(tmp_path) == 123456
