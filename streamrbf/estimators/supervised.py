"""What the regressors and the classifier share: their settings, and starting from history."""

from __future__ import annotations

import abc
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from streamrbf.batch.plan import Plan, check_room
from streamrbf.core.vector import Array
from streamrbf.estimators.base import NetworkEstimator
from streamrbf.estimators.frames import read_table, read_weights
from streamrbf.network import Network


@dataclass(eq=False, repr=False)
class SupervisedEstimator(NetworkEstimator):
    """The fields are the constructor's arguments, which `RBFRegressor` describes."""

    max_units: int = 48
    solver: str = "rls"
    basis: str = "gaussian"
    centers: str = "kmeans"
    widths: str = "gradient"
    width: float | None = None
    growth: bool = True
    learning_rate: float = 0.1
    forgetting: float = 1.0
    memory: int | None = None
    tracking: bool = True
    robust: bool = True
    trend: str = "linear"
    scale: bool = True
    normalize: bool = False

    _one_hot: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._start(vars(self))

    @abc.abstractmethod
    def _read_history(self, y: Any, length: int, named: Any) -> Array:
        """Return a column for each output, NaN where missing, and name a new network's outputs."""

    def _finish_fit(self, plan: Plan) -> None:
        """Fit whatever the estimator holds besides the network."""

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

        settings, (names, values) = self._settings(), read_table(X)
        named = self._naming(Network(settings, 0), [])
        named.widen(names)
        targets = self._read_history(y, len(values), named)
        check_room(named.network, len(values))
        if not isinstance(centers, str):
            centers = named.table(centers)
        plan = Plan(centers, widths, weights, ridge, goal, epochs, momentum, seed, progress)
        inputs, row_weights = named.arrange(names, values), read_weights(w, len(values))
        fit_network(named.network, inputs, targets, row_weights, plan, self._one_hot)
        self._named = named
        self._finish_fit(plan)
        return self
