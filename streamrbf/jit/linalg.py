"""Small dense linear algebra on padded rows. BLAS calls cost more than these whole jobs."""

import math

import numpy as np

from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.vector import LANES, Array, block, blocks, splat, total

CHUNK = 64  # Rows that go into a Gram matrix at a time, to stay in the fastest cache.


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
def add_rows(
    coefficients: Array, matrix: Array, top: int, bottom: int, left: int, right: int, out: Array
) -> None:
    """out += coefficients[top:bottom] @ matrix[top:bottom], over columns from left to right."""
    whole = bottom - (bottom - top) % 4
    for i in range(top, whole, 4):  # Along the rows, which is how the cache reads ahead.
        a, b, c, d = coefficients[i], coefficients[i + 1], coefficients[i + 2], coefficients[i + 3]
        for start in range(left, right, LANES):
            k = block(start)
            out[k] += (a * matrix[i, k] + b * matrix[i + 1, k]) + (
                c * matrix[i + 2, k] + d * matrix[i + 3, k]
            )
    for i in range(whole, bottom):
        for start in range(left, right, LANES):
            out[block(start)] += coefficients[i] * matrix[i, block(start)]


@inlined
def combine(coefficients: Array, matrix: Array, rows: int, columns: int, out: Array) -> None:
    """out = coefficients @ matrix."""
    for k in blocks(columns):
        out[k] = splat(0.0)
    add_rows(coefficients, matrix, 0, rows, 0, columns, out)


@kernel
def add_gram(design: Array, rows: int, columns: int, gram: Array) -> None:
    """gram += designᵀ design, on and above the diagonal."""
    for i in range(0, columns, 4):
        for j in range(i - i % LANES, columns, LANES):
            k = block(j)
            # A tile of 4 by 8 stays in registers over all the rows, even with AVX2's sixteen.
            a, b, c, d = gram[i, k], gram[i + 1, k], gram[i + 2, k], gram[i + 3, k]
            for r in range(rows):
                right = design[r, k]
                a += design[r, i] * right
                b += design[r, i + 1] * right
                c += design[r, i + 2] * right
                d += design[r, i + 3] * right
            gram[i, k], gram[i + 1, k], gram[i + 2, k], gram[i + 3, k] = a, b, c, d


@allocating
def cholesky(gram: Array, ridge: Array, n: int, columns: int) -> Array:
    """Return U with Uᵀ U = gram + diag(ridge) over the first n rows, from gram's upper triangle.

    Further columns ride along, so a right-hand side b comes out as U⁻ᵀ b.
    """
    upper, above = zeros(n, columns), zero_row(n)
    for i in range(n):
        for j in range(i):
            above[j] = upper[j, i]
        # Rounding must not take a pivot below the ridge that it provably exceeds.
        pivot = max(gram[i, i] - dot(above, above, i), 1e-14 * gram[i, i]) + ridge[i]
        inverse = 1.0 / math.sqrt(pivot)
        first = i - i % LANES
        row = upper[i]
        add_rows(above, upper, 0, i, first, columns, row)
        for start in range(first, columns, LANES):
            k = block(start)
            row[k] = (gram[i, k] - row[k]) * inverse
        for j in range(first, i):
            upper[i, j] = 0.0
        upper[i, i] = pivot * inverse
    return upper


@kernel
def back_substitute(upper: Array, n: int, column: int, solution: Array) -> None:
    """Solve U x = b, where b is a column that rode along with the factorization."""
    fill(solution, 0.0)
    for i in range(n - 1, -1, -1):
        solution[i] = (upper[i, column] - dot(upper[i], solution, n)) / upper[i, i]


@allocating
def invert_upper(upper: Array, n: int) -> Array:
    """Return S = U⁻¹, so that (Uᵀ U)⁻¹ = S Sᵀ."""
    inverse = zeros(n, n)
    for i in range(n - 1, -1, -1):
        row, first = inverse[i], i - i % LANES
        row[i] = -1.0
        for top in range(first, n, LANES):  # Rows from `top` on are zero to the left of it.
            add_rows(upper[i], inverse, max(top, i + 1), min(top + LANES, n), top, n, row)
        for start in range(first, n, LANES):
            row[block(start)] *= -1.0 / upper[i, i]
    return inverse


@allocating
def outer_square(root: Array, n: int) -> Array:
    """Return S Sᵀ, for an upper triangular S."""
    transposed, square = zeros(CHUNK, n), zeros(n, n)
    for first in range(0, n, CHUNK):
        last = min(first + CHUNK, n)
        for i in range(last):
            for j in range(first, last):
                transposed[j - first, i] = root[i, j]
        add_gram(transposed, last - first, last, square)
    for i in range(n):
        for j in range(i):
            square[i, j] = square[j, i]
    return square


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
def _deflate_four(matrix: Array, i: int, product: Array, gamma: float, f: Array, n: int) -> None:
    p, q = gamma * product[i], gamma * product[i + 1]
    r, s = gamma * product[i + 2], gamma * product[i + 3]
    for k in blocks(n):
        shared = f[k]
        matrix[i, k] -= p * shared
        matrix[i + 1, k] -= q * shared
        matrix[i + 2, k] -= r * shared
        matrix[i + 3, k] -= s * shared


@kernel
def multiply(matrix: Array, f: Array, n: int, gamma: float, product: Array) -> None:
    """product = M f, and then M -= γ product fᵀ, in one pass over the matrix."""
    whole = n - n % 4
    for i in range(0, whole + 1, 4):  # Four rows share each load of f.
        if i < whole:
            p = q = r = s = splat(0.0)
            for k in blocks(n):
                p += matrix[i, k] * f[k]
                q += matrix[i + 1, k] * f[k]
                r += matrix[i + 2, k] * f[k]
                s += matrix[i + 3, k] * f[k]
            product[i], product[i + 1] = total(p), total(q)
            product[i + 2], product[i + 3] = total(r), total(s)
        if i and gamma:  # The four rows before, whose sums are ready and which are in the cache.
            _deflate_four(matrix, i - 4, product, gamma, f, n)
    for i in range(whole, n):
        product[i] = dot(matrix[i], f, n)
        for k in blocks(n):
            matrix[i, k] -= (gamma * product[i]) * f[k]
    for i in range(n, -(-n // LANES) * LANES):
        product[i] = 0.0


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
