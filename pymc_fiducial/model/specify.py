"""Making a specification from a loading pattern, a bank's values and the items' families."""

from collections.abc import Sequence

import numpy as np

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.model.families import CumulativeLogit, ItemFamily, traits
from pymc_fiducial.model.parameter_map import ParameterMap
from pymc_fiducial.model.parameters import Bounds, Rows
from pymc_fiducial.model.population import Population
from pymc_fiducial.model.spec import Labels, ModelSpec, thresholds_between


def specify(
    labels: Labels,
    possible: Bools,
    free: Bools,
    *,
    fixed: Floats | None = None,
    fixed_intercepts: Floats | None = None,
    fixed_guesses: Floats | float = np.nan,
    fixed_category_slopes: Floats | float = np.nan,
    common_slope: Bools | bool = False,
    common_guess: bool = False,
    reference: int = 0,
    lkj_eta: float | None = None,
    bounds: Bounds | None = None,
    family: ItemFamily | Sequence[ItemFamily] = CumulativeLogit(),  # noqa: B008
) -> ModelSpec:
    """Specify items with free intercepts and the (item, factor) `free` slopes, or a regression.

    The other slopes are `fixed`, by default at zero. Factors correlate if `lkj_eta` is given.
    `fixed_intercepts` is NaN where an intercept is free; any others make an item bank, which sets
    the scale in place of the `reference` group. So are the (item,) logits `fixed_guesses`, and the
    (item, threshold, factor) `fixed_category_slopes`. `family` and `common_slope` may go by item.
    """
    families = (family,) * len(free) if isinstance(family, ItemFamily) else tuple(family)
    thresholds = thresholds_between(possible)
    known = np.full(thresholds.shape, np.nan) if fixed_intercepts is None else fixed_intercepts
    guessed, nominal = (traits(families, trait)[:, None] for trait in ("guessed", "nominal"))
    guessed = guessed[:, : int(guessed.any())]
    by_category = (thresholds & nominal)[:, : thresholds.shape[1] * nominal.any(), None]
    guesses = np.reshape(fixed_guesses, (-1, 1))
    values = Rows(
        np.where(thresholds, np.nan_to_num(known), np.nan),
        np.zeros(free.shape) if fixed is None else fixed,
        np.where(guessed, np.nan_to_num(guesses), np.nan),
        np.where(by_category, np.nan_to_num(fixed_category_slopes) + 0 * free[:, None], np.nan),
    )
    marks = Rows(
        thresholds & np.isnan(known) & (not labels.predictors),
        free,
        guessed & np.isnan(guesses),
        by_category & free[:, None],
    )
    ties = False, np.reshape(common_slope, (-1, 1)), common_guess, False
    tied = Rows._make(x & tie for x, tie in zip(marks, ties, strict=True))
    rows = ParameterMap.from_patterns(values, marks, tied)
    rows = rows.with_shared_steps(traits(families, "shares_steps"))
    banked, n_factors = not np.isnan(known).all(), free.shape[1]
    population = Population(
        n_factors,
        correlated=lkj_eta is not None and not banked,
        lkj_eta=None if banked else lkj_eta,
        n_groups=max(len(labels.groups), 1),
        reference=None if banked else reference,
        # Factors that can rotate have no axes on which to be uncorrelated in every group.
        full_covariance=n_factors > 1 and (lkj_eta is not None or bool(rows.loads.all())),
        n_covariates=len(labels.covariates),
    )
    return ModelSpec(families, possible, rows, population, labels, bounds or Bounds())
