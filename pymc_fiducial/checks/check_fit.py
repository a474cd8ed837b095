"""Predictive checks of the test, its items and their pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Floats
from pymc_fiducial.checks import predictive
from pymc_fiducial.checks.predictive import Replicates
from pymc_fiducial.checks.report import FitCheck
from pymc_fiducial.checks.statistics import FitStatistics
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, read_item_fit, refuse_populations
from pymc_fiducial.marginal.imputation import Imputed, respondents
from pymc_fiducial.ml.maximize import MAX_PARAMETERS, maximize
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.spec import specify

#: The most pairs times replicates, which keeps their correlations within about a gigabyte.
MOST_PAIR_VALUES = 50_000_000
#: The share of the false alarms for each check but that of the correlations, which gets the rest.
_SHARE = 0.16
_MOST_DRAWS = 1000


def check_fit(
    idata: xr.DataTree,
    *,
    replicates: int = 500,
    prob: float = 0.95,
    pairs: bool = True,
    random_seed: int | np.random.Generator | None = 0,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> FitCheck:
    """Compare the responses with replicates simulated from the fit.

    The checks cover the distribution of sum scores, the correlations as a whole, each item against
    its rest score, and each pair of items. Which items a person was given may depend on their
    earlier responses, as in an adaptive test.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    replicates : int
        The number of simulated data sets.
    prob : float
        The probability of the predictive intervals. If the model is true, the chance that anything
        at all is flagged is at most about ``1 - prob``.
    pairs : bool
        Whether to check correlations, whose number grows with the square of the test's length.
    random_seed : int or Generator, optional
        Fixed by default, so that a fit always gets the same verdict.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.
    progressbar : bool
        Whether long work shows a bar.

    Returns
    -------
    FitCheck
    """
    check_prob(prob)
    # With fewer, no adjusted p-value could be small enough to raise a flag.
    check_at_least("replicates", replicates, round(5 / (1 - prob)))
    rng = np.random.default_rng(random_seed)
    fit = read_item_fit(idata, model)
    refuse_populations(fit.design.spec, "This function")
    return run_checks(fit, replicates, prob, pairs, rng, progressbar)


def run_checks(
    fit: Fit, replicates: int, prob: float, pairs: bool, rng: np.random.Generator, progressbar: bool
) -> FitCheck:
    """Return the result of `check_fit` for a fit that has been read."""
    design, draws = respondents(fit.design), item_draws(fit, _MOST_DRAWS)
    # Unlike their median, the mean of correlation matrices is always one itself.
    estimates = draws.apply(lambda values: np.median(values, axis=0))
    estimates = estimates._replace(correlation=draws.correlation.mean(axis=0))
    observed = Imputed.draw(design, estimates, rng)
    measures = FitStatistics(observed, pairs, rng)
    if len(measures.pair_sizes) * replicates > MOST_PAIR_VALUES:
        raise ValueError(
            f"{len(measures.pair_sizes):,} item pairs in {replicates:,} replicates are more than "
            f"the {MOST_PAIR_VALUES:,} values allowed. Pass pairs=False or fewer replicates."
        )
    simulated = Replicates.simulate(observed, measures, replicates, rng, progressbar)
    sums = predictive.compare_sum_scores(simulated, measures.score_counts)
    items = predictive.compare_items(simulated, measures.group_sums, measures.group_sizes)
    if measures.pairs.size and (freed := _with_own_slopes(design, rng)):
        own = FitStatistics(freed, pairs, rng)
        simulated = Replicates.simulate(freed, own, replicates, rng, progressbar)
    products, z = predictive.compare_pairs(simulated, measures.pairs)
    correlations, spread = measures.correlations(design.responses)
    residuals = products / (measures.pair_sizes * spread[measures.pairs].prod(axis=0)).astype("f")

    gap = np.abs(np.cumsum(sums.residuals[0])).max() / design.n_persons
    overall = {"sum scores": (gap, sums.discrepancies)}
    if measures.pairs.size:
        eigenvalues = predictive.largest_eigenvalues(z, measures.pairs)
        overall["correlations"] = (float(np.sqrt(np.mean(residuals[0] ** 2))), eigenvalues)
    share = max(_SHARE, 1 / (replicates * (1 - prob))) if measures.pairs.size else 0.5

    def verdicts(name: str, discrepancies: Floats) -> dict[str, Any]:
        alone, in_family = predictive.p_values(discrepancies)
        adjusted = np.minimum(in_family / (1 - 3 * share if name == "correlations" else share), 1.0)
        return {"p_value": alone, "p_adjusted": adjusted, "flagged": adjusted <= 1 - prob}

    def predicted(values: Floats, gaps: Floats) -> dict[str, Floats]:
        expected = values - gaps[0]
        lower, upper = expected + np.quantile(gaps[1:], interval_levels(prob), axis=0)
        return {"observed": values, "expected": expected, "lower": lower, "upper": upper}

    def counted(counts: Floats, gaps: Floats, most: Floats | int) -> pd.DataFrame:
        table = pd.DataFrame({k: x.clip(0, most) for k, x in predicted(counts, gaps).items()})
        # No count lies between an end of its range and a limit that rounds to that end.
        lower, upper = table["lower"], table["upper"]
        return table.assign(
            lower=lower.mask(lower < 0.5, 0.0), upper=upper.mask(upper > most - 0.5, most)
        )

    names = pd.Index(design.spec.labels.items, name="item")
    item, group = np.nonzero(measures.group_sizes)
    sizes, top = measures.group_sizes[item, group], len(design.spec.labels.categories) - 1
    gaps = items.residuals[:, item, group]
    rest_scores = counted(measures.group_sums[item, group], gaps, top * sizes).div(sizes, axis=0)
    rest_scores.index = pd.MultiIndex.from_arrays([names[item], group + 1], names=["item", "group"])
    # Imputed persons are shared among groups; the rounded sizes still add up.
    rest_scores.insert(0, "n", np.diff(np.rint(np.cumsum(sizes)), prepend=0).astype(int))
    sum_scores = counted(measures.score_counts, sums.residuals, design.n_persons)
    answers = design.responses.counts.sum(axis=1)
    return FitCheck(
        test=pd.concat(
            pd.DataFrame({"misfit": size} | verdicts(name, discrepancies), index=[name])
            for name, (size, discrepancies) in overall.items()
        ),
        items=pd.DataFrame(
            {"n": answers, "misfit": np.sqrt(np.bincount(item, gaps[0] ** 2 / sizes) / answers)}
            | verdicts("items", items.discrepancies),
            index=names,
        ),
        pairs=pd.DataFrame(
            {"n": measures.pair_sizes}
            | predicted(correlations, residuals)
            | {"residual": residuals[0].astype(float), "z": z[0].astype(float)}
            | verdicts("pairs", np.abs(z)),
            index=pd.MultiIndex.from_arrays(
                [names[j] for j in measures.pairs], names=["item", "other"]
            ),
        ),
        sum_scores=sum_scores.rename_axis("score"),
        rest_scores=rest_scores,
        kind=fit.kind,
        replicates=replicates,
        prob=prob,
    )


def _with_own_slopes(design: Design, rng: np.random.Generator) -> Imputed | None:
    """Refit one factor with a slope for each item, unless it has them or cannot.

    Unequal slopes are the items' fault, but they disturb a Rasch model's correlations too.
    """
    spec = design.spec
    rows = specify(spec.labels, spec.possible, np.ones_like(spec.map.free)).map
    constrained = spec.n_factors == 1 and not spec.map.own_slopes.all()
    if not constrained or spec.n_items < 3 or rows.size > MAX_PARAMETERS:
        return None
    design = replace(design, spec=replace(spec, map=rows, bounds=Bounds()))
    maximum = maximize(design)
    return Imputed.draw(design, maximum.coordinates.parameters(maximum.point), rng)
