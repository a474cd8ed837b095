"""The quantities that a table reports, as labelled functions of the parameters."""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.data.saved_population import group_labels, population_draws
from pymc_fiducial.fits.table_rows import (
    TableRows,
    by_item,
    by_slope,
    by_threshold,
    factor_axes,
    of_test,
    row_labels,
    stacked,
)
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.spec import ModelSpec


def metric_values(spec: ModelSpec, parameters: Parameters, metric: str) -> tuple[list[str], Floats]:
    """Return the row labels of a table in `metric`, and their values along a last axis.

    The values are smooth functions of the parameters, whose leading axes they keep.
    """
    return stacked(metric_rows(spec, parameters, metric))


def metric_rows(spec: ModelSpec, parameters: Parameters, metric: str) -> list[TableRows]:
    """Return a table's rows in `metric`, one entry for each kind of quantity."""
    check_metric(metric)
    if spec.labels.predictors:
        if metric != "slope-intercept":
            raise ValueError(
                f"A logistic regression has no {metric!r} metric, which needs items and "
                "abilities. Leave `metric` at its default."
            )
        labels = [str(name) for name in spec.labels.predictors]
        return [of_test(spec, "coefficient", parameters.coefficients, labels)]
    blocks = METRICS[metric](spec, parameters) + _correlations(spec, parameters)
    if metric == "logits":
        scales = _common_slopes(spec, parameters)[..., None] * np.eye(spec.n_factors)
        parameters = parameters.transform(scales, scales)  # only the population is read
    blocks += _population(spec, parameters)
    return [rows for rows in blocks if rows.labels]


def row_layout(spec: ModelSpec, metric: str) -> list[TableRows]:
    """Return a table's rows with arbitrary values, for their labels and what they are about."""
    return metric_rows(spec, spec.unpack(np.ones(spec.size)), metric)


def check_metric(metric: str) -> None:
    """Refuse an unknown metric."""
    if not isinstance(metric, str) or metric not in METRICS:
        raise ValueError(f"Unknown metric {metric!r}. Choose one of {list(METRICS)}.")


def communalities(spec: ModelSpec, parameters: Parameters) -> Floats:
    """Return (..., item) shares of each item's latent variance that the factors explain."""
    loadings = spec.loadings(parameters)
    return np.vecdot(loadings @ parameters.correlation, loadings)


def general_factor(spec: ModelSpec) -> int | None:
    """Return the position of the general factor of a bifactor pattern; None for other patterns."""
    complete = np.flatnonzero(spec.map.loads.all(axis=0))
    if (
        spec.population.any_correlated
        or len(complete) != 1
        or spec.map.loads.sum(axis=1).max() != 2
    ):
        return None
    return int(complete[0])


