import copy
import pickle

import numpy as np
import pytest
from scipy import optimize

from streamrbf import NARX, Controller

LIMITS = {"reflux": (-1, 1), "steam": (-1, 1)}


class Column:
    """Wood and Berry's distillation column. A load enters like a change of feed."""

    GAINS = np.array([[12.8, -18.9, 3.8], [6.6, -19.4, 4.9]])
    POLES = np.exp(-1 / np.array([[16.7, 21, 14.9], [10.9, 14.4, 13.2]]))
    DELAYS = np.array([[1, 3, 8], [7, 3, 3]])

    def __init__(self, noise=0.03, drift=0.005, seed=0):
        self.draw, self.noise, self.drift = np.random.default_rng(seed), noise, drift
        self.parts, self.inputs, self.offset = np.zeros((2, 3)), np.zeros((9, 3)), np.zeros(2)

    def __call__(self, moves, load=0.0):
        self.inputs = np.vstack([[moves["reflux"], moves["steam"], load], self.inputs[:-1]])
        settled = self.GAINS * self.inputs[self.DELAYS, np.arange(3)]
        self.parts = settled + self.POLES * (self.parts - settled)
        self.offset += self.drift * self.draw.normal(size=2)
        y = self.parts.sum(axis=1) + self.offset + self.noise * self.draw.normal(size=2)
        return {"top": y[0], "bottom": y[1]}


def step_tested(column, n=1200, **settings):
    plant, draw = NARX(**settings), np.random.default_rng(1)
    moves = [draw.uniform(-0.1, 0.1, n).repeat(draw.integers(10, 60, n))[:n] for _ in LIMITS]
    for row in np.transpose(moves):
        x = dict(zip(LIMITS, row, strict=True))
        plant.learn_one(column(x), x)
    return plant


@pytest.fixture(scope="module")
def _tested():
    column = Column()
    plant = step_tested(column)
    return plant, column


@pytest.fixture
def loop(_tested):
    """A plant model that has been paused, so that no time goes into fitting it again."""
    plant, column = copy.deepcopy(_tested)
    plant._model.refined = _tested[0]._model.simulator() and _tested[0]._model.refined
    plant.pause()
    return plant, column


def steer(control, column, setpoints, loads=0.0, spoil=lambda tick, y: y):
    """Return the errors and the moves."""
    errors, applied = [], []
    for tick, (goal, load) in enumerate(
        zip(setpoints, np.broadcast_to(loads, len(setpoints)), strict=True)
    ):
        moves = control.step(dict(zip(("top", "bottom"), goal, strict=True)))
        y = column(moves, load)
        control.plant.learn_one(spoil(tick, y), moves)
        errors.append(np.subtract(list(y.values()), goal))
        applied.append(list(moves.values()))
    return np.array(errors), np.array(applied)


SETPOINTS = np.repeat([[0, 0], [1, 0], [1, 1], [0, 1], [0, 1], [-0.5, 0]], 70, axis=0)
LOADS = 0.3 * (np.arange(len(SETPOINTS)) >= 290)


def test_a_learned_model_steers_nearly_as_well_as_the_true_one(_tested):
    learned, column = copy.deepcopy(_tested)
    true = step_tested(Column(noise=1e-3, drift=0), 2000, max_units=0)
    assert true.gains() == pytest.approx(Column.GAINS[:, :2], rel=0.005)
    true.pause()
    true.new_recording()
    for *y, reflux, steam in np.transpose(list(learned.state.values())):
        true.learn_one(dict(zip(true.outputs, y, strict=True)), {"reflux": reflux, "steam": steam})
    errors = [
        np.abs(steer(Controller(plant, LIMITS), copy.deepcopy(column), SETPOINTS, LOADS)[0]).mean()
        for plant in (learned, true)
    ]
    assert errors[0] < 1.2 * errors[1] and errors[0] < 0.15


def test_no_offset_under_a_load(loop):
    plant, column = loop
    column.noise = column.drift = 0.0
    errors, _ = steer(Controller(plant, LIMITS), column, [[0.5, 0.2]] * 400, loads=0.3)
    assert np.abs(errors[-20:]).max() < 2e-3


