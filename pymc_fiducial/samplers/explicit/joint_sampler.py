"""The explicit sampler with a Hamiltonian trajectory in every sweep, and what that covers."""

from typing import Any

import numpy as np
from scipy import stats

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.reference import normal_thresholds
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import CumulativeLogit
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import Feature, ModelSpec
from pymc_fiducial.samplers.explicit.arrays import JOINT, LOADINGS, Layout
from pymc_fiducial.samplers.explicit.effort import pinning, sweep_cost
from pymc_fiducial.samplers.explicit.joint_move import (
    BEND,
    INVERSE_ROOT_MASS,
    PAIRS,
    STEP,
    blank_joint,
)
from pymc_fiducial.samplers.explicit.sampler import LEAST_LAG, ExplicitSampler
from pymc_fiducial.samplers.protocol import OVERHEAD, SECOND

SUPPORTS = frozenset({CumulativeLogit.name, Feature.FACTORS, Feature.BOUNDS})
_LIGHTER = 1.3  # items are few beside the persons, so they can move faster at little cost in error
_ITEM_SHARE = 0.2  # of sweeps in which an item has its own moves beside the joint one
_STEP, _LONGEST_STEP = 2.4, 0.4  # the first over the fourth root of the dimension
_TIME, _TIMES = 1.25, (2.7, 7)  # of a trajectory; the first over the root of the share held still
_STEP_FLOOR = 0.7  # of the usual step: a shorter one shortens the trajectory, not to raise its cost
_ADAPTING, _ADAPTING_SWEEPS = 4e-3 * SECOND, (25, 200)  # the step is noisy, so spend what is cheap
_FORCE_SHARE = 1 / 3  # of an operation, for a force needs no exponential and no logarithm


def can_move_jointly(spec: ModelSpec, layout: Layout) -> bool:
    """Say whether the move covers a design, whose cells must be dense."""
    supported = spec.features <= SUPPORTS and spec.map.free.any(axis=1).all()
    return bool(supported and not len(layout.column_persons))


def joint_wait(design: Design, layout: Layout) -> float:
    """Return the fewest operations in which the sampler is likely to decorrelate."""
    return LEAST_LAG * pinning(layout) * _cost(layout, _pairs_of_steps(design, _usual_step(design)))


class JointSampler(ExplicitSampler):
    """A chain that adds the joint and loading moves, once its first draws have given the masses."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.joint = blank_joint(self.layout, wanted=True)
        self.joint.settings[STEP] = _usual_step(self.design)

    def tune(self, n_sweeps: int) -> None:
        """Climb from the start, or else fit the masses to some sweeps and the step to some more."""
        if not self._climbed:
            self.climb(n_sweeps)
            return
        length = int(np.clip(_ADAPTING / self.cost, *_ADAPTING_SWEEPS))
        self._weigh(self._adapt(max(n_sweeps, length // 2), 0.1).slopes)
        self.tuning.moves[0] |= JOINT | LOADINGS
        self._count_steps()
        self._adapt(length, 0.1)
        self._count_steps()
        self.tuning.item_share[0] = _ITEM_SHARE

    def _count_steps(self) -> None:
        self.joint.settings[PAIRS] = pairs = _pairs_of_steps(self.design, self.joint.settings[STEP])
        self.cost = _cost(self.layout, pairs)

    def _weigh(self, draws: Floats) -> None:
        """Set each mass to the information of a normal-ogive model, from draws of the slopes."""
        design, free = self.design, self.design.spec.map.free
        slopes = np.median(np.abs(draws), axis=0)
        length = np.linalg.norm(slopes, axis=1) / BEND + 1e-9
        cosh, ratio = np.hypot(1, length), length / np.arcsinh(length)
        weights = near_threshold(design.responses) / (BEND * cosh)

        across = np.where(free.sum(axis=1) > 1, ratio, 1.0)
        masses = weights * np.array([cosh**2, *[BEND**2 * across] * design.n_factors])
        scales = _LIGHTER * np.vstack([np.ones(design.n_items), free.T]) / np.sqrt(1 + masses)
        self.joint.items[INVERSE_ROOT_MASS, :, : design.n_items] = scales[:, self.numbering.order]

        information = 1 + weights @ slopes**2 / design.n_persons
        for factors in symmetric_groups(design.spec):  # the chain wanders through their rotations
            information[factors] = information[factors].mean()
        self.joint.inverse_root_mass[:] = information**-0.5


def near_threshold(responses: Responses) -> Floats:
    """Return each item's respondents, times the normal density at its most central threshold."""
    return responses.counts.sum(axis=1) * stats.norm.pdf(normal_thresholds(responses)).max(axis=1)


def _usual_step(design: Design) -> float:
    return min(_LONGEST_STEP, _STEP * (design.n_persons * design.n_factors) ** -0.25)


def _pairs_of_steps(design: Design, step: float) -> int:
    """Return how long a trajectory should be: until the bases' persons would pull it back."""
    slots = (design.spec.map.free.sum(axis=1) + 1) @ design.spec.map.free
    time = np.clip(_TIME / np.sqrt(-np.expm1(-slots.min() / design.n_persons)), *_TIMES)
    return int(np.ceil(time / (2 * max(step, _STEP_FLOOR * _usual_step(design)))))


def _cost(layout: Layout, pairs: int) -> float:
    forces = _FORCE_SHARE * np.diff(layout.column_start) @ np.diff(layout.term_start)
    return sweep_cost(layout) + 2 * pairs * float(forces + 2 * OVERHEAD)
