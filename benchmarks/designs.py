"""The simulated designs that the benchmarks and studies share.

Each function returns a `TrueModel`. ``pf.simulate(truth, n, random_seed=...)`` gives a table of
responses, ``truth.draw(n, rng)`` a `Design`, and `groups` the argument of a model builder.
`design_from_table`, which the tests share, makes a `Design` of any table.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

from pymc_fiducial.studies.truth import TrueModel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.designs import design_from_table as design_from_table

COMMUNALITIES = (0.1, 0.5, 0.9)
THRESHOLDS = (0.0, 0.5, 1.0)


def ordinary(n_items: int, n_categories: int = 2, seed: int = 0) -> TrueModel:
    """One factor, with slopes uniform on 0.7 to 2 and standard normal mean intercepts."""
    rng = np.random.default_rng(seed)
    return TrueModel(_intercepts(n_items, n_categories, rng), rng.uniform(0.7, 2, n_items))


def hard(n_items: int = 9) -> TrueModel:
    """One factor: weak to very strong items, crossed with three thresholds, repeated as needed."""
    cells = np.array(list(itertools.product(COMMUNALITIES, THRESHOLDS)))
    communality, threshold = np.resize(cells, (n_items, 2)).T
    scale = 1.7 / np.sqrt(1 - communality)
    return TrueModel(-scale * threshold, scale * np.sqrt(communality))


def bifactor(n_items: int, n_specific: int = 3, seed: int = 0) -> TrueModel:
    """An ordinary general factor, and specific slopes uniform on 0.5 to 1.5."""
    rng = np.random.default_rng(seed)
    general = rng.uniform(0.7, 2, (n_items, 1))
    specific = rng.uniform(0.5, 1.5, (n_items, 1)) * _simple_structure(n_items, n_specific)
    return TrueModel(_intercepts(n_items, 2, rng), np.hstack([general, specific]))


def correlated(
    n_items: int, n_factors: int = 3, n_categories: int = 2, seed: int = 0, correlation: float = 0.5
) -> TrueModel:
    """Ordinary items, each on one of several equally correlated factors."""
    rng = np.random.default_rng(seed)
    slopes = rng.uniform(0.7, 2, (n_items, 1)) * _simple_structure(n_items, n_factors)
    matrix = correlation + (1 - correlation) * np.eye(n_factors)
    return TrueModel(_intercepts(n_items, n_categories, rng), slopes, correlation=matrix)


def exploratory(n_items: int, n_factors: int = 2, seed: int = 0) -> TrueModel:
    """Ordinary items with one main factor each and small cross slopes, all to be estimated."""
    rng = np.random.default_rng(seed)
    main = _simple_structure(n_items, n_factors)
    slopes = np.where(main, rng.uniform(0.7, 2, main.shape), rng.uniform(-0.3, 0.3, main.shape))
    return TrueModel(_intercepts(n_items, 2, rng), slopes, free=True)


def groups(truth: TrueModel) -> dict:
    """Map each factor that not all items load on to its items."""
    labels = truth.design.spec.labels
    return {
        factor: [item for item, loads in zip(labels.items, column, strict=True) if loads]
        for factor, column in zip(labels.factors, truth.design.spec.map.loads.T, strict=True)
        if not column.all()
    }


def _intercepts(n_items: int, n_categories: int, rng: np.random.Generator) -> np.ndarray:
    steps = np.arange(n_categories - 1)
    return rng.normal(size=(n_items, 1)) + 1.3 * (steps.mean() - steps)


def _simple_structure(n_items: int, n_factors: int) -> np.ndarray:
    return (np.arange(n_items) * n_factors // n_items)[:, None] == np.arange(n_factors)