def test_limits_on_inputs_and_moves_hold(loop):
    plant, column = loop
    limits = {"reflux": (-0.05, 0.12), "steam": (None, 0.2)}
    control = Controller(plant, limits, move_limits={"reflux": 0.01, "steam": 0.02})
    before = [values[-1] for values in list(plant.state.values())[2:]]
    errors, moves = steer(control, column, np.repeat([[3, 0], [0, 0]], 120, axis=0))
    assert np.abs(np.diff([before, *moves], axis=0)).max(axis=0) == pytest.approx([0.01, 0.02])
    assert moves[:, 0].max() == pytest.approx(0.12) and moves[10:, 0].min() >= -0.05
    assert control.counts["limited"] > 100 and control.counts["failed"] == 0
    assert np.abs(errors[-30:].mean(axis=0)).max() < 0.05


def test_settings_have_their_effects(loop):
    def run(**settings):
        plant, column = copy.deepcopy(loop)
        plant._model.refined = loop[0]._model.refined
        errors, moves = steer(Controller(plant, LIMITS, **settings), column, SETPOINTS[40:140])
        return np.abs(errors).mean(axis=0), np.abs(np.diff(moves, axis=0)).mean(axis=0)

    errors, moves = run()
    assert run(weights={"top": 0.1})[0][0] > 1.5 * errors[0]
    assert run(move_weights={"steam": 10})[1][1] < 0.6 * moves[1]
    assert not np.allclose(run(horizon=12)[0], errors, rtol=0.02)


def test_setpoints_to_come_are_met_on_time(loop):
    plant, column = loop
    control, path, errors = Controller(plant, LIMITS), np.r_[np.zeros(60), np.ones(30)], []
    for tick, goal in enumerate(path):
        moves = control.step({"top": path[tick:], "bottom": 0.0})
        plant.learn_one(y := column(moves), moves)
        errors.append(abs(y["top"] - goal))
    assert max(errors[50:]) < 0.65


@pytest.mark.parametrize(
    ("status", "reading"),
    [("blind", lambda y: None), ("blind", lambda y: -9999.0), ("stuck", lambda y: 0.0)],
)
def test_holds_the_last_move_without_good_readings(loop, status, reading):
    plant, column = loop
    control = Controller(plant, LIMITS)
    steer(control, column, [[0, 0]] * 60)
    _, moves = steer(control, column, [[1, 0]] * 150, spoil=lambda t, y: y | {"top": reading(y)})
    assert control.status == status and not np.ptp(moves[30:], axis=0).any()
    assert np.abs(moves).max() < 0.4
    errors, _ = steer(control, column, [[1, 0]] * 150)
    assert control.status == "ok" and np.abs(errors[-30:]).mean() < 0.1


def test_a_spike_moves_nothing_much(loop):
    plant, column = loop
    control = Controller(plant, LIMITS)
    spike = lambda tick, y: y | {"top": 1e6} if tick == 80 else y  # noqa: E731
    assert np.abs(steer(control, column, [[0, 0]] * 120, spoil=spike)[0][70:]).max() < 0.2


def test_holds_if_the_solver_fails(loop, monkeypatch):
    plant, _ = loop
    failure = optimize.OptimizeResult(success=False, message="no")
    monkeypatch.setattr(optimize, "minimize", lambda *args, **kwargs: failure)
    control = Controller(plant, LIMITS)
    assert control.step({"top": 99}) == {name: plant.state[name][-1] for name in LIMITS}
    assert control.status == "failed"


@pytest.mark.parametrize("rows", [1, 300])
def test_holds_until_the_plant_has_been_tested(rows):
    plant, column, still = NARX(), Column(), {"reflux": 0.1, "steam": 0.0}
    for _ in range(rows):
        plant.learn_one(column(still), still)
    control = Controller(plant, LIMITS)
    assert control.step({"top": 5}) == still and control.status == "untrusted"


def single_loop(plant, advance, setpoints, **settings):
    """Test a plant of one output under a rough controller, and then hand it over."""
    draw, y = np.random.default_rng(0), 0.0
    for nudge in draw.uniform(-1, 1, 60).repeat(10):
        u = nudge - settings.get("feedback", 0.0) * y
        plant.learn_one(y := advance(y, u, 0) + 0.01 * draw.normal(), {"u": u})
    control, errors = Controller(plant, {"u": (-3, 3)}), []
    for tick, goal in enumerate(setpoints):
        moves = control.step(goal)
        plant.learn_one(y := advance(y, moves["u"], tick) + 0.01 * draw.normal(), moves)
        errors.append(y - goal)
    return np.array(errors), control


