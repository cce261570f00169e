"""Every class saves and resumes, and every released format still opens."""

import contextlib
import json
import pickle
import random

import numpy as np
import pytest

import streamrbf
from streamrbf.checkpoint import CheckpointError
from streamrbf.persistent import FORMAT
from tests.formats.scenarios import HERE, SCENARIOS, carry_on, trained
from tests.test_checkpoint import damaged, members, rewrite

each_class = pytest.mark.parametrize("name", SCENARIOS)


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


@each_class
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_released_formats_open(name, version):
    expected = json.loads((HERE / str(version) / "results.json").read_text())[name]
    model = streamrbf.load(HERE / str(version) / f"{name}.rbf")
    np.testing.assert_allclose(carry_on(name, model, 1), expected, rtol=1e-5, atol=1e-7)


@each_class
def test_well_formed_nonsense_is_refused_or_safe(name, tmp_path):
    parts, draw, refused = members(HERE / str(FORMAT) / f"{name}.rbf"), random.Random(0), 0
    for _ in range(60):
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
