import itertools
import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from streamrbf.datasets import CSTR, REACTOR_FAULTS, MackeyGlass, Neutralizer, PHTank, Reactor


def targets(dataset):
    return np.array([y for _, y in dataset])


def settle(plant, flow):
    return [plant.step(flow) for _ in range(200)][-1]


@pytest.mark.parametrize("kind", [MackeyGlass, CSTR, PHTank])
def test_a_data_set_is_seeded_and_repeatable(kind):
    dataset = kind(50)
    rows = list(dataset)
    assert len(rows) == 50
    assert len(rows[0][0]) == dataset.n_features
    assert rows == list(dataset) == list(kind(None).take(50))
    assert rows != list(kind(50, seed=1))
    assert not np.array_equal(targets(kind(50, noise=0)), targets(kind(50, noise=0.5)))
    assert kind.__name__ in repr(dataset)


@pytest.mark.parametrize("tau", [17, 30])
def test_mackey_glass_obeys_its_equation(tau):
    y = targets(MackeyGlass(600, tau=tau))
    t = np.arange(tau, 599)
    slope = 0.2 * y[t - tau] / (1 + y[t - tau] ** 10) - 0.1 * y[t]
    assert y.std() > 0.2
    np.testing.assert_allclose((y[t + 1] - y[t - 1]) / 2, slope, atol=3e-3)


def test_the_reactor_agrees_with_an_ode_solver():
    def slope(_, state):
        c, t = state
        rate = 7.2e10 * math.exp(-1e4 / t) * c
        return 1 - c - rate, 350 - t + 200 * rate + 0.9 * (1 - math.exp(-700 / 90)) * (350 - t)

    reactor = Reactor(noise=0)
    start, times = [reactor.concentration, reactor.temperature], 0.1 * np.arange(1, 31)
    exact = solve_ivp(slope, (0, times[-1]), start, t_eval=times, rtol=1e-9, atol=1e-12)
    path = [reactor.step(90)["concentration"] for _ in times]
    np.testing.assert_allclose(path, exact.y[0], rtol=1e-3)


def test_each_fault_leaves_its_own_mark():
    marks = []
    for kind in (None, *REACTOR_FAULTS):
        reactor = Reactor(noise=0)
        if kind:
            reactor.set_fault(kind)
        marks.append(np.array(list(settle(reactor, 96).values())) / [3e-4, 0.1, 0.1])
    assert min(np.abs(a - b).max() for a, b in itertools.combinations(marks, 2)) > 5


def test_faults_start_and_end_on_their_rows():
    faulty = CSTR(60, faults={20: "sensor", 40: None})
    shift = [
        a["temperature"] - b["temperature"] for (a, _), (b, _) in zip(faulty, CSTR(60), strict=True)
    ]
    np.testing.assert_allclose(shift, [3 * (faulty.fault_at(row) == "sensor") for row in range(60)])
    assert [faulty.fault_at(row) for row in (19, 20, 39, 40)] == [None, "sensor", "sensor", None]


def test_no_change_of_fault_puts_the_reaction_out():
    kinds = itertools.chain(*itertools.permutations((None, *REACTOR_FAULTS), 2))
    faults = dict(zip(range(0, 10_000, 50), itertools.cycle(kinds)))
    assert targets(CSTR(faults=faults)).max() < 0.2


def test_the_titration_curve_rises_and_steepens_without_buffer():
    curve = [settle(Neutralizer(noise=0), flow) for flow in (10, 14, 15.6, 17, 22)]
    assert curve == sorted(curve)
    assert curve[0] < 4.5 and curve[-1] > 10
    weak = Neutralizer(noise=0)
    weak.buffer_flow = 0.1
    assert settle(weak, 17) - settle(weak, 15.6) > 1.5 * (curve[3] - curve[2])


def test_a_controller_can_hold_the_tank():
    tank, flow = Neutralizer(), 15.6
    for _ in range(300):
        flow += 0.1 * (6.0 - tank.step(flow))
    assert tank.ph == pytest.approx(6.0, abs=0.02)


def test_drift_grows_slowly():
    change = np.abs(targets(PHTank(3000, drift=0.8)) - targets(PHTank(3000)))
    assert change[:100].max() < 0.01 < 0.2 < change[-500:].mean()


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: MackeyGlass(tau=0), "tau"),
        (lambda: MackeyGlass(-1), "n_samples"),
        (lambda: CSTR(noise=-1), "noise"),
        (lambda: CSTR(faults={5: "fire"}), "fouling"),
        (lambda: PHTank(drift=2), "drift"),
        (lambda: Reactor().set_fault("feed", 9), "size"),
        (lambda: Neutralizer().step(math.nan), "base_flow"),
    ],
)
def test_bad_settings_are_refused_by_name(make, name):
    with pytest.raises(ValueError, match=name):
        make()
