"""The limited-information test of overall fit, M2 or C2, and the indices that go with it.

Each group has its own margins, which are independent of the other groups'.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.factors.reference import cross_products, standard_scores
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, Imputed, respondents
from pymc_fiducial.ml.margins import coefficients, contributions, expected_margins
from pymc_fiducial.ml.maximize import Maximum
from pymc_fiducial.ml.surface import by_group, central_differences
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Feature, ModelSpec

#: These serve 100 binary items; their covariance then takes 200 MB.
MOST_MARGINS = 5050
#: While pairs lack a smaller share of the persons, the adjustment for missing ones is phased in.
_NEARLY_COMPLETE = 0.1
_SINGULAR, _RIDGE = 1e-7, 1e-12


class _Margins:
    """One group's margins, which `fit` sets beside the model's."""

    def __init__(self, group: int, items: Bools, design: Design) -> None:
        self._group, self._items, self.design = group, items, design
        responses = design.responses
        together = cross_products(responses, np.ones(len(responses)))
        self.rates = together / design.n_persons
        self.complete = (self.rates == 1).all()
        self.pairs = np.argwhere(np.triu(together, 1) >= (1 if self.complete else FEWEST_IN_PAIR)).T
        self.together = together[*self.pairs]
        self.size = int(design.spec.thresholds.sum()) + len(self.together)
        np.fill_diagonal(self.rates, responses.counts.sum(axis=1) / design.n_persons)

    def fit(self, maximum: Maximum) -> None:
        """Find the model's margins, and their (margin, coordinate) derivatives."""

        def parameters(points: Floats) -> Parameters:
            return maximum.coordinates.independent(points, self._group).select(self._items)

        self._parameters = parameters(maximum.point)
        model = expected_margins(self.design, self._parameters, self.pairs, self.rates)
        moves = central_differences(lambda x: coefficients(parameters(x)), maximum.point).T
        self.mean, self.jacobian = model.mean, model.jacobian @ moves
        self._root = linalg.cholesky(model.covariance + _RIDGE * np.eye(self.size), lower=True)

    def standardize(self, changes: Floats) -> Floats:
        """Scale (margin, ...) changes of the observed margins by their sampling error."""
        return linalg.solve_triangular(self._root, changes, lower=True) * self.design.n_persons**0.5

    def by_person(self, rng: np.random.Generator) -> Iterator[Floats]:
        """Yield batches of (person, margin) values, whose mean stands for the observed margins."""
        for some in Imputed.draw(self.design, self._parameters, rng).batches(self.design.n_items):
            yield contributions(some, self.pairs, self.rates)

    def observed(self) -> Floats:
        """Return the margins of complete responses."""
        responses = self.design.responses
        products = cross_products(responses, responses.category.astype(float))[*self.pairs]
        shares = responses.counts[:, 1:][self.design.spec.thresholds]
        return np.r_[shares, products] / self.design.n_persons

    def baseline(self) -> float:
        """Return M2 less its df for independent items, whose products are uncorrelated."""
        products = cross_products(self.design.responses, standard_scores(self.design.responses))
        return float(np.sum(products[*self.pairs] ** 2 / self.together - 1))

    def residuals(self, observed: Floats) -> Floats:
        """Return the (pair,) residual correlations."""
        spec, pairs = self.design.spec, self.pairs
        return _correlations(spec, pairs, observed) - _correlations(spec, pairs, self.mean)


def goodness_of_fit(design: Design, maximum: Maximum) -> pd.Series:
    """Return the result of `MLFit.goodness_of_fit`."""
    if design.n_factors == 0:
        raise ValueError(
            "This is a logistic regression, and M2 compares the margins of items. For its checks, "
            "sample the model and use pm.sample_posterior_predictive."
        )
    design.spec.require(
        design.spec.features - {Feature.COVARIATES},
        "M2",
        "They give each person other margins. Test the model without them, or with by= instead.",
    )
    groups = [_Margins(*part) for part in by_group(respondents(design))]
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
        group.fit(maximum)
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
        observed, adjusted = [group.observed() for group in groups], 0.0
    else:
        observed, adjusted = _adjusted_statistic(groups, fitted, df)
    both = list(zip(groups, observed, strict=True))
    gaps = np.concatenate([group.standardize(margins - group.mean) for group, margins in both])
    statistic = float(np.sum(_misfit(gaps, fitted) ** 2))
    trust = min(np.abs(1 - together / sizes).mean() / _NEARLY_COMPLETE, 1.0)
    statistic += trust * (adjusted - statistic)

    excess, n = max(statistic - df, 0.0), together.mean()
    lower, upper = (np.sqrt(_noncentrality(statistic, df, p) / (df * n)) for p in (0.95, 0.05))
    baseline = sum(group.baseline() for group in groups)
    residuals = np.concatenate([group.residuals(margins) for group, margins in both])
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
    return pd.Series(values, name="C2" if design.spec.ordinal else "M2", dtype=float)


def _misfit(gaps: Floats, fitted: Floats) -> Floats:
    """Keep the part of (margin, ...) gaps that no change of the parameters explains."""
    return gaps - fitted @ (fitted.T @ gaps)


def _adjusted_statistic(
    groups: list[_Margins], fitted: Floats, df: int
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


def _correlations(spec: ModelSpec, pairs: Ints, margins: Floats) -> Floats:
    """Return the (pair,) correlations that some margins imply."""
    shares, products = np.zeros(spec.possible.shape), margins[spec.thresholds.sum() :]
    shares[:, 1:][spec.thresholds] = margins[: spec.thresholds.sum()]
    shares[np.arange(spec.n_items), spec.possible.argmax(axis=1)] = 1 - shares.sum(axis=1)
    scale = np.arange(shares.shape[1])
    means = shares @ scale
    variances = np.maximum(shares @ scale**2 - means**2, _RIDGE)
    return (products - means[pairs].prod(axis=0)) / np.sqrt(variances[pairs].prod(axis=0))
