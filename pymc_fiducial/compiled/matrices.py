"""Linear algebra on the first rows of small scratch arrays, of scalars or of lanes.

At these sizes a call of LAPACK costs more than the work, and it has no lanes.
"""

import math
from typing import Any

from numpy import ndarray

from pymc_fiducial.compiled.lanes import PACKS_PER_SUM, WIDTH, Lanes, broadcast, total
from pymc_fiducial.compiled.options import inline, kernel

_ROUNDING = 1e-14  # what cancellation leaves of a zero, beside a vector's largest entry


@inline
def defer_log(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """Add a factor's log to ``logarithm + log(product)``, taking a log only to stay in range."""
    product *= factor
    return (logarithm, product) if 1e-30 < product < 1e30 else (logarithm + math.log(product), 1.0)


@kernel
def cholesky(matrix: ndarray, size: int) -> Any:
    """Factor the lower triangle in place, and return the factor's log determinant."""
    log_determinant = 0.0 * matrix[0, 0]
    for a in range(size):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            matrix[a, b] = rest / matrix[b, b] if b < a else math.sqrt(max(rest, 1e-30))
        log_determinant += math.log(matrix[a, a])
    return log_determinant


@kernel
def solve_lower(factor: ndarray, vector: ndarray, size: int) -> None:
    """Divide a vector by a lower triangular factor, in place."""
    for a in range(size):
        rest = vector[a]
        for b in range(a):
            rest -= factor[a, b] * vector[b]
        vector[a] = rest / factor[a, a]


@kernel
def solve_upper(factor: ndarray, vector: ndarray, size: int) -> None:
    """Divide a vector by the transpose of a lower triangular factor, in place."""
    for a in range(size - 1, -1, -1):
        rest = vector[a]
        for b in range(a + 1, size):
            rest -= factor[b, a] * vector[b]
        vector[a] = rest / factor[a, a]


@kernel
def invert(matrix: ndarray, scratch: ndarray, inverse: ndarray) -> None:
    """Invert a positive definite matrix."""
    size = len(matrix)
    for a in range(size):
        for b in range(size):
            scratch[a, b], inverse[a, b] = matrix[a, b], a == b
    cholesky(scratch, size)
    for a in range(size):
        solve_lower(scratch, inverse[a], size)
        solve_upper(scratch, inverse[a], size)


@kernel
def inner(a: ndarray, b: ndarray) -> float:
    """Return the inner product of two vectors."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@kernel
def lane_inner(a: Lanes, b: Lanes) -> float:
    """Return the inner product of two vectors of lanes, however long."""
    result = 0.0
    for first in range(0, len(a), PACKS_PER_SUM):
        part = broadcast(0.0)
        for k in range(first, min(first + PACKS_PER_SUM, len(a))):
            part += a[k] * b[k]
        result += total(part)
    return result


@kernel
def clear(vector: ndarray) -> None:
    """Set a vector to zero."""
    for i in range(len(vector)):
        vector[i] = 0.0


@kernel
def add_multiple(target: ndarray, multiple: float, source: ndarray) -> None:
    """Add a multiple of a vector to the start of another."""
    for i in range(len(source)):
        target[i] += multiple * source[i]


@kernel
def add_outer(target: ndarray, multiple: float, left: ndarray, right: ndarray) -> None:
    """Add a multiple of the outer product of two vectors, of which the first may be sparse."""
    largest = 0.0
    for entry in left:
        largest = max(largest, abs(entry))
    for a in range(len(left)):
        if abs(left[a]) > _ROUNDING * largest:
            amount = multiple * left[a]
            for b in range(len(right)):
                target[a, b] += amount * right[b]


@kernel
def multiply_triangular(strips: Lanes, lower: bool, vector: ndarray, product: Lanes) -> None:
    """Multiply a vector by a triangular matrix, which is cut into (pack of rows, column) lanes."""
    for pack in range(len(strips)):
        first, end = (0, pack * WIDTH + WIDTH) if lower else (pack * WIDTH, len(vector))
        even = odd = broadcast(0.0)
        for column in range(first, end, 2):
            even += strips[pack, column] * vector[column]
            odd += strips[pack, column + 1] * vector[column + 1]
        product[pack] = even + odd


@kernel
def copy(source: ndarray, target: ndarray) -> None:
    """Copy a vector to the start of another."""
    for i in range(len(source)):
        target[i] = source[i]
