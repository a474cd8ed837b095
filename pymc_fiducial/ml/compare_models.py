"""Comparing fits of the same responses by how well they predict new persons."""

from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special

from pymc_fiducial.arguments import check_at_least
from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.estimates import point_estimates
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.messages import listing
from pymc_fiducial.ml.log_likelihood import by_pattern
from pymc_fiducial.ml.maximize import check_feasible, maximize
from pymc_fiducial.ml.same_responses import match_responses
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.rescaling import unlinked

_FEWEST_DRAWS = 25
_EFFORT = 2e7  # steps toward the maximum, times the squared number of parameters
#: Importance weights do no harm unless one is this many times their mean.
_HEAVY = 4.0
_WORST_SHAPE = 0.7  # of the Pareto law that fits the largest weights


def compare_models(
    fits: Mapping[Hashable, xr.DataTree],
    *,
    models: Mapping[Hashable, pm.Model] | None = None,
    draws: int = 2000,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Rank fits of the same responses by how well each predicts a person whom it has not seen.

    Persons and items are matched by label. An item that any fit cannot bound is left out of all.

    Parameters
    ----------
    fits : mapping
        Fiducial or Bayesian fits by name, such as ``{"Rasch": first, "2PL": second}``.
    models : mapping, optional
        By the same names, the models of any fits that no builder made.
    draws : int
        The most draws to use of each fit. Time grows with it.
    progressbar : bool
        Whether long work shows a bar.

    Returns
    -------
    DataFrame
        A row a fit, best first. ``elpd`` is the sum of the persons' log predictive probabilities
        when each is left out, as in `az.loo`. ``elpd_diff`` is its difference from the best, with
        the standard error ``dse``. ``log_likelihood`` is the maximum, from which follow ``aic`` and
        ``bic`` with ``n_parameters``. ``note`` says where a figure is less than exact.
    """
    check_at_least("draws", draws, _FEWEST_DRAWS)
    read = _read_fits(fits, {} if models is None else models)
    first, base = next((name, fit.design.whole.responses) for name, fit in read.items())
    matches = {
        name: match_responses(fit.design.whole.responses, base, (name, first))
        for name, fit in read.items()
    }
    wholes = [fit.design.whole for fit in read.values()]
    unbounded = [whole.unbounded[whole.responses.item] for whole in wholes]
    lost = np.concatenate(
        [cells[x] for (_, cells), x in zip(matches.values(), unbounded, strict=True)]
    )
    rows, pointwise = {}, np.zeros((len(read), len(base.persons)))
    for (name, fit), dropped, elpd in zip(read.items(), unbounded, pointwise, strict=True):
        persons, cells = matches[name]
        kept = ~np.isin(cells[~dropped], lost)
        design, own = _with_cells(fit.design, kept), item_draws(fit, draws)
        doubtful = 0
        for some, columns, logs in by_pattern(design, own, progressbar):
            values, unsure = _leave_out(logs)
            elpd[persons[some]] = values[columns]
            doubtful += int(unsure[columns].sum())
        rows[name] = _criteria(design, own, fit.max_slope or 20.0)
        notes = {
            f"elpd may be too high: influential persons ({doubtful:,})": doubtful,
            "log_likelihood is below its maximum": not rows[name].pop("maximized"),
            "without the items that another fit cannot bound": not kept.all(),
        }
        rows[name]["note"] = "; ".join(text for text, applies in notes.items() if applies)
    pointwise = pointwise[:, (pointwise != 0).any(axis=0)]
    gaps = pointwise - pointwise[pointwise.sum(axis=1).argmax()]
    errors = np.sqrt(gaps.shape[1] * gaps.var(axis=1))
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), tupleize_cols=False))
    predictive = {"elpd": pointwise.sum(axis=1), "elpd_diff": gaps.sum(axis=1), "dse": errors}
    table = pd.DataFrame(predictive, table.index).join(table)
    return table.sort_values("elpd", ascending=False, kind="stable")


def _read_fits(fits: Any, models: Any) -> dict[Hashable, Fit]:
    if isinstance(fits, xr.DataTree) or not isinstance(fits, Mapping):
        raise TypeError("Pass the fits by name, as in {'Rasch': first, '2PL': second}.")
    if not isinstance(models, Mapping):
        raise TypeError("Pass the models by the names of their fits, as in models={'own': model}.")
    if not fits:
        raise ValueError("There are no fits to compare.")
    if unknown := [name for name in models if name not in fits]:
        raise ValueError(f"models= names {listing(unknown)}, but the fits are {listing(fits)}.")
    read = {}
    for name, idata in fits.items():
        try:
            read[name] = fit = read_fit(idata, models.get(name))
        except (TypeError, ValueError) as error:
            advice = str(error).replace("as model=", f"in models={{{name!r}: model}}")
            raise type(error)(f"The fit {name!r} cannot be compared. {advice}") from error
        if np.prod(fit.shape) < _FEWEST_DRAWS:
            raise ValueError(f"The fit {name!r} has fewer than {_FEWEST_DRAWS} draws. Take more.")
    return read


def _with_cells(design: Design, kept: Bools) -> Design:
    return design if kept.all() else Design(design.responses.with_cells(kept), design.spec)


def _leave_out(logs: Floats) -> tuple[Floats, Bools]:
    """Return each column's log predictive probability, and whether few draws decide it."""
    logs = np.ascontiguousarray(logs.T)
    weights, shapes = special.log_softmax(-logs, axis=1), np.zeros(len(logs))
    heavy = weights.max(axis=1) > np.log(_HEAVY / logs.shape[1])
    # Pareto smoothing needs a tail whose weights differ.
    if (varied := np.sum(logs == logs.min(axis=1, keepdims=True), axis=1) < 5).any():
        weights[varied], shapes[varied] = array_stats.psislw(logs[varied])
    return special.logsumexp(weights + logs, axis=1), heavy & (shapes > _WORST_SHAPE)


def _criteria(design: Design, draws: Parameters, max_slope: float) -> dict[str, Any]:
    """Return the greatest log likelihood that can be found, and the criteria that follow."""
    medians = point_estimates(draws).apply(itemgetter(None))
    value = sum(logs[0, columns].sum() for _, columns, logs in by_pattern(design, medians))
    design = unlinked(design).with_chosen_categories().estimable if design.n_factors else design
    spec, n_persons = design.spec, np.count_nonzero(design.responses.answered)
    try:
        check_feasible(spec)
    except ValueError:
        maximized = False
    else:
        maximum = maximize(design, max_slope, int(np.clip(_EFFORT / spec.size**2, 12, 500)))
        value, maximized = max(value, maximum.derivatives.value), maximum.converged
    size = spec.size - sum(len(x) * (len(x) - 1) // 2 for x in symmetric_groups(spec))
    # The likelihood is conditional on any random effects of the items, so no count suits it.
    deviance = np.nan if spec.map.random.any() else -2 * value
    return {
        "log_likelihood": value,
        "n_parameters": size,
        "aic": deviance + 2 * size,
        "bic": deviance + np.log(n_persons) * size,
        "maximized": maximized,
    }
