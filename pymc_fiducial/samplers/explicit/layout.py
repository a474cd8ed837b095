"""Translating a design into the explicit sampler's columns, terms and values, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import bounding_thresholds
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.samplers.explicit.arrays import Layout
from pymc_fiducial.samplers.explicit.packs import Packs, pack_cells
from pymc_fiducial.samplers.start import whitening


class Numbering:
    """Where each of a design's parameters is among the sampler's values.

    A regression's predictors are made orthogonal, which leaves its law as it was and makes the
    sampler indifferent to their scales.
    """

    def __init__(self, design: Design) -> None:
        self.design, spec, responses = design, design.spec, design.responses
        slopes, fixed, shared = spec.map.slopes, spec.map.fixed_slopes, spec.map.shared
        self.whitening = None if responses.predictors is None else whitening(responses)
        if self.whitening is not None:
            shared = np.zeros(len(self.whitening), bool)
            slopes = np.append(np.arange(len(shared)), -1)[None]
            fixed = (slopes < 0) * float(responses.offset is not None)

        #: Items with the same pattern become neighbours, so that the ability move joins them.
        self.order = np.lexsort(((slopes >= 0) | (fixed != 0)).T)
        listed = np.hstack([spec.map.intercepts, slopes])[self.order]
        own = ~np.append(shared, True)[listed]
        self.sizes, self.n_free, self.fixed = own.sum(axis=1), len(shared), fixed[fixed != 0]
        #: (parameter,), (item, threshold) and (item, feature - 1): indices of values, or -1.
        self.numbers = np.argsort(np.append(listed[own], np.flatnonzero(shared)))
        self.intercepts = np.append(self.numbers, -1)[spec.map.intercepts]
        self.slopes = np.append(self.numbers, -1)[slopes]
        self.slopes[fixed != 0] = self.n_free + np.arange(len(self.fixed))
        counted = spec.thresholds[self.order].cumsum().reshape(spec.thresholds.shape)
        #: (item, threshold): its column, or -1.
        self.columns = counted[np.argsort(self.order)] * spec.thresholds - 1

    def values(self, parameters: Parameters) -> Floats:
        """Return the sampler's values for one set of parameters."""
        free = self.design.spec.pack(parameters)[np.argsort(self.numbers)]
        if self.whitening is not None:
            free = np.linalg.solve(self.whitening, free)
        return np.append(free, self.fixed)

    def vectors(self, values: Floats, correlation: Floats) -> Floats:
        """Turn (draw, value) draws into the vectors of `ModelSpec.pack`."""
        if self.whitening is not None:
            return np.einsum("dv,pv->dp", values, self.whitening)
        pairs = self.design.spec.population.pairs
        return np.hstack([values[:, self.numbers], correlation[:, *pairs]])


def lay_out(
    numbering: Numbering, max_slope: float, pack: Callable[..., Packs] = pack_cells
) -> Layout:
    """Describe a design to the explicit sampler."""
    design, columns, order = numbering.design, numbering.columns, numbering.order
    spec = design.spec
    if spec.population.correlated and spec.map.fixed_slopes.any():
        raise ValueError("Correlated factors need every slope to be either free or zero.")
    per_item = np.sum(columns >= 0, axis=1)[order]
    column_item = np.repeat(order, per_item)
    intercepts = numbering.intercepts[order][columns[order] >= 0]
    terms = np.column_stack([intercepts, numbering.slopes[column_item]])

    block_columns, block_values = _ranges(per_item), _ranges(numbering.sizes)
    column_block = np.repeat(block_values, per_item, axis=0)
    if spec.map.common_slope:
        block_columns = np.vstack([block_columns, [0, len(terms)]])
        block_values = np.vstack([block_values, [numbering.n_free - 1, numbering.n_free]])

    below, above = bounding_thresholds(columns)
    inner = (below >= 0) & (above >= 0)
    between = np.zeros(len(terms), np.intp)
    between[below[inner]] = design.responses.counts[inner]

    packs = pack(design, columns)
    changes = np.flatnonzero(np.diff(terms >= 0, axis=0).any(axis=1)) + 1
    runs = [0, len(packs.tile_signs)] if len(packs.tile_columns) else [0, *changes, len(terms)]
    return Layout(
        term_start=np.cumulative_sum(np.sum(terms >= 0, axis=1), include_initial=True),
        term_feature=np.nonzero(terms >= 0)[1].copy(),
        term_value=terms[terms >= 0],
        column_item=column_item,
        column_block=column_block,
        shared_slot=np.array([numbering.n_free - 1 if spec.map.common_slope else -1]),
        between=between,
        block_columns=block_columns,
        block_values=block_values,
        run_start=np.array(runs),
        max_slope=np.array([max_slope], float),
        parents=_parents(spec),
        scalable=~spec.map.fixed_slopes.any(axis=0),
        lkj_eta=np.array([spec.population.lkj_eta or 0.0], float),
        **packs._asdict(),
        **_limits(numbering, len(terms)),
    )


def _ranges(sizes: Ints) -> Ints:
    return np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])


def _parents(spec: ModelSpec) -> Bools:
    """Mark the constant, and every other factor that is free wherever a factor loads."""
    covered = spec.map.loads.T.astype(int) @ ~spec.map.free == 0
    np.fill_diagonal(covered, False)
    return np.ascontiguousarray(np.column_stack([np.ones(spec.n_factors, bool), covered]))


def _limits(numbering: Numbering, n_columns: int) -> dict[str, Any]:
    """List the design's finite bounds as (column, values, weights, divisor, range)."""
    design, columns, slopes = numbering.design, numbering.columns, numbering.slopes
    spec = design.spec
    rows: list[tuple[Any, ...]] = []

    def bounded(bounds: Floats | None, exists: Any) -> Any:
        if bounds is None:
            return []
        where = exists & np.isfinite(bounds).any(axis=-1)
        return zip(*np.nonzero(where), bounds[where], strict=True)

    for j, k, limits in bounded(spec.bounds.intercepts, spec.thresholds):
        rows.append((columns[j, k], [numbering.intercepts[j, k]], [1.0], -1, limits))
    for j, d, limits in bounded(spec.bounds.slopes, spec.map.free):
        rows.append((columns[j].max(), [slopes[j, d]], [1.0], -1, limits))
    for j, k, limits in bounded(spec.bounds.difficulties, spec.thresholds):
        rows.append((columns[j, k], [numbering.intercepts[j, k]], [-1.0], slopes[j, 0], limits))
    if numbering.whitening is not None:
        for p, limits in bounded(spec.bounds.coefficients, True):
            rows.append((0, range(numbering.n_free), numbering.whitening[p], -1, limits))

    rows.sort(key=lambda row: row[0])
    column, values, weights, divisor, ranges = zip(*rows, strict=True) if rows else [()] * 5
    return {
        "limit_start": np.searchsorted(column, np.arange(n_columns + 1)),
        "limit_values": np.array(values, np.intp, ndmin=2),
        "limit_weights": np.array(weights, float, ndmin=2),
        "limit_divisor": np.array(divisor, np.intp),
        "limit_range": np.array(ranges, float, ndmin=2),
    }
