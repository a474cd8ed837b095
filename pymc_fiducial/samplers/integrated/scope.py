"""Which designs the integrated sampler covers, and which it is likely to serve well."""

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers.explicit.arrays import Layout
from pymc_fiducial.samplers.explicit.families import KERNELS
from pymc_fiducial.samplers.explicit.joint_sampler import near_threshold
from pymc_fiducial.samplers.integrated.grid_setup import USUAL_STEPS, PatternTiles

SUPPORTS = frozenset(
    {
        *KERNELS,
        Feature.TIES,
        Feature.GRADED,
        Feature.COMMON_SLOPE,
        Feature.FIXED_SLOPES,
        Feature.BOUNDS,
        Feature.GROUPS,
        Feature.COVARIATES,
    }
)
_MOST_SLOTS = 1200  # the Hamiltonian move's work grows with their square
_USUAL_DRAWS, _LAG = 1000, 0.7  # the lag is in sweeps, as pilots measure it on such a law
_FEW_AT_AN_ITEM, _FEW_IN_ALL = 4, 60  # persons, each counted by what they tell


def can_integrate(design: Design, layout: Layout) -> bool:
    """Say whether a design has one factor on all items, and a determinant of a simple form."""
    spec, rows = design.spec, design.spec.map
    if not (spec.features <= SUPPORTS and rows.loads.all() and spec.size <= _MOST_SLOTS):
        return False
    if layout.reference[0] < 0 or not (rows.n_own.all() and layout.parents[0, 0]):
        return False
    if (layout.term_start[1:] - layout.slope_start).max() > 1:
        return False
    if len(layout.column_persons) and design.responses.table().max() > 1:
        return False
    # Each of a population's columns must bring just a slope into the determinant.
    one_slope = not spec.items_with("nominal").any() and (
        rows.common_slope or not rows.shared.any()
    )
    both = {Feature.GROUPS, Feature.COVARIATES} <= spec.features
    return spec.population.is_standard or (one_slope and not both)


def has_heavy_tails(design: Design, reference: Floats) -> bool:
    """Say whether a steep slope, a weak factor or a narrow category rests on too few persons."""
    spec, counts = design.spec, design.responses.counts
    inner = (
        spec.thresholds[:, :-1] & spec.thresholds[:, 1:] & spec.items_with("descending")[:, None]
    )
    if (counts[:, 1:-1][inner] < _FEW_AT_AN_ITEM).any():
        return True
    if not design.spec.map.free.any():
        return False
    unique = 1 - reference[:, 0] ** 2
    informative = near_threshold(design.responses) * unique**2
    fewest = informative.sum() if design.spec.map.common_slope else informative.min()
    by_chance = 4 * np.sqrt(design.n_items / design.n_persons)  # twice the edge of noise's spectrum
    reliability = 1 - 1 / (1 + max(np.sum(1 / unique - 1) - by_chance, 0))
    return bool(fewest < _FEW_AT_AN_ITEM or design.n_persons * reliability**2 < _FEW_IN_ALL)


def integrated_wait(patterns: PatternTiles) -> float:
    """Return the operations in which the sampler decorrelates on a normal law.

    That includes a draw's share of the gradients that find the curvature.
    """
    return float(_LAG * patterns.cost(USUAL_STEPS + len(patterns.answered) / _USUAL_DRAWS))
