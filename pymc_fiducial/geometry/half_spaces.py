"""The half-spaces behind a fit's draws, drawn from their law given those draws.

A fit stores neither the noise nor the basis. Given the item parameters and abilities
of a draw, the Lemma 1 law makes both easy to draw exactly. The uniform-vertex law differs only in
dividing by the polytope's number of vertices, which rejection takes care of.

Groups and covariates multiply the slopes, so the whole set inverse is then no polytope. An item's
set is taken with the population and abilities held at the draw's, and its vertex as its own.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.geometry.basis_draws import draw_bases, draw_tied_bases
from pymc_fiducial.geometry.faces import faces_of
from pymc_fiducial.geometry.inequalities import Inequalities, join
from pymc_fiducial.geometry.item_planes import ItemPlanes
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.rescaling import rescaled, unlinked
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers.explicit.sampler import redraw_abilities
from pymc_fiducial.samplers.polytope.cutting import MAX_DIMENSION


def covered(fit: Fit, asked: list[ItemPlanes], layouts: list[ItemPlanes]) -> list[ItemPlanes]:
    """Keep the `asked` items that have polytopes. Refuse if none has, or if one is too large."""
    if fit.kind != "fiducial":
        raise ValueError(
            "This is a Bayesian fit, whose draws are not vertices of a set inverse. "
            "Sample with step=pf.FiducialStep(), or with pf.sample."
        )
    tied = _tied(layouts) if any(len(x.ties) for x in asked) else []
    ties = {k for x in tied for k in x.ties}
    # Items that share parameters have one polytope, or none.
    partners = [x for x in layouts if ties and not ties.isdisjoint(x.ties)]
    joint = next(filter(None, map(_obstacle, partners)), "")
    obstacles = [_obstacle(x) or joint * bool(len(x.ties)) for x in asked]
    if all(obstacles):
        raise ValueError(
            f"The set inverse, on which conservative limits rest too, does not cover "
            f"{obstacles[0]}. pf.summary gives the ordinary limits."
        )
    kept = [x for x, obstacle in zip(asked, obstacles, strict=True) if not obstacle]
    owner = "The regression has" if fit.design.spec.labels.predictors else "Item {!r} has"
    sizes = {owner.format(x.spec.labels.items[0]): x.dimension for x in kept + tied}
    for subject, size in (sizes | {"The items share": len(ties)}).items():
        if size > MAX_DIMENSION:
            raise ValueError(
                f"{subject} {size} parameters. Polytopes are listed in at most "
                f"{MAX_DIMENSION} dimensions, as their vertices more than double with each."
            )
    return kept


def _tied(layouts: list[ItemPlanes]) -> list[ItemPlanes]:
    return [x for x in layouts if len(x.ties) and faces_of(x.spec.families[0])]


def _obstacle(layout: ItemPlanes) -> str:
    """Say what keeps an item from having a polytope, if anything."""
    spec, name = layout.spec, repr(layout.spec.labels.items[0])
    if faces_of(spec.families[0]) is None:
        return f"{spec.families[0].name}, such as {name}, whose sets are not polytopes"
    if not layout.dimension:
        return f"fixed items, such as {name}, which have no parameters"
    if Feature.RANDOM_ITEMS in spec.features:
        return Feature.RANDOM_ITEMS
    if Feature.BOUNDS in spec.features and not spec.map.is_plain:
        return f"bounds on sums of parameters, as item {name} has"
    return ""


def with_abilities(
    fit: Fit, draws: Parameters, rng: np.random.Generator, sweeps: int
) -> Parameters:
    """Give draws, along one leading axis, the abilities that the fit did not store."""
    if draws.abilities is not None or fit.design.n_factors == 0:
        return draws
    # With few responses slopes are steep and abilities mix slowly, but sweeps cost little.
    sweeps = max(sweeps, min(100, 2000 // len(fit.design.responses)))
    if (design := unlinked(fit.design)) is fit.design:
        return draws._replace(abilities=redraw_abilities(fit.reported, draws, rng, sweeps))
    means, variances, _ = design.spec.population.moments(draws)
    mean, sd = means[:, 0, 0], np.sqrt(variances[:, 0, 0, 0])
    own = redraw_abilities(design, rescaled(design.spec, draws, -mean / sd, 1 / sd), rng, sweeps)
    return draws._replace(abilities=mean[:, None, None] + sd[:, None, None] * own)


def box_sides(fit: Fit, layout: ItemPlanes) -> Floats:
    """Return the (axis,) half-widths of the polytope sampler's box; infinite where there is none.

    Slopes that alignment rotates are no longer in the frame of their box.
    """
    sides = np.full(layout.dimension, np.inf)
    if fit.polytope:
        turned = [d for group in symmetric_groups(fit.design.spec) if len(group) > 1 for d in group]
        sides[np.r_[True, ~np.isin(np.flatnonzero(layout.spec.map.free), turned)]] = fit.max_slope
    return sides


def draw_inequalities(
    fit: Fit,
    draws: Parameters,
    layouts: list[ItemPlanes],
    items: Iterable[int],
    rng: np.random.Generator,
) -> Iterator[Inequalities]:
    """Yield the set inverse of each of `items`, without any box, given draws with abilities."""
    shadows: dict[int, Inequalities] = {}
    for item in items:
        layout = layouts[item]
        if len(layout.ties):
            shadows = shadows or _draw_tied(draws, _tied(layouts), rng)
            yield shadows[item]
            continue
        points = layout.points(draws)
        normals, margins = layout.at(points, draws.abilities)
        if fit.polytope:
            slacks = _uniform_vertex_slacks(
                layout, points, normals, margins, box_sides(fit, layout), rng
            )
        else:
            faces = layout.faces(margins, layout.cell)
            bases = draw_bases(normals, faces.weights, layout.cell, rng, faces.joint)
            slacks = faces.slacks(_marks(bases, len(layout.cell)), rng)
        yield Inequalities(normals, -slacks).within(*(layout.support()[:, None] - points))


def _marks(bases: Ints, n_planes: int) -> Bools:
    """Mark the planes in each basis, passing over any beyond the responses'."""
    marks = np.zeros((len(bases), n_planes + 1), bool)
    marks[np.c_[: len(bases)], np.minimum(bases, n_planes)] = True
    return marks[:, :-1]


