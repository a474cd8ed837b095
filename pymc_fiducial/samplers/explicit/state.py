"""A chain's first state, and its scratch space."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.compiled.random import seed_state
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.explicit.arrays import (
    ADJACENT,
    FIXED,
    RANDOM,
    SHARED,
    Layout,
    State,
    Work,
)
from pymc_fiducial.samplers.explicit.families import FIELDS, PACKS_PER_TABLE
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.population_setup import covariate_scales, scaled_covariates

_TRIES = 8  # random cells for each border slot, at first
_DEPENDENT = 1e-4  # far above the rounding of single-precision features


def first_state(
    numbering: Numbering, layout: Layout, start: Parameters, rng: np.random.Generator
) -> State:
    """Put a start into the sampler's arrays, with a basis for every block."""
    design, responses = numbering.design, numbering.design.responses
    if responses.predictors is None or numbering.whitening is None:
        assert start.abilities is not None
        inputs = np.column_stack([start.abilities, scaled_covariates(design)])
    else:
        offset = np.zeros(design.n_persons) if responses.offset is None else responses.offset
        inputs = np.column_stack([responses.predictors @ numbering.whitening, offset])
    features = lane_zeros(1 + inputs.shape[1], len(layout.tile_start) - 1)
    features[0, layout.positions], features[1:, layout.positions] = 1, inputs.T
    means, covariance, regression = design.spec.population.moments(start)
    covariance, values = covariance.copy(), numbering.values(start)
    regression = regression * covariate_scales(design)
    own = np.array(_own_faces(layout), np.intp).reshape(-1, 3).T
    rows = partial(face_rows, layout, values, features, regression)
    columns, persons, signs = np.hstack([own, _border_faces(layout, rows, own, rng)]).copy()
    border, block = border_size(layout), np.diff(layout.column_block).max()
    fills = layout.column_item[columns[own.shape[1] :]] == np.c_[: design.n_items + 1]
    fills[-1] = True
    return State(
        values=values,
        features=features,
        covariance=covariance,
        correlation=covariance[layout.reference[0]],
        regression=np.vstack([means, regression]),
        effect_sd=np.ones(1) if start.effect_sd is None else start.effect_sd.copy(),
        slot_column=columns,
        slot_person=persons,
        slot_sign=signs,
        duals=np.zeros((len(columns), block)),
        extras=fills.sum(axis=1),
        extra_slots=own.shape[1] + np.argsort(~fills, axis=1, kind="stable"),
        held=np.zeros((len(features) if border else 0, len(columns)), np.float32),
        inverse=np.zeros((border, border)),
        log_determinant=np.zeros(1),
        row=np.zeros(border),
        nonzero=np.zeros(border + 1, np.intp),
        direction=np.zeros(border),
        overlaps=np.zeros(border),
        block_grams=np.zeros((2, block, block)),
        table=lane_zeros(len(FIELDS), np.diff(layout.unit).max(), PACKS_PER_TABLE)
        if needs_table(layout)
        else None,
        random=seed_state(rng),
        tallies=np.zeros((3, 3)),
    )


def needs_table(layout: Layout) -> bool:
    """Say whether any columns are coupled, so that a kernel is compiled with their code."""
    return bool(layout.kind.any())


def border_size(layout: Layout) -> int:
    """Count the border's columns: the shared values', the population's, and an effects' scale."""
    shared, random = np.diff(layout.value_start)
    return int(max(shared, layout.population_columns.max(initial=-1) + 1) + (random > 0))


def face_rows(
    layout: Layout, values: Floats, features: Floats, regression: Floats, faces: Ints
) -> sparse.csr_array:
    """Return the rows of the basis matrix for (column, person or sign; face) faces."""
    (column, person, sign), start = faces, layout.value_start
    first = layout.term_start[column + np.minimum(sign + 1, 0)]
    n_terms = layout.term_start[column + np.maximum(sign, 1)] - first
    face = np.repeat(np.arange(len(column)), n_terms)
    term = np.arange(len(face)) + (first - n_terms.cumsum() + n_terms)[face]
    value, feature, person = layout.term_value[term], layout.term_feature[term], person[face]
    size = start[SHARED] + border_size(layout)
    slopes = layout.term_weight[term] * values[value]
    entries = (
        np.where(value < start[RANDOM], layout.term_weight[term], slopes)
        * features[feature, person]
    )
    places = np.where(value < start[RANDOM], value, size - 1)
    (own,) = np.nonzero(value < start[FIXED])
    (loading,) = np.nonzero((feature > 0) & (feature <= len(layout.parents)))
    border = layout.population_columns[layout.person_group[person[loading]], feature[loading] - 1]
    which, attribute = np.nonzero(border >= 0)
    loading = loading[which]
    residuals, n_factors = features[:, faces[1]], len(layout.parents)
    residuals[1 : n_factors + 1] -= regression.T @ residuals[n_factors + 1 :][: len(regression)]
    data = np.r_[entries[own], slopes[loading] * residuals[attribute, face[loading]]]
    index = face[np.r_[own, loading]], np.r_[places[own], start[SHARED] + border[which, attribute]]
    return sparse.csr_array((data, index), shape=(len(column), size))


