"""The limited-information test of overall fit, M2 or C2, and the indices that go with it.

Each group has its own margins, which are independent of the other groups'.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, Imputed, population_nodes, respondents
from pymc_fiducial.marginal.patterns import PERSONS_AT_ONCE
from pymc_fiducial.ml.margins import Margins
from pymc_fiducial.ml.maximize import Maximum
from pymc_fiducial.ml.surface import by_group, central_differences
from pymc_fiducial.model.design import Design
from pymc_fiducial.subsets import in_parts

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
        shares = np.zeros(self.size - len(self.together))
        products = np.zeros((len(self.items),) * 2)
        for chosen, scores in self._batches():
            shares, products = shares + chosen.sum(axis=0), products + scores.T @ scores
        return np.r_[shares, products[*self.pairs]]

    def variance_along(self, direction: Floats) -> float:
        """Return the variance of a weighted sum of `standardize`d margins of complete responses."""
        weights, form = self.standardize(direction, 1), np.zeros((len(self.items),) * 2)
        by_share, form[*self.pairs] = np.split(weights, [self.size - len(self.together)])
        values = [chosen @ by_share + np.vecdot(x @ form, x) for chosen, x in self._batches()]
        return float(np.concatenate(values).var()) / self.design.n_persons

    def _batches(self) -> Iterator[tuple[Floats, Floats]]:
        responses, n_persons = self.design.responses, self.design.n_persons
        for persons in in_parts(np.arange(n_persons), PERSONS_AT_ONCE):
            yield self.observed(responses.select(persons))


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
    totals = [group.totals() for group in groups]
    observed: list[Floats]
    if complete:
        observed = [total / g.design.n_persons for g, total in zip(groups, totals, strict=True)]
    else:
        observed, adjusted, variance = _adjusted_statistic(groups, fitted, df)
    both = list(zip(groups, observed, strict=True))
    gaps = _misfit(np.concatenate([g.standardize(margins - g.mean) for g, margins in both]), fitted)
    statistic = float(gaps @ gaps)
    if complete:
        parts = np.split(gaps, np.cumsum([group.size for group in groups[:-1]], dtype=int))
        surplus = sum(map(_Group.variance_along, groups, parts)) - statistic
    else:
        trust = min(np.abs(1 - together / sizes).mean() / _NEARLY_COMPLETE, 1.0)
        statistic, surplus = statistic + trust * (adjusted - statistic), variance - adjusted

    excess, n = max(statistic - df, 0.0), together.mean()
    limits = [_noncentrality(statistic, df, surplus, level) for level in (0.95, 0.05)]
    lower, upper = np.sqrt(np.divide(limits, df * n))
    products = np.concatenate(
        [x[g.size - len(g.together) :] for g, x in zip(groups, totals, strict=True)]
    )
    baseline = np.sum(products**2 / together - 1)  # M2 less its df, for independent items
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
) -> tuple[list[Floats], float, float]:
    """Return each group's margins, a statistic with a chi-square's two moments, and a variance.

    Their covariance depends on the unknown rule by which responses went missing. But products of
    different persons' misfits have a mean of zero under any rule, and show their own variance.
    The last result is the margins' variance along their misfit, in the statistic's units.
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
    scale = np.sqrt(df / (np.vdot(squares, squares) - fourth))
    along = total @ squares @ total - (total @ total) ** 2 / sum(g.design.n_persons for g in groups)
    return observed, max(df + between * scale, 0.0), along * scale**2


def _noncentrality(statistic: float, df: int, surplus: float, level: float) -> float:
    """Return the noncentrality at which the statistic is this quantile, or zero if none is.

    Where a model misfits, the margins vary more than it says, by `surplus` along the misfit. That
    grows as the misfit's cube, up to twice the misfit seen and as its square from there. It widens
    the noncentral chi-square about its mean.
    """
    seen = max(statistic - df, np.sqrt(2 * df))

    def beyond(size: float) -> float:
        growth = size / seen * min(np.sqrt(size / seen), 2.0)
        widening = np.sqrt(1 + max(surplus, 0.0) * growth / (df / 2 + size))
        quantile = df + size + (statistic - df - size) / widening
        return float(special.chndtr(max(quantile, 0.0), df, size)) - level

    if beyond(0.0) <= 0:
        return 0.0
    highest = 2 * seen
    while beyond(highest) > 0:
        highest *= 2
    return float(optimize.brentq(beyond, 0.0, highest))
