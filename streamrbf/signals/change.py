"""Has the world changed? Page (1954), Continuous inspection schemes."""

import math

from streamrbf.jit.compiler import inlined
from streamrbf.jit.record import Record, count, real
from streamrbf.signals.doubt import LASTING

MOST_EVIDENCE = 5.0  # In nats. No one sample counts for more, so an alarm takes LASTING of them.


class Cusum(Record):
    """The evidence that another account of the samples has become the better one."""

    evidence: float = real()
    run: int = count()  # Samples since it was last 0.


@inlined
def accumulate(test: Cusum, log_ratio: float) -> bool:
    """S = max(S + ln(p₁ / p₀), 0). Return whether that is an alarm, after which S starts again."""
    test.evidence = max(test.evidence + min(log_ratio, MOST_EVIDENCE), 0.0)
    test.run = test.run + 1 if test.evidence else 0
    if test.evidence < LASTING * MOST_EVIDENCE:
        return False
    test.evidence = 0.0
    return True


@inlined
def for_doubled_errors(square: float) -> float:
    """Return the log-ratio for errors twice as large as expected, given r²."""
    return 0.375 * square - math.log(2.0)
