"""Every class saves and resumes, and every released format still opens."""

import contextlib
import json
import pickle
import random

import numpy as np
import pandas as pd
import pytest

import streamrbf
from streamrbf.checkpoint import CheckpointError
from streamrbf.forecasting import layout
from streamrbf.network import settings
from streamrbf.saving import persistent
from tests.formats import veterans
from tests.formats.scenarios import HERE, SAVED_AT, SCENARIOS, carry_on, sample, trained
from tests.test_checkpoint import damaged, members, rewrite

each_class = pytest.mark.parametrize("name", SCENARIOS)
PICKLES = [
    (int(file.parent.name), name, error)
    for file in sorted(HERE.glob("[0-9]*/errors.json"))
    for name, error in json.loads(file.read_text()).items()
]


def test_every_class_has_a_scenario():
    classes = {name for name in streamrbf.__all__ if isinstance(getattr(streamrbf, name), type)}
    assert classes <= SCENARIOS.keys()


@each_class
def test_resuming_is_exact(name, tmp_path):
    model = trained(name)
    streamrbf.save(model, tmp_path / "model")
    copies = streamrbf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    expected = carry_on(name, model, 150)
    assert [carry_on(name, copy, 150) for copy in copies] == [expected, expected]


@pytest.mark.parametrize(
    ("version", "name"), sorted((int(f.parent.name), f.stem) for f in HERE.glob("[0-9]*/*.rbf"))
)
def test_released_checkpoints_open_with_all_they_held(name, version):
    """The first answer is from the saved weights. Intervals and corrections are rebuilt."""
    expected = json.loads((HERE / str(version) / "results.json").read_text())[name]
    found = carry_on(name, streamrbf.load(HERE / str(version) / f"{name}.rbf"), 1)
    if (version, name) == (1, "NARX"):  # Its free runs are fitted again, and are nearer the truth.
        expected[0][1:] = [sample(SAVED_AT)[1]] * 2
    relearned = version == 1 and name in ("RBFForecaster", "Fleet", "RBFAnomalyDetector")
    np.testing.assert_allclose(found, expected, rtol=0.1, atol=0.4 if relearned else 0.15)


@pytest.mark.parametrize(("version", "name", "then"), PICKLES)
def test_released_pickles_go_on_as_well_as_they_did(version, name, then):
    assert veterans.next_error(name, veterans.unpickled(version, name)) < 1.2 * then


def test_a_cycle_longer_than_the_history_survives():
    """0.1.0 learned five days and 77 minutes of this curve, and kept under a day of them."""
    curve = 50 + 10 * np.sin((77 + np.arange(900)) * np.pi / 720)
    model = veterans.unpickled(1, "minutes")
    assert np.abs(model.forecast(700) - curve[:700]).mean() < 0.5
    model.learn_many(curve[:200], t=model.forecast_times(200))
    assert np.abs(model.forecast(700) - curve[200:]).mean() < 0.5


def test_format_1_loses_no_row_label_or_reading():
    rows = veterans.unpickled(1, "rls").__getstate__()["owned"]["network"]
    assert rows["rows remembered"] == 2000
    for row, number in enumerate(rows["row numbers"]):
        x, y = veterans.plant(int(number) - 1)
        assert rows["row targets"][0, row] == pytest.approx(y)
        assert rows["row inputs"][row] == pytest.approx([x["a"], x["b"]])
    fleet = veterans.unpickled(1, "fleet")
    ticks = range(veterans.TRAINED - 1344, veterans.TRAINED)
    assert fleet["two"].readings == pytest.approx([veterans.load(t, 5) for t in ticks])
    assert (fleet["two"].n_steps, fleet["two"].periods) == (veterans.TRAINED, (24, 168))
    sensor = veterans.unpickled(1, "sensor")
    assert (sensor.n_ticks, sensor.n_labels) == (veterans.TRAINED, 514)
    assert sensor.gains()["dead_time"]["b"] == 4


@each_class
def test_another_revision_is_rebuilt_from_what_the_user_owns(name, monkeypatch):
    model = trained(name)
    saved, expected = pickle.dumps(model), carry_on(name, model, 20)
    monkeypatch.setattr(persistent, "REVISION", persistent.REVISION + 1)
    found = carry_on(name, pickle.loads(saved), 20)
    assert np.abs(np.subtract(found, expected)).mean() < 0.5 * np.std(expected)


def test_a_change_to_the_kernels_sizes_or_defaults_changes_no_saved_model(monkeypatch):
    models = [veterans.unpickled(1, name) for name in ("rls", "fleet")]
    saved, (regressor, fleet) = pickle.dumps(models), models
    monkeypatch.setattr(settings, "CANDIDATES", settings.CANDIDATES + 4)
    monkeypatch.setattr(settings, "DEFAULT_MEMORY", {"rls": 500})
    monkeypatch.setattr(layout, "LAGS", (1, 3, 7))
    monkeypatch.setattr(layout, "HISTORY", 999)
    new_regressor, new_fleet = pickle.loads(saved)
    pd.testing.assert_frame_equal(new_regressor.units(), regressor.units(), rtol=1e-6)
    assert list(new_fleet["one"].features()) == list(fleet["one"].features())
    np.testing.assert_array_equal(new_fleet["one"].readings, fleet["one"].readings)
    np.testing.assert_allclose(new_fleet.forecast(), fleet.forecast(), atol=1.0)


@each_class
def test_well_formed_nonsense_is_refused_or_safe(name, tmp_path):
    streamrbf.save(trained(name), tmp_path / "model")
    files, draw, refused = [tmp_path / "model", *HERE.glob(f"1/{name}.rbf")], random.Random(0), 0
    for parts in list(map(members, files)) * 40:
        rewrite(tmp_path / "model", damaged(parts, draw))
        try:
            model = streamrbf.load(tmp_path / "model")
        except CheckpointError:
            refused += 1
            continue
        # A model with other settings or times may refuse the stream. It must not leave its
        # arrays, which raises IndexError when bounds are checked, as they are in CI.
        with contextlib.suppress(ValueError, TypeError), np.errstate(all="ignore"):
            carry_on(name, model, 30)
    assert refused > 5
