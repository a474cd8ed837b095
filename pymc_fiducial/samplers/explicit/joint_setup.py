"""Which designs the joint Hamiltonian move covers, and its masses."""

import numpy as np
from scipy import stats

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.model.spec import Feature, ModelSpec
from pymc_fiducial.samplers.explicit.arrays import Layout
from pymc_fiducial.samplers.explicit.joint_move import BEND, INVERSE_ROOT_MASS, Joint

SUPPORTS = frozenset({CumulativeLogit.name, Feature.FACTORS, Feature.BOUNDS})
_LIGHTER = 1.3  # items are few beside the persons, so they can move faster at little cost in error


def can_move_jointly(spec: ModelSpec, layout: Layout) -> bool:
    """Say whether the move covers a design, whose cells must be dense."""
    supported = spec.features <= SUPPORTS and spec.map.free.any(axis=1).all()
    return bool(supported and not len(layout.column_persons))


def _held_share(design: Design) -> float:
    """Return about what share of the least held factor's abilities the bases keep from moving."""
    slots = (design.spec.map.free.sum(axis=1) + 1) @ design.spec.map.free
    return float(1 - np.exp(-slots.min() / design.n_persons))


def usual_step(design: Design) -> float:
    """Return a first guess at the step, which shrinks with the dimension."""
    return min(0.4, 2.4 * (design.n_persons * design.n_factors) ** -0.25)


def pairs_of_steps(design: Design, step: float) -> int:
    """Return how long a trajectory should be: until the held abilities would pull it back."""
    time = np.clip(1.25 / np.sqrt(_held_share(design)), 2.7, 7)
    return int(np.ceil(time / (2 * max(step, 0.7 * usual_step(design)))))


def allocate(layout: Layout, wanted: bool) -> Joint:
    """Return the move's arrays, empty unless it is `wanted`."""
    n_factors, n_tiles = len(layout.parents), wanted * (len(layout.tile_start) - 1)
    n_packs = wanted * -(-len(layout.column_item) // WIDTH)
    return Joint(
        settings=np.zeros(2),
        items=lane_zeros(5, n_factors + 1, n_packs),
        persons=lane_zeros(3, n_factors, n_tiles),
        inverse_root_mass=np.zeros(n_factors),
        basis_rows=lane_zeros(np.diff(layout.term_start).max(), n_factors + 1, n_packs),
    )


def weigh(joint: Joint, design: Design, layout: Layout, draws: Floats) -> None:
    """Set each mass to the information that a normal-ogive model gives, from draws of slopes."""
    slopes = np.median(np.abs(draws), axis=0)
    length = np.linalg.norm(slopes, axis=1) / BEND + 1e-9
    cosh, ratio = np.hypot(1, length), length / np.arcsinh(length)
    weights = design.responses.counts.sum(axis=1) * stats.norm.pdf(
        normal_thresholds(design.responses).max(axis=1)
    )
    weights /= BEND * cosh

    across = np.where(design.spec.map.free.sum(axis=1) > 1, ratio, 1.0)
    masses = np.column_stack([cosh**2, *[BEND**2 * across] * design.n_factors]) * weights[:, None]
    scales = np.column_stack([np.ones(design.n_items), design.spec.map.free]) / np.sqrt(1 + masses)
    joint.items[INVERSE_ROOT_MASS, :, : design.n_items] = _LIGHTER * scales[layout.column_item].T

    information = 1 + weights @ slopes**2 / design.n_persons
    for factors in symmetric_groups(design.spec):  # the chain wanders through their rotations
        information[factors] = information[factors].mean()
    joint.inverse_root_mass[:] = information**-0.5
