"""Screening for long dead times, at a cost that hardly depends on how far it looks.

Box and Jenkins (1970), Time series analysis, chapter 11: what a model leaves unexplained is
correlated with each input's news, the part that its own past did not foretell. An effect that the
model lacks shows at its lag.
"""

import numpy as np
from scipy import ndimage, signal

from streamrbf.jit.vector import Array

WIDTHS = (1, 4, 16, 64)  # Lags that an effect may be spread over.
CLEAR = 5.0  # Standard errors. Noise alone reaches about 4 among some thousand lags.


def missed_lag(news: Array, errors: list[Array], tried: list[int], longest: int) -> int | None:
    """Return the untried lag at which an input's news best explain any of these white errors, if
    that is beyond chance. All have a value for each row of a log, and 0 where it is not known."""
    n = len(news)
    sums = signal.fftconvolve(errors, news[None, ::-1], axes=1)[:, n - 1 : n + longest]
    sums /= np.sqrt(n - np.arange(longest + 1))
    sums /= 1.48 * np.median(np.abs(sums), axis=1, keepdims=True) + 1e-300
    smooth = [ndimage.uniform_filter1d(sums, k, mode="constant") * np.sqrt(k) for k in WIDTHS]
    scores = np.abs(smooth).max(axis=(0, 1))
    scores[np.isin(np.arange(longest + 1), tried)] = 0.0
    return int(scores.argmax()) if scores.max() > CLEAR else None
