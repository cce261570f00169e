import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal

from streamrbf import NARX, load, save


def steps(draw, n, hold=6):
    return draw.uniform(-1, 1, n // hold + 1).repeat(hold)[:n]


def lagging(n=1500, noise=0.0, seed=0):
    """y(t) = 0.9 y(t-1) + 0.2 u(t-1), which has a gain of 2."""
    draw = np.random.default_rng(seed)
    u = steps(draw, n)
    return signal.lfilter([0, 0.2], [1, -0.9], u) + noise * draw.normal(size=n), u


def coupled(n, seed):
    """Two outputs and two inputs, in units far from 1, with a dead time of 3 on `steam`."""
    draw = np.random.default_rng(seed)
    u, v, y = steps(draw, n), steps(draw, n, 7), np.zeros((n, 2))
    for t in range(3, n):
        y[t, 0] = 0.7 * y[t - 1, 0] + 0.3 * np.tanh(2 * u[t]) + 0.1 * y[t - 1, 1]
        y[t, 1] = 0.6 * y[t - 1, 1] + 0.4 * v[t - 3] + 0.2 * u[t - 1] ** 2
    y += 0.005 * draw.normal(size=y.shape)
    outputs = pd.DataFrame({"level": 5 + y[:, 0], "heat": 300 + 40 * y[:, 1]})
    return outputs, pd.DataFrame({"valve": 50 + 20 * u, "steam": 0.01 * v})


@pytest.fixture(scope="module")
def trained():
    model = NARX(output_lags=2, input_lags={"valve": 2, "steam": [3, 4]})
    model.learn_many(*coupled(1500, 0))
    return model


def test_simulates_a_coupled_plant_from_a_given_state(trained):
    Y, X = coupled(300, 1)
    run = trained.simulate(X[10:], state=pd.concat([Y, X], axis=1)[:10])
    assert list(run) == ["level", "heat"] and run.index.equals(X.index[10:])
    assert ((run - Y[10:]).std() < 0.03 * Y.std()).all()
    assert trained.doubtful_inputs() == {}


def test_noise_does_not_bias_the_gain():
    y, u = lagging(3000, noise=0.3)
    one_step = np.linalg.lstsq(np.c_[y[:-1], u[:-1]], y[1:])[0]
    assert one_step[1] / (1 - one_step[0]) < 1.3
    model = NARX(output_lags=1, input_lags=[1], max_units=0)
    model.learn_many(y, u)
    assert model.gains().item() == pytest.approx(2, rel=0.05)


def test_units_are_what_fits_the_curves(trained):
    linear = NARX(trained.output_lags, trained.input_lags, max_units=0)
    linear.learn_many(*coupled(1500, 0))
    Y, X = coupled(300, 1)
    errors = [(model.simulate(X) - Y)[50:].std() for model in (trained, linear)]
    assert (errors[0] < 0.3 * errors[1]).all() and linear.n_units == 0 < trained.n_units


def test_every_kind_of_table_gives_the_same_run(trained):
    X = coupled(20, 1)[1]
    expected = trained.simulate(X).to_numpy()
    for inputs in (X.to_numpy(), X.to_dict("list"), X.to_dict("records"), X[["steam", "valve"]]):
        np.testing.assert_array_equal(trained.simulate(inputs, trained.state), expected)
    assert trained.simulate(pl.DataFrame(X.to_dict("list"))).columns == ["level", "heat"]
    assert trained.simulate(X[:0]).shape == (0, 2)


def test_jacobian_agrees_with_finite_differences(trained):
    inputs, sizes = coupled(12, 2)[1].to_numpy(), np.array([20, 0.01])
    jacobian = trained.jacobian(inputs)
    for tick, i in np.ndindex(inputs.shape):
        nudge = np.zeros(inputs.shape)
        nudge[tick, i] = 1e-4 * sizes[i]
        change = trained.simulate(inputs + nudge) - trained.simulate(inputs - nudge)
        np.testing.assert_allclose(jacobian[:, :, tick, i] * sizes[i], change / 2e-4, atol=1e-4)


def test_linearization_gains_and_steps_agree_at_rest(trained):
    x = {"valve": 55.0, "steam": 0.002}
    rest = x | dict(zip(trained.outputs, trained.simulate([x] * 300)[-1], strict=True))
    _, responses = signal.dstep(signal.StateSpace(*trained.linearize(state=rest), dt=1), n=100)
    gains = trained.gains(x)
    for i, (name, size) in enumerate({"valve": 1e-4, "steam": 1e-7}.items()):
        measured = trained.step_response(name, size, steps=100, state=rest) / size
        np.testing.assert_allclose(responses[i], measured, atol=1e-3 * np.abs(measured).max())
        np.testing.assert_allclose(gains[:, i], measured[-1], rtol=1e-3)
    assert gains[1, 1] == pytest.approx(4000, rel=0.05)
    assert trained.state_names[:3] == ["level[t-1]", "level[t-2]", "heat[t-1]"]


def test_parameter_derivatives_agree_with_finite_differences(trained):
    simulator = copy.deepcopy(trained)._model.simulator()
    table, free = np.hstack(coupled(30, 3)), np.arange(4, 30)
    point = simulator.parameters()
    direction = np.random.default_rng(0).normal(size=len(point))
    analytic, runs = simulator.by_parameters(table, free) @ direction, []
    for sign in (1, -1):
        simulator.set_parameters(point + sign * 1e-6 * direction)
        runs.append(simulator.run(table, free)[0][free])
    np.testing.assert_allclose(analytic, (runs[0] - runs[1]) / 2e-6, rtol=1e-4, atol=1e-4)


def test_loop_table_and_checkpoint_agree_and_asking_changes_nothing(tmp_path):
    Y, X = coupled(500, 0)
    Y.iloc[100:105, 0], X.iloc[200, 1] = np.nan, np.nan
    whole, model = NARX(2, 4, memory=200), NARX(2, 4, memory=200)
    predictions, surprises = whole.run(Y, X)
    for row, (y, x) in enumerate(zip(Y.to_dict("records"), X.to_dict("records"), strict=True)):
        if row:
            assert model.predict_one(x) == predictions.iloc[row].to_dict()
        model.learn_one(y, x)
        assert model.surprise == surprises[row]
        if row == 300:
            expected = model.simulate(X[:50]), model.linearize(), model.drivers()
            save(model, tmp_path / "plant")
            model = pickle.loads(pickle.dumps(load(tmp_path / "plant")))
            assert model.simulate(X[:50]).equals(expected[0])
        if row == 400:
            model.simulate(X[:50])
    np.testing.assert_equal(model.__getstate__(), whole.__getstate__())
    assert model.simulate(X[:50]).equals(whole.simulate(X[:50]))


def test_an_unstable_plant_does_not_blow_up():
    draw, model = np.random.default_rng(0), NARX(1, [1])
    y = u = 0.0
    for _ in range(500):
        y = 1.2 * y + u
        u = -0.8 * y + draw.normal()
        model.learn_one(y, {"u": u})
    assert model.linearize().C[0, 0] == pytest.approx(1.2, abs=0.01)
    for level in (1.0, 1e300):
        with pytest.warns(UserWarning, match="diverges"):
            assert np.abs(model.simulate(np.full(5000, level))).max() < 30
    with pytest.warns(UserWarning, match="does not come to rest"):
        assert np.isnan(model.gains()).all()


def test_breaks_keep_recordings_apart():
    errors = []
    for marked in (True, False):
        model = NARX(1, [1], max_units=0)
        for seed in range(60):
            y, u = lagging(60, seed=seed)
            model.learn_many(y[-6:], u[-6:])
            if marked:
                model.new_recording()
        errors.append(abs(model.step_response(0, 0.5, 200, state={"y": 0, 0: 0})[-1] - 1))
        assert not (marked and model.doubtful_inputs())
    assert errors[0] < 1e-3 and errors[1] > 0.05


def test_gaps_and_spikes_do_little_harm():
    y, u = lagging(noise=0.02)
    y[::37], y[700], u[900] = np.nan, 1e6, np.nan
    model = NARX(2, 2)
    model.learn_many(y, u)
    truth, u = lagging(seed=1)
    assert np.std((model.simulate(u) - truth)[100:]) < 0.02


@pytest.mark.parametrize("setting", [{"memory": 200}, {"forgetting": 0.98}])
def test_a_short_memory_follows_a_drifting_gain(setting):
    y, u = lagging(2000, noise=0.01)
    gains = []
    for model in (NARX(1, [1], max_units=0, **setting), NARX(1, [1], max_units=0)):
        model.learn_many(y * np.linspace(1, 2, 2000), u)
        gains.append(model.gains().item())
    assert gains[0] > 3.7 > 3.4 > gains[1]


def test_a_pause_keeps_time_and_learns_nothing():
    y, u = lagging(noise=0.01)
    model = NARX(1, [1])
    model.learn_many(y[:1000], u[:1000])
    before = model.simulate(u[:30], state={"y": 0, 0: 0})
    model.pause()
    _, surprises = model.run(3 * y[1000:], u[1000:])
    assert model.paused and np.median(surprises) > 0.99 and model.state["y"][-1] == 3 * y[-1]
    np.testing.assert_array_equal(model.simulate(u[:30], state={"y": 0, 0: 0}), before)
    model.resume()
    model.learn_many(3 * y, u)
    assert model.gains().item() > 5


def test_surprise_is_calibrated_and_drivers_name_the_culprit(trained):
    model, (Y, X) = copy.deepcopy(trained), coupled(3000, 5)
    model.new_recording()
    surprises = model.run(Y[:-1], X[:-1])[1]
    assert (surprises > 0.9).mean() == pytest.approx(0.1, abs=0.03)
    assert (surprises > 0.99).mean() == pytest.approx(0.01, abs=0.007)
    for name in ("level", "heat"):
        faulty, y = copy.deepcopy(model), Y.iloc[-1].to_dict()
        faulty.learn_one(y | {name: y[name] + 0.3 * Y[name].std()}, X.iloc[-1].to_dict())
        assert faulty.surprise > 0.99 and next(iter(faulty.drivers())) == name
    for reading in (-40.0, 150.0, 9999.0):
        faulty = copy.deepcopy(model)
        faulty.learn_one(Y.iloc[-1].to_dict(), X.iloc[-1].to_dict() | {"valve": reading})
        assert faulty.surprise > 0.99 and next(iter(faulty.drivers())) == "valve"


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda u, draw: np.full(len(u), 3.0), "not moved enough"),
        (lambda u, draw: 3 + 1e-5 * draw.normal(size=len(u)), "not moved enough"),
        (lambda u, draw: 2 * u, "other inputs"),
    ],
)
def test_warns_of_an_input_without_moves_of_its_own(other, reason):
    y, u = lagging(noise=0.02)
    model = NARX(2, 2)
    model.learn_many(y, {"u": u, "v": other(u, np.random.default_rng(1))})
    with pytest.warns(UserWarning, match=reason):
        model.gains()
    assert reason in model.doubtful_inputs()["v"]


