"""Dispersed starting points inside a design's support."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import ModelSpec

_GUESS = -1.7  # the logit of a usual chance to guess right


def dispersed_start(
    design: Design, reference: Floats, max_slope: float, rng: np.random.Generator
) -> Parameters:
    """Scatter a start, with abilities, around the `reference` loadings."""
    spec, responses = design.spec, design.responses
    slopes = _slopes(spec, reference, max_slope, rng)
    spread = np.sqrt(spec.link_scales**2 + np.sum(slopes**2, axis=1, keepdims=True))
    intercepts: Floats = normal_thresholds(responses) * spread + rng.normal(
        0, 0.5, (design.n_items, 1)
    )
    for family, items, categories, _ in spec.formats:
        if not family.descending and (weights := family.log_odds(len(categories))) is not None:
            logs = np.log(responses.counts[items, categories] + 0.5)
            own = np.linalg.solve(weights[1:], logs[1:] - logs[0])
            intercepts[items, categories[1:] - 1] = rng.normal(own, 0.3)
    if spec.bounds.difficulties is not None:
        intercepts = -slopes * squeeze(-intercepts / slopes, spec.bounds.difficulties)
    intercepts = squeeze(intercepts, spec.bounds.intercepts)

    coefficients: Floats = np.empty(0)
    if responses.predictors is not None:
        noise = rng.normal(0, 0.5, responses.predictors.shape[1])
        coefficients = squeeze(whitening(responses) @ noise, spec.bounds.coefficients)
    abilities = _abilities(design, slopes, rng)
    rows = spec.map.fixed._replace(intercepts=intercepts, slopes=slopes)
    guesses = squeeze(rng.normal(_GUESS, 0.4, rows.guesses.shape), spec.bounds.guesses)
    rows = rows._replace(guesses=guesses)
    if rows.category_slopes.size:
        rows = rows._replace(category_slopes=_category_slopes(design, abilities, max_slope))
        for family, items, categories, _ in spec.formats:
            if family.nominal:
                rows.slopes[items] = rows.category_slopes[items, categories[-1] - 1]
    start = Parameters(*rows[:2], np.eye(design.n_factors), coefficients, abilities).with_rows(rows)
    if spec.population.reference is None:
        start = _on_the_banks_scale(spec, start)
    if spec.map.random.any():
        start = start._replace(
            effects=rng.normal(0, 0.5, spec.map.random.sum()), effect_sd=np.ones(1)
        )
    return start


def _on_the_banks_scale(spec: ModelSpec, start: Parameters) -> Parameters:
    """Stretch and shift a start until the fixed items suit it, as on a scale of 500 and 100."""
    fixed = np.abs(spec.item_slopes(spec.map.fixed))
    known = (fixed > 0).sum(axis=0)
    scales = np.where(known, known / np.maximum(fixed.sum(axis=0), 1e-300), 1.0)
    item, k = np.nonzero(spec.thresholds & ~spec.map.free_intercepts)
    rows = spec.logit_rows(start.with_rows(spec.map.fixed))[1]
    gaps = start.intercepts[item, k] - spec.map.fixed_intercepts[item, k]
    mean = np.linalg.lstsq(rows[spec.logit_numbers[item, k]], gaps)[0]
    n_groups, slopes = spec.population.n_groups, start.slopes
    start = start.transform(np.diag(scales), np.diag(1 / scales))
    slopes = np.where(spec.map.free, start.slopes, slopes)
    intercepts = start.intercepts.copy()
    intercepts[spec.thresholds] -= (spec.logit_rows(start._replace(slopes=slopes))[1] @ mean)[
        spec.logit_numbers[:, : intercepts.shape[1]][spec.thresholds]
    ]
    return start._replace(
        intercepts=intercepts,
        slopes=slopes,
        correlation=np.eye(spec.n_factors),
        abilities=np.asarray(start.abilities) + mean,
        group_means=np.tile(mean, (n_groups, 1)),
        group_covariances=np.tile(np.diag(scales**2), (n_groups, 1, 1)),
        regression=np.zeros((spec.population.n_covariates, spec.n_factors)),
    )


def _category_slopes(design: Design, abilities: Floats, max_slope: float) -> Floats:
    """Return each category's mean abilities less the first one's, for nominal items."""
    responses, spec = design.responses, design.spec
    sums = [
        np.bincount(responses.codes, z[responses.person], spec.possible.size) for z in abilities.T
    ]
    means = np.reshape(np.transpose(sums), (*spec.possible.shape, -1)) / (
        responses.counts[..., None] + 5
    )
    first = means[np.arange(len(means)), spec.possible.argmax(axis=1), None]
    return (means[:, 1:] - first) * min(1, max_slope / 10)


def whitening(responses: Responses) -> Floats:
    """Return the matrix that turns a regression's predictors into orthogonal ones of unit size."""
    assert responses.predictors is not None
    rows = responses.predictors[np.unique(responses.person)]
    return np.linalg.inv(np.linalg.qr(rows / np.sqrt(len(rows)), mode="r"))


