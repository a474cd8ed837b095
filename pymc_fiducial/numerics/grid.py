"""Arranging one-factor data for the sampler that integrates abilities out."""

import math
from typing import Any

import numpy as np

from pymc_fiducial.design import Design, Ints
from pymc_fiducial.kernels import grid as rule
from pymc_fiducial.kernels.arrays import Layout, State
from pymc_fiducial.kernels.grid import Grid
from pymc_fiducial.kernels.holders import Holders
from pymc_fiducial.kernels.lanes import WIDTH, lane_zeros
from pymc_fiducial.numerics.patterns import Patterns

# On longer tests nearly every person has a pattern of their own, and integration saves nothing.
_MOST_ITEMS, _MOST_COLUMNS = 24, 48
_MOST_PACKS = 256


def _most_packs(layout: Layout) -> int:
    """Return the packs of nodes that the steepest items allowed would need."""
    slope, n_columns = max(layout.max_slope[0], 1.0), len(layout.column_item)
    spacing = min(rule.STEEP / slope, rule.NARROW / math.hypot(1, slope * math.sqrt(n_columns) / 2))
    return int(2 * rule.REACH / (spacing * WIDTH)) + 2


def can_integrate(design: Design, layout: Layout) -> bool:
    """Say whether a design has one factor on all items, dense cells and a grid of modest size."""
    if design.n_factors != 1 or not design.loads.all() or len(layout.column_persons):
        return False
    short = design.n_items <= _MOST_ITEMS and len(layout.column_item) <= _MOST_COLUMNS
    return short and _most_packs(layout) <= _MOST_PACKS


class PatternTree:
    """The distinct response patterns, split into parts that many of them share."""

    def __init__(self, design: Design, layout: Layout) -> None:
        self._layout, n_columns = layout, len(layout.column_item)
        signs = layout.column_signs.reshape(n_columns, -1)[:, : design.n_persons]
        self.of_person = np.ascontiguousarray(Patterns(design).of_person, np.intp)
        example = np.zeros(self.of_person.max() + 1, np.intp)
        example[self.of_person] = np.arange(design.n_persons)

        self._merges: list[Ints] = [np.empty((0, 2), np.intp)]
        self._n_rows = 2 * n_columns + 1
        columns = [
            ((1 - column[example]).astype(np.intp), np.array([2 * c, 2 * n_columns, 2 * c + 1]))
            for c, column in enumerate(signs)
        ]
        parts = [rows[codes] for codes, rows in self._merge(columns)]
        self.patterns = np.column_stack(parts).astype(np.uint32)
        self.merges = np.vstack(self._merges).astype(np.uint32)

        sides = [np.flatnonzero(column == sign) for column in signs for sign in (1, -1)]
        self.side_start = np.cumsum([0, *map(len, sides)])
        self.side_persons = np.concatenate(sides, dtype=np.int32)

    def _merge(self, parts: list[tuple[Ints, Ints]]) -> list[tuple[Ints, Ints]]:
        """Join parts, each (code by pattern, row by code), where few distinct products result."""
        if len(parts) == 1:
            return parts
        parts = self._merge(parts[: len(parts) // 2]) + self._merge(parts[len(parts) // 2 :])
        if len(parts) > 2:
            return parts
        (left, left_rows), (right, right_rows) = parts
        pairs, codes = np.unique(left * len(right_rows) + right, return_inverse=True)
        if len(pairs) > min(len(codes) / 3, 1024):  # beyond that the rows leave the cache
            return parts
        a, b = np.divmod(pairs, len(right_rows))
        self._merges.append(np.column_stack([left_rows[a], right_rows[b]]))
        self._n_rows += len(pairs)
        return [(codes, np.arange(self._n_rows - len(pairs), self._n_rows))]

    def cost(self, steps: Any, n_packs: int) -> Any:
        """Return the microseconds for a sweep with this many Hamiltonian steps, from counts."""
        n_columns, n_slots = len(self._layout.column_item), self._layout.column_block.max()
        per_pack = 0.002 * (len(self.merges) + self.patterns.size) + 0.008 * n_columns
        gradient = n_packs * per_pack + 0.005 * len(self.patterns) + 0.2 * n_columns
        return (1 + 1.15 * steps) * gradient + n_slots * (0.15 + 0.005 * n_packs * (n_columns + 4))

    def allocate(self, state: State) -> tuple[Grid, Holders]:
        """Return one chain's arrays, for the basis in its state."""
        n_packs, n_columns = _most_packs(self._layout), len(self._layout.column_item)
        held = np.bincount(state.slot_person, minlength=len(self.of_person))
        ramp = lane_zeros(n_packs)
        ramp[:] = np.arange(len(ramp))
        grid = Grid(
            merges=self.merges,
            patterns=self.patterns,
            of_person=self.of_person,
            counts=np.bincount(self.of_person, held == 0),
            likelihoods=np.zeros(len(self.patterns)),
            spacing=np.zeros(1),
            n_packs=np.zeros(1, np.intp),
            ramp=ramp,
            nodes=lane_zeros(2, n_packs),
            rows=lane_zeros(self._n_rows * n_packs),
            expected=lane_zeros(self._n_rows * n_packs),
            signs=lane_zeros(n_columns),
        )
        slot_packs = -(-len(state.slot_person) // WIDTH)
        cells = lane_zeros(n_columns, slot_packs), lane_zeros(2, slot_packs)
        return grid, Holders(self.side_start, self.side_persons, held, *cells)