@pytest.mark.parametrize("same_row", [False, True])
@pytest.mark.parametrize("dither", [0.0, 0.3])
def test_closed_loop_is_doubted_unless_dithered(same_row, dither):
    draw, model = np.random.default_rng(0), NARX(2, 2)
    y = u = integral = 0.0
    for _ in range(800):
        y, applied = 0.9 * y + 0.2 * u + 0.05 * draw.normal(), u
        integral -= 0.1 * y
        u = integral - 1.5 * y + dither * draw.normal()
        model.learn_one(y, {"u": u if same_row else applied})
    doubts = model.doubtful_inputs()
    assert doubts == {} if dither else "closed loop" in doubts["u"]
    if not dither:
        with pytest.warns(UserWarning):
            assert not np.isfinite(model.gains(with_errors=True)[1]).any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.learn_one(1.0, {"valve": 1, "steam": 1}), "dict of the outputs"),
        (lambda m: m.learn_one({"level": 1}, {"vlave": 1}), "vlave"),
        (lambda m: m.learn_one({"level": "high"}, {"valve": 1}), "must be a number"),
        (lambda m: m.learn_many(np.ones((3, 2)), np.ones((4, 2))), "3 rows"),
        (lambda m: m.simulate({"valve": [1, 2]}), "lacks.*steam"),
        (lambda m: m.simulate({"valve": [1, None], "steam": 0}), "'valve' in row 1"),
        (lambda m: m.simulate(np.ones(5)), "a column for each"),
        (lambda m: m.simulate(np.ones((5, 2)), state={"level": 1}), "state lacks"),
        (lambda m: m.jacobian(np.ones((100_000, 2))), "limit"),
        (lambda m: m.linearize({"vlave": 1}), "not among"),
        (lambda m: m.step_response("level", 1), "not among"),
        (lambda m: NARX().simulate([1.0]), "learned nothing"),
        (lambda m: NARX(input_lags={"typo": 2}).learn_one(1.0, {"u": 1}), "typo"),
        (lambda m: NARX(output_lags=[0]), "to be predicted"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(trained, mistake, message):
    before = trained.__getstate__()
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(trained)
    np.testing.assert_equal(trained.__getstate__(), before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["plant"].update({"rows logged": 10**9}),
        lambda saved: saved["network"].update(units=999),
        lambda saved: saved.update(inputs=["valve", "steam", "more"]),
        lambda saved: saved.update(outputs=["level", "level"]),
    ],
)
def test_a_damaged_state_is_refused(trained, damage):
    saved = trained.__getstate__()
    damage(saved["owned"])
    with pytest.raises(ValueError, match=r"saved|must differ"):
        NARX().__setstate__(saved)


