"""Arranging a design's cells in packs of sixteen for the explicit sampler."""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import bounding_thresholds

# Listing a cell costs about as much as this many empty places in a dense layout.
_COST_OF_LISTING = 4


class Packs(NamedTuple):
    """The fields of `Layout` that hold the responses."""

    column_start: np.ndarray
    column_signs: np.ndarray
    column_persons: np.ndarray
    tile_start: np.ndarray
    tile_signs: np.ndarray
    tile_columns: np.ndarray
    positions: np.ndarray


def pack_cells(design: Design, columns: Ints) -> Packs:
    """Lay out the responses, given each (item, threshold)'s column or -1: densely if that pays."""
    responses, n_columns, n_tiles = (
        design.responses,
        columns.max() + 1,
        -(-design.n_persons // WIDTH),
    )
    below, above = bounding_thresholds(columns)
    n_cells = np.sum(responses.counts * (1 * (below >= 0) + (above >= 0)))
    if n_columns * design.n_persons >= _COST_OF_LISTING * n_cells:
        return list_cells(design, columns)
    signs = lane_zeros(n_columns + 1, n_tiles)  # the last row takes what has no column
    for side, sign in ((below, 1), (above, -1)):
        signs[side.astype(np.int32).take(responses.codes), responses.person] = sign
    if np.count_nonzero(signs[:-1]) < n_cells:  # a person answered an item twice
        return list_cells(design, columns)
    by_tile, unlisted = lane_zeros(n_tiles * n_columns), np.empty(0, np.int32)
    tiles = signs[:-1].reshape(n_columns, n_tiles, WIDTH).swapaxes(0, 1)
    by_tile.reshape(tiles.shape)[...] = tiles
    return Packs(
        *(np.arange(n_columns + 1) * n_tiles, signs[:-1].ravel(), unlisted),
        *(np.arange(n_tiles + 1) * n_columns, by_tile, unlisted),
        np.arange(design.n_persons),
    )


def list_cells(design: Design, columns: Ints) -> Packs:
    """Lay out the responses sparsely."""
    responses, n_columns, n_persons = design.responses, columns.max() + 1, design.n_persons
    sides = [side.astype(np.int32).take(responses.codes) for side in bounding_thresholds(columns)]
    column = np.concatenate([side[side >= 0] for side in sides])
    person = np.concatenate([responses.person[side >= 0] for side in sides])
    sign = np.repeat([1, -1], [np.count_nonzero(side >= 0) for side in sides])
    # Persons with as many cells share a tile, which keeps the padding small.
    per_person = np.bincount(person, minlength=n_persons)
    order = np.argsort(-per_person, kind="stable")
    positions = np.argsort(order)
    position = positions[person]

    column_start = np.cumulative_sum(
        -(-np.bincount(column, minlength=n_columns) // WIDTH), include_initial=True
    )
    tile_start = np.cumulative_sum(per_person[order[::WIDTH]], include_initial=True)
    by_column = column_start[column] * WIDTH + _rank_within(column)
    by_tile = (tile_start[position // WIDTH] + _rank_within(position)) * WIDTH + position % WIDTH

    fields = []
    for start, places, index in (
        (column_start, by_column, position),
        (tile_start, by_tile, column),
    ):
        signs = lane_zeros(start[-1])
        indices = np.zeros(len(signs), np.int32)
        signs[places], indices[places] = sign, index
        fields += [start, signs, indices]
    return Packs._make([*fields, positions])


def _rank_within(keys: Ints) -> Ints:
    """Count how many earlier entries have the same key."""
    order, sizes = np.argsort(keys, kind="stable"), np.bincount(keys)
    ranks = np.empty(len(keys), np.intp)
    ranks[order] = np.arange(len(keys)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
