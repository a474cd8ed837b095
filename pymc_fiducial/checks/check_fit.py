"""Predictive checks of the test, its items and their pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.checks import predictive
from pymc_fiducial.checks.predictive import Replicates
from pymc_fiducial.checks.report import FitCheck
from pymc_fiducial.checks.statistics import FitStatistics
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.estimates import point_estimates
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, read_item_fit
from pymc_fiducial.marginal.imputation import Imputed, respondents
from pymc_fiducial.ml.maximize import MAX_PARAMETERS, maximize
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import PartialCredit
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.specify import specify

#: The most pairs times replicates, which keeps their correlations within about a gigabyte.
MOST_PAIR_VALUES = 50_000_000
#: The share of the false alarms for the correlations. The other checks divide the rest equally.
_CORRELATIONS_SHARE = 0.52
_FEWEST_IN_GROUP = 10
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
    its rest score, each pair of items, and each item in each group. Which items a person was given
    may depend on their earlier responses, as in an adaptive test.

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
    return run_checks(read_item_fit(idata, model), replicates, prob, pairs, rng, progressbar)


def run_checks(
    fit: Fit, replicates: int, prob: float, pairs: bool, rng: np.random.Generator, progressbar: bool
) -> FitCheck:
    """Return the result of `check_fit` for a fit that has been read."""
    asked = fit.design.responses.counts.any(axis=1)  # a bank's item may have no responses
    design = respondents(fit.design.select(asked))
    observed = Imputed.draw(
        design, point_estimates(item_draws(fit, _MOST_DRAWS).select(asked)), rng
    )
    measures = FitStatistics(observed, pairs, rng)
    if len(measures.pair_sizes) * replicates > MOST_PAIR_VALUES:
        raise ValueError(
            f"{len(measures.pair_sizes):,} item pairs in {replicates:,} replicates are more than "
            f"the {MOST_PAIR_VALUES:,} values allowed. Pass pairs=False or fewer replicates."
        )
    simulated = Replicates.simulate(observed, measures, replicates, rng, progressbar)
    sums, items = predictive.compare_sum_scores(simulated), predictive.compare_items(simulated)
    # In an item's only group, its mean is that of all its respondents.
    enough = measures.group_sizes >= _FEWEST_IN_GROUP
    cells = np.array(np.nonzero(enough & ((measures.group_sizes > 0).sum(axis=1) > 1)[:, None]))
    groups = predictive.compare_groups(simulated, cells)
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
    n_others = 2 + bool(measures.pairs.size) + bool(cells.size)
    share = (1 - _CORRELATIONS_SHARE * bool(measures.pairs.size)) / n_others
    share = max(share, 1 / (replicates * (1 - prob)))

    def verdicts(name: str, discrepancies: Floats) -> dict[str, Any]:
        alone, in_family = predictive.p_values(discrepancies)
        own = 1 - n_others * share if name == "correlations" else share
        adjusted = np.minimum(in_family / own, 1.0)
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

    def means(at: Ints, sums: Floats, sizes: Floats, gaps: Floats, labels: Any) -> pd.DataFrame:
        sums, sizes, tops = sums[*at], sizes[*at], measures.scores.values.max(axis=1)[at[0]]
        table = counted(sums, gaps, tops * sizes).div(sizes, axis=0)
        # Imputed persons are shared among bands; the rounded sizes still add up.
        table.insert(0, "n", np.diff(np.rint(np.cumsum(sizes)), prepend=0).astype(int))
        return table.set_index([names[at[0]], pd.Index(labels, name="group")[at[1]]])

    names = pd.Index(design.spec.labels.items, name="item")
    bands = np.array(np.nonzero(measures.band_sizes))
    gaps, numbers = items.residuals[:, *bands], 1 + np.arange(measures.band_sizes.shape[1])
    squares = np.bincount(bands[0], gaps[0] ** 2 / measures.band_sizes[*bands])
    by_group = measures.group_sums, measures.group_sizes, groups.residuals
    sum_scores = counted(measures.score_counts.sum(axis=0), sums.residuals, design.n_persons)
    answers = design.responses.counts.sum(axis=1)
    return FitCheck(
        test=pd.concat(
            pd.DataFrame({"misfit": size} | verdicts(name, discrepancies), index=[name])
            for name, (size, discrepancies) in overall.items()
        ),
        items=pd.DataFrame(
            {"n": answers, "misfit": np.sqrt(squares / answers)}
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
        groups=means(cells, *by_group, design.spec.labels.groups).assign(
            z=groups.discrepancies[0].astype(float), **verdicts("groups", abs(groups.discrepancies))
        ),
        sum_scores=sum_scores.rename_axis("score"),
        rest_scores=means(bands, measures.band_sums, measures.band_sizes, gaps, numbers),
        kind=fit.kind,
        replicates=replicates,
        prob=prob,
    )


def _with_own_slopes(design: Design, rng: np.random.Generator) -> Imputed | None:
    """Refit one factor with a slope for each item, unless it has them or cannot.

    Unequal slopes are the items' fault, but they disturb a Rasch model's correlations too.
    """
    spec = design.spec
    constrained = spec.n_factors == 1 and not spec.map.own_slopes.all()
    if not constrained or spec.n_items < 3 or (spec.given | spec.items_with("guessed")).any():
        return None
    families = tuple(PartialCredit() if x.shares_steps else x for x in spec.families)
    rows = specify(spec.labels, spec.possible, np.ones_like(spec.map.free), family=families).map
    if rows.size > MAX_PARAMETERS:
        return None
    spec = replace(spec, families=families, map=rows, bounds=Bounds())
    design = replace(design, spec=spec).with_chosen_categories()
    maximum = maximize(design)
    return Imputed.draw(design, maximum.coordinates.parameters(maximum.point), rng)
