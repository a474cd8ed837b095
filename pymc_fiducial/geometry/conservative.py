"""Intervals that hold whichever vertex of each polytope is chosen."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import metric_rows
from pymc_fiducial.fits.table_rows import stacked
from pymc_fiducial.geometry.half_spaces import covered, draw_inequalities, with_abilities
from pymc_fiducial.geometry.inequalities import ENDLESS
from pymc_fiducial.geometry.item_planes import ItemPlanes, item_planes, item_rows
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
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
    Correlations are not in the set inverse, and keep their ordinary limits. Rows that no item's
    polytope bounds get NaN: the whole test's, the population's, and those of items that have none.
    """
    layouts = item_planes(fit.design)
    kept = covered(fit, layouts, layouts)
    rng = np.random.default_rng(random_seed)
    n_draws = math.prod(fit.shape)
    draws = fit.draws.apply(lambda values: values.reshape(n_draws, *values.shape[2:]))
    blocks = metric_rows(fit.reported.spec, draws, metric)
    labels, smallest = stacked(blocks)
    row, largest = {label: k for k, label in enumerate(labels)}, smallest.copy()
    known = np.concatenate([[rows.name == "correlation"] * len(rows.labels) for rows in blocks])

    with progress_bar("Drawing polytopes", n_draws, show=progressbar) as advance:
        for some, batch in _batches(fit, draws, kept, rng):
            sets = draw_inequalities(fit, batch, layouts, [layout.item for layout in kept], rng)
            for layout, planes in zip(kept, sets, strict=True):
                vertices = layout.points(batch)[:, None] + planes.corners()
                spec = layout.spec
                at_vertices = spec.unpack(vertices)._replace(correlation=batch.correlation[:, None])
                for label, low, high in ranges(fit.design.spec, spec, at_vertices, metric):
                    place = some, row[label]
                    smallest[place] = np.minimum(smallest[place], low)
                    largest[place] = np.maximum(largest[place], high)
                    known[row[label]] = True
            advance(len(batch.slopes))

    lower, upper = np.where(known, outer_limits(smallest, largest, prob), np.nan)
    return lower, upper


def outer_limits(smallest: Floats, largest: Floats, prob: float) -> Floats:
    """Return lower and upper limits from the (draw, ...) extremes of each draw's set."""
    pairs = zip((smallest, largest), interval_levels(prob), strict=True)
    limits = np.stack([np.quantile(values, level, axis=0) for values, level in pairs])
    limits[np.abs(limits) < ENDLESS**-0.5] = 0.0
    return np.where(np.abs(limits) > ENDLESS**0.5, np.copysign(np.inf, limits), limits)


def _batches(
    fit: Fit, draws: Parameters, layouts: list[ItemPlanes], rng: np.random.Generator
) -> Iterator[tuple[slice, Parameters]]:
    """Yield runs of draws, with abilities, that are short enough to work on at once."""
    design = fit.design
    planes = [len(layout.cell) for layout in layouts]
    size = min(
        _CACHED // max(planes),
        _CACHED // 2 ** max(layout.dimension for layout in layouts),
        _MODEST // (1 + sum(len(x.cell) * x.dimension for x in layouts if len(x.ties))),
    )
    held = max(1, _MODEST // (design.n_persons * max(design.n_factors, 1)))
    for first in range(0, len(draws.slopes), held):
        chunk = with_abilities(fit, _part(draws, first, held), rng, _ABILITY_SWEEPS)
        for start in range(0, len(chunk.slopes), max(size, 1)):
            batch = _part(chunk, start, max(size, 1))
            yield slice(first + start, first + start + len(batch.slopes)), batch


def _part(draws: Parameters, start: int, size: int) -> Parameters:
    return draws.apply(lambda values: values[start : start + size])


def ranges(
    test: ModelSpec, item: ModelSpec, vertices: Parameters, metric: str
) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield each row's label with its (draw,) smallest and largest value over the polytope."""
    slopes = vertices.slopes[:, :, 0, item.map.loads[0]]
    flat = np.zeros(len(slopes), bool)
    if slopes.shape[-1] == 1:
        flat = (slopes.min(axis=(1, 2)) <= 0) & (slopes.max(axis=(1, 2)) >= 0)
    for rows in item_rows(test, item, vertices, metric):
        lows, highs = rows.values.min(axis=1), rows.values.max(axis=1)
        # Where the slope passes through zero between vertices, these two have their extremes there.
        if rows.name == metric == "difficulty":
            lows[flat], highs[flat] = -ENDLESS, ENDLESS
        elif rows.name == "communality":
            lows[flat] = 0.0
        yield from zip(rows.labels, lows.T, highs.T, strict=True)
