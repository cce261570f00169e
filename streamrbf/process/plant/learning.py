"""A NARX model's history, and its learning one step ahead. Tables are as in `free_run`.

Chen and Billings (1989), Representations of non-linear systems: the NARMAX model:
y(t) = f(y(t-1), ..., u(t), u(t-1), ...) + e(t)
"""

import math

from streamrbf.jit.compiler import entry, kernel, threaded_entry
from streamrbf.jit.linalg import clip, copy
from streamrbf.jit.record import Record, array, count, nested, real, setting
from streamrbf.jit.vector import Array, blocks, least, maximum, positions, splat, total, where
from streamrbf.network.forward import predict
from streamrbf.network.spread import WARM_UP
from streamrbf.network.state import LARGEST, Model, Net
from streamrbf.network.step import learn
from streamrbf.signals.ring import gather

SNAPSHOT_GROWTH = 0.03
SCORES, FEWEST_SCORES = 512, 100


class Plant(Record):
    """Two rings: the window that the lags read, and the log that free runs are fitted to."""

    owned = {  # noqa: RUF012
        "paused": "paused",
        "ticks in this recording": "age",
        "rows logged": "logged",
        "log": "log",
        "measured outputs": "measured",
        "rows that follow on": "follows",
        "row regimes": "regime",
        "next row follows on": "joined",
    }

    n_columns: int = setting()
    depth: int = setting()  # The longest lag.
    window_rows: int = setting()
    log_rows: int = setting()
    spare_rows: int = setting()  # Of the log, beyond the memory.
    taps: Array = array("two", "inputs", saved=False)
    reading: Array = array("columns", saved=False)

    paused: int = count(most="one")
    age: int = count()  # Ticks in this recording. Tick k is in row k % window_rows.
    window: Array = array("window_rows", "columns", saved=False)
    missed: Array = array("outputs")  # Ticks since each had a reading.

    logged: int = count()
    joined: int = count(most="one")  # 1 if the next row follows on from the last one logged.
    log: Array = array("columns", "log_rows", gaps=True)  # With bad readings filled in.
    measured: Array = array("outputs", "log_rows", gaps=True)
    follows: Array = array("log_rows")
    regime: Array = array("log_rows")
    # Simulation starts from the network and the log as they were at the last snapshot.
    snapshot: Model = nested(Model)
    snapshot_at: int = count()
    review_at: int = count()  # The count of logged rows at which the lags are chosen again.

    surprise: float = real()
    features: Array = array("inputs", gaps=True)  # Of the latest reading,
    novelty: float = real()  # their squared distance from their ranges,
    errors: Array = array("outputs")  # and its errors, in standard deviations of the usual ones.
    n_scores: int = count()
    scores: Array = array("scores")  # A ring of the mean squares of those.


@kernel
def _load(plant: Plant, net: Net) -> None:
    """Start the next tick's row with the inputs, holding any that are bad, and take the lags."""
    now, before = plant.age % plant.window_rows, (plant.age - 1) % plant.window_rows
    for column in range(net.n_outputs, plant.n_columns):
        held = plant.window[before, column] if plant.age else math.nan
        value = plant.reading[column]
        plant.window[now, column] = value if abs(value) <= LARGEST else held
    gather(plant.window, plant.age, plant.age, plant.taps, net.n_inputs, net.inputs)


@kernel
def _judge(plant: Plant, net: Net, complete: bool) -> None:
    """Rank the reading's error among the recent ones."""
    copy(net.inputs, plant.features)
    squares, known, plant.surprise, plant.novelty = 0.0, 0, 0.0, net.now.novelty
    for output in range(net.n_outputs):
        plant.errors[output] = 0.0
        if complete and abs(plant.reading[output]) <= LARGEST and net.spread.count >= WARM_UP:
            miss = plant.reading[output] - net.prediction[output]
            error = miss * net.model.targets.inverse[output]
            plant.errors[output] = clip(error / math.sqrt(net.model.level[output]), 1e9)
            squares, known = squares + plant.errors[output] ** 2, known + 1
    if not known:
        return
    # A young model's errors say little of those to come, so the older half is left out.
    score, n = squares / known, plant.n_scores
    recent = min(max(n // 2, min(n, FEWEST_SCORES)), SCORES)
    belows, highests, newest = splat(0.0), splat(0.0), float((n - 1) % SCORES)
    for k in blocks(SCORES):
        ages = newest - positions(k)
        counted = where(ages < 0.0, ages + float(SCORES), ages) < float(recent)
        belows += where(counted & (plant.scores[k] < score), splat(1.0), 0.0)
        highests = maximum(where(counted, plant.scores[k], 0.0), highests)
    below, highest = total(belows), -least(-1.0 * highests)
    # Beyond all of them it goes on rising, so that an alarm can always ring.
    beyond = 1.0 - highest / score if score > highest and recent >= WARM_UP else 0.0
    plant.surprise = (below + beyond) / (recent + 1.0)
    if not plant.paused:
        plant.scores[n % SCORES], plant.n_scores = score, n + 1


@kernel
def _log(plant: Plant, net: Net, filled: Array) -> None:
    row = plant.logged % plant.log_rows
    for column in range(plant.n_columns):
        plant.log[column, row] = filled[column]
    for output in range(net.n_outputs):
        plant.measured[output, row] = net.targets[output]
    plant.follows[row], plant.regime[row] = float(plant.joined), float(net.model.regime)
    plant.logged += 1
    gap = min(SNAPSHOT_GROWTH * plant.logged, float(plant.spare_rows))
    if plant.logged - plant.snapshot_at >= gap or plant.snapshot.regime != net.model.regime:
        copy(net.model.block, plant.snapshot.block)
        plant.snapshot_at = plant.logged


@entry
def predict_next(plant: Plant, net: Net) -> None:
    """Predict the outputs that go with the inputs in `plant.reading`."""
    row = plant.window[plant.age % plant.window_rows]
    kept = row.copy()
    _load(plant, net)
    predict(net, False)
    copy(kept, row)


@threaded_entry
def learn_rows(plant: Plant, net: Net, rows: Array, out: Array) -> int:
    """Go through a table. `out` gets each row's predictions, and then its surprise.

    It stops when a review falls due, and returns how many rows it took. Otherwise it returns 0.
    """
    outputs = net.n_outputs
    for row in range(len(rows)):
        for column in range(plant.n_columns):
            plant.reading[column] = rows[row, column]
        _load(plant, net)
        predict(net, False)
        complete = plant.age >= plant.depth
        _judge(plant, net, complete)
        out[row, outputs] = plant.surprise
        filled = plant.window[plant.age % plant.window_rows]
        for output in range(outputs):
            known = abs(plant.reading[output]) <= LARGEST
            guess = net.prediction[output] if net.fitted else math.nan
            net.targets[output] = plant.reading[output] if known else math.nan
            filled[output] = plant.reading[output] if known else guess
            plant.missed[output] = 0.0 if known else plant.missed[output] + 1.0
            out[row, output] = net.prediction[output]
        if not plant.paused:
            net.weight = 1.0 if complete else 0.0
            learn(net, True)
            _log(plant, net, filled)
        plant.age, plant.joined = plant.age + 1, 1 - plant.paused
        if plant.logged == plant.review_at and not plant.paused:
            return row + 1
    return 0
