"""Dispersed starting points inside a design's support."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import ModelSpec


def dispersed_start(
    design: Design, reference: Floats, max_slope: float, rng: np.random.Generator
) -> Parameters:
    """Scatter a start, with abilities, around the `reference` loadings."""
    spec, responses = design.spec, design.responses
    slopes = _slopes(spec, reference, max_slope, rng)
    spread = np.sqrt(LOGISTIC_SCALE**2 + np.sum(slopes**2, axis=1, keepdims=True))
    intercepts: Floats = normal_thresholds(responses) * spread + rng.normal(
        0, 0.5, (design.n_items, 1)
    )
    if spec.bounds.difficulties is not None:
        intercepts = -slopes * squeeze(-intercepts / slopes, spec.bounds.difficulties)
    intercepts = squeeze(intercepts, spec.bounds.intercepts)
    intercepts = np.where(spec.map.free_intercepts, intercepts, spec.map.fixed_intercepts)

    coefficients: Floats = np.empty(0)
    if responses.predictors is not None:
        logits = rng.normal(0, 0.5, responses.predictors.shape[1])
        coefficients = squeeze(whitening(responses) @ logits, spec.bounds.coefficients)
    abilities = _abilities(design, slopes, rng)
    start = Parameters(intercepts, slopes, np.eye(design.n_factors), coefficients, abilities)
    if spec.map.random.any():
        start = start._replace(
            effects=rng.normal(0, 0.5, spec.map.random.sum()), effect_sd=np.ones(1)
        )
    return start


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

    # Fixed slopes and one-sided supports decide which way a factor points.
    direction = np.sign(spec.map.fixed_slopes)
    if spec.bounds.slopes is not None:
        lower, upper = np.moveaxis(spec.bounds.slopes, -1, 0)
        direction += spec.map.free * (1.0 * (lower > -upper) - (lower < -upper))
    slopes *= np.where(np.sum(direction * slopes, axis=0) < 0, -1, 1)
    slopes = np.where(
        spec.map.free,
        squeeze(slopes, spec.bounds.slopes),
        spec.map.fixed_slopes,
    )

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
    means = (
        responses.counts
        @ np.arange(responses.counts.shape[1])
        / responses.counts.sum(axis=1).clip(1)
    )
    deviations = np.arange(responses.counts.shape[1]) - means[:, None]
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