@pytest.mark.parametrize(
    ("advance", "feedback"),
    [
        (lambda y, u, tick: y + 0.1 * u - 0.05 * (tick > 50), 0.5),  # A tank.
        (lambda y, u, tick: 1.05 * y + 0.2 * u + 0.05 * (tick > 50), 1.0),  # Unstable.
        (lambda y, u, tick: 0.8 * y + 0.3 * np.tanh(1.5 * u) - 0.05 * (tick > 50), 0.0),
    ],
)
def test_other_kinds_of_plant_have_no_offset(advance, feedback):
    errors, control = single_loop(NARX(2, 2, max_units=12), advance, [0.5] * 250, feedback=feedback)
    assert abs(errors[-150:].mean()) < 0.015 and errors[-150:].std() < 0.04
    assert control.counts["ok"] > 230


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_the_loop_stays_calm_when_the_plants_gain_changes(factor):
    def advance(y, u, tick):
        return 0.8 * y + 0.3 * u * (factor if tick else 1.0)

    errors, _ = single_loop(NARX(1, 1, max_units=0), advance, np.repeat([0.5, -0.5], 60))
    assert np.abs(errors[[*range(30, 60), *range(90, 120)]]).max() < 0.1


def test_reaches_a_setpoint_far_beyond_the_test():
    setpoints = np.r_[np.linspace(0, 12, 60), np.full(40, 12.0)]
    plant = NARX(1, 1, max_units=0)
    errors, control = single_loop(plant, lambda y, u, tick: y + 0.1 * u, setpoints, feedback=2.0)
    assert np.abs(errors[-20:]).max() < 0.1 and control.counts["blind"] == 0


def test_a_long_quiet_spell_does_not_cost_the_model():
    setpoints = np.r_[np.zeros(700), np.ones(40)]
    plant = NARX(1, 2, max_units=0, memory=300)
    errors, _ = single_loop(plant, lambda y, u, tick: 0.8 * y + 0.3 * u, setpoints)
    assert np.abs(errors[-30:]).max() < 0.05 and errors[400:700].std() < 0.02


def test_a_measured_disturbance_is_fed_forward():
    draw, plant, y = np.random.default_rng(0), NARX(1, 1, max_units=0), 0.0
    for u, feed in draw.normal(size=(300, 2)):
        plant.learn_one(y := 0.8 * y + u + feed + 0.01 * draw.normal(), {"u": u, "feed": feed})
    control = Controller(plant, {"u": None})
    plain, told = control.step(0.0, {"feed": 0.0}), control.step(0.0, {"feed": 1.0})
    assert list(told) == ["u"] and told["u"] - plain["u"] == pytest.approx(-1, abs=0.3)


def test_a_copy_steers_alike(loop):
    plant, column = loop
    control = Controller(plant, LIMITS)
    steer(control, column, SETPOINTS[:5])
    twin = pickle.loads(pickle.dumps(control))
    assert twin.step({"top": 1}) == control.step({"top": 1}) and twin.counts == control.counts


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda plant: Controller(plant, {}), "name the inputs"),
        (lambda plant: Controller(plant, {"reflux": (1, 0)}), r"limits\['reflux'\]"),
        (lambda plant: Controller(plant, LIMITS, move_limits={"steam": 0}), "move_limits"),
        (lambda plant: Controller(plant, LIMITS, move_weights={"top": 1}), "move_weights"),
        (lambda plant: Controller(plant, LIMITS, weights={"tpo": 1}).step({"top": 0}), "weights"),
        (lambda plant: Controller(plant, {"valve": (0, 1)}).step({"top": 0}), "not among"),
        (lambda plant: Controller(plant, LIMITS).step({"level": 0}), "setpoints must"),
        (lambda plant: Controller(plant, LIMITS).step(1.0), "setpoints must"),
        (lambda plant: Controller(plant, LIMITS).step({"top": None}), "no value for 'top'"),
        (lambda plant: Controller(NARX(), LIMITS).step({"top": 0}), "learned nothing"),
        (lambda plant: list(map(Controller(plant, LIMITS).step, [{"top": 0}] * 20)), "no row"),
        (lambda plant: Controller(plant, LIMITS, horizon=1).step({"top": 0}), "dead time"),
        (lambda plant: Controller(None, LIMITS), "must be a NARX"),
    ],
)
def test_a_mistake_is_named(loop, mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(loop[0])
