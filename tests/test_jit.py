"""Vectors, records and the compile cache."""

import collections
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
from streamrbf.jit import linalg, vector
from streamrbf.jit.compiler import entry
from streamrbf.jit.dicts import read_dict
from streamrbf.jit.record import Record, array, count, nested, real
from streamrbf.jit.vector import blocks
from streamrbf.network import basis, lms, rls
from streamrbf.network.model import Network
from streamrbf.network.settings import Settings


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
    saved = record.export()[1]
    assert saved["used"] == 9
    np.testing.assert_array_equal(saved["inner.table"], [np.zeros(10), 2 * np.arange(10)])


@pytest.mark.parametrize("damage", [{"used": 11}, {"used": -1}, {"used": 1.0}, {"gain": np.nan}])
def test_restoring_checks_every_field(damage):
    saved = Outer.allocate(SIZES).export()[1] | damage
    with pytest.raises(ValueError, match=next(iter(damage))):
        Outer.allocate(SIZES).restore({}, saved)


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


def test_other_code_is_typed_by_numba_alone():
    assert vector._indexing(numba.float64[::1], numba.intp) is None

    @numba.njit
    def last(values):
        return values[-1], values[len(values) - 3]

    assert last(np.arange(2.0)) == (1.0, 1.0)


def test_a_moved_internal_gets_a_clear_message():
    code = "import numba.core.codegen as c; del c.JITCodeLibrary; import streamrbf.jit"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "ImportError: streamrbf does not work with Numba" in run.stderr


PROBE = """
import numpy as np
from streamrbf.signals.ring import gather_table
out = np.zeros((2, 1))
gather_table(np.array([[5.0], [6.0]]), np.arange(2), np.array([[0], [1]]), out)
print(out[1, 0], len(gather_table.dispatcher.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    source, copy = Path(streamrbf.__file__).parent, tmp_path / "streamrbf"
    return shutil.copytree(source, copy, ignore=lambda *_: ["__pycache__"])


def probe(folder, home):
    env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    code = f"import sys; sys.path.insert(0, {str(folder)!r})\n{PROBE}"
    return subprocess.check_output([sys.executable, "-B", "-c", code], env=env, text=True).strip()


def test_a_damaged_cache_is_rebuilt_and_none_is_needed(package, tmp_path):
    (blocked := tmp_path / "a file").touch()
    assert [probe(tmp_path, blocked) for _ in range(2)] == ["5.0 0", "5.0 1"]
    (cached,) = package.rglob("*.nbc")
    whole = cached.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:999] + bytes(50) + whole[1049:]):
        cached.write_bytes(damaged)
        assert probe(tmp_path, blocked) == "5.0 0"
    assert probe(tmp_path, blocked) == "5.0 1"
    shutil.rmtree(cached.parent)
    cached.parent.touch()  # Even root cannot make a folder here now.
    assert probe(tmp_path, blocked) == "5.0 0"


@pytest.mark.parametrize("zipped", [False, True])
def test_a_changed_callee_is_never_run_stale(package, tmp_path, zipped):
    def answer():
        archive = shutil.make_archive(tmp_path / "code", "zip", tmp_path, "streamrbf")
        return probe(archive if zipped else tmp_path, tmp_path / "home")

    answer()
    callee = package / "signals" / "ring.py"
    callee.write_text(callee.read_text().replace("out[j] = value", "out[j] = -value"))
    assert answer() == "-5.0 0"


@entry
def read_row(x: object, keys: object, out: np.ndarray) -> bool:
    return read_dict(x, keys, out)


@pytest.mark.parametrize("read", [read_dict, lambda *args: read_row.quick(*args)])
def test_a_kernel_reads_dicts_of_just_the_known_numbers(read):
    out, value = np.zeros(2), np.float32(0.5)
    references = sys.getrefcount(value)
    assert read({1: -1, "a": value}, ("a", 1), out) and out.tolist() == [0.5, -1.0]
    assert read(None, None, out) and out.tolist() == [0.5, -1.0]
    odd = [{"a": value}, {"a": value, 2: 0.0}, {"a": value, 1: 0.0, 2: 0.0}, [1.0, 2.0]]
    odd += [{"a": value, 1: other} for other in (None, "1.5", 10**400, 1j)]
    odd.append(collections.defaultdict(float, {"a": 1.0, 1: 1.0}))
    assert not any(read(x, ("a", 1), out) for x in odd)
    del odd
    assert sys.getrefcount(value) == references
