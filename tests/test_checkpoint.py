"""Saving, loading, and refusing damaged files."""

import datetime as dt
import errno
import io
import json
import math
import pickle
import random
import signal
import subprocess
import sys
import time
import zipfile
import zoneinfo

import numpy as np
import pandas as pd
import pytest
from river import preprocessing

from streamrbf import Fleet, RBFForecaster, RBFRegressor, SlidingWindow, checkpoint, load, save
from streamrbf.checkpoint import CheckpointError
from streamrbf.forecasting.loops import member_at
from streamrbf.saving.plain import decode, encode
from tests.streams import curved, predict_then_learn

X, Y = curved(500)
ROWS = X.to_dict("records")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rbf"


@pytest.fixture
def saved(path):
    model = SlidingWindow(lags=2, target_lags=[1, 3]) | RBFRegressor(max_units=6, memory=40)
    predict_then_learn(model, ROWS, Y)
    save(model, path)
    return model


def test_a_pipeline_resumes_exactly(saved, path):
    resumed = load(path)
    assert resumed.predict_one(ROWS[0], with_interval=True) == saved.predict_one(
        ROWS[0], with_interval=True
    )
    np.testing.assert_array_equal(
        predict_then_learn(resumed, ROWS, Y), predict_then_learn(saved, ROWS, Y)
    )


def test_plain_data_comes_back_as_it_was():
    paris = zoneinfo.ZoneInfo("Europe/Paris")
    values = [
        *(None, True, 2**80, 0.1, -math.inf, "é\ud800", b"\0", range(5, 9), (1, ("a", 2))),
        *({1: "a", ("b", 2): [3]}, frozenset({1}), np.int32(3), np.str_("a"), np.bool_(True)),
        *(dt.date(2024, 1, 2), dt.timedelta(hours=-3), np.datetime64("2024-01-02T03")),
        dt.datetime(2024, 10, 27, 2, 30, tzinfo=paris, fold=1),
        pd.Timestamp("2024-01-02 03:04:05.000000006", tz="Europe/Paris"),
    ]
    arrays = {}
    text = json.dumps(encode(values, "", arrays, None), allow_nan=False)
    assert repr(decode(json.loads(text), arrays, None)) == repr(values)


def test_other_steps_are_refused_by_name(saved, path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"StandardScaler.*pickle"):
        save(preprocessing.StandardScaler() | RBFRegressor(), path)
    with pytest.raises(TypeError, match=r"dict.*pickle"):
        save({}, path)
    assert path.read_bytes() == before


def test_a_model_that_would_not_load_is_not_saved(saved, path, monkeypatch):
    monkeypatch.setattr("streamrbf.fleet.fleet.REHEARSED", 2)
    before, fleet = path.read_bytes(), Fleet(RBFForecaster())
    fleet.learn(list("abcde"), np.ones(5))
    save(fleet, path.with_name("sound"))
    member = member_at(fleet._registry.address_of["e"])
    saved[-1]._net.model.weights[0, 0] = member.cycles.periods[0] = np.nan
    for model in (saved, fleet):
        with pytest.raises(CheckpointError, match=r"would not load.*not finite"):
            save(model, path)
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_old_file(saved, path, monkeypatch):
    def fill_disk(file, *_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(checkpoint, "_write", fill_disk)
    with pytest.raises(OSError, match=r"No space.*model\.rbf"):
        save(saved, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_permissions_and_links(saved, path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    save(RBFRegressor(), link)
    assert (path.stat().st_mode & 0o777, type(load(path))) == (0o600, RBFRegressor)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs kill -9")
def test_a_kill_during_saving_leaves_a_whole_file(saved, path):
    code = "import sys, streamrbf as s; m = s.load(sys.argv[1]); print(flush=True)\n"
    code += "for _ in range(100_000): s.save(m, sys.argv[1])"
    for pause in (0.02, 0.033):
        with subprocess.Popen([sys.executable, "-c", code, path], stdout=subprocess.PIPE) as saver:
            saver.stdout.readline()
            time.sleep(pause)
            saver.kill()
        assert load(path).predict_one(ROWS[0]) == saved.predict_one(ROWS[0])


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, parts, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def test_cut_or_altered_bytes_are_noticed(saved, path):
    whole, draw, expected = path.read_bytes(), random.Random(0), pickle.dumps(load(path))
    for _ in range(50):
        path.write_bytes(whole[: draw.randrange(len(whole))])
        with pytest.raises(CheckpointError, match="Cannot load"):
            load(path)
    refused = 0
    for _ in range(150):
        altered = bytearray(whole)
        altered[draw.randrange(len(whole))] ^= 1 << draw.randrange(8)
        path.write_bytes(altered)
        try:  # A zip has bytes that mean nothing, such as its dates.
            assert pickle.dumps(load(path)) == expected
        except CheckpointError:
            refused += 1
    assert refused > 100


def test_newer_oversized_and_foreign_files(saved, path, monkeypatch):
    parts = members(path)
    newer = parts["model.json"].replace(b'"streamrbf_format": 2', b'"streamrbf_format": 99')
    rewrite(path, parts | {"model.json": newer})
    with pytest.raises(CheckpointError, match=r"format 99.*Upgrade"):
        load(path)
    rewrite(path, parts | {"padding.npy": bytes(10**7)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(CheckpointError, match="more bytes"):
        load(path)
    objects = io.BytesIO()
    np.save(objects, np.array([{}]), allow_pickle=True)
    rewrite(path, parts | {"objects.npy": objects.getvalue()})
    with pytest.raises(CheckpointError, match="pickle"):
        load(path)
    path.write_bytes(pickle.dumps(saved))
    with pytest.raises(CheckpointError, match="not a checkpoint"):
        load(path)
    monkeypatch.setattr(checkpoint, "MAX_FILE_BYTES", 100)
    with pytest.raises(CheckpointError, match="it is over"):
        load(path)


@pytest.mark.parametrize("field", ["change.before.held", "change.shelf.held"])
def test_a_trial_is_refused_where_there_is_no_room_for_one(field):
    saved = RBFRegressor(tracking=False).__getstate__()
    saved["working"]["network"][field] = 1
    with pytest.raises(ValueError, match="held"):
        RBFRegressor._opened(saved)


def places(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(item, dict | list):
            yield from places(item)


def damaged(parts, draw):
    """Return a well-formed file with one number, name or array replaced."""
    odd = [-1, 0, 1, 7, 61, 10**6, 2**61, 2**70, 0.5, 1e300, None, "x", [], True]
    if draw.random() < 0.6 or len(parts) == 1:
        manifest = json.loads(parts["model.json"])
        numbers = [(d, k) for d, k in places(manifest) if isinstance(d[k], int | float)]
        holder, key = draw.choice(numbers if draw.random() < 0.8 else list(places(manifest)))
        holder[key] = draw.choice(odd)
        return parts | {"model.json": json.dumps(manifest)}
    name, stream = draw.choice([n for n in parts if n != "model.json"]), io.BytesIO()
    array = np.load(io.BytesIO(parts[name]))
    with np.errstate(all="ignore"):
        filled = np.full(array.shape, draw.choice([-1, 0, 1e6, 1e300, np.nan])).astype(array.dtype)
    np.save(stream, draw.choice([filled, filled, array.ravel()[1:], array > 0]))
    return parts | {name: stream.getvalue()}
