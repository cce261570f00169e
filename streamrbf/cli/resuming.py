"""Tell which rows of a file a saved forecaster has learned already."""

import numpy as np
import pandas as pd

from streamrbf import RBFForecaster

_FEWEST_IN_COMMON = 4
_MOST_TRIED = 10_000


def rows_learned(model: RBFForecaster, values: np.ndarray, times: pd.Index | None) -> int:
    """Return how many of the first rows are not new to the model."""
    if model.last_time is None:
        return _overlap(model, values) if model.n_steps else 0
    if times is None:
        raise ValueError("The saved model goes by time. Name the file's time column with --time.")
    steps, old = model.count_steps(times), times <= model.last_time
    # If old times move the model on, its clock was wrong, and it has to see them all to tell.
    return 0 if steps[old].any() else int(old.sum())


def _overlap(model: RBFForecaster, values: np.ndarray) -> int:
    """Without times, look for the model's latest readings in the file.

    The file may have grown since, have lost its oldest rows too, or hold only new ones.
    """
    remembered, n = model.readings, model.n_steps
    known = np.flatnonzero(~np.isnan(remembered))
    if not len(known):
        return 0
    ends = np.flatnonzero(values == remembered[known[-1]]) + len(remembered) - known[-1]
    for end in (n, *ends[:_MOST_TRIED].tolist()):
        start = end - len(remembered)
        rows = values[max(start, 0) : end]
        offsets = rows - remembered[max(-start, 0) :][: len(rows)]
        offsets = offsets[~np.isnan(offsets)]
        enough = len(offsets) >= (1 if end == n == len(offsets) else _FEWEST_IN_COMMON)
        if enough and not offsets.any():
            return min(end, len(values))
    return 0
