"""Arranging a design's cells in packs of sixteen for the explicit sampler."""

from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.model.responses import Responses

# Listing a cell costs about as much as this many empty places in a dense layout.
_COST_OF_LISTING = 4


class Columns(NamedTuple):
    """The cells that each response gives."""

    numbers: Ints  #: (item, logit): a column, or -1
    signs: Ints  #: (item * category, logit): 0 for no cell
    formats: Ints  #: (column,): those that a listed tile may mix have the same number


class Packs(NamedTuple):
    """The fields of `Layout` that hold the responses. A dense one's runs are left to the caller."""

    column_start: np.ndarray
    column_signs: np.ndarray
    column_persons: np.ndarray
    tile_start: np.ndarray
    tile_signs: np.ndarray
    tile_columns: np.ndarray
    positions: np.ndarray
    run_start: np.ndarray


def pack_cells(responses: Responses, columns: Columns) -> Packs:
    """Lay out the responses: densely if that pays."""
    n_columns, n_persons = len(columns.formats), len(responses.persons)
    n_tiles = -(-n_persons // WIDTH)
    n_cells = responses.counts.ravel() @ np.count_nonzero(columns.signs, axis=1)
    if n_columns * n_persons >= _COST_OF_LISTING * n_cells:
        return list_cells(responses, columns)
    signs = lane_zeros(n_columns + 1, n_tiles)  # the last row takes what has no column
    for numbers, own in zip(columns.numbers.T.astype(np.int32), columns.signs.T, strict=True):
        signs[numbers.take(responses.item), responses.person] = own.take(responses.codes)
    if np.count_nonzero(signs[:-1]) < n_cells:  # a person answered an item twice
        return list_cells(responses, columns)
    by_tile, unlisted = lane_zeros(n_tiles * n_columns), np.empty(0, np.int32)
    tiles = signs[:-1].reshape(n_columns, n_tiles, WIDTH).swapaxes(0, 1)
    by_tile.reshape(tiles.shape)[...] = tiles
    return Packs(
        *(np.arange(n_columns + 1) * n_tiles, signs[:-1].ravel(), unlisted),
        *(np.arange(n_tiles + 1) * n_columns, by_tile, unlisted),
        *(np.arange(n_persons), unlisted),
    )


def list_cells(responses: Responses, columns: Columns) -> Packs:
    """Lay out the responses sparsely, with a run in each tile for each format."""
    n_persons, n_runs = len(responses.persons), columns.formats.max() + 1
    by_response = columns.signs.take(responses.codes, axis=0)
    response, logit = np.nonzero(by_response)
    column, sign = columns.numbers[responses.item[response], logit], by_response[response, logit]
    person, run = responses.person[response], columns.formats[column]
    # Persons with as many cells share a tile, which keeps the padding small.
    order = np.argsort(-np.bincount(person, minlength=n_persons), kind="stable")
    positions = np.argsort(order)
    position = positions[person]
    lane_runs, n_tiles = position * n_runs + run, -(-n_persons // WIDTH)
    sizes = np.bincount(lane_runs, minlength=n_tiles * WIDTH * n_runs)
    run_start = _starts(sizes.reshape(n_tiles, WIDTH, n_runs).max(axis=1))

    column_start = _starts(-(-np.bincount(column, minlength=len(columns.formats)) // WIDTH))
    tile, tile_start = position // WIDTH, _starts(run_start[:, -1])
    by_column = column_start[column] * WIDTH + _rank_within(column)
    rows = tile_start[tile] + run_start[tile, run] + _rank_within(lane_runs)

    fields = []
    for start, places, index in (
        (column_start, by_column, position),
        (tile_start, rows * WIDTH + position % WIDTH, column),
    ):
        signs = lane_zeros(start[-1])
        indices = np.zeros(len(signs), np.int32)
        signs[places], indices[places] = sign, index
        fields += [start, signs, indices]
    return Packs._make([*fields, positions, run_start])


def _starts(sizes: Ints) -> Ints:
    return np.cumulative_sum(sizes, axis=-1, include_initial=True)


def _rank_within(keys: Ints) -> Ints:
    """Count how many earlier entries have the same key."""
    order, sizes = np.argsort(keys, kind="stable"), np.bincount(keys)
    ranks = np.empty(len(keys), np.intp)
    ranks[order] = np.arange(len(keys)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks
