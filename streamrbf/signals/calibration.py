"""Quantiles of recent errors, at any level: a fading histogram with logarithmic bins.

Vovk, Gammerman and Shafer (2005), Algorithmic learning in a random world: with n errors counted,
the bound is the one of rank level · (n + 1).
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import sum_of
from streamrbf.jit.vector import Array, blocks, float_bits

BINS = 48
PER_OCTAVE = 2  # Of the squared ratio, so four bins each time the error doubles.
SMALLEST = 2.0**-12
FADING = 0.998


@inlined
def bin_of(squared_ratio: float) -> int:
    """A float's exponent and first mantissa bit count half octaves."""
    return min(max((float_bits(squared_ratio) >> 51) - 2 * (1023 - 12) + 1, 0), BINS - 1)


@inlined
def upper_edge(index: int) -> float:
    return (SMALLEST * 2.0 ** (index // PER_OCTAVE) * (1.0 + 0.5 * (index % PER_OCTAVE))) ** 0.5


@inlined
def fade(histograms: Array, increment: float) -> float:
    """Return the weight of the next entries. Raising it is cheaper than lowering every bin."""
    if increment < 1e100:
        return max(increment, 1.0) * (1.0 / FADING)
    for row in range(len(histograms)):
        for k in blocks(BINS):
            histograms[row, k] *= 1.0 / increment
    return 1.0 / FADING


@kernel
def rank(histogram: Array, increment: float, own: int) -> float:
    """Return the share of errors below one that falls in this bin."""
    below = 0.5 * histogram[own] if own else 0.0
    for index in range(own):
        below += histogram[index]
    return below / (sum_of(histogram) + max(increment, 1.0))


@kernel
def bound(histograms: Array, row: int, side: int, increment: float, level: float) -> float:
    """Return how far an interval reaches, in expected errors, below (side 0) or above (side 1).

    Errors of the two signs are counted in this row and the next.
    """
    mine, other = sum_of(histograms[row + side]), sum_of(histograms[row + 1 - side])
    beyond = 0.5 * (1.0 - level) * (mine + other + increment)
    inside = 1.0 - beyond / (mine + 0.5 * increment)
    return quantile(histograms[row + side], 0.5 * increment, inside) if inside > 0.0 else 0.0


@kernel
def quantile(histogram: Array, increment: float, level: float) -> float:
    """Return the ratio of error to expected error that a share `level` of errors stays under."""
    # As in conformal prediction, the error yet to come counts as one more, and a large one.
    wanted, below = level * (sum_of(histogram) + increment), 0.0
    highest = -1
    for index in range(BINS):
        if histogram[index] > 0.0:
            if below + histogram[index] >= wanted:
                lower = upper_edge(index - 1) if index else 0.0
                return lower + (upper_edge(index) - lower) * (wanted - below) / histogram[index]
            below += histogram[index]
            highest = index
    return max(upper_edge(max(highest, 0)), (1.0 - level) ** -0.5)  # Chebyshev's bound.
