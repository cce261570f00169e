"""Functions of a vector that are built from its instructions."""

import math

from streamrbf.jit.compiler import inlined
from streamrbf.jit.vector import (
    Array,
    Vector,
    block,
    every,
    floor,
    maximum,
    minimum,
    power_of_two,
    rounded,
    where,
)

LN2 = math.log(2)
LOWEST_EXPONENT = -80.0  # Products of smaller activations would be denormal, which is slow.


@inlined
def exp(x: Vector) -> Vector:
    """e^x = 2^n e^r with |r| <= ln(2) / 2, and e^r by its Taylor series, to 1e-14."""
    x = maximum(x, LOWEST_EXPONENT)
    n = rounded(x * (1 / LN2))
    r = x - n * LN2
    r2 = r * r
    r4 = r2 * r2
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    return (low + r4 * (middle + r4 * high)) * power_of_two(n)


@inlined
def lanes(row: Array) -> Vector:
    """Return a row of eight numbers as a vector."""
    return row[block(0)] + 0.0


@inlined
def clipped(v: Vector, limit: Vector) -> Vector:
    return minimum(maximum(v, -1.0 * limit), limit)


@inlined
def or_zero(v: Vector) -> Vector:
    return where(v == v, v, 0.0)


@inlined
def wrapped(v: Vector, length: Vector) -> Vector:
    """Return v modulo the length."""
    if every((v >= 0.0) & (v < length)):  # Dividing takes far longer than asking.
        return v
    rest = v - floor(v / length) * length
    return where((rest > 0.0) & (rest < length), rest, 0.0)


@inlined
def follow(row: Array, target: Vector, rate: Vector) -> None:
    """Move eight averages toward their targets. Where that is NaN they stay."""
    row[block(0)] += or_zero(rate * (target - row[block(0)]))