def _uniform_vertex_slacks(
    layout: ItemPlanes,
    points: Floats,
    normals: Floats,
    margins: Floats,
    sides: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Propose from the Lemma 1 law, and keep a polytope of N vertices with probability c / N.

    A face of the box that holds the draw is in its basis for certain.
    """
    q, on_face = layout.dimension, np.abs(points) > sides * (1 - 1e-9)
    rows = np.hstack([normals * ~on_face[:, None], on_face[..., None] * np.eye(q)])
    slacks, pending = np.empty_like(margins), np.arange(len(points))
    while len(pending):
        faces = layout.faces(margins[pending], layout.cell)
        weights = np.hstack([faces.weights, np.ones((len(pending), q))])
        bases = draw_bases(rows[pending], weights, np.arange(weights.shape[1]), rng)
        slacks[pending] = faces.slacks(_marks(bases, len(layout.cell)), rng)
        planes = Inequalities(normals[pending], -slacks[pending])
        boxed = planes.within(-sides - points[pending], sides - points[pending])
        pending = pending[rng.random(len(pending)) * boxed.n_vertices() > q + 1]
    return slacks


def _draw_tied(
    draws: Parameters, layouts: list[ItemPlanes], rng: np.random.Generator
) -> dict[int, Inequalities]:
    """Draw the one polytope of items that share parameters, as its shadow on each item's axes.

    The shadow is the item's own polytope, cut down to the shared values that every item allows.
    """
    ties = np.unique(np.concatenate([layout.ties for layout in layouts]))
    points, normals, faces, own, places = [], [], [], [], []
    for layout in layouts:
        points.append(layout.points(draws))
        rows, margins = layout.at(points[-1], draws.abilities)
        normals.append(rows)
        faces.append(layout.faces(margins, layout.cell))
        own.append(rows[..., ~layout.spec.map.shared])
        places.append(np.zeros((layout.dimension, len(ties))))  # (axis, tie)
        places[-1][layout.spec.map.shared] = layout.ties[:, None] == ties
    shared, cells = list(map(np.matmul, normals, places)), [layout.cell for layout in layouts]
    joint = np.array([x.joint for x in faces])
    bases = draw_tied_bases(own, shared, [x.weights for x in faces], cells, joint, rng)
    ends = np.cumsum([len(cell) for cell in cells])

    sets, allowed = [], []
    for j, basis in enumerate(np.split(_marks(bases, ends[-1]), ends[:-1], axis=1)):
        planes = Inequalities(normals[j], -faces[j].slacks(basis, rng))
        sets.append(planes.within(*(layouts[j].support()[:, None] - points[j])))
        rows, offsets = sets[j].shadow(kept := layouts[j].spec.map.shared)
        allowed.append(Inequalities(rows @ places[j][kept], offsets))
    facets = (common := join(allowed)).facets()
    owners = np.repeat(np.arange(len(sets)), [x.offsets.shape[1] for x in allowed])[facets]
    shadows = {}
    for j, (layout, place) in enumerate(zip(layouts, places, strict=True)):
        rows, offsets = common.take(facets).only(owners != j).shadow(kept := place.any(axis=0))
        shadows[layout.item] = join([sets[j], Inequalities(rows @ place[:, kept].T, offsets)])
    return shadows
