"""Translating a design into the explicit sampler's columns, terms and values, and back."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import bounding_thresholds
from pymc_fiducial.model.parameters import Parameters, Rows
from pymc_fiducial.samplers.explicit.arrays import FIXED, RANDOM, SHARED, Draws, Layout
from pymc_fiducial.samplers.explicit.packs import Packs, pack_cells
from pymc_fiducial.samplers.explicit.population_setup import covariate_scales, population_fields
from pymc_fiducial.samplers.start import whitening


class Numbering:
    """Where each of a design's parameters is among the sampler's values.

    A regression is one item whose shared "slopes" are on its predictors. These are made
    orthogonal, which leaves its law as it was and makes the sampler indifferent to their scales.
    """

    def __init__(self, design: Design) -> None:
        self.design, responses, rows = design, design.responses, design.spec.map
        self.whitening = None if responses.predictors is None else whitening(responses)
        if self.whitening is not None:
            free = np.arange(len(self.whitening) + 1)[None] < len(self.whitening)
            offset = ~free * float(responses.offset is not None)
            marks = Rows.of(rows.free_intercepts, free)
            untied = marks._replace(slopes=free & False)
            rows = rows.from_patterns(Rows.of(rows.fixed_intercepts, offset), marks, untied)
            rows = replace(rows, shared=~rows.shared)
        entries = np.arange(rows.weights.shape[0])
        by_threshold = entries[: rows.intercepts.size].reshape(rows.intercepts.shape)
        by_factor = entries[rows.intercepts.size :].reshape(rows.slopes.shape)

        #: Items with the same effect or pattern become neighbours, so that moves can join them.
        effects = rows.random * np.arange(1, rows.size + 1)
        effect = (abs(rows.weights) @ effects)[by_threshold].max(axis=1)
        self.order = np.lexsort([*rows.loads.T, effect])
        kinds = np.where(rows.random, 2, rows.shared)
        #: (value,): the parameter of each value that is not fixed.
        self.parameters = np.lexsort([np.argsort(self.order)[rows.owners] * (kinds == 0), kinds])
        self.value_start = np.searchsorted(kinds[self.parameters], [1, 2, 3])
        self.sizes, self.n_free = rows.n_own[self.order], rows.size

        fixed = np.nan_to_num(np.r_[rows.fixed_intercepts.ravel(), rows.fixed_slopes.ravel()])
        given = design.spec.thresholds & ~rows.free_intercepts & (design.n_factors > 0)
        marked = (fixed != 0) | np.isin(entries, by_threshold[given])
        self.fixed = fixed[marked]
        ones = sparse.eye_array(len(fixed), format="csr")[:, marked]
        #: (entry, value): every intercept and slope as a sum of values.
        self.weights = sparse.hstack(
            [rows.weights[:, self.parameters], ones], "csr"
        ).sorted_indices()
        place, threshold = np.nonzero(design.spec.thresholds[self.order])
        self.column_item = self.order[place]
        #: (item, threshold): each one's column, or -1.
        self.columns = np.full(by_threshold.shape, -1)
        self.columns[self.column_item, threshold] = np.arange(len(place))
        #: (column, feature): the entry of its intercept and of each slope.
        self.entries = np.c_[by_threshold[self.column_item, threshold], by_factor[self.column_item]]

    def values(self, parameters: Parameters) -> Floats:
        """Return the sampler's values for one set of parameters."""
        free = self.design.spec.pack(parameters)[: self.n_free]
        free = free if self.whitening is None else np.linalg.solve(self.whitening, free)
        return np.r_[free[self.parameters], self.fixed]

    def vectors(self, draws: Draws) -> Floats:
        """Turn what a kernel recorded into the vectors of `ModelSpec.pack`."""
        if self.whitening is not None:
            return np.einsum("dv,pv->dp", draws.values, self.whitening)
        population, none = self.design.spec.population, np.empty(0)
        means, regression = np.split(draws.regression, [population.n_groups], axis=1)
        correlation = draws.covariance[:, population.reference or 0]
        regression = regression / covariate_scales(self.design)
        moments = Parameters(
            none, none, correlation, none, None, means, draws.covariance, regression
        )
        spread = draws.effect_sd[:, None][:, : int(self.design.spec.map.random.any())]
        values = draws.values[:, np.argsort(self.parameters)]
        return np.hstack([values, population.pack(moments), spread])


