"""A chain's first state, and its scratch space."""

import numpy as np
from scipy import linalg

from pymc_fiducial.array_types import Ints
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.compiled.random import seed_state
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.explicit.arrays import Layout, State, Work
from pymc_fiducial.samplers.explicit.layout import Numbering


def first_state(
    numbering: Numbering, layout: Layout, start: Parameters, rng: np.random.Generator
) -> State:
    """Put a start into the sampler's arrays, with a basis for every block."""
    design = numbering.design
    responses = design.responses
    features = lane_zeros(numbering.slopes.shape[1] + 1, len(layout.tile_start) - 1)
    features[0, layout.positions] = 1
    if responses.predictors is None or numbering.whitening is None:
        assert start.abilities is not None
        features[1:, layout.positions] = start.abilities.T
        basis = _distinct_persons(layout)
    else:
        features[1:-1, layout.positions] = (responses.predictors @ numbering.whitening).T
        features[-1, layout.positions] = 0 if responses.offset is None else responses.offset
        persons, signs = _cells(layout, 0)
        pivots = linalg.qr(features[1:-1, persons], mode="r", pivoting=True)[1]
        basis = [(0, persons[cell], signs[cell]) for cell in pivots[: numbering.n_free]]
    columns, persons, signs = np.array(basis, np.intp).T.copy()
    values, correlation = numbering.values(start), start.correlation.copy()
    duals, tallies = np.zeros((len(basis), np.diff(layout.column_block).max())), np.zeros((3, 3))
    return State(
        values, features, correlation, columns, persons, signs, duals, seed_state(rng), tallies
    )


def _cells(layout: Layout, column: int) -> tuple[Ints, Ints]:
    """Return the persons and signs of a column's cells."""
    places = slice(*layout.column_start[column : column + 2] * WIDTH)
    present = np.flatnonzero(layout.column_signs[places] != 0)
    persons = layout.column_persons[places][present] if len(layout.column_persons) else present
    return persons, layout.column_signs[places][present]


def _distinct_persons(layout: Layout) -> list[tuple[int, int, int]]:
    """Take a 1 from each column of a block, then other persons until its slots are full.

    Abilities are continuous, so any such basis has a determinant.
    """
    basis: list[tuple[int, int, int]] = []
    for (first, end), (_, high) in zip(layout.block_columns, layout.block_values, strict=True):
        cells = {column: _cells(layout, column) for column in range(first, end)}
        if first == 0 and basis:  # a common slope's slot
            taken = {
                person
                for column, person, _ in basis
                if layout.column_item[column] == layout.column_item[0]
            }
        else:
            ones = [(c, persons[signs.argmax()], 1) for c, (persons, signs) in cells.items()]
            taken = {person for _, person, _ in ones}
            basis += ones
        others = (
            (column, person, sign)
            for column, (persons, signs) in cells.items()
            for person, sign in zip(persons, signs, strict=True)
            if person not in taken
        )
        while len(basis) < high:
            basis.append(next(others))
            taken.add(basis[-1][1])
    return basis


def scratch(layout: Layout, state: State) -> Work:
    """Allocate what a sweep needs."""
    n_features, n_factors = len(state.features), len(state.correlation)
    n_tiles, n_slots = len(layout.tile_start) - 1, len(state.slot_person)
    block_packs = np.diff(layout.column_start[layout.block_columns]).max()
    tile_packs = np.diff(layout.tile_start).max()
    n_packs = max(block_packs, tile_packs, n_slots // WIDTH + 1)
    size = max(np.diff(layout.block_values).max(), n_features)
    proposals = lane_zeros(n_features, n_tiles)
    proposals[0] = state.features[0]
    return Work(
        rows=np.zeros(n_features + 1, np.intp),
        targets=np.zeros(n_features, np.intp),
        multipliers=lane_zeros(n_features),
        gathered=lane_zeros(n_features, block_packs if len(layout.column_persons) else 0),
        logits=lane_zeros(n_packs),
        opposite=lane_zeros(n_packs),
        cumulative=lane_zeros(block_packs),
        lane_gradient=lane_zeros(size),
        lane_hessian=lane_zeros(size, size),
        table=np.zeros((len(layout.column_item), n_features), np.float32),
        coefficients=lane_zeros(n_factors + 1, tile_packs),
        noise=lane_zeros(2 * n_factors + 1),
        lane_step=lane_zeros(n_factors),
        proposals=proposals,
        margins=lane_zeros(n_tiles),
        precision=np.zeros((n_factors, n_factors)),
        axes=np.zeros((n_factors, n_factors)),
        turned=lane_zeros(n_factors),
        gradient=np.zeros(size),
        hessian=np.zeros((size, size)),
        step=np.zeros(size),
        saved=np.zeros(len(state.values)),
        trial=np.zeros(len(state.values)),
        matrices=np.zeros((2, n_factors, n_factors)),
        mix=np.zeros(n_features),
        gram=np.zeros((n_features, n_features)),
        first_slot=np.full(n_tiles * WIDTH, -1),
        next_slot=np.zeros(n_slots, np.intp),
    )
