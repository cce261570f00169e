"""The classifier."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, ClassVar

import narwhals as nw
import numpy as np
from river import base

from streamrbf.batch.plan import Plan, check_room
from streamrbf.core.vector import Array
from streamrbf.estimators.frames import (
    check_weight,
    frame_like,
    number,
    read_table,
    read_weights,
    series_like,
)
from streamrbf.estimators.labels import NamedClasses
from streamrbf.estimators.named import NamedNetwork, Row
from streamrbf.estimators.supervised import SupervisedEstimator
from streamrbf.network import MAX_OUTPUTS
from streamrbf.settings import Settings
from streamrbf.values import is_missing

STARTING_WIDTH = {"rls": 0.8, "lms": 0.4}  # A boundary is sharper than most plants' curves.
ROWS_PER_TERM = 5  # With fewer, a fit flatters itself too much to calibrate on its own rows.


@dataclasses.dataclass(eq=False, repr=False)
class RBFClassifier(SupervisedEstimator, base.Classifier):
    """A radial basis function network that learns classes one sample at a time.

    Each class has an output on one hidden layer, which grows where samples are misclassified.
    Labels are any hashable values, and a new one may come at any time. The probabilities are
    calibrated online.

    The parameters are those of `RBFRegressor`, with more and narrower units by default.
    `tracking` also exploits runs of equal labels. Switch it off if labels arrive late.

    Examples
    --------
    >>> model = RBFClassifier()
    >>> for a, b in [(0, 0), (0, 1), (1, 1), (1, 0), (1, 1)] * 40:
    ...     model.learn_one({"a": a, "b": b}, "same" if a == b else "different")
    >>> model.predict_one({"a": 0, "b": 1})
    'different'
    """

    max_units: int = 96

    if TYPE_CHECKING:
        _named: NamedClasses = dataclasses.field(init=False)
    _naming: ClassVar[type[NamedNetwork]] = NamedClasses
    _one_hot: ClassVar[bool] = True

    @property
    def _multiclass(self) -> bool:
        return True

    def _settings(self, **changed: Any) -> Settings:
        settings = super()._settings(**changed)
        if settings.width is None and settings.widths in ("gradient", "per_input"):
            return dataclasses.replace(settings, width=STARTING_WIDTH[settings.solver])
        return settings

    @property
    def classes(self) -> list[Hashable]:
        """The labels, in the order in which they first came."""
        return list(self._named.outputs)

    def _output_names(self) -> list[Any]:
        return self.classes or super()._output_names()

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a sample of weight `w`. A missing label teaches nothing."""
        named = self._named
        if w != 1.0:
            w = number(w, "w")
            check_weight(w)
        teaches = w > 0
        if y not in named.output_positions:
            teaches = teaches and bool(_new_labels(named, [y], len(x)))
        named.load(x, grow=teaches)
        if teaches:
            named.teach(y, w)

    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """Return the likeliest label, or None before any is known."""
        self._named.load(x)
        return self._named.likeliest()

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        named = self._named
        named.load(x)
        return dict(zip(named.outputs, named.probabilities(), strict=True))

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the rows of a frame or array in order, just as `learn_one` would."""
        self._run(X, y, w)

    def run(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """Learn the rows in order. Return each row's label, predicted before it was learned."""
        return _labels_like(X, self._run(X, y, w))

    def _run(self, X: Any, y: Any, w: Any) -> list[Any]:
        named, (names, values) = self._named, read_table(X)
        labels = _read_labels(y, len(values))
        weights = read_weights(w, len(values)) * [not is_missing(label) for label in labels]
        _new_labels(named, labels, len(names))
        predictions = []
        for rows, table in named.stretches(names, values, weights > 0):
            for row, label, weight in zip(table, labels[rows], weights[rows].tolist(), strict=True):
                named.inputs[:] = row
                predictions.append(named.likeliest())
                if weight:
                    named.teach(label, weight)
        return predictions

    def predict_many(self, X: Any) -> Any:
        """Return a label for each row, as a series for a frame and an array for an array."""
        named = self._named
        return _labels_like(X, [named.likeliest() for _ in named.load_each(X)])

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `classes`."""
        named = self._named
        rows = [named.probabilities() for _ in named.load_each(X)]
        return frame_like(X, self.classes, np.reshape(rows, (len(rows), len(named.outputs))))

    def _read_history(self, y: Any, length: int, named: NamedClasses) -> Array:
        labels = _read_labels(y, length)
        named.name_outputs(_new_labels(named, labels, named.width))
        check_room(named.network, length)
        positions = np.array([named.output_positions.get(label, -1) for label in labels], int)
        n = named.network.n_outputs
        return np.vstack([np.eye(n), np.full(n, np.nan)])[positions]

    def _finish_fit(self, plan: Plan) -> None:
        named = self._named
        named.reserve_rows()
        enough = named.net.fitted >= ROWS_PER_TERM * (named.width + 1 + self.n_units)
        if enough and plan.weights != "targets":
            named.calibrate_on_memory()


def _new_labels(named: NamedClasses, labels: list[Any], n_inputs: int) -> list[Hashable]:
    """Return the labels that are neither known nor missing, if there is room for them."""
    present = [label for label in dict.fromkeys(labels) if not is_missing(label)]
    if (total := len({*named.outputs, *present})) > MAX_OUTPUTS:
        raise ValueError(
            f"{total:,} classes are more than the limit of {MAX_OUTPUTS:,}. "
            "If the target is a quantity, use RBFRegressor."
        )
    return named.new_outputs(present, n_inputs)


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
