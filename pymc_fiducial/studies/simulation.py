"""The public simulator."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.array_types import Ints
from pymc_fiducial.fits.estimates import point_estimates
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.ml.fit_ml import MLFit
from pymc_fiducial.model.design import Design
from pymc_fiducial.studies.true_population import background_columns
from pymc_fiducial.studies.truth import TrueModel


def simulate(
    truth: Any,
    n_persons: int,
    *,
    missing: float = 0.0,
    random_seed: int | np.random.Generator | None = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Simulate the responses of new persons.

    Parameters
    ----------
    truth
        A `TrueModel`; or a fit, whose medians or maximum likelihood estimates count as true.
        An item that was constant stays so, and one with too few responses gets none.
    n_persons
        The number of persons. They have the groups and covariates of the truth's persons, of
        whom some are repeated or skipped if their number differs.
    missing
        The chance that any one response is missing, independently of everything else.
    random_seed
        Makes the result repeatable.
    model
        The fitted model, if it is not from one of this package's builders.

    Returns
    -------
    DataFrame
        Persons by items, ready for the model builders. Responses are coded as the fit's were
        given, before any ``reverse=``; codes that are not numbers come as categoricals.
        Any groups follow in the column ``"group"``, and covariates under their own names.
    """
    truth, rng = as_truth(truth, model), np.random.default_rng(random_seed)
    drawn, whole = truth.draw(n_persons, rng, missing).responses, truth.design.whole
    # An item with DIF has one column for all groups.
    names, column = whole.responses.distinct_sources()
    owner, table = whole.spec.item_groups(-1), np.full((len(names), n_persons), -1)
    kept = ~whole.unbounded if truth.design.part_of else np.ones(whole.n_items, bool)
    table[column[kept][drawn.item], drawn.person] = drawn.category
    for j in np.flatnonzero(~kept).tolist():
        asked = (owner[j] < 0) | (owner[j] == drawn.groups)
        table[column[j], asked & (rng.random(n_persons) >= missing)] = whole.constant[j]
    columns = {
        names[k]: _coded(whole, j, table[k], floats=missing > 0) for j, k in enumerate(column)
    }
    for name, values in background_columns(drawn):
        if name in columns:
            raise ValueError(
                f"The table would have two columns named {name!r}. Rename that item or covariate."
            )
        columns[name] = values
    labels = pd.Index(columns, tupleize_cols=False)
    return pd.DataFrame(dict(enumerate(columns.values()))).set_axis(labels, axis=1)


def _coded(design: Design, item: int, categories: Ints, floats: bool) -> Any:
    """Write an item's category positions in the user's codes; -1 is a missing response."""
    positions = design.responses.scale(design.spec.labels.items[item]).positions
    codes, chosen = pd.Index(list(positions)), pd.Index(positions.values()).get_indexer(categories)
    if not pd.api.types.is_numeric_dtype(codes):
        return pd.Categorical.from_codes(chosen, codes, not design.spec.families[item].nominal)
    values = codes.to_numpy()[chosen]
    return np.where(chosen < 0, np.nan, values) if floats or (chosen < 0).any() else values


def as_truth(source: Any, model: pm.Model | None = None) -> TrueModel:
    """Return the true parameters that `source` stands for."""
    if isinstance(source, TrueModel):
        return source
    if isinstance(source, MLFit):
        return TrueModel.from_estimates(source.design, source.estimates)
    if isinstance(source, xr.DataTree):
        fit = read_fit(source, model)
        if fit.rotation is not None:
            raise ValueError(
                "Pass the fit as it came from sampling: a rotation changes no response."
            )
        draws = item_draws(fit)
        medians = point_estimates(draws, np.median)
        if (np.linalg.eigvalsh(fit.design.spec.population.moments(medians)[1]) <= 0).any():
            medians = point_estimates(draws)
        return TrueModel.from_estimates(fit.design, medians)
    raise TypeError(
        f"`truth` must be a TrueModel, a DataTree from pm.sample or the result of fit_ml, not "
        f"{type(source).__name__}."
    )
