"""Predictive checks of the test, its items and their pairs."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Floats
from pymc_fiducial.checks import predictive
from pymc_fiducial.checks.report import FitCheck
from pymc_fiducial.checks.statistics import Ruler, Statistics
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, read_item_fit, typical_loadings
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.progress import track

#: The most pairs times replicates, which keeps their correlations within about a gigabyte.
MOST_PAIR_VALUES = 50_000_000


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

    Each replicate has its own draw of the item parameters, new persons, and the same missing
    responses as the data. The checks cover the distribution of sum scores, the correlations as a
    whole, each item against its rest score, each pair of items, and whether missing responses
    are unrelated to ability, as the replicates assume.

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
    design, draws = fit.design, item_draws(fit, replicates)
    spec = design.spec
    loadings = typical_loadings(draws)
    root = spec.population.root(draws.apply(lambda values: np.median(values, axis=0)))
    ruler = Ruler(design, loadings @ root, pairs)
    if len(ruler.pair_sizes) * replicates > MOST_PAIR_VALUES:
        raise ValueError(
            f"{len(ruler.pair_sizes):,} item pairs in {replicates:,} replicates are more than the "
            f"{MOST_PAIR_VALUES:,} values allowed. Pass pairs=False or fewer replicates."
        )
    statistics = _measure_all(design, draws, ruler, replicates, rng, progressbar)
    sums = predictive.compare_sum_scores(spec, statistics)
    items = predictive.compare_items(spec, statistics, ruler.group_sizes)
    couples = predictive.compare_pairs(spec, statistics, ruler.pairs, loadings)

    overall = {"sum scores": (predictive.largest_gap(sums.values), sums.discrepancies)}
    residuals = couples.values[0] - couples.values[1:].mean(axis=0, dtype=float)
    if len(residuals):
        spread = np.mean(couples.discrepancies**2, axis=1, keepdims=True)
        overall["correlations"] = (np.sqrt(np.mean(residuals**2)), spread)
    if ruler.incomplete:
        gaps, spread = predictive.compare_selection(statistics)
        overall["missingness"] = (np.abs(gaps[0] - gaps[1:].mean(axis=0)).max(), spread)
    n_families = len(overall) + 1 + bool(len(residuals))

    def verdicts(discrepancies: Floats) -> dict[str, Any]:
        alone, in_family = predictive.p_values(discrepancies)
        adjusted = np.minimum(n_families * in_family, 1.0)
        return {"p_value": alone, "p_adjusted": adjusted, "flagged": adjusted <= 1 - prob}

    def against_replicates(values: Floats) -> dict[str, Floats]:
        lower, upper = np.quantile(values[1:], interval_levels(prob), axis=0).astype(float)
        expected = values[1:].mean(axis=0, dtype=float)
        return {
            "observed": values[0].astype(float),
            "expected": expected,
            "lower": lower,
            "upper": upper,
        }

    names = pd.Index(spec.labels.items, name="item")
    item, group = np.nonzero(ruler.group_sizes)
    rest_scores = pd.DataFrame(
        {"n": ruler.group_sizes[item, group]} | against_replicates(items.values[:, item, group]),
        index=pd.MultiIndex.from_arrays([names[item], group + 1], names=["item", "group"]),
    )
    squares = rest_scores["n"] * (rest_scores["observed"] - rest_scores["expected"]) ** 2
    respondents = design.responses.counts.sum(axis=1)
    return FitCheck(
        test=pd.concat(
            pd.DataFrame({"misfit": size} | verdicts(discrepancies), index=[name])
            for name, (size, discrepancies) in overall.items()
        ),
        items=pd.DataFrame(
            {"n": respondents, "misfit": np.sqrt(np.bincount(item, squares) / respondents)}
            | verdicts(items.discrepancies),
            index=names,
        ),
        pairs=pd.DataFrame(
            {"n": ruler.pair_sizes}
            | against_replicates(couples.values)
            | {"residual": residuals, "z": np.sign(residuals) * couples.discrepancies[0]}
            | verdicts(couples.discrepancies),
            index=pd.MultiIndex.from_arrays(
                [names[j] for j in ruler.pairs], names=["item", "other"]
            ),
        ),
        sum_scores=pd.DataFrame(against_replicates(sums.values)).rename_axis("score"),
        rest_scores=rest_scores,
        kind=fit.kind,
        replicates=replicates,
        prob=prob,
    )


def _measure_all(
    design: Design,
    draws: Parameters,
    ruler: Ruler,
    replicates: int,
    rng: np.random.Generator,
    progressbar: bool,
) -> Statistics:
    """Stack the statistics of the observed responses and of their replicates."""
    steps = track(draws.each(replicates), "Replicating", total=replicates, show=progressbar)
    measured = [ruler.measure(design.responses.category)]
    measured += [ruler.measure(simulate_responses(design, draw, rng)) for draw in steps]
    return Statistics(*map(np.stack, zip(*measured, strict=True)))
