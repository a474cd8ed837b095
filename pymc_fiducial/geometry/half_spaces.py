"""The half-spaces behind a fit's draws, drawn from their law given those draws.

A fit stores neither the logistic variates nor the basis. Given the item parameters and abilities
of a draw, the Lemma 1 law makes both easy to draw exactly. The uniform-vertex law differs only in
dividing by the polytope's number of vertices, which rejection takes care of.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import refuse_populations
from pymc_fiducial.geometry.basis_draws import draw_bases, draw_shared_bases
from pymc_fiducial.geometry.item_planes import ItemPlanes, Odds
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.explicit.sampler import redraw_abilities
from pymc_fiducial.samplers.polytope.cutting import MAX_DIMENSION
from pymc_fiducial.samplers.polytope.vertices import find_vertices

#: An edge that runs this far from its draw has no end, and nor has an axis that it takes this far.
_HORIZON, _FAR = 1e7, 1e3
#: A coordinate this large stands for infinity, in arithmetic that infinity itself would spoil.
ENDLESS = 1e100


class Inequalities(NamedTuple):
    """Sets ``normals @ step >= offsets`` of steps from each draw; the responses come first."""

    normals: Floats  #: (draw, plane, axis)
    offsets: Floats  #: (draw, plane)

    def within(self, lower: Floats, upper: Floats) -> "Inequalities":
        """Add (draw, axis) limits on the step, along the axes where they are finite."""
        axes = np.eye(self.normals.shape[-1])
        offsets = np.minimum(np.concatenate([lower, -upper], axis=1), 0.0)
        finite = np.isfinite(offsets).any(axis=0)
        if not finite.any():
            return self
        normals = np.tile(np.concatenate([axes, -axes])[finite], (len(offsets), 1, 1))
        return Inequalities(
            np.concatenate([self.normals, normals], axis=1),
            np.concatenate([self.offsets, offsets[:, finite]], axis=1),
        )

    def corners(self) -> Floats:
        """Return (draw, vertex, axis) steps to the vertices; of order `ENDLESS` along a ray."""
        units = np.abs(self.normals[0]).max(axis=0)
        steps, _ = find_vertices(self.normals / units, self.offsets, _HORIZON)
        rays = np.any(np.abs(steps) == _HORIZON, axis=-1, keepdims=True)
        return np.where(rays & (np.abs(steps) > _FAR), ENDLESS * steps, steps) / units


def check_set_inverse(fit: Fit, layouts: Iterable[ItemPlanes]) -> None:
    """Refuse a fit that has no set inverse, and items whose polytopes are too large to list."""
    if fit.kind != "fiducial":
        raise ValueError(
            "This is a Bayesian fit, whose draws are not vertices of a set inverse. "
            "Sample with step=pf.FiducialStep(), or with pf.sample."
        )
    refuse_populations(fit.design.spec, "The set inverse, on which conservative limits rest too,")
    for layout in layouts:
        if layout.dimension > MAX_DIMENSION:
            name = fit.design.spec.labels.items[layout.item]
            owner = (
                f"Item {name!r}" if fit.design.responses.predictors is None else "The regression"
            )
            raise ValueError(
                f"{owner} has {layout.dimension} parameters. Polytopes are listed in at most "
                f"{MAX_DIMENSION} dimensions, as their vertices more than double with each."
            )


def with_abilities(
    fit: Fit, draws: Parameters, rng: np.random.Generator, sweeps: int
) -> Parameters:
    """Give draws, along one leading axis, the abilities that the fit did not store."""
    if draws.abilities is not None or fit.design.n_factors == 0:
        return draws
    return draws._replace(abilities=redraw_abilities(fit.reported, draws, rng, sweeps))


def box_sides(fit: Fit, layout: ItemPlanes) -> Floats:
    """Return the (axis,) half-widths of the polytope sampler's box; infinite where there is none.

    Slopes that alignment rotates are no longer in the frame of their box.
    """
    sides = np.full(layout.dimension, np.inf)
    if fit.polytope:
        turned = [d for group in symmetric_groups(fit.design.spec) if len(group) > 1 for d in group]
        sides[np.r_[True, ~np.isin(layout.factors, turned)]] = fit.max_slope
    return sides


def draw_inequalities(
    fit: Fit,
    draws: Parameters,
    layouts: list[ItemPlanes],
    items: Iterable[int],
    rng: np.random.Generator,
) -> Iterator[Inequalities]:
    """Yield the set inverse of each of `items`, without any box, given draws with abilities."""
    shared = _draw_shared(draws, layouts, rng) if fit.design.spec.map.common_slope else None
    for item in items:
        layout = layouts[item]
        points = layout.points(draws)
        if shared is not None:
            planes = shared[item]
        elif fit.polytope:
            planes = _draw_uniform_vertex(layout, draws, box_sides(fit, layout), rng)
        else:
            odds = layout.odds(draws)
            basis = _marks(draw_bases(odds.normals, odds.weights, layout.cell, rng), odds)
            planes = Inequalities(odds.normals, layout.draw_offsets(odds, basis, rng))
        lower, upper = layout.support().T
        yield planes.within(lower - points, upper - points)


def _marks(bases: np.ndarray, odds: Odds) -> Bools:
    """Mark the planes in each basis, passing over any beyond the responses'."""
    n_draws, n_planes = odds.weights.shape
    marks = np.zeros((n_draws, n_planes + 1), bool)
    marks[np.arange(n_draws)[:, None], np.minimum(bases, n_planes)] = True
    return marks[:, :-1]


