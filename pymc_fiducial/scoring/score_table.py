"""Tables that convert sum scores to scale scores."""

from collections import defaultdict
from collections.abc import Hashable
from numbers import Real

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import sparse

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.labels import as_list
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import read_item_fit
from pymc_fiducial.marginal.importance import proposal_points
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.marginal.quadrature import ability_grid
from pymc_fiducial.marginal.quantiles import WIDEST_SPACING
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import sum_probabilities
from pymc_fiducial.progress import track
from pymc_fiducial.scoring.forms import (
    Form,
    Items,
    check_keys,
    given_to_all,
    group_position,
    read_form,
)
from pymc_fiducial.scoring.mixtures import mixtures
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import grid_summaries
from pymc_fiducial.scoring.score import COLUMNS, DRAWS, labelled

_POINTS = 2**17  # over all draws, with several factors
_FEWEST_POINTS = 1024  # for one draw
_WIDER = 1.5  # than the population, so that some points reach the extreme scores
_AXIS = np.linspace(-8.0, 8.0, 321)  # standard deviations of the population


def score_table(
    idata: xr.DataTree,
    items: Items = None,
    mean: float = 0,
    sd: float = 1,
    *,
    group: Hashable | None = None,
    prob: float = 0.95,
    draws: int = DRAWS,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Convert each sum score on a form to a scale score, with an interval.

    A row describes the abilities of the persons with that score, as `score` does for a pattern of
    responses, and includes the error of the calibration.

    Parameters
    ----------
    idata, prob, draws, model, progressbar
        As in `score`.
    items : list, optional
        The form's items, by default all. Their codes are summed, after any ``reverse=``. Codes
        that are not consecutive whole numbers count as 0, 1, 2 and so on.
    mean, sd : float
        The scale score is ``mean + sd * ability``.
    group : optional
        The group that the table is for. By default one table serves all the persons together.

    Returns
    -------
    DataFrame
        A row for each sum score, and the columns of `score`.
    """
    check_prob(prob)
    check_at_least("draws", draws, 1)
    if not all(isinstance(x, Real) and np.isfinite(float(x)) for x in (mean, sd)) or sd <= 0:
        raise ValueError(
            f"`mean` must be a number and `sd` a positive one, as in mean=50, sd=10; got {mean!r} "
            f"and {sd!r}."
        )
    fit = read_item_fit(idata, model)
    scores, values = fit_score_table(fit, items, group, prob, draws, progressbar)
    values = mean * np.array([1, 0, 1, 1]) + sd * values
    return labelled(values.mT, scores, COLUMNS, fit.design.spec)


def fit_score_table(
    fit: Fit,
    items: Items,
    group: Hashable | None,
    prob: float,
    most: int = DRAWS,
    progressbar: bool = False,
) -> tuple[pd.Index, Floats]:
    """Return the sum scores and their (score, factor, column) abilities, for a fit as read."""
    design, spec = fit.design, fit.design.spec
    groups = range(spec.population.n_groups) if group is None else [group_position(spec, group)]
    items = None if items is None else as_list(items)
    takers: dict[Form, list[int]] = defaultdict(list)
    for g in groups:
        takers[read_form(design, items, g)].append(g)
    check_keys(fit, takers)
    lowest, highest = min(x.lowest for x in takers), max(x.highest for x in takers)
    draws, member = pooled_draws(fit, most), design.responses.groups
    # A sum score comes without covariates, so what they explain joins each group's variance.
    laws = mixtures(design, draws, np.arange(len(member)), member, spec.population.n_groups)
    sizes = np.bincount(member)
    parts = [
        (x.offset - lowest, spec.select(list(x.items)), list(x.items), own)
        for x, own in takers.items()
    ]
    if spec.n_factors == 1:
        used = np.isin(np.arange(spec.n_items), np.concatenate([x.items for x in takers]))
        axes = _grid(design.select(used), draws.select(used), laws, list(groups))
        nodes = np.broadcast_to(axes, (len(draws.slopes), *axes.shape))
        volumes: Floats = np.ones(nodes.shape[:2])
    else:
        nodes, volumes, axes = _points(design, draws, np.isin(member, groups))

    masses: Floats = np.zeros((highest - lowest + 1, *axes.T.shape))
    for k, draw in enumerate(track(list(draws.each()), "Tabulating", show=progressbar)):
        joint = np.zeros((len(masses), nodes.shape[1]))
        for start, form, chosen, own in parts:
            prior = sizes[own] @ _densities(nodes[k], laws[0][k, own], laws[1][k, own]) * volumes[k]
            sums = sum_probabilities(form, draw.select(chosen), nodes[k])[max(-start, 0) :]
            joint[max(start, 0) :][: len(sums)] += sums * prior
        joint /= np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        masses += joint[:, None] if spec.n_factors == 1 else _binned(joint, nodes[k], axes)

    # A sum that needs a category which nobody chose is read as the next lower, or the lowest.
    reached = np.flatnonzero(masses[:, 0].sum(axis=1) > 0)
    masses = masses[
        reached[np.maximum(np.searchsorted(reached, range(len(masses)), "right") - 1, 0)]
    ]
    masses = masses / masses.sum(axis=2, keepdims=True) + 1e-12
    levels = np.array(interval_levels(prob))
    values = [grid_summaries(axis, masses[:, d], levels) for d, axis in enumerate(axes.T)]
    return pd.RangeIndex(lowest, highest + 1, name="score"), np.stack(values, axis=1)


def _grid(
    form: Design, draws: Parameters, laws: tuple[Floats, Floats], groups: list[int]
) -> Floats:
    """Return (node, 1) abilities that serve whoever in these groups takes the whole form."""
    examples = np.unique(form.responses.groups, return_index=True)[1][groups]
    persons = given_to_all(form.spec, form.responses.select(examples))
    no_regression = 0 * form.spec.population.moments(draws)[2]
    draws = draws._replace(group_means=laws[0], group_covariances=laws[1], regression=no_regression)
    return ability_grid(Patterns(persons), draws, widest=WIDEST_SPACING)


def _points(design: Design, draws: Parameters, among: Bools) -> tuple[Floats, Floats, Floats]:
    """Return (draw, point, factor) abilities, the volume of each, and (node, factor) axes."""
    persons, count = np.flatnonzero(among), len(draws.slopes)
    means, covariances = mixtures(design, draws, persons, np.zeros_like(persons), 1)
    size = max(_FEWEST_POINTS, 2 ** int(np.log2(_POINTS / count)))
    normals = proposal_points(count, size, design.n_factors)
    points = means + _WIDER * normals @ np.linalg.cholesky(covariances[:, 0]).mT
    scales = np.sqrt(np.diag(np.median(covariances[:, 0], axis=0)))
    axes = np.median(means, axis=0) + np.outer(_AXIS, scales)
    return points, np.exp(np.vecdot(normals, normals) / 2), axes


def _densities(points: Floats, means: Floats, covariances: Floats) -> Floats:
    """Return (law, point) normal densities, up to one constant."""
    apart = points - means[:, None]
    squares = np.vecdot(apart @ np.linalg.inv(covariances), apart)
    return np.exp(-squares / 2) / np.sqrt(np.linalg.det(covariances))[:, None]


def _binned(weights: Floats, points: Floats, axes: Floats) -> Floats:
    """Move the (row, point) weights of points to the (row, factor, node) nearest on each axis."""
    n_nodes, n_factors = axes.shape
    places = np.rint((points - axes[0]) / (axes[1] - axes[0])).clip(0, n_nodes - 1).astype(int)
    columns = (places + n_nodes * np.arange(n_factors)).ravel()
    starts = n_factors * np.arange(len(points) + 1)
    nearest = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(points), axes.size))
    return (weights @ nearest).reshape(len(weights), n_factors, n_nodes)
