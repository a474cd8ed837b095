"""Arranging one-factor data for the sampler that integrates abilities out."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.marginal.patterns import distinct_persons
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.samplers.explicit.arrays import ADJACENT, GUESSING, Layout, State
from pymc_fiducial.samplers.explicit.effort import border_cost
from pymc_fiducial.samplers.explicit.layout import cell_signs
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.population_setup import scaled_covariates
from pymc_fiducial.samplers.integrated import grid as rule
from pymc_fiducial.samplers.integrated.basis_persons import BasisPersons
from pymc_fiducial.samplers.integrated.grid import Grid
from pymc_fiducial.samplers.protocol import OVERHEAD

_ROOM = 2048  # packs of nodes for groups, whose scales can then differ by a factor of 3,000
_TILE, _ROW = 0.7, 0.3  # work: loops for a tile's nodes, rows or groups, and operations for a row
_SHARE_OF_ROUNDS = 0.15  # the work for exchanges in a border, beside that of a trajectory
_SMALL_GROUP = 10  # persons; a group of this size needs a round of exchanges in every sweep
_COPIES, _WORTH_COPIES = 4, 150  # of the grid, if a gradient has this much work for each curve
_STENCIL = 12  # nodes that give a log density between two of them
USUAL_STEPS = 2


class Curves:
    """The items' curves, in the order of the sampler's columns, each item's default first.

    Attributes
    ----------
    of_response : (item, category + 1) the curve of each response, and last of none.
    default, linear : (item,) its default curve, and whether one curve serves all its responses.
    fields : those of `Grid` that describe the curves.
    """

    def __init__(self, numbering: Numbering) -> None:
        design, order = numbering.design, numbering.order
        counts, has_logit = design.responses.counts, design.spec.has_logit
        missing, widths = design.n_persons - counts.sum(axis=1), has_logit.sum(axis=1)
        self.signs = cell_signs(numbering).reshape(*counts.shape, -1)
        self.linear = np.zeros(design.n_items, bool)
        for family, items, categories, _ in design.spec.formats:
            self.linear[items] = family.log_odds(len(categories)) is not None
        self.linear &= 2 * missing <= design.n_persons

        # A linear item's lowest category stands for all.
        stands_for = np.tile(np.arange(counts.shape[1] + 1), (len(counts), 1))
        stands_for[self.linear, :-1] = design.spec.possible.argmax(axis=1)[self.linear, None]
        persons = np.zeros(stands_for.shape)
        np.add.at(persons, (np.c_[: len(counts)], stands_for), np.c_[counts, missing])
        listed = persons.argmax(axis=1) == counts.shape[1]
        persons[listed, -1] = 0
        place, state = np.nonzero(persons[order])
        by_use = np.lexsort([-persons[order[place], state], place])
        item, state = order[place[by_use]], state[by_use]
        numbers = np.full(persons.shape, len(item))
        numbers[item, state] = np.arange(len(item))
        self.of_response = np.take_along_axis(numbers, stands_for, axis=1)
        self.default = np.where(listed, len(item), numbers.min(axis=1))

        starts = np.cumulative_sum(widths[order], include_initial=True)
        signs = np.pad(self.signs, [(0, 0), (0, 1), (0, 0)])[item, state]
        to_front = np.argsort(~has_logit[item], axis=1, kind="stable")[:, : widths.max()]
        self.fields = {
            "item_columns": starts,
            "curve_columns": np.c_[starts[place], starts[place + 1]],
            "curve_signs": np.take_along_axis(signs, to_front, axis=1).astype(np.float32, "C"),
            "leans": (0.5 * self.linear[item] * (state < counts.shape[1])).astype(np.float32),
            "defaults": self.default[item],
            "limits": np.array([design.responses.answered.max(), GUESSING not in numbering.kinds]),
        }

    def __len__(self) -> int:
        return len(self.fields["defaults"])


class PatternTiles:
    """The distinct response patterns, as the grid takes them."""

    def __init__(self, numbering: Numbering, layout: Layout, reference: Floats) -> None:
        design, responses = numbering.design, numbering.design.responses
        self._layout, self._curves = layout, (curves := Curves(numbering))
        example, of_person, _ = distinct_persons(responses)
        usual = curves.default < len(curves)
        table, rows = _tabulate(responses, curves, usual, example, of_person)

        # Patterns that share a tile should have as many rows, and need the same nodes.
        points = np.arange(responses.counts.shape[1]) * reference
        points -= np.vecdot(points, responses.counts)[:, None] / responses.counts.sum(
            axis=1, keepdims=True
        )
        scores = np.bincount(responses.person, points.take(responses.codes), design.n_persons)
        order = np.lexsort([scores[example], np.diff(rows.indptr)])
        self.of_person = np.empty(design.n_persons, np.intp)
        self.of_person[layout.positions] = np.argsort(order)[of_person]
        tiles = np.pad(order, (0, -len(order) % WIDTH), "edge").reshape(-1, WIDTH)

        rows = rows[tiles.ravel()]
        sizes = np.diff(rows.indptr)
        most = sizes.reshape(tiles.shape).max(axis=1)
        self.row_start = np.cumulative_sum(most * WIDTH, include_initial=True)
        self.rows = np.full(self.row_start[-1], len(curves), np.uint32)
        # Neighbours start at different items, so that no sum waits for the one before it.
        pattern = np.repeat(np.arange(len(sizes)), sizes)
        turn = np.arange(rows.nnz) - rows.indptr[pattern] + pattern % 4 * sizes[pattern] // 4
        places = self.row_start[pattern // WIDTH] + turn % sizes[pattern] * WIDTH + pattern % WIDTH
        self.rows[places] = rows.indices

        item, logit = np.nonzero(design.spec.has_logit & curves.linear[:, None])
        halves = np.pad(np.sign(curves.signs[item, :, logit]) / np.float32(2), [(0, 0), (0, 1)])
        chosen = table[usual.cumsum()[item] - 1].take(tiles, axis=1)
        self.linear, self.halves = numbering.columns[item, logit], lane_zeros(len(tiles), len(item))
        for place, (own, categories) in enumerate(zip(halves, chosen, strict=True)):
            self.halves[:, place * WIDTH : (place + 1) * WIDTH] = own.take(categories)

        varied = example[tiles[: len(tiles) * layout.moving[0]]]
        self.groups = responses.groups[varied].ravel().astype(np.uint32)
        self.shares = np.diff(layout.group_start) / design.n_persons * design.spec.map.free.all()
        covariates = scaled_covariates(design)[varied].mT
        self.covariates = lane_zeros(*covariates.shape[:2])
        self.covariates[:] = covariates.reshape(self.covariates.shape)

        #: (value,): the persons whose responses bear on it.
        self.answered = np.ones(numbering.terms.shape[1])
        by_term = responses.counts.sum(axis=1)[layout.column_item[layout.term_column]]
        np.maximum.at(self.answered, layout.term_value, by_term)

        n_tiles, n_slots, n_columns = len(tiles), design.spec.size, len(layout.column_item)
        widths = np.diff(curves.fields["curve_columns"]).sum() * (1 + layout.kind.any())
        loops = _TILE * (n_tiles + np.count_nonzero(most) + len(varied)) + n_columns
        passes = n_tiles * (len(item) + 2 * covariates.shape[1]) + n_slots**2 / 8
        work = OVERHEAD * loops + _ROW * len(self.rows) + passes / 2
        self.n_copies = _COPIES if work > _WORTH_COPIES * (widths + OVERHEAD) else 1
        self._gradient = work + OVERHEAD * widths * np.sqrt(self.n_copies)
        # An exchange integrates a tile or two, and a round inverts the border and updates that.
        self._round = 5 * OVERHEAD * n_slots + border_cost(layout, 2)
        affordable = _SHARE_OF_ROUNDS * USUAL_STEPS * self._gradient / self._round
        needed = _SMALL_GROUP / np.diff(layout.group_start).min()
        self.rounds = min(max(affordable, needed), 1.0) if layout.moving[0] else 1.0

    def cost(self, steps: Any) -> Any:
        """Count the operations of a sweep with this many Hamiltonian steps."""
        return steps * self._gradient + self.rounds * self._round

    @cached_property
    def _sides(self) -> tuple[Ints, Ints, Ints]:
        """The first three fields of `BasisPersons`."""
        layout, sides, column_sides = self._layout, [], [0]
        for column, (start, end) in enumerate(pairwise(layout.column_start * WIDTH)):
            first, after = (
                layout.unit[column] - column if layout.kind[column] == ADJACENT else (0, 1)
            )
            signs = [*range(first - 1, 0), *range(1, after + 1)]
            sides += [start + np.flatnonzero(layout.column_signs[start:end] == x) for x in signs]
            column_sides.append(len(sides))
        return np.array(column_sides), np.cumsum([0, *map(len, sides)]), np.concatenate(sides)

    def allocate(self, state: State, exchanges: Floats) -> tuple[Grid, BasisPersons]:
        """Return one chain's arrays, for the basis in its state."""
        layout, curves, n_columns = self._layout, self._curves, len(self._layout.column_item)
        width = curves.fields["curve_signs"].shape[1]
        # Room for the steepest items allowed. Pages that no node reaches take no memory.
        slope = max(layout.max_slope[0], 1.0) * (width if ADJACENT in layout.kind else 1)
        n_packs = slope * np.sqrt(n_columns + 1) * 2 * rule.REACH / (rule.NARROW * WIDTH) + 2
        n_packs = _ROOM if len(self.groups) else int(min(n_packs + 1, _ROOM / 4)) * self.n_copies
        held = np.bincount(state.slot_person, minlength=len(self.of_person))
        grid = Grid(
            **curves.fields,
            linear=self.linear,
            halves=self.halves,
            row_start=self.row_start,
            rows=self.rows,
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
            spacing=np.ones(3),
            n_packs=np.array([0, self.n_copies]),
            spans=np.tile(rule.EVERYWHERE, (len(self.halves), 1)),
            nodes=lane_zeros(5, n_packs),
            columns=np.zeros((2, n_columns), np.float32),
            tables=lane_zeros(2, n_packs, len(curves) + 1),
            residuals=lane_zeros(n_packs, len(curves), width),
            heights=lane_zeros(2, WIDTH * n_packs),
            scores=lane_zeros(2, max(n_columns, len(state.features))),
            bent=np.zeros(len(layout.is_guess)),
            stencil=lane_zeros(1),
        )
        grid.nodes[rule.RAMP] = np.arange(n_packs * WIDTH)
        grid.stencil[:] = special.binom(_STENCIL - 1, np.arange(WIDTH) - 2) * (-1) ** np.arange(
            WIDTH
        )
        grid.normals[rule.INVERSE_SD] = 1
        grid.counts[0] = np.bincount(self.of_person, held == 0, grid.counts.shape[1])
        n_slots, slot_packs = len(state.slot_person), -(-len(state.slot_person) // WIDTH)
        return grid, BasisPersons(
            *self._sides,
            rounds=np.array([self.rounds, 1 - self.rounds]),
            exchanges=exchanges,
            held=held,
            packed=np.full(n_slots, -1),
            signs=lane_zeros(n_columns * slot_packs),
            features=lane_zeros(2, slot_packs),
            weights=np.zeros(n_columns),
            frame=np.zeros(2),
            standardized=np.zeros(n_slots),
        )


def _tabulate(
    responses: Responses, curves: Curves, usual: Bools, example: Ints, of_person: Ints
) -> tuple[Ints, sparse.csr_array]:
    """Return the `usual` items' (item, pattern) responses, and each pattern's rows of all items."""
    none, pattern = responses.counts.shape[1], of_person[responses.person]
    table = np.full((usual.sum() + 1, len(example)), none, np.int16)  # the last row takes the rest
    table[np.where(usual, usual.cumsum() - 1, -1).take(responses.item), pattern] = (
        responses.category
    )
    differs = curves.of_response != curves.default[:, None]
    parts = []
    for row, item in zip(table, np.flatnonzero(usual), strict=False):
        found = np.flatnonzero(differs[item].take(row))
        parts.append((found, curves.of_response[item].take(row[found])))
    if not usual.all():
        cells = ~usual[responses.item] & (example[pattern] == responses.person)
        own = curves.of_response[responses.item[cells], responses.category[cells]]
        parts.append((pattern[cells], own))
    index = tuple(map(np.concatenate, zip(*parts, strict=True)))
    shape = len(example), len(curves)
    return table, sparse.csr_array((np.ones(len(index[0]), np.int8), index), shape=shape)
