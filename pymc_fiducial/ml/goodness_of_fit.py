"""The limited-information test of overall fit, M2 or C2, and the indices that go with it."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy import linalg, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.factors.reference import cross_products, standard_scores
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, Imputed, respondents
from pymc_fiducial.ml.margins import coefficients, contributions, expected_margins
from pymc_fiducial.ml.maximize import Maximum, central_differences
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import ModelSpec

#: These serve 100 binary items; their covariance then takes 200 MB.
MOST_MARGINS = 5050
#: While pairs lack a smaller share of the persons, the adjustment for missing ones is phased in.
_NEARLY_COMPLETE = 0.1
_SINGULAR, _RIDGE = 1e-7, 1e-12


def goodness_of_fit(design: Design, maximum: Maximum) -> pd.Series:
    """Return the result of `MLFit.goodness_of_fit`."""
    if design.n_factors == 0:
        raise ValueError(
            "This is a logistic regression, and M2 compares the margins of items. For its checks, "
            "sample the model and use pm.sample_posterior_predictive."
        )
    design = respondents(design)
    spec, responses, coordinates = design.spec, design.responses, maximum.coordinates
    together = cross_products(responses, np.ones(len(responses)))
    rates = together / design.n_persons
    complete = (rates == 1).all()
    pairs = np.array(np.nonzero(np.triu(together, 1) >= (1 if complete else FEWEST_IN_PAIR)))
    size = spec.thresholds.sum() + pairs.shape[1]
    if size > MOST_MARGINS:
        raise ValueError(
            f"This test is too long for M2: its items and their pairs have {size:,} margins, and "
            f"the limit is {MOST_MARGINS:,}. Use pf.check_fit on a sampled fit, or fewer items."
        )
    np.fill_diagonal(rates, responses.counts.sum(axis=1) / design.n_persons)

    parameters = coordinates.independent(maximum.point)
    model = expected_margins(design, parameters, pairs, rates)
    moves = central_differences(lambda x: coefficients(coordinates.independent(x)), maximum.point).T
    _, strengths, directions = np.linalg.svd(model.jacobian @ moves, full_matrices=False)
    moves = moves @ directions[strengths > _SINGULAR].T
    df = size - moves.shape[1]
    if df < 1 or not pairs.size:
        raise ValueError(
            f"The test needs more margins than parameters, but the items have {size} margins and "
            f"the model has {len(maximum.point)} parameters. It takes more items"
            + ("" if complete else f", more pairs of them with {FEWEST_IN_PAIR} respondents")
            + " or a simpler model; pf.check_fit has no such limit."
        )
    root = linalg.cholesky(model.covariance + _RIDGE * np.eye(size), lower=True)
    fitted = np.linalg.qr(linalg.solve_triangular(root, model.jacobian @ moves, lower=True))[0]

    def misfit(margins: Floats) -> Floats:
        """Standardize (..., margin) values, and keep what no change of the parameters explains."""
        gaps = linalg.solve_triangular(root, (margins - model.mean).T, lower=True).T
        return gaps - gaps @ fitted @ fitted.T

    if complete:
        products = cross_products(responses, responses.category.astype(float))[*pairs]
        observed = np.r_[responses.counts[:, 1:][spec.thresholds], products] / design.n_persons
        adjusted = trust = 0.0
    else:
        imputed = Imputed.draw(design, parameters, np.random.default_rng(0))
        batches = (contributions(some, pairs, rates) for some in imputed.batches(spec.n_items))
        observed, adjusted = _adjusted_statistic(batches, misfit, df)
        trust = min(np.abs(1 - rates[*pairs]).mean() / _NEARLY_COMPLETE, 1.0)
    statistic = design.n_persons * float(np.sum(misfit(observed) ** 2))
    statistic += trust * (adjusted - statistic)

    excess, n = max(statistic - df, 0.0), together[*pairs].mean()
    lower, upper = (np.sqrt(_noncentrality(statistic, df, p) / (df * n)) for p in (0.95, 0.05))
    # The standardized products of independent items are uncorrelated, so their M2 is a plain sum.
    products = cross_products(responses, standard_scores(responses))[*pairs]
    baseline = np.sum(products**2 / together[*pairs] - 1)
    residuals = _correlations(spec, pairs, observed) - _correlations(spec, pairs, model.mean)
    values = {
        "statistic": statistic,
        "df": df,
        "p_value": special.chdtrc(df, statistic),
        "rmsea": np.sqrt(excess / (df * (n - 1))),
        "rmsea_lower": lower,
        "rmsea_upper": upper,
        "cfi": 1 - excess / max(baseline, excess) if excess else 1.0,
        "srmsr": np.sqrt(np.mean(residuals**2)),
    }
    return pd.Series(values, name="C2" if spec.ordinal else "M2", dtype=float)


def _adjusted_statistic(
    batches: Iterable[Floats], misfit: Callable[[Floats], Floats], df: int
) -> tuple[Floats, float]:
    """Return the mean of (person, margin) values, and a statistic with a chi-square's two moments.

    Their covariance depends on the unknown rule by which responses went missing. But products of
    different persons' misfits have a mean of zero under any rule, and show their own variance.
    """
    count, total, squares, fourth = 0, np.zeros(1), np.zeros((1, 1)), 0.0
    for values in batches:
        gaps = misfit(values)
        count, total = count + len(values), total + values.sum(axis=0)
        squares = squares + gaps.T @ gaps
        fourth += float(np.sum(np.sum(gaps**2, axis=1) ** 2))
    mean = total / count
    between = count**2 * np.sum(misfit(mean) ** 2) - np.trace(squares)
    return mean, max(df + between * np.sqrt(df / (np.vdot(squares, squares) - fourth)), 0.0)


def _noncentrality(statistic: float, df: int, level: float) -> float:
    """Return the noncentrality at which the statistic is this quantile, or zero if none is."""
    return special.chndtrinc(statistic, df, level) if special.chdtr(df, statistic) > level else 0.0


def _correlations(spec: ModelSpec, pairs: Ints, margins: Floats) -> Floats:
    """Return the (pair,) correlations that some margins imply."""
    shares, products = np.zeros(spec.possible.shape), margins[spec.thresholds.sum() :]
    shares[:, 1:][spec.thresholds] = margins[: -len(products)]
    shares[np.arange(spec.n_items), spec.possible.argmax(axis=1)] = 1 - shares.sum(axis=1)
    scale = np.arange(shares.shape[1])
    means = shares @ scale
    variances = np.maximum(shares @ scale**2 - means**2, _RIDGE)
    return (products - means[pairs].prod(axis=0)) / np.sqrt(variances[pairs].prod(axis=0))
