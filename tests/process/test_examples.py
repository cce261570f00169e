import runpy
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path):
    def run(name):
        namespace, picture = runpy.run_path(EXAMPLES / name), tmp_path / "picture.png"
        result = namespace["main"](picture)
        assert picture.stat().st_size > 10_000
        return namespace, result

    return run


def test_the_soft_sensor_beats_the_last_lab_result(example):
    _, errors = example("soft_sensor.py")
    assert errors["estimate"] < 0.15 * errors["held"]


def test_the_mpc_holds_its_setpoints(example):
    _, errors = example("mpc_ph.py")
    assert errors["adaptive MPC"] == min(errors.values()) < 0.04


def test_every_fault_raises_an_alarm_and_health_hardly_any(example):
    names, alarms = example("fault_alarm.py")
    for start in names["STARTS"]:
        assert alarms.loc[start : start + 20].any().all()
        assert alarms.loc[start - 150 : start - 1].mean().max() < 0.02


def test_the_quickstart_beats_its_baselines(example):
    pipeline, forecast, sensor = example("quickstart.py")[1]
    assert pipeline["streamrbf"] < 0.8 * pipeline["River, scaled linear"]
    assert forecast["mae"] < 0.6 * forecast["seasonal_mae"]
    assert sensor["streamrbf"] < 0.2 * sensor["the last lab result"]
