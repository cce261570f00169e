"""The classifier."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
from river import base

from streamrbf.batch.history import latest_members
from streamrbf.batch.plan import Plan, check_room
from streamrbf.estimators.outputs import NamedOutputs
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.network.classes import Head, calibrate, classify, prepare
from streamrbf.network.loops import learn_sample
from streamrbf.network.model import MAX_OUTPUTS, Network
from streamrbf.network.settings import Settings
from streamrbf.saving.locking import locks_itself
from streamrbf.tables.frames import frame_like, read_table, read_weights, series_like
from streamrbf.tables.values import Row, is_missing, read_weight

STARTING_WIDTH = {"rls": 0.8, "lms": 0.4}  # A boundary is sharper than most plants' curves.
ROWS_PER_TERM = 5  # With fewer, a fit flatters itself too much to calibrate on its own rows.


@dataclasses.dataclass(eq=False, repr=False)
class RBFClassifier(NamedOutputs, base.Classifier):
    """A radial basis function network that learns classes one sample at a time.

    Each class has an output on one hidden layer, which grows where samples are misclassified.
    Labels are any hashable values, and a new one may come at any time. The probabilities are
    calibrated online.

    {parameters}

    Examples
    --------
    >>> model = RBFClassifier()
    >>> for a, b in [(0, 0), (0, 1), (1, 1), (1, 0), (1, 1)] * 40:
    ...     model.learn_one({"a": a, "b": b}, "same" if a == b else "different")
    >>> model.predict_one({"a": 0, "b": 1})
    'different'
    """

    max_units: int = 96

    _one_hot: ClassVar[bool] = True

    @property
    def _multiclass(self) -> bool:
        return True

    def _settings(self) -> Settings:
        settings = super()._settings()
        if settings.width is None and settings.widths in ("gradient", "per_input"):
            return dataclasses.replace(settings, width=STARTING_WIDTH[settings.solver])
        return settings

    def _attach(self, network: Network, names: list[Hashable]) -> None:
        super()._attach(network, names)
        old, self._head = vars(self).get("_head"), Head.allocate({"outputs": network.n_outputs})
        self._head.power = 1.0
        if old is not None:
            self._head.restore(*old.export())

    def _records(self) -> dict[str, Any]:
        return super()._records() | {"calibration": self._head}

    @property
    def classes(self) -> list[Hashable]:
        """The labels, in the order in which they first came."""
        return list(self._outputs.names)

    @locks_itself
    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a sample of weight `w`. A missing label teaches nothing."""
        w = w if w == 1.0 else read_weight(w)
        with self._lock:
            teaches = w > 0 and (
                y in self._outputs.positions or bool(self._new_labels([y], len(x)))
            )
            self._load(x, grow=teaches)
            if teaches:
                self._teach(y, w)

    @locks_itself
    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """Return the likeliest label, or None before any is known."""
        with self._lock:
            self._load(x)
            return self._likeliest()

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        self._load(x)
        return dict(zip(self._outputs.names, self._probabilities(), strict=True))

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows of a frame or array in order, just as `learn_one` would."""
        self._run(X, y, w)

    def run(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Learn the rows in order. Return each row's label, predicted before it was learned."""
        return _labels_like(X, self._run(X, y, w))

    def _run(self, X: Any, y: Any, w: Any) -> list[Any]:
        names, values = read_table(X)
        labels = _read_labels(y, len(values))
        weights = read_weights(w, len(values)) * [not is_missing(label) for label in labels]
        self._new_labels(labels, len(names))
        predictions: list[Any] = []

        def work(rows: slice) -> None:
            for row in table[rows]:
                self._inputs.buffer[:], at = row, len(predictions)
                predictions.append(self._likeliest())
                if weights[at]:
                    self._teach(labels[at], weights[at])

        for _, table in self._stretches(names, values, weights > 0):
            in_slices(work, len(table))
        return predictions

    def predict_many(self, X: Any) -> Any:
        """Return a label for each row, as a series for a frame and an array for an array."""
        return _labels_like(X, [self._likeliest() for _ in self._load_each(X)])

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `classes`."""
        rows = [self._probabilities() for _ in self._load_each(X)]
        return frame_like(X, self.classes, np.reshape(rows, (len(rows), self._outputs.width)))

    def _load_each(self, X: Any) -> Iterator[None]:
        for row in self._table(X):
            self._inputs.buffer[:] = row
            yield

    def _likeliest(self) -> Any:
        labels = self._outputs.names
        return labels[classify.quick(self._net, self._head)] if labels else None

    def _probabilities(self) -> list[float]:
        classify.quick(self._net, self._head)
        return self._head.probability[: self._outputs.width].tolist()

    def _teach(self, label: Hashable, weight: float) -> None:
        if new := label not in self._outputs.positions:
            self._name_outputs([label])
        net, position = self._net, self._outputs.positions[label]
        if position in self._young:
            self._count_example(position)
        first = prepare.quick(net, self._head, position, 0.0 if new else weight)
        if learn_sample.quick(net, first, weight):
            self._reserve_rows()  # A refit spares rows anew.

    def _name_outputs(self, labels: list[Hashable]) -> None:
        known = self._outputs.width
        super()._name_outputs(labels)
        if known:  # No sample so far was of a new class.
            net, new = self._net, slice(known, self._outputs.width)
            net.memory.targets[new, : net.memory.filled] = 0.0
            net.model.targets.low[new] = net.model.targets.high[new] = 0.0
            net.change.onset, net.change.alarm = 0, 0.0

    def _reserve_rows(self) -> None:
        """Spare each class's latest rows, which a long run of other classes would flush out."""
        memory, regime = self._net.memory, self._net.model.regime
        rows = np.flatnonzero(memory.regime[: memory.filled] == regime)
        rows = rows[np.argsort(memory.born[rows])]
        members = memory.targets[:, rows].T == 1.0
        memory.spared[rows[latest_members(members, self._net.rules.memory)]] = 1.0

    def _read_history(self, y: Any, length: int) -> Array:
        labels = _read_labels(y, length)
        self._name_outputs(self._new_labels(labels, self._inputs.width))
        check_room(self._network, length)
        positions = np.array([self._outputs.positions.get(label, -1) for label in labels], int)
        n = self._network.n_outputs
        return np.vstack([np.eye(n), np.full(n, np.nan)])[positions]

    def _finish_fit(self, plan: Plan) -> None:
        self._reserve_rows()
        net, memory = self._net, self._net.memory
        enough = net.fitted >= ROWS_PER_TERM * (self._inputs.width + 1 + self.n_units)
        if enough and plan.weights != "targets":  # Shuffled, as history may be sorted by class.
            for row in np.random.default_rng(0).permutation(memory.filled):
                self._inputs.buffer[:] = memory.inputs[row, : self._inputs.width]
                label = int(memory.targets[:, row].argmax())
                calibrate.quick(net, self._head, label, memory.weight[row])

    def _new_labels(self, labels: list[Any], n_inputs: int) -> list[Hashable]:
        """Return the labels that are neither known nor missing, if there is room for them."""
        present = [label for label in dict.fromkeys(labels) if not is_missing(label)]
        if (total := len({*self._outputs.names, *present})) > MAX_OUTPUTS:
            raise ValueError(
                f"{total:,} classes are more than the limit of {MAX_OUTPUTS:,}. "
                "If the target is a quantity, use RBFRegressor."
            )
        return self._new_outputs(present, n_inputs)


def _read_labels(y: Any, length: int) -> list[Any]:
    column = nw.from_native(y, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(column, nw.DataFrame):
        column = column.to_numpy()
    if isinstance(column, nw.Series):
        labels = column.to_list()
    else:
        labels = column.ravel().tolist() if isinstance(column, np.ndarray) else list(column)
    if len(labels) != length:
        raise ValueError(f"y needs one label for each of {length} rows, not {len(labels)}.")
    return labels


def _labels_like(X: Any, labels: list[Any]) -> Any:
    """Keep a mix of types as objects, which NumPy and pandas would turn into text or floats."""
    if nw.dependencies.is_into_dataframe(X) and not nw.dependencies.is_pandas_like_dataframe(X):
        return series_like(X, labels)
    plain = len(set(map(type, labels))) == 1 and np.isscalar(labels[0])
    return series_like(X, np.array(labels) if plain else np.fromiter(labels, dtype=object))
