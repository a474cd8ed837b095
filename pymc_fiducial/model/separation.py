"""Whether the data of a logistic regression bound its coefficients."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import linalg

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.messages import listing

_ROWS_A_ROUND = 500
_TOLERANCE = 1e-7


def check_predictors(
    rows: Floats, successes: Bools, names: Sequence[Hashable], bounds: Floats | None = None
) -> None:
    """Refuse too few (response, predictor) rows, dependence and separation, naming coefficients."""
    finite = np.isfinite(rows).all(axis=0)
    if not finite.all():
        culprits = listing(names, where=~finite, noun="coefficient")
        raise ValueError(f"The predictors of {culprits} hold NaN or infinity. Drop those rows.")
    if len(rows) <= len(names):
        raise ValueError(
            f"{len(rows)} responses are too few for {len(names)} coefficients: "
            "there must be more responses than coefficients."
        )
    lengths = np.linalg.norm(rows, axis=0)
    basis, triangle = linalg.qr(rows / np.where(lengths > 0, lengths, 1), mode="economic")
    dependent = np.linalg.norm(linalg.null_space(triangle, rcond=1e-11), axis=1) > 1e-6
    if dependent.any():
        raise ValueError(
            "The design is rank-deficient: the predictors of "
            f"{listing(names, where=dependent, noun='coefficient')} are zero or linearly "
            "dependent. Drop one of them."
        )
    # In an orthonormal basis the tolerances hold for predictors on any scale.
    to_coefficients = linalg.inv(triangle)
    signed = basis * np.where(successes, 1.0, -1.0)[:, None] * np.sqrt(len(rows))
    direction = open_direction(signed, _closed_sides(bounds, to_coefficients))
    if direction is not None:
        size = np.abs(to_coefficients @ direction)
        culprits = listing(names, where=size > 1e-6 * size.max(), noun="coefficient")
        raise ValueError(
            f"Separation: {culprits} can grow without limit and fit the responses ever better, so "
            "an interval would be infinite. Drop or merge the predictors that separate the 0s "
            "from the 1s."
        )


def _closed_sides(bounds: Floats | None, to_coefficients: Floats) -> Floats:
    """Return rows `c` with ``c @ direction >= 0`` for every direction that the supports allow."""
    if bounds is None:
        return to_coefficients[:0]
    rows = to_coefficients / np.linalg.norm(to_coefficients, axis=1, keepdims=True)
    below, above = np.isfinite(bounds).T
    return np.vstack([rows[below], -rows[above]])


def open_direction(signed: Floats, constraints: Floats) -> Floats | None:
    """Find a direction that is negative on no row and positive on some, if there is one.

    This is one linear programme. Rows join it only once they are violated, so that its size does
    not follow the number of responses.
    """
    from scipy.optimize import linprog

    objective = -signed.sum(axis=0)
    active = np.zeros(len(signed), bool)
    active[:: max(1, len(signed) // _ROWS_A_ROUND)] = True
    while True:
        rows = np.vstack([constraints, signed[active]])
        direction = linprog(objective, A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1)).x
        # The directions form a cone, so the optimum is zero or lies on the box.
        if np.abs(direction).max() < 0.5:
            return None
        margins = np.where(active, 0.0, signed @ direction)
        if margins.min() > -_TOLERANCE:
            return direction
        active[np.argsort(margins)[:_ROWS_A_ROUND]] = True
