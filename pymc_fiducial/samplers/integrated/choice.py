"""Whether to integrate a design's abilities out, as far as the data tell before any sweep."""

import numpy as np
from scipy import stats

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers.explicit.arrays import Layout
from pymc_fiducial.samplers.explicit.effort import sweep_cost
from pymc_fiducial.samplers.integrated.grid_setup import PatternTiles, can_integrate

#: A lag in sweeps past which the law is far from normal, and explicit abilities do better.
SLOW_INTEGRATED = 8
_FEW_AT_AN_ITEM, _FEW_IN_ALL = 4, 60  # persons, each counted by what they tell


def patterns_if_worthwhile(
    design: Design, layout: Layout, reference: Floats
) -> PatternTiles | None:
    """Integrate abilities out where that should mix sooner, as it does the shorter the test."""
    if not can_integrate(design, layout) or _has_heavy_tails(design, reference):
        return None
    patterns = PatternTiles(design, layout, reference)
    wait = max(least_integrated_lag(design), 0.8) * patterns.cost(steps=2)
    return patterns if wait < (1.2 + 25 / design.n_items) * sweep_cost(layout) else None


def least_integrated_lag(design: Design) -> float:
    """Allow for the basis persons, who pin their items in a way that even a long pilot can miss."""
    thresholds = design.spec.thresholds.sum(axis=1)
    share = np.sum(thresholds + 1) / design.n_persons
    return float(min(max(1.8 * (thresholds.max() - 1), 12 * share), SLOW_INTEGRATED))


def _has_heavy_tails(design: Design, reference: Floats) -> bool:
    """Say whether a steep slope or a weak factor rests on too few persons to be near normal."""
    if not design.spec.map.free.any():
        return False
    near_threshold = design.responses.counts.sum(axis=1) * stats.norm.pdf(
        normal_thresholds(design.responses)
    ).max(1)
    unique = 1 - reference[:, 0] ** 2
    informative = near_threshold * unique**2
    steep = (
        informative.sum() if design.spec.map.common_slope else informative.min()
    ) < _FEW_AT_AN_ITEM
    by_chance = 4 * np.sqrt(design.n_items / design.n_persons)
    reliability = 1 - 1 / (1 + max(np.sum(1 / unique - 1) - by_chance, 0))
    return bool(steep or design.n_persons * reliability**2 < _FEW_IN_ALL)
