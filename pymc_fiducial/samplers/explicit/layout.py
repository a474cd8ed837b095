"""Describing a design to the explicit sampler: its columns, terms, blocks and support."""

from collections.abc import Callable
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.families import bounding_thresholds
from pymc_fiducial.model.parameters import LOGISTIC_SCALE
from pymc_fiducial.samplers.explicit.arrays import (
    FIXED,
    GUESSING,
    LOGISTIC,
    PROBIT,
    RANDOM,
    SHARED,
    Layout,
)
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.packs import Columns, Packs, pack_cells
from pymc_fiducial.samplers.explicit.population_setup import population_fields


def lay_out(
    numbering: Numbering, max_slope: float, pack: Callable[..., Packs] = pack_cells
) -> Layout:
    """Describe a design to the explicit sampler."""
    design, column_item, start = numbering.design, numbering.column_item, numbering.value_start
    spec, (n_columns, n_features) = design.spec, numbering.entries.shape
    terms, kind, formats = (
        numbering.terms,
        numbering.kinds[column_item],
        numbering.formats[column_item],
    )
    present = np.diff(terms.indptr).reshape(n_columns, n_features) > 0
    term_column, term_feature = np.divmod(terms.tocoo().row.astype(np.intp), n_features)

    per_item = np.bincount(column_item, minlength=design.n_items)[numbering.order]
    blocks, own = _ranges(numbering.sizes), numbering.sizes > 0
    block_columns, block_values = [*_ranges(per_item)[own]], [*blocks[own]]
    together = [(start[SHARED], start[RANDOM]), *pairwise(range(start[RANDOM], start[FIXED] + 1))]
    for low, high in together:
        if len(reached := term_column[(low <= terms.indices) & (terms.indices < high)]):
            whole = np.flatnonzero(np.isin(column_item, column_item[reached]))
            block_columns.append((whole[0], whole[-1] + 1))
            block_values.append((low, high))

    below, above = bounding_thresholds(numbering.columns[:, : spec.thresholds.shape[1]])
    inner = (below >= 0) & (above >= 0) & spec.items_with("descending")[:, None]
    ordered, between = np.isin(np.arange(n_columns), below[inner]), np.zeros(n_columns, np.intp)
    between[below[inner]] = design.responses.counts[inner]
    whole, alone = np.repeat(_ranges(per_item), per_item, axis=0), _ranges(np.ones_like(kind))
    steps = numbering.multiples[:, 1:].max(axis=1, initial=1)

    packs = pack(design.responses, Columns(numbering.columns, cell_signs(numbering), formats))
    if len(packs.tile_columns):  # a sparse tile's runs mix columns, so they have all factors
        runs = np.unique(formats, return_index=True)[1]
        loads = np.ones((len(runs), design.n_factors), bool)
    else:
        alike = np.c_[spec.map.loads[column_item], formats]
        runs = np.r_[0, np.flatnonzero(np.diff(alike, axis=0).any(axis=1)) + 1]
        loads = spec.map.loads[column_item[runs]]
        packs = packs._replace(run_start=np.r_[runs, n_columns][None])
    return Layout(
        term_start=terms.indptr[::n_features].astype(np.intp),
        slope_start=terms.indptr[1::n_features].astype(np.intp),
        term_column=term_column,
        term_feature=term_feature,
        term_value=terms.indices.astype(np.intp),
        term_weight=terms.data,
        value_start=start,
        is_guess=np.isin(numbering.parameters, spec.map.leading.guesses),
        column_item=column_item,
        kind=kind,
        unit=np.where(kind[:, None], whole, alone),
        ordered=ordered,
        column_block=np.repeat(blocks, per_item, axis=0),
        moving=np.array([not spec.population.is_standard or spec.map.random.any()]),
        between=between * (kind == LOGISTIC),
        block_columns=np.array(block_columns, np.intp).reshape(-1, 2),
        block_values=np.array(block_values, np.intp).reshape(-1, 2),
        block_features=np.array([present[a:b].any(axis=0) for a, b in block_columns], bool).reshape(
            -1, n_features
        ),
        run_column=runs,
        run_factors=np.ascontiguousarray(
            np.c_[loads.sum(axis=1), np.argsort(~loads, axis=1, kind="stable")]
        ),
        max_slope=np.array([max_slope], float),
        slope_unit=steps * spec.link_scales[column_item, 0] / LOGISTIC_SCALE,
        bounded_end=np.where(spec.items_with("nominal")[column_item], whole[:, 1], alone[:, 1]),
        lkj_eta=np.array([spec.population.lkj_eta or 0.0], float),
        **packs._asdict(),
        **_symmetries(numbering),
        **_limits(numbering),
        **population_fields(design, packs.positions, start[RANDOM] - start[SHARED]),
    )


def _ranges(sizes: Ints) -> Ints:
    return np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])


