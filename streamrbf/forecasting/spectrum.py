"""Finding cycles in the signal: peaks of its periodogram that stand out from their neighbors.

Fisher (1929), Tests of significance in harmonic analysis, with a background that is estimated
beside each peak, so that a random walk has none. A cycle's harmonics add up their evidence.
"""

import math

from streamrbf.forecasting.history import lagged
from streamrbf.forecasting.state import TINY, Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import clip, dot, zero_row, zeros
from streamrbf.jit.vector import Array

HARMONICS = 12
FEWEST_CYCLES = 2.45
CONVINCING = 11.0  # In nats. The best of all frequencies passes 7 by chance in 1 search of 200.
POWER, RATIO, EVIDENCE = range(3)


@kernel
def _transform(real: Array, imaginary: Array, n: int) -> None:
    """The fast Fourier transform of Cooley and Tukey (1965), from values in bit-reversed order."""
    half = 1
    while half < n:
        turn_c, turn_s, c, s = math.cos(math.pi / half), math.sin(math.pi / half), 1.0, 0.0
        for offset in range(half):
            for i in range(offset, n, 2 * half):
                j = i + half
                a, b = c * real[j] - s * imaginary[j], c * imaginary[j] + s * real[j]
                real[j], imaginary[j] = real[i] - a, imaginary[i] - b
                real[i], imaginary[i] = real[i] + a, imaginary[i] + b
            c, s = c * turn_c - s * turn_s, s * turn_c + c * turn_s
        half *= 2