def drifting(n, seed, size):
    return size * np.random.default_rng(seed).normal(size=n).cumsum()


@pytest.mark.parametrize("seed", range(3))
def test_gains_and_their_errors_under_a_drifting_disturbance(seed):
    draw = np.random.default_rng(seed)
    X = np.transpose([steps(draw, 1500, 25), steps(draw, 1500, 35)])
    y = signal.lfilter([0, 0, 0.2], [1, -0.9], X[:, 0]) - signal.lfilter([0.2], [1, -0.8], X[:, 1])
    model = NARX(max_units=8)
    model.learn_many(y + drifting(1500, seed + 10, 0.04) + 0.03 * draw.normal(size=1500), X)
    gains, errors = model.gains(with_errors=True)
    assert (np.abs(gains - [2, -1]) < 3.5 * errors).all() and errors.max() < 0.1


@pytest.mark.parametrize(("seed", "drift_seed"), [(0, 1), (2, 3)])
def test_a_curved_plant_under_a_drifting_disturbance(seed, drift_seed):
    u = steps(np.random.default_rng(seed), 2000, 12)
    y = signal.lfilter([0.3], [1, -0.7], u + u * u)
    model = NARX(1, 1, max_units=12)
    model.learn_many(y + drifting(2000, drift_seed, 0.02), {"u": u})
    for at, true_gain in ((-0.5, 0), (0.5, 2)):
        gain, error = np.ravel(model.gains({"u": at}, with_errors=True))
        assert abs(gain - true_gain) < 2 * error < 0.5