def cell_signs(numbering: Numbering) -> Ints:
    """Return the (item * category, logit) signs of each response's cells."""
    spec, kinds = numbering.design.spec, numbering.kinds[:, None, None]
    if (kinds > PROBIT).any() and numbering.design.responses.table()[
        :, kinds.ravel() > PROBIT
    ].max() > 1:
        raise ValueError("Only logistic and probit items can have several responses of one person.")
    rank, place = (x.cumsum(axis=1) - 1 for x in (spec.possible, spec.has_logit))
    signs = rank[..., None] - place[:, None] * (kinds != GUESSING)
    signs -= signs <= 0
    exists = spec.has_logit[:, None] & ((kinds != LOGISTIC) | (np.abs(signs) == 1))
    return (signs * exists).reshape(-1, place.shape[1]).astype(np.int16)


def _symmetries(numbering: Numbering) -> dict[str, Any]:
    """Find the changes of the abilities, and of the effects, for which the values can make up."""
    spec, start, weights = numbering.design.spec, numbering.value_start, numbering.terms
    rows, population = spec.map, spec.population
    entries = np.arange(weights.shape[0]).reshape(numbering.entries.shape)
    intercepts = weights[entries[:, 0]]
    leading = np.r_[intercepts.indices, 0][intercepts.indptr[:-1]]
    probe = np.r_[np.random.default_rng(0).uniform(1, 2, numbering.n_free), numbering.fixed]
    table, shiftable, scalable = (weights @ probe)[entries], [], []
    for feature in range(1, spec.n_factors + 1):
        shift = np.zeros(len(probe))
        shift[leading] = table[:, feature] * (leading < start[RANDOM])
        shifted = (weights @ shift)[entries]
        shiftable.append(np.allclose(shifted[:, 0], table[:, feature]) and not shifted[:, 1:].any())
        used = np.unique(weights[entries[:, feature]].indices)
        elsewhere = weights[np.delete(entries, feature, axis=1).ravel()].indices
        scalable.append((used < start[RANDOM]).all() and not np.isin(elsewhere, used).any())
    if population.correlated and not all(shiftable + scalable):
        raise ValueError("Correlated factors need every slope to be either free or zero.")
    # A factor may gain any other that is free wherever it loads, if all groups' laws can follow.
    covered = rows.loads.T.astype(int) @ ~rows.own_slopes == 0
    covered &= rows.is_plain and (population.full_covariance or not population.free_groups.any())
    np.fill_diagonal(covered, False)
    by_value = weights.tocsc()
    sums = by_value[:, start[RANDOM] : start[FIXED]].sum(axis=1)
    shared = range(start[SHARED], start[RANDOM] if sums.any() else 0)
    means = [value for value in shared if np.array_equal(by_value[:, value].toarray(), sums)]
    return {
        "parents": np.ascontiguousarray(np.c_[np.array(shiftable, bool), covered]),
        "scalable": np.array(scalable, bool),
        "effect_mean": np.array([*means, -1][:1]),
    }


def _limits(numbering: Numbering) -> dict[str, Any]:
    """List the design's finite bounds, each on a weighted sum of values over a divisor."""
    bounds, columns, weights = numbering.design.spec.bounds, numbering.columns, numbering.weights
    spec, rows = numbering.design.spec, []

    def bounded(bounds: Floats | None, exists: Any) -> Any:
        if bounds is None:
            return []
        where = exists & np.isfinite(bounds).any(axis=-1)
        return zip(*np.nonzero(where), bounds[where], strict=True)

    def entry(column: int, feature: int) -> tuple[Ints, Floats]:
        span = slice(*weights.indptr[numbering.entries[column, feature] :][:2])
        return weights.indices[span], weights.data[span]

    for j, k, limits in bounded(bounds.intercepts, spec.map.free_intercepts):
        rows.append((columns[j, k], *entry(columns[j, k], 0), -1, limits))
    for j, d, limits in bounded(bounds.slopes, spec.map.free):
        rows.append((columns[j].max(), *entry(columns[j].max(), d + 1), -1, limits))
    for j, k, limits in bounded(bounds.difficulties, spec.map.free_intercepts):
        (values, shares), ([slope], [weight]) = entry(columns[j, k], 0), entry(columns[j, k], 1)
        rows.append((columns[j, k], values, -shares / weight, slope, limits))
    for j, _, limits in bounded(bounds.guesses, spec.map.leading.guesses >= 0):
        rows.append((columns[j].max(), *entry(columns[j].max(), 0), -1, limits))
    if numbering.whitening is not None:
        for p, limits in bounded(bounds.coefficients, True):
            rows.append((0, np.arange(numbering.n_free), numbering.whitening[p], -1, limits))

    if any(spec.families[numbering.column_item[row[0]]].nominal for row in rows):
        raise ValueError("The parameters of nominal items need priors on the whole real line.")
    rows.sort(key=lambda row: row[0])
    column, summed, multiples, divisor, ranges = zip(*rows, strict=True) if rows else [()] * 5
    return {
        "limit_start": np.searchsorted(column, np.arange(len(numbering.entries) + 1)),
        "limit_values": np.array([*zip_longest(*summed, fillvalue=0)], np.intp, ndmin=2).T.copy(),
        "limit_weights": np.array([*zip_longest(*multiples, fillvalue=0)], float, ndmin=2).T.copy(),
        "limit_divisor": np.array(divisor, np.intp),
        "limit_range": np.array(ranges, float, ndmin=2),
    }