@allocating
def periodogram(state: Forecaster) -> tuple[Array, int]:
    """Return rows for the power of the signal's steps and what is made of it, and their length."""
    n, size = state.span, 16
    while size < 2 * n:
        size *= 2
    steps, last, limit = zero_row(n), math.nan, math.inf
    for i in range(n):
        value = lagged(state, state.signal, n - 1 - i)
        if value == value:
            steps[i], last = value - last if last == last else 0.0, value
    for _ in range(3):  # A few vast steps would drown every peak.
        typical = 0.0
        for i in range(n):
            typical += min(abs(steps[i]), limit) / n
        limit = 30.0 * typical + TINY
    rows, window, place = zeros(3, size), zero_row(n), 0
    for i in range(n):
        steps[i], window[i] = clip(steps[i], limit) / limit, math.sin(math.pi * (i + 0.5) / n) ** 2
    mean = dot(steps, window, n) / (0.5 * n)
    for i in range(n):
        rows[0, place] = (steps[i] - mean) * window[i]
        bit = size // 2
        while place & bit:
            place, bit = place ^ bit, bit // 2
        place |= bit
    _transform(rows[0], rows[1], size)
    for f in range(size // 2 + 2):
        rows[POWER, f] = rows[0, f] ** 2 + rows[1, f] ** 2 + 1e-9
    return rows, size


@allocating
def weigh(rows: Array, size: int, n: int, comb: float) -> None:
    """Work out each frequency's evidence. It has to stand out from those a `comb` apart, too."""
    top, per_bin, sums = size // 2, size / n, zeros(2, size // 2 + 2)
    for f in range(1, top + 1):
        sums[0, f] = sums[0, f - 1] + math.log(rows[POWER, f])
        sums[1, f] = sums[1, f - 1] + math.log(f)
    for f in range(1, top + 1):
        reach = int(min(max(2.0 * f, 6.0 * per_bin), 24.0 * per_bin))
        low, high = max(f - reach, 0), min(f + reach, top)
        # Where the neighbors are mostly faster, allow for power that rises toward slow changes.
        faster = sums[1, high] - sums[1, low] - (high - low) * (sums[1, f] - sums[1, f - 1])
        logs = sums[0, high] - sums[0, low] + 2.0 * max(faster, 0.0)
        background = 1.78 * math.exp(logs / (high - low))
        for side in (-2.0, -1.0, 1.0, 2.0):
            if comb and 0 < f + side * comb < top:
                background = max(background, rows[POWER, int(f + side * comb + 0.5)])
        rows[RATIO, f] = ratio = rows[POWER, f] / background
        beside = max(rows[POWER, max(f - int(per_bin), 1)], rows[POWER, min(f + int(per_bin), top)])
        if beside > rows[POWER, f]:  # The flank of a peak is none.
            ratio = min(ratio, 1.0)
        freedom = 0.25 * (high - low) / per_bin  # The background is itself uncertain.
        rows[EVIDENCE, f] = math.log(0.5 + (1.0 + ratio / freedom) ** freedom / 20.0)


@inlined
def evidence(rows: Array, top: float, frequency: float) -> float:
    """Return the most that the first few harmonics add up to, below the frequency `top`."""
    most, sums = -math.inf, 0.0
    for k in range(1, min(int(top / frequency), HARMONICS) + 1):
        sums += rows[EVIDENCE, int(k * frequency + 0.5)]
        most = max(most, sums)
    return most + min(rows[EVIDENCE, int(frequency + 0.5)], 0.0) * 8.0


@inlined
def whole_within(period: float, share: float) -> float:
    """Return the nearest whole number if it is within this share of a period, or else that."""
    whole = float(math.floor(period + 0.5))
    return whole if abs(period - whole) < share * period else period


@kernel
def _refined(rows: Array, size: int, n: int, top: float, frequency: float) -> float:
    """Return the period from the tops of the harmonics' peaks: whole, unless it clearly is not."""
    power, weights, sums = rows[POWER], TINY, 0.0
    for k in range(1, min(int(top / frequency), HARMONICS) + 1):
        f = int(k * frequency + 0.5)
        for _ in range(3):
            if f < size // 2 and power[f + 1] > power[f]:
                f += 1
            elif f > 1 and power[f - 1] > power[f]:
                f -= 1
        if rows[EVIDENCE, f] > 1.0 and power[f - 1] < power[f] > power[f + 1]:
            below, above = math.log(power[f] / power[f - 1]), math.log(power[f] / power[f + 1])
            weight = rows[RATIO, f] * k * k
            weights = weights + weight
            sums = sums + weight * (f + 0.5 * (below - above) / (below + above)) / k
    period = max(size * weights / sums if sums else size / frequency, 2.0)
    return whole_within(period, period * (0.005 + 2.5 / math.sqrt(weights)) / n)


@inlined
def swing(rows: Array, size: int, period: float) -> float:
    """Return the squared size of a cycle in the signal itself, up to a factor."""
    return rows[POWER, int(size / period + 0.5)] / math.sin(math.pi / period) ** 2


@kernel
def strongest(rows: Array, size: int, n: int, finest: float, longest: float, held: float) -> float:
    """Return the period with the most evidence, or 0. One that is `held` gives way less easily.

    No period or harmonic under `finest` is looked at.
    """
    frequency, best, most = max(size / longest, FEWEST_CYCLES * size / n), 0.0, CONVINCING
    top = size / finest + 0.4
    if finest <= held <= min(longest, n / 2.0):
        found = evidence(rows, top, size / held)
        if found > 0.25 * CONVINCING:
            best, most = size / held, 1.2 * found + 0.5 * CONVINCING
    while frequency <= size / finest:
        found = evidence(rows, top, frequency)
        if found > most:
            best, most = frequency, found
        following = min(frequency + max(frequency / size, 0.5 / HARMONICS), 0.5 * size)
        frequency = following if frequency < 0.5 * size else size
    if not best:
        return 0.0
    needed = max(evidence(rows, top, best) - 0.5 * CONVINCING, CONVINCING)
    for k in range(min(int(top / best), HARMONICS), 1, -1):  # A multiple has to add to its part.
        if evidence(rows, top, k * best) > needed:
            best *= k
            break
    period = _refined(rows, size, n, top, best)
    return held if held % 1.0 == 0.0 and abs(period - held) * n < 0.05 * period**2 else period
