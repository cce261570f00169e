"""Vectors, records and the compile cache."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import streamrbf
from streamrbf.core import basis, linalg, lms, rls
from streamrbf.core.record import Record, array, count, nested, real
from streamrbf.core.vector import blocks
from streamrbf.network import Network
from streamrbf.settings import Settings


class Inner(Record):
    table = array("rows", "columns")


class Outer(Record):
    used = count(most="length")
    gain = real()
    values = array("length")
    inner = nested(Inner, columns="length")


SIZES = {"rows": 2, "length": 10}


def test_kernels_and_python_see_the_same_fields():
    @numba.njit
    def work(record):
        for k in blocks(record.used):
            record.inner.table[1, k] = record.gain * record.values[k]
        record.used -= 1

    record = Outer.allocate(SIZES)
    record.used, record.gain, record.values[:10] = 10, 2.0, np.arange(10)
    work(record)
    saved = record.export(SIZES)
    assert saved["used"] == 9
    np.testing.assert_array_equal(saved["inner.table"], [np.zeros(10), 2 * np.arange(10)])


@pytest.mark.parametrize(
    "damage",
    [
        {"used": 11},
        {"used": -1},
        {"used": 1.0},
        {"values": np.zeros(11)},
        {"gain": np.nan},
        {"x": 1},
    ],
)
def test_restoring_checks_every_field(damage):
    saved = Outer.allocate(SIZES).export(SIZES) | damage
    with pytest.raises(ValueError, match=next(iter(damage))):
        Outer.allocate(SIZES).restore(SIZES, saved)


def test_an_address_cannot_be_pickled():
    with pytest.raises(TypeError, match="address"):
        pickle.dumps(Outer.allocate(SIZES))


def test_blocks_are_bounds_checked_on_request():
    @numba.njit(boundscheck=True)
    def double(values):
        for k in blocks(len(values)):
            values[k] *= 2.0

    double(np.ones(16))
    with pytest.raises(IndexError):
        double(np.ones(12))


def test_exp_is_accurate():
    @numba.njit
    def exp(values):
        for k in blocks(len(values)):
            values[k] = basis.exp(values[k])
        return values

    x = np.linspace(-79, 5, 8000)
    np.testing.assert_allclose(exp(x.copy()), np.exp(x), rtol=5e-14)


def test_hot_loops_use_vector_instructions():
    net = Network(Settings(), 8).net
    table = np.zeros((8, 8))
    for kernel, args in [
        (basis.activate, (net, net.model.layer, net.now.z, net.now.terms)),
        (rls.update_rls, (net, 9, 1.0)),
        (lms.update_lms, (net, 1.0)),
        (linalg.add_gram, (table, 8, 8, table)),
    ]:
        dispatcher = numba.njit(kernel)
        dispatcher.compile(tuple(map(numba.typeof, args)))
        assembly = dispatcher.inspect_asm(dispatcher.signatures[0])
        assert re.search(r"(fn?madd\d+|mul)pd|fml[as].*\.2d", assembly), kernel.__name__


PROBE = """
from streamrbf import RBFRegressor
from streamrbf.core import loops
RBFRegressor().predict_one({})
print(loops.predict_sample.stats.cache_path is not None, len(loops.predict_sample.stats.cache_hits))
"""


def test_the_cache_notices_a_changed_callee_and_may_be_unwritable(tmp_path):
    package = tmp_path / "streamrbf"
    shutil.copytree(Path(streamrbf.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    blocked = tmp_path / "a file"
    blocked.touch()
    env = os.environ | {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": ""}

    def probe():
        command = [sys.executable, "-B", "-c", PROBE]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert [probe(), probe()] == [["True", "0"], ["True", "1"]]
    with (package / "core" / "linalg.py").open("a") as callee:
        callee.write("# changed\n")
    assert probe() == ["True", "0"]
    shutil.rmtree(package / "core" / "__pycache__")
    (package / "core" / "__pycache__").touch()  # Even root cannot make a folder here now.
    assert probe() == ["False", "0"]