def _slope_intercept(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    if terms := spec.labels.terms:
        own = spec.map.parameters(parameters.rows, parameters.effects)[..., ~spec.map.random]
        values = np.concatenate([x for x in (own, parameters.effect_sd) if x is not None], axis=-1)
        named = [values[..., [*term]] @ [*term.values()] for term in terms.values()]
        return [of_test(spec, "coefficient", np.stack(named, axis=-1), [*terms])]
    return [by_threshold(spec, "intercept", parameters.intercepts), *_shapes(spec, parameters)]


def _shapes(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    """Return the slopes of items and of nominal categories, and the chances to guess."""
    shown = spec.map.free & ~spec.items_with("nominal")[:, None]
    blocks = [by_slope(spec, "slope", parameters.slopes, shown)]
    if (values := parameters.category_slopes) is not None:
        shown = spec.map.leading.category_slopes >= 0
        blocks.append(by_item(spec, "slope", values, shown, "threshold", "factor"))
    return blocks + _guessing(spec, parameters)


def _guessing(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    if parameters.guesses is None:
        return []
    chances, free = special.expit(parameters.guesses), spec.map.leading.guesses[:, 0] >= 0
    if spec.map.ties.guesses.any():
        return [of_test(spec, "guessing", chances[..., [free.argmax()]])]
    return [by_item(spec, "guessing", chances, free)]


def _difficulty(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    # An item on several factors has its difficulty along the direction of its slopes.
    single, nominal = spec.map.loads.sum(axis=1) == 1, spec.items_with("nominal")
    slopes = _threshold_slopes(spec, parameters)
    variance = np.vecdot(slopes @ parameters.correlation[..., None, :, :], slopes)
    steepness = np.where(single[:, None], slopes.sum(axis=-1), np.sqrt(variance))
    with np.errstate(divide="ignore", invalid="ignore"):
        difficulties = -parameters.intercepts / steepness
    return [
        by_threshold(spec, "difficulty", difficulties, ~nominal, spec.map.loads & single[:, None]),
        by_threshold(spec, "intercept", parameters.intercepts, nominal),
        *_shapes(spec, parameters),
    ]


def _threshold_slopes(spec: ModelSpec, parameters: Parameters) -> Floats:
    """Return the (..., item, threshold, factor) slopes of each threshold's logit."""
    return spec.logit_rows(parameters)[1][..., spec.threshold_logits, :]


def _loadings(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    loadings, shares = spec.loadings(parameters), communalities(spec, parameters)
    variance = np.vecdot(parameters.slopes @ parameters.correlation, parameters.slopes)
    thresholds = -parameters.intercepts / np.sqrt(spec.link_scales**2 + variance[..., None])
    varies = spec.map.free.any(axis=1)
    return [
        by_slope(spec, "loading", loadings, spec.map.loads & varies[:, None]),
        of_test(spec, "communality", shares[..., :1])
        if spec.map.common_slope
        else by_item(spec, "communality", shares, varies),
        by_threshold(spec, "threshold", thresholds, ~spec.items_with("nominal")),
        *_bifactor_indices(spec, loadings, shares),
    ]


def _logits(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    slopes, located = _common_slopes(spec, parameters), spec.located
    # A step over a category that nobody chose earns several points.
    points = _threshold_slopes(
        spec, parameters._replace(slopes=spec.map.loads + 0.0 * parameters.slopes)
    )
    difficulties = -parameters.intercepts / points.sum(axis=-1)
    blocks = [by_threshold(spec, "difficulty", difficulties, ~located)]
    if located.any():
        first = located.argmax()
        steps = spec.thresholds[first]
        own, points = difficulties[..., steps], points[..., first, steps, :].sum(axis=-1)
        middles = np.vecdot(own, points[..., None, :]) / points.sum(axis=-1, keepdims=True)
        blocks.append(by_item(spec, "difficulty", middles, located))
        if spec.map.ties.intercepts[first].any():
            labels = row_labels("step", (spec.labels.categories[1:], steps))
            blocks.append(of_test(spec, "step", own[..., first, :] - middles[..., [first]], labels))
    shown, each = spec.map.tied.any(axis=0), np.eye(spec.n_factors, dtype=bool)
    labels = row_labels("ability_sd", *factor_axes(spec, shown)) if shown.any() else []
    spread = of_test(spec, "ability_sd", slopes[..., shown], labels, each[shown])
    return [*blocks, *_guessing(spec, parameters), spread]


def _common_slopes(spec: ModelSpec, parameters: Parameters) -> Floats:
    """Return the (..., factor) slope that all of a factor's items have, or refuse the model."""
    rows = spec.map
    first = rows.loads.argmax(axis=0), np.arange(spec.n_factors)
    same = (rows.slopes == rows.slopes[first]) & (rows.fixed_slopes == rows.fixed_slopes[first])
    logistic = (spec.link_scales == LOGISTIC_SCALE).all() and not spec.items_with("nominal").any()
    if not (logistic and (same == rows.loads).all() and (rows.loads.sum(axis=1) == 1).all()):
        raise ValueError(
            "The metric 'logits' needs logistic items with a common slope, as pf.rasch, "
            "pf.rating_scale and pf.partial_credit(common_slope=True) make. Use 'difficulty'."
        )
    return parameters.slopes[..., *first]


METRICS: dict[str, Callable[[ModelSpec, Parameters], list[TableRows]]] = {
    "slope-intercept": _slope_intercept,
    "difficulty": _difficulty,
    "loadings": _loadings,
    "logits": _logits,
}


def _bifactor_indices(spec: ModelSpec, loadings: Floats, shares: Floats) -> list[TableRows]:
    """Return the general factor's share of the common variance and of the total score's."""
    general = general_factor(spec)
    if general is None or spec.given.all():
        return []
    test = spec.items_of(spec.first_group)
    loadings, shares = loadings[..., test, :], shares[..., test]
    explained = np.sum(loadings[..., general] ** 2, axis=-1) / shares.sum(axis=-1)
    totals = loadings.sum(axis=-2) ** 2
    omega = totals[..., general] / (totals.sum(axis=-1) + (1 - shares).sum(axis=-1))
    factors = np.arange(spec.n_factors)[None] == general
    return [
        of_test(spec, "explained_common_variance", explained[..., None], factors=factors),
        of_test(spec, "omega_hierarchical", omega[..., None], factors=factors),
    ]


def _correlations(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    first, second = spec.population.pairs
    names, each = spec.labels.factors, np.eye(spec.n_factors, dtype=bool)
    labels = row_labels("correlation", (names, first), (names, second))
    factors = each[first] | each[second]
    values = parameters.correlation[..., first, second]
    return [TableRows("correlation", labels, values, _items_on(spec, factors), factors)]


def _population(spec: ModelSpec, parameters: Parameters) -> list[TableRows]:
    """Return the free groups' means, scales and correlations, and the covariates' coefficients."""
    population, each, blocks = spec.population, np.eye(spec.n_factors, dtype=bool), []
    if population.is_standard:
        return []
    for name, values in population_draws(population, parameters).items():
        grouped, paired = name != "coefficient", name == "group_correlation"
        owners = group_labels(spec) if grouped else spec.labels.covariates
        shown = population.free_groups if grouped else np.ones(len(owners), bool)
        entries = np.triu(~each) if paired else np.ones(spec.n_factors, bool)
        owner, *axes = np.nonzero(np.multiply.outer(shown, entries))
        labels = row_labels(name, (owners, owner), *factor_axes(spec, *axes))
        factors = each[axes[0]] | each[axes[-1]]
        about = _items_on(spec, factors), factors, owner if grouped else None
        blocks.append(TableRows(name, labels, values[..., owner, *axes], *about))
    return blocks


def _items_on(spec: ModelSpec, factors: Bools) -> sparse.csr_array:
    """Mark the (row, item) items that load on each row's (row, factor) factors."""
    return sparse.csr_array(factors @ spec.map.loads.T)