def lay_out(
    numbering: Numbering, max_slope: float, pack: Callable[..., Packs] = pack_cells
) -> Layout:
    """Describe a design to the explicit sampler."""
    design, column_item, start = numbering.design, numbering.column_item, numbering.value_start
    spec, (n_columns, n_features) = design.spec, numbering.entries.shape
    terms = numbering.weights[numbering.entries.ravel()]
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

    below, above = bounding_thresholds(numbering.columns)
    inner = (below >= 0) & (above >= 0)
    between = np.zeros(n_columns, np.intp)
    between[below[inner]] = design.responses.counts[inner]

    packs = pack(design, numbering.columns)
    loads = present[:, 1 : design.n_factors + 1]
    runs = [0, *np.flatnonzero(np.diff(loads, axis=0).any(axis=1)) + 1, n_columns]
    loads = loads[runs[:-1]]
    if len(packs.tile_columns):  # a sparse tile mixes columns, so it is one run over all factors
        runs, loads = [0, len(packs.tile_signs)], np.ones((1, design.n_factors), bool)
    return Layout(
        term_start=terms.indptr[::n_features].astype(np.intp),
        slope_start=terms.indptr[1::n_features].astype(np.intp),
        term_feature=term_feature,
        term_value=terms.indices.astype(np.intp),
        term_weight=terms.data,
        value_start=start,
        column_item=column_item,
        column_block=np.repeat(blocks, per_item, axis=0),
        moving=np.array([not spec.population.is_standard or spec.map.random.any()]),
        between=between,
        block_columns=np.array(block_columns, np.intp).reshape(-1, 2),
        block_values=np.array(block_values, np.intp).reshape(-1, 2),
        block_features=np.array([present[a:b].any(axis=0) for a, b in block_columns], bool).reshape(
            -1, n_features
        ),
        run_start=np.array(runs),
        run_factors=np.ascontiguousarray(
            np.c_[loads.sum(axis=1), np.argsort(~loads, axis=1, kind="stable")]
        ),
        max_slope=np.array([max_slope], float),
        lkj_eta=np.array([spec.population.lkj_eta or 0.0], float),
        **packs._asdict(),
        **_symmetries(numbering),
        **_limits(numbering),
        **population_fields(design, packs.positions, start[RANDOM] - start[SHARED]),
    )


def _ranges(sizes: Ints) -> Ints:
    return np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])


def _symmetries(numbering: Numbering) -> dict[str, Any]:
    """Find the changes of the abilities, and of the effects, for which the values can make up."""
    spec, start, weights = numbering.design.spec, numbering.value_start, numbering.weights
    rows, population, entries = spec.map, spec.population, numbering.entries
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
    if numbering.whitening is not None:
        for p, limits in bounded(bounds.coefficients, True):
            rows.append((0, np.arange(numbering.n_free), numbering.whitening[p], -1, limits))

    rows.sort(key=lambda row: row[0])
    column, summed, multiples, divisor, ranges = zip(*rows, strict=True) if rows else [()] * 5
    return {
        "limit_start": np.searchsorted(column, np.arange(len(numbering.entries) + 1)),
        "limit_values": np.array([*zip_longest(*summed, fillvalue=0)], np.intp, ndmin=2).T.copy(),
        "limit_weights": np.array([*zip_longest(*multiples, fillvalue=0)], float, ndmin=2).T.copy(),
        "limit_divisor": np.array(divisor, np.intp),
        "limit_range": np.array(ranges, float, ndmin=2),
    }
