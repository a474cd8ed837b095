"""Dimension reduction: sets of items that are independent once some shared factors are known."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from pymc_fiducial.array_types import Ints
from pymc_fiducial.marginal.quadrature import MAX_DIMENSIONS
from pymc_fiducial.model.spec import ModelSpec


class Clusters(NamedTuple):
    """A split of a design's items. Each cluster needs a grid over the shared factors and its own.

    A bifactor model shares the general factor. Other patterns are mostly a single cluster.
    """

    shared: Ints  #: the shared factors
    items: list[Ints]  #: each cluster's items
    factors: list[Ints]  #: each cluster's own factors

    @property
    def dimensions(self) -> int:
        """The dimension of the largest grid."""
        return len(self.shared) + max(map(len, self.factors))


def find_clusters(spec: ModelSpec) -> Clusters:
    """Split the items so that the largest grid is smallest; refuse if it is still too large."""
    factors = np.arange(spec.n_factors)
    best = Clusters(factors[:0], [np.arange(spec.n_items)], [factors])
    if not spec.population.any_correlated and spec.n_factors > 1:
        broadest = np.argsort(-spec.map.loads.sum(axis=0), kind="stable")
        splits = [_split(spec, broadest[:count]) for count in range(MAX_DIMENSIONS)]
        best = min([best, *splits], key=lambda clusters: clusters.dimensions)
    if best.dimensions > MAX_DIMENSIONS:
        raise ValueError(
            f"Maximum likelihood would need a {best.dimensions}-dimensional integral for this "
            f"model, and the limit is {MAX_DIMENSIONS}. It serves any pattern of up to "
            f"{MAX_DIMENSIONS} factors, and bifactor models with any number of specific ones. "
            "Fiducial and Bayesian sampling have no such limit."
        )
    return best


def _split(spec: ModelSpec, shared: Ints) -> Clusters:
    others = np.setdiff1d(np.arange(spec.n_factors), shared)
    loads = spec.map.loads[:, others]
    component = csgraph.connected_components(loads.T @ loads, directed=False)[1]
    sets = [component == c for c in np.unique(component[loads.any(axis=0)])]
    items: list[Ints] = [np.flatnonzero(loads[:, own].any(axis=1)) for own in sets]
    factors = [others[own] for own in sets]
    if not loads.any(axis=1).all():
        items.append(np.flatnonzero(~loads.any(axis=1)))
        factors.append(others[:0])
    return Clusters(shared, items, factors)