def _slopes(
    spec: ModelSpec, reference: Floats, max_slope: float, rng: np.random.Generator
) -> Floats:
    slopes = LOGISTIC_SCALE * reference / np.sqrt(1 - np.sum(reference**2, axis=1, keepdims=True))
    shape = (1, 1) if spec.map.common_slope else slopes.shape
    slopes = slopes * rng.lognormal(0, 0.3, shape) + rng.normal(0, 0.05, shape)
    slopes /= np.maximum(1, np.linalg.norm(slopes, axis=1, keepdims=True) / (0.5 * max_slope))
    slopes *= 1 if spec.map.common_slope else spec.link_scales / LOGISTIC_SCALE

    # Fixed slopes and one-sided supports decide which way a factor points.
    fixed = spec.item_slopes(spec.map.fixed)
    direction = np.sign(fixed)
    if spec.bounds.slopes is not None:
        lower, upper = np.moveaxis(spec.bounds.slopes, -1, 0)
        direction += spec.map.free * (1.0 * (lower > -upper) - (lower < -upper))
    slopes *= np.where(np.sum(direction * slopes, axis=0) < 0, -1, 1)
    slopes = np.where(spec.map.free, squeeze(slopes, spec.bounds.slopes), fixed)

    too_long = np.linalg.norm(slopes, axis=1) > max_slope
    if too_long.any():
        item = spec.labels.items[too_long.argmax()]
        raise ValueError(
            f"The model fixes or bounds the slopes of item {item!r}"
            f" at or beyond max_slope={max_slope:g}. Pass a larger max_slope."
        )
    return slopes


def _abilities(design: Design, slopes: Floats, rng: np.random.Generator) -> Floats:
    """Mix each person's weighted sum scores with noise."""
    responses = design.responses
    abilities = rng.normal(0, 0.6, (design.n_persons, design.n_factors))
    shares = responses.counts / responses.counts.sum(axis=1, keepdims=True).clip(1)
    deviations = design.points - np.vecdot(shares, design.points)[:, None]
    for factor, weights in enumerate(np.tanh(slopes).T):
        points = (weights[:, None] * deviations).take(responses.codes)
        scores = np.bincount(responses.person, points, design.n_persons)
        abilities[:, factor] += 0.8 * scores / max(scores.std(), 1e-9)
    return abilities


def squeeze(values: Floats, bounds: Floats | None) -> Floats:
    """Map values strictly inside their bounds, in order, barely moving those well inside."""
    if bounds is None:
        return values
    lower, upper = np.moveaxis(bounds, -1, 0)
    softness = 0.2 * np.minimum(upper - lower, 1.0)

    def excess(distance: Floats) -> Floats:
        finite = np.where(np.isfinite(distance), distance, 0.0)
        return np.isfinite(distance) * (finite + np.hypot(finite, softness)) / 2

    return values + excess(lower - values) - excess(values - upper)
