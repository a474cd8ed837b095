"""Arranging one-factor data for the sampler that integrates abilities out."""

import math
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.marginal.patterns import distinct_persons
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers.explicit.arrays import Layout, State
from pymc_fiducial.samplers.explicit.effort import border_cost
from pymc_fiducial.samplers.explicit.population_setup import scaled_covariates
from pymc_fiducial.samplers.integrated import grid as rule
from pymc_fiducial.samplers.integrated.basis_persons import BasisPersons
from pymc_fiducial.samplers.integrated.grid import Grid
from pymc_fiducial.samplers.protocol import OVERHEAD

_ROOM = 2048  # packs of nodes for groups, whose scales can then differ by a factor of 3,000
_SHARE_OF_ROUNDS = 0.5  # the most work for exchanges in a border, beside that of a trajectory
USUAL_STEPS = 2


def most_packs(layout: Layout) -> int:
    """Return the packs of nodes that the steepest items allowed would need."""
    slope, n_columns = max(layout.max_slope[0], 1.0), len(layout.column_item)
    spacing = min(rule.STEEP / slope, rule.NARROW / math.hypot(1, slope * math.sqrt(n_columns) / 2))
    return int(2 * rule.REACH / (spacing * WIDTH)) + 2


class PatternTiles:
    """The distinct response patterns, as the grid takes them."""

    def __init__(self, design: Design, layout: Layout, reference: Floats) -> None:
        self._layout, n_columns = layout, len(layout.column_item)
        signs = layout.column_signs.reshape(n_columns, -1)[:, : design.n_persons]
        example, of_person, _ = distinct_persons(design.responses)
        # Patterns that share a tile should have as many gaps, and need the same nodes.
        n_gaps, scores = np.sum(signs == 0, axis=0), reference[layout.column_item, 0] @ signs
        order = np.lexsort([scores[example], n_gaps[example]])
        self.of_person = np.argsort(order)[of_person]
        examples = np.pad(example[order], (0, -len(order) % WIDTH), "edge").reshape(-1, WIDTH)

        patterns = signs.T[examples]  # (tile, pattern, column)
        self.halves = lane_zeros(len(examples), n_columns)
        self.halves[:] = patterns.mT.reshape(len(examples), -1) / 2
        most = n_gaps[examples].max(axis=1, keepdims=True)
        padding = np.arange(most.max()) < (most - n_gaps[examples])[..., None]
        listed = np.nonzero(np.dstack([patterns == 0, padding]))[2]
        self.gaps = np.minimum(listed, n_columns).astype(np.uint32)
        self.gap_start = np.cumulative_sum(WIDTH * most[:, 0], include_initial=True)

        varied = examples[: len(examples) * layout.moving[0]]
        self.groups = design.responses.groups[varied].ravel().astype(np.uint32)
        self.shares = np.diff(layout.group_start) / design.n_persons * design.spec.map.free.all()
        covariates = scaled_covariates(design)[varied].mT
        self.covariates = lane_zeros(*covariates.shape[:2])
        self.covariates[:] = covariates.reshape(self.covariates.shape)

        sides = [np.flatnonzero(column == sign) for column in signs for sign in (1, -1)]
        self.side_start = np.cumsum([0, *map(len, sides)])
        self.side_persons = np.concatenate(sides, dtype=np.int32)

        #: A tile's nodes take about as long as a loop's overhead, and thrice that if it has gaps.
        n_tiles, n_slots = len(examples), design.spec.size
        loops = n_tiles + 2 * np.count_nonzero(most) + 2 * n_columns + len(varied) / 2
        passes = n_tiles * (n_columns + 2 * covariates.shape[1]) + n_slots**2
        self._gradient = OVERHEAD * loops + len(self.gaps) + passes / 2
        # An exchange integrates a tile or two.
        self._round = 3 * OVERHEAD * n_slots + border_cost(layout)
        affordable = _SHARE_OF_ROUNDS * USUAL_STEPS * self._gradient / self._round
        self.rounds = min(affordable, 1.0) if layout.moving[0] else 1.0

    def cost(self, steps: Any) -> Any:
        """Count the operations of a sweep with this many Hamiltonian steps."""
        return steps * self._gradient + self.rounds * self._round

    def allocate(self, state: State, exchanges: Floats) -> tuple[Grid, BasisPersons]:
        """Return one chain's arrays, for the basis in its state."""
        n_packs = _ROOM if len(self.groups) else most_packs(self._layout)
        n_columns = len(self._layout.column_item)
        held = np.bincount(state.slot_person, minlength=len(self.of_person))
        grid = Grid(
            terms=self._layout.term_value.reshape(n_columns, 2),
            halves=self.halves,
            gap_start=self.gap_start,
            gaps=self.gaps,
            of_person=self.of_person,
            counts=lane_zeros(2, len(self.halves)),
            sums=np.zeros((3, len(state.values) + len(state.row) + 1)),
            groups=self.groups,
            covariates=self.covariates,
            normals=lane_zeros(4, len(self.halves)),
            shares=self.shares,
            pooled=np.array([0.0, 1.0]),
            by_group=np.zeros((2, len(state.covariance))),
            extent=np.array([0, rule.REACH, 1]),
            spacing=np.zeros(2),
            n_packs=np.zeros(1, np.intp),
            nodes=lane_zeros(4, n_packs),
            columns=lane_zeros(3, n_columns // WIDTH + 1),
            tables=lane_zeros(3, n_packs, n_columns + 1),
            heights=lane_zeros(2, WIDTH * n_packs),
            scores=lane_zeros(2, max(n_columns, len(state.features))),
        )
        grid.nodes[rule.RAMP] = np.arange(n_packs * WIDTH)
        grid.normals[rule.INVERSE_SD] = 1
        grid.counts[0] = np.bincount(self.of_person, held == 0, grid.counts.shape[1])
        n_slots, slot_packs = len(state.slot_person), -(-len(state.slot_person) // WIDTH)
        return grid, BasisPersons(
            side_start=self.side_start,
            side_persons=self.side_persons,
            rounds=np.array([self.rounds]),
            exchanges=exchanges / self.rounds,
            held=held,
            signs=lane_zeros(n_columns, slot_packs),
            features=lane_zeros(2, slot_packs),
            weights=np.zeros(n_columns),
            frame=np.zeros(2),
            standardized=np.zeros(n_slots),
        )
