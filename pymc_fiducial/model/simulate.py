"""Drawing responses from the model."""

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import filled_intercepts


def correlation_root(correlation: Floats) -> Floats:
    """Return the symmetric square roots of (..., factor, factor) matrices, singular or not."""
    values, vectors = np.linalg.eigh(correlation)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.mT


def simulate_abilities(n_persons: int, correlation: Floats, rng: np.random.Generator) -> Floats:
    """Draw (person, factor) normal abilities."""
    return rng.standard_normal((n_persons, len(correlation))) @ correlation_root(correlation)


def simulate_responses(design: Design, parameters: Parameters, rng: np.random.Generator) -> Ints:
    """Draw a (cell,) category position for every cell of `design`.

    `parameters` is one value, without leading axes. New abilities are drawn if it has none.
    """
    uniform = rng.random(len(design.item))
    latent = np.log1p(-uniform) - np.log(uniform)
    if design.predictors is not None:
        logits = design.predictors @ parameters.coefficients
        logits += 0.0 if design.offset is None else design.offset
        return (latent <= logits[design.person]).astype(np.intp)
    abilities = parameters.abilities
    if abilities is None:
        abilities = simulate_abilities(design.n_persons, parameters.correlation, rng)
    for slopes, ability in zip(parameters.slopes.T, abilities.T, strict=True):
        latent -= slopes[design.item] * ability[design.person]
    response = np.zeros(len(latent), np.intp)
    for intercepts in filled_intercepts(design, parameters.intercepts).T:
        response += latent <= intercepts[design.item]
    return response
