"""The limited-information test of overall fit, M2 or C2, and the indices that go with it.

Each group has its own margins, which are independent of the other groups'.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, Imputed, population_nodes, respondents
from pymc_fiducial.ml.margins import Margins
from pymc_fiducial.ml.maximize import Maximum
from pymc_fiducial.ml.surface import by_group, central_differences
from pymc_fiducial.model.design import Design

#: These serve 100 binary items; their covariance then takes 200 MB.
MOST_MARGINS = 5050
#: While pairs lack a smaller share of the persons, the adjustment for missing ones is phased in.
_NEARLY_COMPLETE = 0.1
_SINGULAR, _RIDGE = 1e-7, 1e-12


class _Group(Margins):
    """One group's margins, which `fit` sets beside the model's."""

    def __init__(self, group: int, answered: Bools, design: Design) -> None:
        super().__init__(design)
        self._group, self._answered, self.design = group, answered, design

    def fit(self, maximum: Maximum, logit_item: Ints) -> None:
        """Find the model's margins, and their (margin, coordinate) derivatives.

        Covariates' coefficients have none of their own: they move the margins almost only as a
        group's mean and scale do.
        """
        coordinates, point = maximum.coordinates, maximum.point
        logits = np.flatnonzero(self._answered[logit_item])

        def coefficients(points: Floats) -> Floats:
            rows, frames = coordinates.standardized(points)
            return (rows[:, logits] @ frames[:, self._group, 0]).reshape(len(points), -1)

        self._parameters = coordinates.parameters(point).select(self._answered)
        nodes, weights = population_nodes(self.design, self._parameters)
        frame = coordinates.standardized(point)[1][self._group, 0]
        standard = (nodes - frame[1:, 0]) @ np.linalg.pinv(frame[1:, 1:], _SINGULAR).T
        model = self.expected(self._parameters, nodes, weights, np.insert(standard, 0, 1.0, axis=1))
        # A guess counts by its odds, which still move the margins when they are zero.
        moves = central_differences(coefficients, point).T * np.exp(-point * coordinates.guesses)
        self.mean, self.jacobian = model.mean, model.jacobian.reshape(self.size, -1) @ moves
        self._root = linalg.cholesky(model.covariance + _RIDGE * np.eye(self.size), lower=True)

    def standardize(self, changes: Floats, trans: int = 0) -> Floats:
        """Scale (margin, ...) changes of the observed margins by their sampling error."""
        solved = linalg.solve_triangular(self._root, changes, trans, lower=True, check_finite=False)
        return solved * self.design.n_persons**0.5

    def by_person(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield batches of (person, margin) values, whose mean stands for the observed margins."""
        for some in Imputed.draw(self.design, self._parameters, rng).batches(self.design.n_items):
            yield self.contributions(some)

    def totals(self) -> Floats:
        """Return the sums over persons of the margins, of the responses that were given."""
        shares, products = 0.0, np.zeros((len(self.items),) * 2)
        for persons in np.array_split(
            np.arange(self.design.n_persons), 1 + self.design.n_persons // 4096
        ):
            chosen, scores = self.observed(
                replace(self.design, responses=self.design.responses.select(persons))
            )
            shares, products = shares + chosen.sum(axis=0), products + scores.T @ scores
        return np.r_[shares, products[*self.pairs]]


