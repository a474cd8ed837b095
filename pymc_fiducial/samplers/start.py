"""Dispersed starting points inside a design's support."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters


def dispersed_start(
    design: Design, reference: Floats, max_slope: float, rng: np.random.Generator
) -> Parameters:
    """Scatter a start, with abilities, around the `reference` loadings."""
    slopes = _slopes(design, reference, max_slope, rng)
    spread = np.sqrt(LOGISTIC_SCALE**2 + np.sum(slopes**2, axis=1, keepdims=True))
    intercepts = normal_thresholds(design) * spread + rng.normal(0, 0.5, (design.n_items, 1))
    if design.bounds.difficulties is not None:
        intercepts = -slopes * squeeze(-intercepts / slopes, design.bounds.difficulties)
    intercepts = np.where(design.thresholds, squeeze(intercepts, design.bounds.intercepts), np.nan)

    coefficients: Floats = np.empty(0)
    if design.predictors is not None:
        logits = rng.normal(0, 0.5, design.predictors.shape[1])
        coefficients = squeeze(whitening(design) @ logits, design.bounds.coefficients)
    correlation = np.eye(design.n_factors)
    return Parameters(
        intercepts, slopes, correlation, coefficients, _abilities(design, slopes, rng)
    )


def whitening(design: Design) -> Floats:
    """Return the matrix that turns a regression's predictors into orthogonal ones of unit size."""
    assert design.predictors is not None
    rows = design.predictors[np.unique(design.person)]
    return np.linalg.inv(np.linalg.qr(rows / np.sqrt(len(rows)), mode="r"))


def _slopes(
    design: Design, reference: Floats, max_slope: float, rng: np.random.Generator
) -> Floats:
    slopes = LOGISTIC_SCALE * reference / np.sqrt(1 - np.sum(reference**2, axis=1, keepdims=True))
    shape = (1, 1) if design.common_slope else slopes.shape
    slopes = slopes * rng.lognormal(0, 0.3, shape) + rng.normal(0, 0.05, shape)
    slopes /= np.maximum(1, np.linalg.norm(slopes, axis=1, keepdims=True) / (0.5 * max_slope))

    # Fixed slopes and one-sided supports decide which way a factor points.
    direction = np.sign(design.fixed_slopes)
    if design.bounds.slopes is not None:
        lower, upper = np.moveaxis(design.bounds.slopes, -1, 0)
        direction += design.free * (1.0 * (lower > -upper) - (lower < -upper))
    slopes *= np.where(np.sum(direction * slopes, axis=0) < 0, -1, 1)
    slopes = np.where(design.free, squeeze(slopes, design.bounds.slopes), design.fixed_slopes)

    too_long = np.linalg.norm(slopes, axis=1) > max_slope
    if too_long.any():
        item = design.labels.items[too_long.argmax()]
        raise ValueError(
            f"The model fixes or bounds the slopes of item {item!r}"
            f" at or beyond max_slope={max_slope:g}. Pass a larger max_slope."
        )
    return slopes


def _abilities(design: Design, slopes: Floats, rng: np.random.Generator) -> Floats:
    """Mix each person's weighted sum scores with noise."""
    abilities = rng.normal(0, 0.6, (design.n_persons, design.n_factors))
    means = design.counts @ np.arange(design.counts.shape[1]) / design.counts.sum(axis=1)
    deviations = np.arange(design.counts.shape[1]) - means[:, None]
    for factor, weights in enumerate(np.tanh(slopes).T):
        points = (weights[:, None] * deviations).take(design.codes)
        scores = np.bincount(design.person, points, design.n_persons)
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
