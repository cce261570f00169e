"""The classifier."""

import dataclasses
import itertools
import math
from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
from river import base

from streamrbf.batch.plan import check_room
from streamrbf.estimators.outputs import NamedOutputs
from streamrbf.jit.vector import Array
from streamrbf.network.loops import learn_sample
from streamrbf.network.model import MAX_OUTPUTS, Network
from streamrbf.network.settings import Settings
from streamrbf.network.state import LOG_OUTPUT
from streamrbf.saving.locking import locks_itself
from streamrbf.tables.frames import frame_like, read_table, read_weights, series_like
from streamrbf.tables.values import Row, is_missing, read_weight

STARTING_WIDTH = {"rls": 0.8, "lms": 0.4}  # A boundary is sharper than most plants' curves.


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
        network.net.rules.classes = 1
        if not network.net.seen:  # Until it is calibrated, each output is taken as a probability.
            network.net.blend.shares[LOG_OUTPUT] = network.net.blend.prior[LOG_OUTPUT] = 1.0

    @property
    def classes(self) -> list[Hashable]:
        """The labels, in the order in which they first came."""
        return list(self._outputs.names)

    @locks_itself
    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a sample of weight `w`. A missing label teaches nothing."""
        w = w if w == 1.0 else read_weight(w)
        with self._lock:
            position = self._outputs.positions.get(y)
            if position is not None and learn_sample.quick(self._net, x, self._keys, position, w):
                return
            new = self._new_labels([y], len(x)) if position is None and w else []
            self._load(x, grow=bool(new) or (position is not None and w > 0))
            if new:
                position = self._outputs.width
                self._name_outputs(new)
            learn_sample.quick(self._net, None, None, math.nan if position is None else position, w)

    @locks_itself
    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """Return the likeliest label, or None before any is known."""
        with self._lock:
            position, labels = int(self._predict(x)), self._outputs.names
            return labels[position] if labels else None

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        self._predict(x)
        return dict(zip(self._outputs.names, self._prediction.tolist(), strict=False))

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows of a frame or array in order, just as `learn_one` would."""
        self._run(X, y, w, None)

    def run(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Learn the rows in order. Return each row's label, predicted before it was learned."""
        predictions: list[Any] = []
        self._run(X, y, w, predictions)
        return _labels_like(X, predictions)

    def _run(self, X: Any, y: Any, w: Any, predictions: list[Any] | None) -> None:
        names, values = read_table(X)
        labels = _read_labels(y, len(values))
        weights = read_weights(w, len(values)) * [not is_missing(label) for label in labels]
        taught = list(itertools.compress(labels, weights))
        order = {
            label: k for k, label in enumerate(self.classes + self._new_labels(taught, len(names)))
        }
        positions = np.where(weights > 0, [order.get(label, -1) for label in labels], np.nan)
        firsts = np.unique(positions, return_index=True)[1]
        cuts = np.sort(
            firsts[positions[firsts] >= self._outputs.width]
        )  # A new class starts a run.
        for rows, table in self._stretches(names, values, weights > 0):
            inside = cuts[(cuts >= rows.start) & (cuts < rows.stop)].tolist()
            edges = {rows.start, rows.stop, *inside, *(cut + 1 for cut in inside)}
            for start, stop in itertools.pairwise(sorted(edges)):
                inputs = table[start - rows.start : stop - rows.start]
                lesson = inputs, positions[start:stop, None], weights[start:stop]
                if start in inside:  # It is predicted without its class.
                    if predictions is not None:
                        predictions += self._labels(self._network.predict(inputs)[..., 0].argmax(1))
                    self._name_outputs([labels[start]])
                if predictions is None or start in inside:
                    self._network.learn(*lesson)
                else:
                    predictions += self._labels(self._network.run(*lesson).ravel())

    def _labels(self, positions: Array) -> list[Any]:
        labels = self._outputs.names or [None]
        return [labels[position] for position in positions.astype(int).tolist()]

    def predict_many(self, X: Any) -> Any:
        """Return a label for each row, as a series for a frame and an array for an array."""
        return _labels_like(
            X, self._labels(self._network.predict(self._table(X))[..., 0].argmax(1))
        )

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `classes`."""
        chances = self._network.predict(self._table(X))[:, : self._outputs.width, 0]
        return frame_like(X, self.classes, chances)

    def _name_outputs(self, labels: list[Hashable]) -> None:
        known = self._outputs.width
        super()._name_outputs(labels)
        if known:  # No sample so far was of a new class.
            net, new = self._net, slice(known, self._outputs.width)
            net.memory.targets[new, : net.memory.filled] = 0.0
            net.model.targets.low[new] = net.model.targets.high[new] = 0.0
            net.change.before.held = net.change.shelf.held = 0

    def _read_history(self, y: Any, length: int) -> Array:
        labels = _read_labels(y, length)
        self._name_outputs(self._new_labels(labels, self._inputs.width))
        check_room(self._network, length)
        positions = np.array([self._outputs.positions.get(label, -1) for label in labels], int)
        n = self._network.n_outputs
        return np.vstack([np.eye(n), np.full(n, np.nan)])[positions]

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
