"""What the regressors and the classifier share: their settings, and starting from history."""

import abc
import dataclasses
from typing import Any, Self

from streamrbf.batch.plan import Plan, check_room
from streamrbf.estimators.base import NetworkEstimator
from streamrbf.jit.vector import Array
from streamrbf.network import inspection
from streamrbf.network.loops import predict_sample
from streamrbf.network.settings import Settings
from streamrbf.tables.frames import read_table, read_weights
from streamrbf.tables.values import Row


@dataclasses.dataclass(eq=False, repr=False)
class SupervisedEstimator(NetworkEstimator, Settings):
    """A subclass's docstring gets the settings' descriptions where it says {parameters}."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__doc__ and Settings.__doc__:
            described = Settings.__doc__[Settings.__doc__.index("Parameters") :].rstrip()
            cls.__doc__ = cls.__doc__.replace("{parameters}", described)

    def __post_init__(self) -> None:
        self._start()

    def _predict(self, x: Row) -> float:
        """Return what `predict_sample` does, for any row."""
        if (prediction := predict_sample.quick(self._net, x, self._keys)) != prediction:
            self._load(x)
            prediction = predict_sample.quick(self._net, None, None)
        return prediction

    @abc.abstractmethod
    def _read_history(self, y: Any, length: int) -> Array:
        """Return a column for each output, NaN where missing, and name a new model's outputs."""

    @property
    def status(self) -> str:
        """What became of the latest sample that was predicted or learned. See `counts`."""
        return self._network.status

    @property
    def counts(self) -> dict[str, int]:
        """How many of the samples given to learn had each status.

        "ok", or else "late" (its label), "extrapolated", "guessed" (a missing input), "doubted" (an
        input or the target), "stuck" (the target), "changed" (a change of plant was believed),
        "restored" (an earlier model came back) or "skipped" (no target, or no weight).
        """
        return self._network.counts

    def _repr_html_(self) -> str:
        told = {status: count for status, count in self.counts.items() if count}
        return inspection.summary(self._net, type(self).__name__, self._inputs.names, told)

    def fit(
        self,
        X: Any,
        y: Any,
        w: Any = 1.0,
        *,
        centers: Any = "ols",
        widths: str | None = None,
        weights: str = "ridge",
        ridge: float | None = None,
        goal: float = 0.0,
        epochs: int = 0,
        momentum: float = 0.9,
        seed: int = 0,
        progress: bool = True,
    ) -> Self:
        """Build the network from history, in place of all it has learned, and return the model.

        Online learning carries on from there, under the constructor's settings.

        Parameters
        ----------
        X, y, w
            The samples, oldest first, as for `learn_many`.
        centers
            Where up to `max_units` centers go. "ols" selects samples by orthogonal least squares.
            "kmeans" clusters them, "random" draws them, and "samples" takes them all. "even"
            spreads centers over each input's range. A table like X gives the centers outright.
        widths
            "isotropic", "neighbors" or "fixed". By default, the model's own `widths`.
        weights
            "ridge", "pinv" for the pseudo-inverse, or "targets", which gives each unit the mean
            target of the samples nearest to it and needs `normalize=True`.
        ridge
            The penalty on the units' squared weights. By default it is chosen from the data.
        goal
            The RMS error, in each target's own units, at which "ols" and the epochs stop.
        epochs
            The most passes of gradient descent on centers, widths and weights together.
        momentum
            The share of each epoch's step that carries into the next.
        seed
            Seeds the choice of samples and centers.
        progress
            Show a progress bar once the fit has taken two seconds.
        """
        from streamrbf.batch.fitting import fit_network

        # A new model is fitted, so that an error or Ctrl-C leaves this one as it was.
        model, (names, values) = self.clone(), read_table(X)
        model._widen(names)
        targets = model._read_history(y, len(values))
        check_room(model._network, len(values))
        if not isinstance(centers, str):
            centers = model._table(centers)
        ruled = widths is not None and self.width is None and not self._net.rules.classes
        width = 1.0 if ruled else model._network.settings.width
        plan = Plan(centers, widths, width, weights, ridge, goal, epochs, momentum, seed, progress)
        inputs, row_weights = model._arranged(names, values), read_weights(w, len(values))
        fit_network(model._network, inputs, targets, row_weights, plan)
        vars(self).update(vars(model))
        self._inputs, self._keys, self._net = model._inputs, model._keys, model._net
        return self
