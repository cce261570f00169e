"""Small dense linear algebra on padded rows. BLAS calls cost more than these whole jobs."""

import math

import numpy as np

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.vector import LANES, Array, block, blocks, positions, splat, total, where

CHUNK = 64  # Rows that go into a Gram matrix at a time, to stay in the fastest cache.
DEPTH = 32  # The same for a triangle, whose rows may be long.
Span = tuple[int, int]


@allocating
def zeros(rows: int, columns: int) -> Array:
    """Return a matrix padded to whole blocks both ways."""
    return np.zeros((-(-rows // LANES) * LANES, -(-columns // LANES) * LANES))


@allocating
def zero_row(length: int) -> Array:
    return np.zeros(-(-length // LANES) * LANES)


@inlined
def dot(a: Array, b: Array, n: int) -> float:
    """One of the two must be zero from n to the end of its block."""
    products = splat(0.0)
    for k in blocks(n):
        products += a[k] * b[k]
    return total(products)


@inlined
def sum_of(values: Array) -> float:
    sums = splat(0.0)
    for k in blocks(len(values)):
        sums += values[k]
    return total(sums)


@inlined
def copy(source: Array, target: Array) -> None:
    for k in blocks(len(source)):
        target[k] = source[k]


@inlined
def fill(target: Array, value: float) -> None:
    for k in blocks(len(target)):
        target[k] = splat(value)


@inlined
def combine(coefficients: Array, matrix: Array, rows: int, columns: int, out: Array) -> None:
    """out = coefficients @ matrix."""
    for k in blocks(columns):
        out[k] = splat(0.0)
    whole = rows - rows % 4
    for i in range(0, whole, 4):  # Along the rows, which is how the cache reads ahead.
        a, b, c, d = coefficients[i], coefficients[i + 1], coefficients[i + 2], coefficients[i + 3]
        for k in blocks(columns):
            upper = a * matrix[i, k] + b * matrix[i + 1, k]
            out[k] += upper + (c * matrix[i + 2, k] + d * matrix[i + 3, k])
    for i in range(whole, rows):
        for k in blocks(columns):
            out[k] += coefficients[i] * matrix[i, k]


@kernel
def combine_symmetric(x: Array, matrix: Array, n: int, out: Array) -> None:
    """out = x @ matrix, from its lower half. That pays once the whole overflows the cache."""
    fill(out, 0.0)
    for i in range(0, n, 2):
        j, diagonal = min(i + 1, n - 1), block(i - i % LANES)
        a, b = matrix[i, diagonal] * x[diagonal], matrix[j, diagonal] * x[diagonal]
        first, second = x[i], x[i + 1]
        for k in blocks(i - i % LANES):
            a += matrix[i, k] * x[k]
            b += matrix[j, k] * x[k]
            out[k] += first * matrix[i, k] + second * matrix[j, k]
        out[j], out[i] = total(b), total(a)


@kernel
def _add_strip(left: Array, right: Array, rows: int, i: int, span: Span, out: Array) -> None:
    """out[i : i + 4] += left[:rows, i : i + 4]ᵀ right[:rows], over a span of columns."""
    for start in range(span[0], span[1], LANES):
        k = block(start)
        # A tile of 4 by 8 stays in registers over all the rows, even with AVX2's sixteen.
        a, b, c, d = out[i, k], out[i + 1, k], out[i + 2, k], out[i + 3, k]
        for r in range(rows):
            a += left[r, i] * right[r, k]
            b += left[r, i + 1] * right[r, k]
            c += left[r, i + 2] * right[r, k]
            d += left[r, i + 3] * right[r, k]
        out[i, k], out[i + 1, k], out[i + 2, k], out[i + 3, k] = a, b, c, d


@kernel
def add_gram(design: Array, rows: int, columns: int, gram: Array) -> None:
    """gram += designᵀ design, on and above the diagonal."""
    for i in range(0, columns, 4):
        _add_strip(design, design, rows, i, (i - i % LANES, columns), gram)


@inlined
def _add_rows_above(upper: Array, out: Array, i: int, first: int, last: int) -> None:
    """out[i] += upper[:i, i] @ out[:i]. One row in four does most of that for the next three.

    If the columns end at i, `out` is taken to be lower triangular.
    """
    for top in range(0, 0 if i % 4 else i, DEPTH):
        bottom = min(top + DEPTH, i)
        span = first, bottom if last == i else last
        _add_strip(upper[top:], out[top:], bottom - top, i, span, out)
    for j in range(i - i % 4, i):
        for start in range(first, last, LANES):
            out[i, block(start)] += upper[j, i] * out[j, block(start)]


@allocating
def cholesky(gram: Array, ridge: Array, n: int, columns: int) -> Array:
    """Return U with Uᵀ U = gram + diag(ridge) over the first n rows, from gram's upper triangle.

    Further columns ride along, so a right-hand side b comes out as U⁻ᵀ b.
    """
    upper = zeros(n, columns)
    for i in range(n):
        first = i - i % LANES
        _add_rows_above(upper, upper, i, first, columns)
        # Rounding must not take a pivot below the ridge that it provably exceeds.
        pivot = max(gram[i, i] - upper[i, i], 1e-14 * gram[i, i]) + ridge[i]
        inverse = 1.0 / math.sqrt(pivot)
        for start in range(first, columns, LANES):
            k = block(start)
            row = where(positions(k) == float(i), pivot, gram[i, k] - upper[i, k])
            upper[i, k] = where(positions(k) < float(i), 0.0, row * inverse)
    return upper


@kernel
def back_substitute(upper: Array, n: int, column: int, solution: Array) -> None:
    """Solve U x = b, where b is a column that rode along with the factorization."""
    fill(solution, 0.0)
    for i in range(n - 1, -1, -1):
        solution[i] = (upper[i, column] - dot(upper[i], solution, n)) / upper[i, i]


@allocating
def inverse_root(upper: Array, n: int) -> Array:
    """Return the lower triangle L = U⁻ᵀ, so that (Uᵀ U)⁻¹ = Lᵀ L."""
    lower = zeros(n, n)
    for i in range(n):
        _add_rows_above(upper, lower, i, 0, i)
        for k in blocks(i + 1):
            lower[i, k] = where(positions(k) == float(i), -1.0, lower[i, k]) * (-1.0 / upper[i, i])
    return lower


@allocating
def invert(upper: Array, n: int) -> Array:
    """Return (Uᵀ U)⁻¹."""
    lower, inverse = inverse_root(upper, n), zeros(n, n)
    for top in range(0, n, DEPTH):
        bottom = min(top + DEPTH, n)
        add_gram(lower[top:], bottom - top, bottom, inverse)
    for i in range(n):
        for j in range(i):
            inverse[i, j] = inverse[j, i]
    return inverse


@inlined
def is_picked(count: int, share: float) -> bool:
    """Pick a share of the counts. Multiples of the golden ratio fall in step with no cycle."""
    return (count * 40503) & 0xFFFF < share * 0x10000


@inlined
def uniform(a: int, b: int) -> float:
    """Hash two counters to a number in [0, 1), so that chance needs no state."""
    mixed = (a * 40503 + b * 69069 + 12345) % 2147483647
    return (mixed * mixed + 7 * mixed) % 1000003 / 1000003


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