def goodness_of_fit(design: Design, maximum: Maximum) -> pd.Series:
    """Return the result of `MLFit.goodness_of_fit`."""
    if design.n_factors == 0:
        raise ValueError(
            "This is a logistic regression, and M2 compares the margins of items. For its checks, "
            "sample the model and use pm.sample_posterior_predictive."
        )
    groups = [_Group(*part) for part in by_group(respondents(design))]
    size, complete = sum(group.size for group in groups), all(group.complete for group in groups)
    together = np.concatenate([group.together for group in groups])
    if size > MOST_MARGINS:
        raise ValueError(
            f"This test is too long for M2: its items and their pairs have {size:,} margins"
            + " in all groups" * (len(groups) > 1)
            + f", and the limit is {MOST_MARGINS:,}. "
            "Use pf.check_fit on a sampled fit, or fewer items."
        )
    for group in groups:
        group.fit(maximum, design.spec.logit_item)
    _, strengths, directions = np.linalg.svd(np.vstack([g.jacobian for g in groups]), False)
    moves = directions[strengths > _SINGULAR].T
    df = size - moves.shape[1]
    if df < 1 or not together.size:
        raise ValueError(
            f"The test needs more margins than parameters, but the items have {size} margins and "
            f"the model has {len(maximum.point)} parameters. It takes more items"
            + ("" if complete else f", more pairs of them with {FEWEST_IN_PAIR} respondents")
            + " or a simpler model; pf.check_fit has no such limit."
        )
    fitted = np.linalg.qr(np.vstack([g.standardize(g.jacobian @ moves) for g in groups]))[0]
    sizes = np.concatenate([np.full(len(g.together), g.design.n_persons) for g in groups])
    if complete:
        observed, adjusted = [group.totals() / group.design.n_persons for group in groups], 0.0
    else:
        observed, adjusted = _adjusted_statistic(groups, fitted, df)
    both = list(zip(groups, observed, strict=True))
    gaps = np.concatenate([group.standardize(margins - group.mean) for group, margins in both])
    statistic = float(np.sum(_misfit(gaps, fitted) ** 2))
    trust = min(np.abs(1 - together / sizes).mean() / _NEARLY_COMPLETE, 1.0)
    statistic += trust * (adjusted - statistic)

    excess, n = max(statistic - df, 0.0), together.mean()
    lower, upper = (np.sqrt(_noncentrality(statistic, df, p) / (df * n)) for p in (0.95, 0.05))
    baseline = sum(
        np.sum(g.totals()[g.size - len(g.together) :] ** 2 / g.together - 1) for g in groups
    )
    residuals = np.concatenate(
        [g.correlations(margins) - g.correlations(g.mean) for g, margins in both]
    )
    ordered = (design.spec.thresholds[~design.spec.items_with("nominal")].sum(axis=1) > 1).any()
    values = {
        "statistic": statistic,
        "df": df,
        "p_value": special.chdtrc(df, statistic),
        "rmsea": np.sqrt(excess / (df * (n - 1))),
        "rmsea_lower": lower,
        "rmsea_upper": upper,
        "cfi": 1 - excess / max(baseline, excess) if excess else 1.0,
        "srmsr": np.sqrt(np.average(residuals**2, weights=sizes)),
    }
    return pd.Series(values, name="C2" if ordered else "M2", dtype=float)


def _misfit(gaps: Floats, fitted: Floats) -> Floats:
    """Keep the part of (margin, ...) gaps that no change of the parameters explains."""
    return gaps - fitted @ (fitted.T @ gaps)


def _adjusted_statistic(
    groups: list[_Group], fitted: Floats, df: int
) -> tuple[list[Floats], float]:
    """Return each group's margins, and a statistic with a chi-square's two moments.

    Their covariance depends on the unknown rule by which responses went missing. But products of
    different persons' misfits have a mean of zero under any rule, and show their own variance.
    """
    rng, size, start = np.random.default_rng(0), len(fitted), 0
    observed: list[Floats] = []
    total, squares, fourth = np.zeros(size), np.zeros((size, size)), 0.0
    for group in groups:
        observed.append(np.zeros(group.size))
        for values in group.by_person(rng):
            observed[-1] += values.sum(axis=0) / group.design.n_persons
            gaps: Floats = np.zeros((size, len(values)))
            gaps[start : start + group.size] = group.standardize((values - group.mean).T)
            gaps = _misfit(gaps / group.design.n_persons, fitted)
            total, squares = total + gaps.sum(axis=1), squares + gaps @ gaps.T
            fourth += float(np.sum(np.sum(gaps**2, axis=0) ** 2))
        start += group.size
    between = total @ total - np.trace(squares)
    return observed, max(df + between * np.sqrt(df / (np.vdot(squares, squares) - fourth)), 0.0)


def _noncentrality(statistic: float, df: int, level: float) -> float:
    """Return the noncentrality at which the statistic is this quantile, or zero if none is."""
    return special.chndtrinc(statistic, df, level) if special.chdtr(df, statistic) > level else 0.0
