import copy

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from streamrbf import Monitor, datasets

TAGS = list("abcdefgh")
MIX = np.random.default_rng(7).normal(size=(8, 8))


def frame(values):
    return pd.DataFrame(values, columns=TAGS[: values.shape[1]])


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 8))


def in_modes(n, dwell=150, seed=0):
    return (8 * MIX[:3])[np.arange(n) // dwell % 3] + noise(n, seed)


def alarms(monitor, values):
    return (monitor.run(frame(values))["status"] == "alarm").to_numpy()


@pytest.fixture(scope="module")
def _settled():
    monitor = Monitor()
    monitor.run(frame(noise(2000)))
    return monitor


@pytest.fixture
def settled(_settled):
    return copy.deepcopy(_settled)


HEALTHY = {
    "white": lambda e: e @ MIX,
    "heavy tails": lambda e: e / np.sqrt(np.random.default_rng(9).chisquare(3, e.shape)),
    "slow": lambda e: signal.lfilter([1], [1, -0.99], e, axis=0),
    "random walks": lambda e: e.cumsum(axis=0),
    "a common drift": lambda e: e + 0.1 * noise(len(e), 1)[:, :2].cumsum(axis=0) @ MIX[:2],
    "a trend": lambda e: e + 0.002 * np.arange(len(e))[:, None] * MIX[0],
    "modes": lambda e: in_modes(len(e)),
    "rounded": lambda e: (signal.lfilter([1], [1, -0.95], e, axis=0) / 3).round(),
    "dropouts": lambda e: np.where(noise(len(e), 1) > 2.3, np.nan, e),
}


@pytest.mark.parametrize("plant", HEALTHY)
def test_false_alarms_keep_to_their_rate(plant):
    monitor = Monitor(false_alarms=0.01)
    assert alarms(monitor, HEALTHY[plant](noise(7000))).mean() < 0.02
    assert monitor.counts["starting"] < 1000


def test_the_rate_sets_the_limit():
    rates = [alarms(Monitor(rate), noise(5000)).mean() for rate in (0.001, 0.1)]
    assert rates[0] < 0.002 and 0.02 < rates[1] < 0.2


FAULTS = {
    "a step": (lambda c: c + 5, 6),
    "a weak shift": (lambda c: c + 2, 60),
    "a ramp": (lambda c: c + np.arange(len(c)) / 100, 250),
    "chatter": (lambda c: c + 2.2 * (-1) ** np.arange(len(c)), 30),
    "dead": (lambda c: c * np.nan, 15),
    "frozen": (lambda c: c * 0 + 0.1, 20),
    "a code": (lambda c: c * 0 - 9999, 5),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_blamed_and_not_learned(settled, fault):
    (spoil, delay), rows = FAULTS[fault], noise(2000, 1)
    rows[:, 2] = spoil(rows[:, 2])
    raised = alarms(settled, rows)
    assert raised[:delay].any() and raised[delay:].mean() > 0.85 and raised[-200:].mean() > 0.8
    assert next(iter(settled.drivers())) == "c"
    assert alarms(settled, noise(300, 2))[60:].mean() < 0.02


@pytest.mark.parametrize("plant", ["random walks", "a common drift", "a trend"])
def test_a_fault_shows_in_a_plant_that_wanders(plant):
    rows, monitor = HEALTHY[plant](noise(3000)), Monitor()
    rows[2500:, 2] += 100 if plant == "random walks" else 8
    assert alarms(monitor, rows)[2510:2540].all()


def test_one_spike_raises_no_alarm_and_blinds_nothing():
    rows = noise(1500)
    rows[[20, 300, 1000], [0, 1, 2]], rows[1400:, :3] = 1e12, rows[1400:, :3] + 3
    raised = alarms(Monitor(), rows)
    assert not raised[:1400].any() and raised[1410:].all()


def test_three_modes_are_watched_better_than_by_one_gaussian():
    healthy, monitor = in_modes(3000), Monitor()
    monitor.run(frame(healthy))
    faulty = 0.7 * 8 * MIX[0] + 0.3 * 8 * MIX[1] + noise(200, 1)
    precision = np.linalg.inv(np.cov(healthy.T))
    distances = [
        ((x - healthy.mean(axis=0)) @ precision * (x - healthy.mean(axis=0))).sum(axis=1)
        for x in (healthy, faulty)
    ]
    assert (distances[1] > np.quantile(distances[0], 0.99)).mean() < 0.1
    assert alarms(monitor, faulty)[20:].mean() > 0.9


def test_a_mode_outlasts_the_memory():
    monitor = Monitor(memory=1500)
    monitor.learn_many(frame(in_modes(900)))
    assert alarms(monitor, 8 * MIX[0] + noise(5000, 1))[20:].mean() < 0.005
    assert alarms(monitor, 8 * MIX[1] + noise(300, 2))[20:].mean() < 0.05
    assert monitor.__getstate__()["owned"]["watch"]["rows learned"] <= 1500


def taught(rows, **settings):
    monitor = Monitor(**settings)
    monitor.run(frame(rows))
    return monitor


def test_a_reactors_faults():
    starts = {3000 + 400 * k: kind for k, kind in enumerate(datasets.REACTOR_FAULTS)}
    faults = starts | dict.fromkeys(start + 100 for start in starts)
    rows = pd.DataFrame(x | {"c": c} for x, c in datasets.CSTR(max(starts) + 300, faults))
    raised = (Monitor().run(rows)["status"] == "alarm").to_numpy()
    assert raised[:3000].mean() < 0.002
    assert all(raised[start : start + 100].mean() > 0.4 for start in starts)


def test_warm_up_and_accept():
    monitor = taught(noise(700), warm_up=200)
    assert monitor.counts["starting"] == 200
    assert alarms(monitor, noise(100, 1) + 9)[5:].all()
    monitor.accept()
    assert not monitor.alarm and not alarms(monitor, noise(600, 2) + 9).any()
    assert monitor.status == "ok" and alarms(monitor, noise(50, 3) + 4.5)[10:].all()


def test_a_healthy_history_replaces_the_warm_up():
    monitor = Monitor()
    monitor.learn_many(frame(in_modes(2400, dwell=800)))
    assert alarms(monitor, in_modes(900, dwell=300, seed=1)).mean() < 0.02
    assert monitor.counts["starting"] == 0 and alarms(monitor, noise(20) + 50)[5:].all()


def test_a_rare_and_far_mode_is_learned():
    rows, monitor = noise(3000), Monitor()
    rows[1000:1150, :2] += 60
    monitor.learn_many(frame(rows))
    assert alarms(monitor, noise(200, 1) + 60 * (np.arange(8) < 2)).mean() < 0.05
    assert alarms(monitor, noise(50, 2) + 30 * (np.arange(8) < 2))[10:].all()


def test_a_pause_learns_nothing(settled):
    settled.pause()
    twin, growing = copy.deepcopy(settled), noise(4000, 1) * np.linspace(1, 1.5, 4000)[:, None]
    twin.resume()
    assert settled.paused and alarms(settled, growing).mean() > 2 * alarms(twin, growing).mean()


def test_a_gap_in_time_is_no_jump():
    rows = noise(3000).cumsum(axis=0)
    kept = np.r_[:2000, 2600:3000]
    timed = Monitor().run(frame(rows[kept]), t=kept)["status"][2000:]
    assert (timed == "alarm").sum() < 0.5 * alarms(Monitor(), rows[kept])[2000:].sum()


def test_rows_and_tables_agree_and_a_late_tag_is_taken_on():
    rows = frame(noise(1500)).set_index(pd.date_range("2024-01-01", periods=1500, freq="min"))
    one = Monitor()
    scores = [one.observe(x.to_dict(), t) for t, x in rows[:700].iterrows()]
    assert scores == Monitor().run(rows[:700])["score"].tolist()
    wider = rows[700:].assign(new=noise(800, 1)[:, 0] + 8 * (np.arange(800) > 750))
    assert (one.run(wider)["status"][:750] == "alarm").mean() < 0.01
    assert one.alarm and next(iter(one.drivers())) == "new"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda monitor: Monitor(false_alarms=0), "false_alarms"),
        (lambda monitor: Monitor(warm_up=5), "warm_up"),
        (lambda monitor: monitor.observe({"a": "high"}), "Tag 'a' must be a number"),
        (lambda monitor: monitor.observe({"a": 1.0}, t=5), "not later"),
        (lambda monitor: monitor.run(noise(5)), "inputs so far"),
        (lambda monitor: monitor.observe(dict.fromkeys(["a", *range(1000)], 0.0)), "limit"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(settled, mistake, message):
    before = settled.__getstate__()
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(settled)
    np.testing.assert_equal(settled.__getstate__(), before)
