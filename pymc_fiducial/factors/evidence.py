"""Which factors the data support, judged by whether the draws agree on what each one does.

A factor fitted to noise still has a shape, since it settles on the largest chance pattern in the
data, and a reference computed from the same data shares that pattern. What sets it apart is how
loosely it is held: the item correlations that it reproduces change from draw to draw by about as
much as their own size. The thresholds come from simulation (benchmarks/factor_support.py).
"""

import numpy as np

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.rotation import consensus
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec

_ENOUGH_DRAWS = 1000


def unsupported_factors(spec: ModelSpec, draws: Parameters) -> Bools:
    """(factor,): which factors cannot be told from noise, given (chain, draw) draws.

    Among factors that can rotate into each other only the number is known. They lie on principal
    axes, so the last ones are marked.
    """
    marked = np.zeros(spec.n_factors, bool)
    for group, values in agreements(spec, draws):
        n_items = int(spec.map.loads[:, group[0]].sum())
        n_pairs = 1 if spec.map.common_slope else max(1, n_items * (n_items - 1) // 2)
        # From the weakest up: noise fitted beside other noise is held more firmly, and so is a
        # chance pattern in few correlations.
        slack = (0.4 - 0.2 / np.sqrt(n_pairs)) / np.sqrt(np.arange(1, len(group) + 1))
        marked[group[::-1]] = np.logical_and.accumulate(np.sort(values) < 1 - slack)
    return marked


def agreements(spec: ModelSpec, draws: Parameters) -> list[tuple[list[int], Floats]]:
    """List each set of factors that rotate together, with the agreement of each of its axes.

    Agreement is the squared length of the mean, over the mean squared length, of the correlations
    between different items that the factor reproduces. It is 1 if all draws say the same.
    """
    if not spec.map.free.any():
        return []
    n_chains, n_draws = draws.slopes.shape[:2]
    size = n_chains * n_draws
    kept = np.divmod(np.arange(0, size, max(1, size // _ENOUGH_DRAWS)), n_draws)
    draws = draws._replace(abilities=None).apply(lambda values: values[kept])
    loadings = draws.loadings()
    if not spec.population.correlated:
        # This undoes an oblique rotation.
        loadings = loadings @ np.linalg.cholesky(draws.correlation)
    structure = loadings @ draws.correlation if spec.population.correlated else loadings

    groups = [list(group) for group in symmetric_groups(spec) if len(group) > 1]
    for group in groups:
        loadings[..., group] = loadings[..., group] @ consensus(loadings[..., group])[0]
    alone = set(np.flatnonzero(spec.map.free.any(axis=0))).difference(*groups)
    return [
        (group, np.array([_agreement(loadings[..., d], structure[..., d]) for d in group]))
        for group in groups + [[d] for d in alone]
    ]


def _agreement(loadings: Floats, structure: Floats) -> float:
    """Take (draw, item) loadings on one factor, and the items' correlations with that factor."""
    mean = loadings.T @ structure / len(loadings)
    np.fill_diagonal(mean, 0)
    squares, others = loadings**2, structure**2
    total = np.mean(np.sum(squares * (others.sum(axis=1, keepdims=True) - others), axis=1))
    return float(np.sum(mean**2) / total) if total > 0 else 0.0
