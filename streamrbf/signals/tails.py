"""What doubt withholds from a long tail, so that a prediction can be the mean all the same.

This is the bias correction of Chambers (1986), Outlier robust finite population estimation. A tail
thins out as it goes, and spikes do not: so no octave counts for more than the first two.
"""

from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.record import Record, array
from streamrbf.jit.vector import LANES, Array, block, float_bits

SPAN = 8000.0  # Samples. Much of a tail's mean lies in errors that come once in a thousand.
CHANCE = 2.0  # In standard errors.


class Tails(Record):
    """Per column. Errors are counted in their expected size."""

    mass: Array = array("columns")
    withheld: Array = array("signed_columns", "lanes")  # Under 4, under 8, under 16...
    shift: Array = array("columns")  # From the fit to the mean.


@inlined
def withhold(tails: Tails, column: int, error: float, weight: float) -> None:
    """Note an error that had this much less weight than was its due."""
    octave = max((float_bits(abs(error)) >> 52) - 1024, 0)
    if octave < LANES:
        tails.withheld[2 * column + int(error > 0.0), octave] += weight * abs(error)


@kernel
def set_shift(tails: Tails, column: int) -> None:
    """shift = the mean of what was withheld, as far as chance does not explain it."""
    lead = variance = 0.0
    keep = SPAN / max(tails.mass[column], SPAN)
    for side in range(2):
        withheld = tails.withheld[2 * column + side]
        for octave in range(LANES):
            part = min(withheld[octave], withheld[0] + withheld[1])
            lead += part if side else -part
            variance += part * min(2.0 * 2.0**octave, part)
        withheld[block(0)] *= keep
    believed = max(1.0 - (CHANCE**2 * variance / (lead * lead + 1e-100)) ** 2, 0.0)
    tails.shift[column] = believed * lead / (tails.mass[column] + 1.0)
    tails.mass[column] *= keep