def _draw_uniform_vertex(
    layout: ItemPlanes, draws: Parameters, sides: Floats, rng: np.random.Generator
) -> Inequalities:
    """Propose from the Lemma 1 law, and keep a polytope of N vertices with probability c / N.

    A face of the box that holds the draw is in its basis for certain.
    """
    everyone, points, q = layout.odds(draws), layout.points(draws), layout.dimension
    on_face = np.abs(points) > sides * (1 - 1e-9)
    faces = on_face[..., None] * np.eye(q)
    normals = np.concatenate([everyone.normals * ~on_face[:, None], faces], axis=1)
    weights = np.concatenate([everyone.weights, np.ones(points.shape)], axis=1)
    offsets, pending = np.empty_like(everyone.margins), np.arange(len(points))
    while len(pending):
        odds = everyone.select(pending)
        bases = draw_bases(normals[pending], weights[pending], np.arange(weights.shape[1]), rng)
        offsets[pending] = layout.draw_offsets(odds, _marks(bases, odds), rng)
        planes = Inequalities(odds.normals, offsets[pending])
        boxed = planes.within(-sides - points[pending], sides - points[pending])
        _, counts = find_vertices(*boxed, _HORIZON)
        pending = pending[rng.random(len(pending)) * counts > q + 1]
    return Inequalities(everyone.normals, offsets)


def _draw_shared(
    draws: Parameters, layouts: list[ItemPlanes], rng: np.random.Generator
) -> list[Inequalities]:
    """Draw the one polytope of items that share a slope, as its shadow on each item's axes.

    The shadow is the item's own polytope, cut down to the slopes that every item allows.
    """
    assert draws.abilities is not None
    every_odds = [layout.odds(draws) for layout in layouts]
    firsts = np.cumsum([0] + [len(layout.thresholds) for layout in layouts])
    weights = np.concatenate([odds.weights for odds in every_odds], axis=1)
    bases = draw_shared_bases(
        draws.abilities[:, np.concatenate([layout.person for layout in layouts]), 0],
        weights,
        np.concatenate([firsts[layout.item] + layout.column for layout in layouts]),
        np.concatenate([layout.cells[layout.cell] for layout in layouts]),
        rng,
    )
    own, start = [], 0
    # How far each item lets the slope fall and rise; a last entry stands for no item.
    reach = np.full((len(layouts) + 1, 2, len(weights)), np.inf)
    for layout, odds in zip(layouts, every_odds, strict=True):
        basis = _marks(np.where(bases < start, weights.shape[1], bases - start), odds)
        own.append(Inequalities(odds.normals, layout.draw_offsets(odds, basis, rng)))
        slopes = own[-1].corners()[..., -1]
        reach[layout.item] = -slopes.min(axis=1), slopes.max(axis=1)
        start += len(layout.cell)
    reach[reach > ENDLESS] = np.inf
    least, next_least = np.sort(reach, axis=0)[:2]
    shadows = []
    for layout, planes in zip(layouts, own, strict=True):
        others = np.full((2, len(weights), layout.dimension), np.inf)
        others[..., -1] = np.where(reach[layout.item] == least, next_least, least)
        shadows.append(planes.within(-others[0], others[1]))
    return shadows
