"""Wald intervals by the delta method, and the notes on those that cannot be trusted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.fits.metrics import metric_rows, metric_values
from pymc_fiducial.ml.maximize import Maximum
from pymc_fiducial.ml.surface import central_differences
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters

STANDARD_ERRORS = ("hessian", "cross-product")
#: An information matrix with a unit diagonal is singular below this eigenvalue.
_SINGULAR = 1e-7
_COARSE = 0.01


class Wald(NamedTuple):
    """The rows of a table of Wald intervals. A standard error that does not exist is NaN."""

    labels: list[str]
    estimate: Floats
    se: Floats
    notes: list[tuple[str, Bools]]  #: each note's text, and the rows that get it

    def limits(self, prob: float) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of the intervals."""
        reach = special.ndtri((1 + prob) / 2) * self.se
        return self.estimate - reach, self.estimate + reach


def check_se(se: str) -> None:
    """Refuse an unknown kind of standard error."""
    if not isinstance(se, str) or se not in STANDARD_ERRORS:
        raise ValueError(f"Unknown standard error {se!r}. Choose one of {list(STANDARD_ERRORS)}.")


def wald(
    design: Design,
    maximum: Maximum,
    orient: Callable[[Parameters], Parameters],
    metric: str,
    se: str,
) -> Wald:
    """Return estimates and standard errors in `metric`, of parameters that `orient` has turned."""
    check_se(se)
    coordinates, point, derivatives = maximum.coordinates, maximum.point, maximum.derivatives

    def values(points: Floats) -> Floats:
        return metric_values(design.spec, orient(coordinates.parameters(points)), metric)[1]

    labels, estimate = metric_values(design.spec, orient(coordinates.parameters(point)), metric)
    with np.errstate(invalid="ignore"):
        jacobian = central_differences(values, point)
    information = -derivatives.hessian if se == "hessian" else derivatives.cross_product
    on_limit = coordinates.on_limit(point)
    # An angle or a guess has no information on its limit, so it is held there. So is anything
    # else on a limit, unless the information is regular without holding it.
    for held in (on_limit & (coordinates.angles | coordinates.guesses), on_limit):
        errors, singular = _delta_method(information[np.ix_(~held, ~held)], jacobian[~held])
        if not singular.any() or not (on_limit & ~held).any():
            break
    errors[singular] = np.nan
    everywhere, bounded = np.ones(len(labels), bool), np.zeros(len(labels), bool)
    if on_limit.any():
        bounded = _rows_moved(design, maximum, metric, on_limit)
        lost = _rows_moved(design, maximum, metric, held & ~coordinates.guesses)
        errors[lost | _differ(values(point + (held & coordinates.guesses)), estimate)] = np.nan
    notes = [
        ("did not converge", everywhere & (not maximum.converged)),
        ("ran to a bound", bounded),
        ("singular information", singular),
        ("quadrature too coarse for these slopes", everywhere & (derivatives.accuracy > _COARSE)),
    ]
    return Wald(labels, estimate, errors, notes)


def _delta_method(information: Floats, jacobian: Floats) -> tuple[Floats, Bools]:
    """Return (row,) standard errors, and which rows depend on a direction without information."""
    scale = np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-12))
    strength, directions = np.linalg.eigh(information / scale / scale[:, None])
    squares = (directions.T @ (jacobian / scale[:, None])) ** 2
    regular = strength > _SINGULAR
    errors = np.sqrt((1 / strength[regular]) @ squares[regular])
    return errors, ~(squares[~regular].sum(axis=0) <= 1e-4 * squares.sum(axis=0))


def _rows_moved(design: Design, maximum: Maximum, metric: str, marked: Bools) -> Bools:
    """(row,): the rows of the items, or of other parameters, that have marked coordinates."""
    here = maximum.coordinates.parameters(maximum.point)
    there = maximum.coordinates.parameters(maximum.point + 0.1 * marked)
    items = np.zeros(design.n_items, bool)
    for old, new in zip(here.rows, there.rows, strict=True):
        items |= _differ(old, new).reshape(design.n_items, -1).any(axis=1)
    before, after = (metric_rows(design.spec, values, metric) for values in (here, there))
    return np.concatenate(
        [
            _differ(rows.values, moved.values)
            if rows.groups is not None or rows.name in ("correlation", "coefficient")
            else rows.items @ items
            for rows, moved in zip(before, after, strict=True)
        ]
    )


def _differ(first: Floats, second: Floats) -> Bools:
    return ~np.isclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True)
