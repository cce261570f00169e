import numpy as np
import pytest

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
    assert list(table) == ["time", "estimate", "lower", "upper", "measured"]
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
