"""Intervals that hold whichever vertex of each polytope is chosen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import metric_rows
from pymc_fiducial.geometry.half_spaces import (
    ENDLESS,
    check_set_inverse,
    draw_inequalities,
    with_abilities,
)
from pymc_fiducial.geometry.item_planes import ItemPlanes, item_planes
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import Population
from pymc_fiducial.progress import progress_bar

#: Each draw's abilities start from those of the draw before.
_ABILITY_SWEEPS = 8
#: Numbers in an array that stays in the processor's cache, and in one that stays modest in memory.
_CACHED, _MODEST = 2**15, 2**21


def conservative_limits(
    fit: Fit, metric: str, prob: float, random_seed: Any = None, progressbar: bool = True
) -> tuple[Floats, Floats]:
    """Return the lower and upper conservative limit of each row of a table in `metric`.

    The lower limit is a quantile of each draw's smallest value over its polytope, and the upper
    one of the largest. A limit is infinite if too many polytopes are unbounded on its side.
    Correlations are not in the set inverse, and keep their ordinary limits. Indices of the whole
    test, which no single polytope bounds, get NaN.
    """
    design, layouts = fit.design, item_planes(fit.design)
    check_set_inverse(fit, layouts)
    rng = np.random.default_rng(random_seed)
    n_draws = fit.draws.slopes.shape[0] * fit.draws.slopes.shape[1]
    draws = fit.draws.apply(lambda values: values.reshape(n_draws, *values.shape[2:]))
    blocks = metric_rows(fit.reported.spec, draws, metric)
    row = {label: k for k, label in enumerate(label for rows in blocks for label in rows.labels)}
    smallest = np.concatenate([rows.values for rows in blocks], axis=-1)
    largest = smallest.copy()
    covered = np.concatenate([[rows.name == "correlation"] * len(rows.labels) for rows in blocks])
    alone = [_item_alone(layout) for layout in layouts]

    with progress_bar("Drawing polytopes", n_draws, show=progressbar) as advance:
        for some, batch in _batches(fit, draws, layouts, rng):
            sets = draw_inequalities(fit, batch, layouts, range(design.n_items), rng)
            for layout, planes in zip(layouts, sets, strict=True):
                vertices = layout.points(batch)[:, None] + planes.corners()
                at_vertices = _as_parameters(alone[layout.item], vertices, batch.correlation)
                for label, low, high in _ranges(alone[layout.item], at_vertices, metric):
                    place = some, row[label]
                    smallest[place] = np.minimum(smallest[place], low)
                    largest[place] = np.maximum(largest[place], high)
                    covered[row[label]] = True
            advance(len(batch.slopes))

    lower_level, upper_level = interval_levels(prob)
    limits = np.stack(
        [
            np.quantile(smallest, lower_level, axis=0),
            np.quantile(largest, upper_level, axis=0),
        ]
    )
    limits = np.where(np.abs(limits) > ENDLESS**0.5, np.copysign(np.inf, limits), limits)
    lower, upper = np.where(covered, limits, np.nan)
    return lower, upper


def _batches(
    fit: Fit, draws: Parameters, layouts: list[ItemPlanes], rng: np.random.Generator
) -> Iterator[tuple[slice, Parameters]]:
    """Yield runs of draws, with abilities, that are short enough to work on at once."""
    design = fit.design
    planes = [len(layout.cell) for layout in layouts]
    size = min(
        _CACHED // max(planes),
        _CACHED // 2 ** max(layout.dimension for layout in layouts),
        _MODEST // sum(planes) if design.spec.map.common_slope else _MODEST,
    )
    held = max(1, _MODEST // (design.n_persons * max(design.n_factors, 1)))
    for first in range(0, len(draws.slopes), held):
        chunk = with_abilities(fit, _part(draws, first, held), rng, _ABILITY_SWEEPS)
        for start in range(0, len(chunk.slopes), max(size, 1)):
            batch = _part(chunk, start, max(size, 1))
            yield slice(first + start, first + start + len(batch.slopes)), batch


def _part(draws: Parameters, start: int, size: int) -> Parameters:
    return draws.apply(lambda values: values[start : start + size])


def _item_alone(layout: ItemPlanes) -> Design:
    """Return the design of one item, whose table has that item's rows under the same labels."""
    design = layout.design
    spec = replace(design.spec.select([layout.item]), population=Population(design.n_factors))
    return replace(design, spec=spec)


def _as_parameters(item: Design, vertices: Floats, correlation: Floats) -> Parameters:
    return item.spec.unpack(vertices)._replace(correlation=correlation[:, None])


def _ranges(
    item: Design, vertices: Parameters, metric: str
) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield each row's label with its (draw,) smallest and largest value over the polytope."""
    slopes = vertices.slopes[:, :, 0, item.spec.map.loads[0]]
    flat = np.zeros(len(slopes), bool)
    if slopes.shape[-1] == 1:
        flat = (slopes.min(axis=(1, 2)) <= 0) & (slopes.max(axis=(1, 2)) >= 0)
    for rows in metric_rows(item.spec, vertices, metric):
        lows, highs = rows.values.min(axis=1), rows.values.max(axis=1)
        # Where the slope passes through zero between vertices, these two have their extremes there.
        if rows.name == "difficulty":
            lows[flat], highs[flat] = -ENDLESS, ENDLESS
        elif rows.name == "communality":
            lows[flat] = 0.0
        yield from zip(rows.labels, lows.T, highs.T, strict=True)