@pytest.mark.parametrize("dead_time", [0, 17, 70])
def test_finds_the_dead_time(dead_time):
    y, u = lagging(2500, noise=0.03)
    model = NARX(max_units=0)
    model.learn_many(np.roll(y, dead_time)[100:], {"u": u[100:]})
    assert dead_time + 1 in model.lags["u"] and len(model.lags["u"]) < 10
    assert model.step_response("u", 1.0)[-1] > 1.5
    assert model.gains().item() == pytest.approx(2, rel=0.03)


def late(dead_time, n):
    """Return `lagging` with a further dead time, after the plant has been running for a while."""
    y, u = lagging(n + dead_time, noise=0.03)
    return y[:n], u[dead_time:]


@pytest.mark.parametrize("dead_time", [150, 300, 450])
def test_finds_a_long_dead_time_beside_a_short_one(dead_time):
    (y, u), (quick, v) = late(dead_time, 1250), lagging(1250, seed=1)
    model = NARX(max_units=0)
    model.learn_many(y - quick, {"u": u, "v": v})
    assert dead_time + 1 in model.lags["u"] and 1 in model.lags["v"]
    assert model.gains()[0] == pytest.approx([2, -2], rel=0.03)


def test_a_dead_time_beyond_the_rows_leaves_the_gain_open():
    y, u = late(900, 1250)
    model = NARX(max_units=0)
    model.learn_many(y, {"u": u})
    with pytest.warns(UserWarning, match="acts later"):
        gain, error = model.gains(with_errors=True)
    assert abs(gain - 2) < 3 * error


