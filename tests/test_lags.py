import numpy as np
import pytest

from streamrbf.tables.lags import MAX_LAG, input_lags, output_lags


@pytest.mark.parametrize(
    ("spec", "inputs", "outputs"),
    [
        (0, (), ()),
        (np.int64(2), (0, 1), (1, 2)),
        (range(5, 7), (5, 6), (5, 6)),
        ([24, 1, 24], (1, 24), (1, 24)),
        (np.array([3, 2]), (2, 3), (2, 3)),
    ],
)
def test_counts_and_sequences(spec, inputs, outputs):
    assert input_lags(spec).of("any") == inputs
    assert output_lags(spec).of("any") == outputs


def test_a_mapping_gives_each_variable_its_own():
    spec = {"a": 2, "b": [7]}
    assert [input_lags(spec).of(name) for name in "abc"] == [(0, 1), (7,), (0,)]
    assert [output_lags(spec).of(name) for name in "abc"] == [(1, 2), (7,), ()]
    assert input_lags(spec).depth == 7


@pytest.mark.parametrize(
    "spec", [-1, 2.5, True, "4", None, [1.5], [-1], [MAX_LAG + 1], 10**30, range(10**30), {"a": {}}]
)
def test_bad_lags_are_refused_by_name(spec):
    with pytest.raises((TypeError, ValueError), match="my_lags"):
        input_lags(spec, "my_lags")


def test_the_present_target_is_refused():
    with pytest.raises(ValueError, match="the value to be predicted"):
        output_lags(range(4))