def _border_faces(
    layout: Layout, rows_of: Callable[[Ints], sparse.csr_array], own: Ints, rng: np.random.Generator
) -> Ints:
    """Complete a basis by pivoted QR, among ever more random cells of each group alike."""
    size, n_own, n_persons = border_size(layout), own.shape[1], len(layout.positions)
    if size == 0:
        return own[:, :0]
    rows = rows_of(own).tocsc()
    explained = spsolve(rows[:, :n_own], rows[:, n_own:].toarray()) if n_own else np.empty(0)
    tries = _TRIES * size
    while True:
        group = rng.integers(len(layout.grams), size=tries)
        person = layout.group_persons[
            rng.integers(layout.group_start[group], layout.group_start[group + 1])
        ]
        first, n_rows = (
            layout.tile_start[person // WIDTH],
            np.diff(layout.tile_start)[person // WIDTH],
        )
        row = (rng.random(tries) * n_rows).astype(np.intp)
        cell = ((first + row) * WIDTH + person % WIDTH)[n_rows > 0]
        column = layout.tile_columns[cell] if len(layout.tile_columns) else row[n_rows > 0]
        faces = np.array([column, person[n_rows > 0], layout.tile_signs[cell]], np.intp)
        faces = np.hstack([own, faces[:, np.abs(faces[2]) == 1]])
        # No person enters one item twice.
        once = np.unique(layout.column_item[faces[0]] * n_persons + faces[1], return_index=True)[1]
        faces = faces[:, once[once >= n_own]]
        rows = rows_of(faces)
        reduced = rows[:, n_own:].toarray() - rows[:, :n_own] @ explained.reshape(n_own, size)
        reduced /= np.maximum(abs(rows[:, n_own:]).sum(axis=0) / max(len(reduced), 1), 1e-300)
        triangle, pivots = linalg.qr(reduced.T, mode="r", pivoting=True)
        if len(pivots) >= size and abs(triangle[size - 1, size - 1]) > _DEPENDENT:
            return faces[:, pivots[:size]]
        if tries > _TRIES * len(layout.tile_signs) * len(layout.grams):
            raise ValueError(
                "The responses do not determine all that the items share, such as a group's mean "
                "and scale. Give each group more persons, or more items in common with the others."
            )
        tries *= 8


def _cells(layout: Layout, column: int) -> Iterator[tuple[int, int, int]]:
    """Yield the faces of a column: first those of the category above it, then of the one below."""
    places = slice(*layout.column_start[column : column + 2] * WIDTH)
    signs = layout.column_signs[places]
    for marks in [signs != 0] if layout.kind[column] == ADJACENT else [signs == 1, signs == -1]:
        for cell in np.flatnonzero(marks):
            person = layout.column_persons[places][cell] if len(layout.column_persons) else cell
            yield column, int(person), int(signs[cell])


def _own_faces(layout: Layout) -> list[tuple[int, int, int]]:
    """Give each own value a new face in a column that it enters.

    Abilities are continuous, so such a block has a determinant. Only rival categories may repeat
    a person.
    """
    basis: list[tuple[int, int, int]] = []
    taken = set()
    by_value = np.argsort(layout.term_value, kind="stable")
    starts = np.searchsorted(layout.term_value[by_value], np.arange(layout.value_start[SHARED] + 1))
    for low, high in pairwise(starts):
        for face in chain.from_iterable(
            map(partial(_cells, layout), layout.term_column[by_value[low:high]])
        ):
            column, person, _ = face
            key = layout.column_item[column], person, column * (layout.kind[column] == ADJACENT)
            if key not in taken:
                taken.add(key)
                basis.append(face)
                break
    return basis


def scratch(layout: Layout, state: State) -> Work:
    """Allocate what a sweep needs."""
    n_features, n_factors = len(state.features), len(state.correlation)
    n_tiles, n_slots = len(layout.tile_start) - 1, len(state.slot_person)
    block_packs = np.diff(layout.column_start[layout.block_columns]).max(initial=0)
    tile_packs = np.diff(layout.tile_start).max()
    n_packs = max(block_packs, tile_packs, n_slots // WIDTH + 1)
    width = max(
        np.diff(layout.term_start[layout.unit]).max(), np.diff(layout.unit).max() * (n_factors + 1)
    )
    size = np.diff(layout.block_values).max(initial=width + 1)
    proposals = lane_zeros(n_features, n_tiles)
    proposals[:] = state.features
    n_groups, n_shifts = len(state.covariance), n_factors * (layout.regressors.max() + 1)
    return Work(
        rows=np.zeros(width + 1, np.intp),
        places=np.zeros(width, np.intp),
        targets=np.zeros(width, np.intp),
        terms=np.zeros(width, np.intp),
        multipliers=lane_zeros(width),
        gathered=lane_zeros(n_features, block_packs if len(layout.column_persons) else 0),
        logits=lane_zeros(n_packs),
        opposite=lane_zeros(n_packs),
        cumulative=lane_zeros(block_packs),
        lane_gradient=lane_zeros(width),
        lane_hessian=lane_zeros(width, width),
        means=lane_zeros(n_factors + 1, n_tiles),
        precisions=lane_zeros(n_factors, n_factors, n_tiles if n_groups > 1 else 1),
        group_precisions=np.zeros_like(state.covariance),
        shifts=np.zeros(n_shifts),
        information=np.zeros((n_shifts, n_shifts)),
        table=np.zeros((len(layout.column_item), n_factors + 1), np.float32),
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
