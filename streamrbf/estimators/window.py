"""The sliding window, as a River transformer."""

from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np
from river import base

from streamrbf.checks import check_whole
from streamrbf.estimators.window_history import History
from streamrbf.estimators.window_layout import TARGET, Layout, Row
from streamrbf.estimators.window_table import lag_table
from streamrbf.saving.locking import locks_itself
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.lags import LagSpec

MAX_DELAY = 10_000_000
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_NO_BATCHES = (
    "A pipeline's mini-batch methods cannot give each row the lags that it has in the stream. "
    "Build them with window.transform_table(X, y) and pass that table to the model."
)


class SlidingWindow(Persistent, base.Transformer):
    """Adds earlier inputs and targets to each row.

    The model behind the window learns from the same lags as it predicted with, and never sees the
    present target. A lag that is not known is left out: one NaN would spoil River's own models for
    good, and sparse one-hot columns stay sparse.

    Parameters
    ----------
    lags
        Lags of the inputs. 4 means t to t-3. A sequence names the lags: `range(5, 9)` is a dead
        time of 5. A mapping gives inputs their own, and the others keep their present value.
    target_lags
        Lags of the target. 4 means t-1 to t-4. A mapping is for dict targets.
    by
        The feature, or a list of features, that tells interleaved series apart.
    clock
        The feature that holds the time. By default it is the one with a datetime, if any. With a
        clock, labels may come late. Neither `clock` nor `by` is passed on to the model.
    max_delay
        With a clock, how many rows of its series a label may be late.

    Examples
    --------
    >>> window = SlidingWindow(lags=2, target_lags=2)
    >>> window.learn_one({"flow": 1.0}, 10.0)
    >>> window.transform_one({"flow": 2.0})
    {'flow[t-1]': 1.0, 'target[t-1]': 10.0, 'flow': 2.0}
    """

    def __init__(
        self,
        lags: LagSpec = 1,
        target_lags: LagSpec = 0,
        by: Hashable | list[Hashable] | None = None,
        clock: Hashable | None = None,
        max_delay: int = 10_000,
    ) -> None:
        check_whole("max_delay", max_delay, 0, MAX_DELAY)
        names = tuple(by) if isinstance(by, list | tuple) else () if by is None else (by,)
        if not all(isinstance(name, Hashable) for name in (*names, clock)):
            raise TypeError(f"by and clock must name features, got {by!r} and {clock!r}.")
        if clock in names:
            raise ValueError(f"{clock!r} cannot be both the clock and a part of by.")
        self.lags = _cloneable(lags)
        self.target_lags = _cloneable(target_lags)
        self.by = _cloneable(by)
        self.clock = clock
        self.max_delay = max_delay
        self._history = History(Layout(lags, target_lags), names, clock, int(max_delay))

    def __or__(self, other: Any) -> Any:
        from streamrbf.estimators.pipeline import Pipeline

        return Pipeline(*super().__or__(other).steps.items())

    @property
    def _supervised(self) -> bool:
        # Only then does a pipeline transform a row before the window learns it.
        return True

    @locks_itself
    def transform_one(self, x: Row) -> Row:
        """Return `x` with its lags. Without a clock, this alters no lag."""
        try:
            self._lock.acquire()  # Half the cost of `with`.
            history = self._history
            series = history.steady
            if series is None or x.keys() != history.keys:
                return history.transform(x)
            series.asked.append(x)
            features = {**series.ring.past, **x}
            for name in history.hidden:
                del features[name]
            return features
        finally:
            self._lock.release()

    @locks_itself
    def learn_one(self, x: Row, y: Any = None) -> None:
        """Add a row to its series. A missing target still takes its place in time."""
        try:
            self._lock.acquire()  # Half the cost of `with`.
            history = self._history
            series = history.steady
            if (
                series is None
                or x.keys() != history.keys
                or not _NUMBERS.issuperset(map(type, x.values()))
                or (type(y) not in _NUMBERS and history.blank)
            ):
                history.learn(x, y)
                return
            asked = series.asked
            try:
                on_time = asked.count(x) == len(asked)
            except (TypeError, ValueError):  # an earlier call held a value that cannot compare
                on_time = False
            if on_time:
                asked.clear()
            else:
                series.refuse_if_late(x)
            series.ring.push_complete({**x, TARGET: y} if history.blank else x)
        finally:
            self._lock.release()

    def mark_break(self, x: Row | None = None) -> None:
        """End the recording, so that no later lag reaches back into it.

        With `by`, pass a row, or just its `by` features, to end that series alone.
        """
        self._history.mark_break(x)

    def transform_table(self, X: Any, y: Any = None) -> Any:
        """Return the rows that a new window would give if each label came on time.

        `X` is a pandas or polars frame, an array or None, and the result is of the same kind (an
        array for None). `y` is matched by position. The window's own history is not touched.
        """
        return lag_table(self._history.layout, self._history.by, self.clock, X, y)

    def transform_many(self, X: Any) -> NoReturn:
        """Refuse: use `transform_table`."""
        raise NotImplementedError(_NO_BATCHES)

    def learn_many(self, X: Any, y: Any = None) -> NoReturn:
        """Refuse: use `transform_table`."""
        raise NotImplementedError(_NO_BATCHES)

    def _facts(self) -> State:
        return self._history.state()

    def _reopen(self, facts: State) -> None:
        try:
            self._history.restore(facts)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"The saved window is damaged: {error}.") from error


def _cloneable(setting: Any) -> Any:
    """River's `clone` fails on an empty tuple."""
    return [] if isinstance(setting, tuple) and not setting else setting
