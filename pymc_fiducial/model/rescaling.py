"""Moving the origin and the unit of a model's one factor."""

from dataclasses import replace

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Feature, ModelSpec


def rescaled(spec: ModelSpec, draws: Parameters, shift: Floats, factor: Floats) -> Parameters:
    """Turn each ability into ``shift + factor * ability``, by draw, and keep every logit."""
    means, covariances, regression = spec.population.moments(draws)
    draws = draws._replace(group_means=means, group_covariances=covariances, regression=regression)
    factor, shift = factor[:, None, None], shift[:, None, None]
    moved = draws.transform(factor, 1 / factor)
    slopes = np.zeros((len(shift), *spec.has_logit.shape))
    slopes[:, spec.has_logit] = spec.logit_rows(moved)[1][..., 0]
    return moved._replace(
        intercepts=draws.intercepts - shift * slopes[..., : spec.thresholds.shape[1]],
        correlation=draws.correlation,
        group_means=shift + factor * means,
        abilities=None if moved.abilities is None else shift + moved.abilities,
    )


def unlinked(design: Design) -> Design:
    """Let the first group set the scale of a linked fit's design, which nothing else identifies."""
    spec = design.spec
    if spec.population.reference is not None or Feature.FIXED_INTERCEPTS in spec.features:
        return design
    return replace(design, spec=replace(spec, population=replace(spec.population, reference=0)))