@pytest.mark.parametrize(
    ("top", "bottom"), [([0, 0.2], [1, -0.9]), ([0, 0.2], [1, -1.6, 0.8]), ([0, 0.05], [1, -1])]
)
def test_a_linear_plant_follows_a_plan_far_beyond_its_log(top, bottom):
    draw, model, rest = np.random.default_rng(0), NARX(2, 2), {"y": 0, "u": 0}
    u, plan = steps(draw, 800), np.r_[np.full(200, 10.0), 10 * steps(draw, 50)]
    model.learn_many(signal.lfilter(top, bottom, u) + 0.01 * draw.normal(size=800), {"u": u})
    true = signal.lfilter(top, bottom, plan)
    close = {"abs": 0.02 * true.max()}
    assert model.simulate(plan, rest) == pytest.approx(true, **close)
    far = {"y": true[:200], "u": plan[:200]}
    assert model.simulate(plan[200:], far) == pytest.approx(true[200:], **close)
    assert model.step_response("u", 10, 200) == pytest.approx(true[:200], **close)
    assert model.jacobian(plan, rest)[:, 0, :, 0] @ plan == pytest.approx(true, **close)
    if sum(bottom):
        assert model.gains({"u": 10}).item() == pytest.approx(sum(top) / sum(bottom), rel=0.02)


def test_a_spike_in_the_present_state_does_not_reach_a_free_run():
    (y, u), model = lagging(600, noise=0.01), NARX(1, [1], max_units=0)
    model.learn_many(np.r_[y[:549], 1e6], u[:550])
    assert model.simulate(u[550:]) == pytest.approx(y[550:], abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_a_dithered_loop_under_a_disturbance_gives_the_plants_gain(seed):
    draw, model = np.random.default_rng(seed), NARX(max_units=8)
    y = u = integral = load = 0.0
    for _ in range(1000):
        y, load = 0.9 * y + 0.2 * u, 0.98 * load + 0.05 * draw.normal()
        model.learn_one(reading := y + load + 0.03 * draw.normal(), {"u": u})
        integral -= 0.1 * reading
        u = integral - 1.5 * reading + 0.6 * draw.normal()
    gain, error = model.gains(with_errors=True)
    assert abs(gain - 2) < 3 * error < 1.5


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_recordings_too_short_to_learn_from_leave_the_gain(rows):
    (y, u), model = lagging(900, noise=0.01), NARX(2, 2, memory=100)
    model.learn_many(y[:500], {"u": u[:500]})
    for start in range(500, 900, rows):
        model.new_recording()
        model.learn_many(y[start : start + rows], {"u": u[start : start + rows]})
    run = model.simulate({"u": np.full(100, 0.2)}, {"y": 0, "u": 0})
    assert run[-1] == pytest.approx(0.4, abs=0.05)


def test_needless_lags_do_little_harm():
    (y, u), (true, new) = lagging(1500, noise=0.1), lagging(300, seed=1)
    errors = []
    for lags in (2, 10):
        model = NARX(lags, lags, max_units=8)
        model.learn_many(y, {"u": u})
        errors.append(np.std(model.simulate({"u": new}, {"y": 0, "u": 0}) - true))
    assert errors[1] < max(2 * errors[0], 0.03)


def test_a_tank_has_a_ramp_rate_and_no_gain():
    draw = np.random.default_rng(0)
    flow, model = steps(draw, 1500), NARX(max_units=8)
    model.learn_many(0.05 * flow.cumsum() + 0.01 * draw.normal(size=1500), {"flow": flow})
    with pytest.warns(UserWarning, match="ramp_rates"):
        assert np.isnan(model.gains()).all()
    assert model.ramp_rates().item() == pytest.approx(0.05, rel=0.02)


def test_the_operating_point_makes_the_linearization_a_model(trained):
    system = trained.linearize()
    nudged = np.add(system.inputs, [0.2, 0.0])
    outputs = system.outputs + system.D @ (nudged - system.inputs)
    assert trained.simulate([nudged])[0] == pytest.approx(outputs, abs=1e-3)
    assert system.state[trained.state_names.index("heat[t-1]")] == trained.state["heat"][-1]


def test_one_of_many_outputs_can_ring_the_alarm():
    Y, model = np.random.default_rng(0).normal(size=(900, 22)), NARX(1, 1, max_units=0)
    Y[-1, 3] += 12
    surprise = model.run(Y)[1]
    assert surprise[-1] > 0.998 and (surprise[400:-1] > 0.99).mean() < 0.03
