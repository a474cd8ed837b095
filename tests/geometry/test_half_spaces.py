"""The law of the half-spaces given a draw."""

from collections import Counter
from itertools import combinations

import arviz as az
import numpy as np
import pytest
from helpers.exact_cases import TOLERANCE, assert_exact, exact_design
from scipy import linalg, special, stats

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.geometry.basis_draws import draw_bases, draw_tied_bases
from pymc_fiducial.geometry.faces import faces_of
from pymc_fiducial.geometry.half_spaces import box_sides, draw_inequalities, with_abilities
from pymc_fiducial.geometry.inequalities import Inequalities, join
from pymc_fiducial.geometry.item_planes import item_planes
from pymc_fiducial.model import families
from pymc_fiducial.samplers.chain import sample_design

N = 20_000


def defined_slacks(family, logits, category, rng):
    """Run the data-generating equation, and return the slacks of the runs that give `category`."""
    if family.descending:
        law = rng.normal if isinstance(family, families.CumulativeProbit) else rng.logistic
        noise = law(size=(50 * N, 1))
        slacks = np.hstack([logits[:category][-1:] - noise, noise - logits[category:][:1]])
    else:
        utilities = np.r_[0, logits if family.nominal else logits.cumsum()]
        utilities = utilities + rng.gumbel(size=(50 * N, len(utilities)))
        slacks = np.delete(utilities[:, [category]] - utilities, category, axis=1)
    return slacks[slacks.min(axis=1) > 0]


@pytest.mark.parametrize(
    ("family", "category", "tight"),
    [
        (families.CumulativeLogit(), 1, []),
        (families.CumulativeProbit(), 0, []),
        (families.CumulativeProbit(), 1, [1]),
        (families.CumulativeProbit(), 2, []),
        (families.CumulativeProbit(), 2, [0]),
        (families.PartialCredit(), 1, []),
        (families.PartialCredit(), 2, [0]),
        (families.Nominal(), 1, [0, 1]),
    ],
)
def test_weights_and_slacks_are_those_of_the_definition(family, category, tight):
    rng, logits, kind = np.random.default_rng(0), np.array([0.9, 0.1, -0.6]), faces_of(family)
    contrasts = kind.contrasts(family, 4)[category]
    margins = contrasts[contrasts.any(axis=1)] @ logits
    faces = kind(np.tile(margins, (N, 1)), np.zeros(len(margins), int))
    basis = np.isin(range(len(margins)), tight)
    drawn = faces.slacks(np.tile(basis, (N, 1)), rng)
    assert np.abs(drawn[:, basis]).max(initial=0) < 1e-12

    slacks, width = defined_slacks(family, logits, category, rng), 0.025 * len(tight) ** 2
    near = slacks[np.all(slacks[:, basis] < width, axis=1)]
    expected = (
        len(slacks) * np.prod(width * faces.weights[0, basis]) * special.factorial(len(tight))
    )
    assert abs(len(near) / expected - 1) <= TOLERANCE / np.sqrt(expected) + width / 2
    if family.descending and tight:  # the other slack is the category's width
        assert drawn.sum(axis=1) == pytest.approx(near[0].sum())
    else:
        assert stats.ks_2samp(near[: N // 4, -1], drawn[:, -1]).pvalue > 1e-5


def assert_basis_law(bases, normals, weights, cell, joint):
    """`joint` says, for each cell, whether a basis can hold several of its planes."""
    subsets = list(combinations(range(len(cell)), bases.shape[1]))
    held = np.array([np.bincount(cell[[*s]], minlength=len(joint)) for s in subsets])
    mass = np.abs(np.linalg.det(normals[subsets])) * weights[subsets].prod(axis=1)
    mass *= np.where(joint, special.factorial(held), held < 2).prod(axis=1)
    counts = Counter(tuple(sorted(basis)) for basis in bases.tolist())
    found, shares = np.array([counts[s] for s in subsets]), mass / mass.sum()
    n = len(bases)
    assert found.sum() == n
    tails = np.minimum(stats.binom.cdf(found, n, shares), stats.binom.sf(found - 1, n, shares))
    assert tails.min() > 1e-4 / len(subsets)


@pytest.mark.parametrize("heavy", [[], [0], [4, 5]], ids=str)
@pytest.mark.parametrize("scale", [1.0, 1e6])
@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.slow
def test_bases_follow_determinant_times_weights(heavy, scale, joint):
    rng = np.random.default_rng(0)
    normals = np.c_[np.ones(6), rng.normal(size=(6, 2)) * [1, scale]]
    weights, cell = (
        rng.random(6),
        np.array([0, 0, 0, 1, 2, 2]) if joint else np.arange(6).clip(0, 4),
    )
    weights[heavy] *= 1e3 if joint else 1e9
    bases = draw_bases(np.tile(normals, (N, 1, 1)), np.tile(weights, (N, 1)), cell, rng, joint)
    assert_basis_law(bases, normals, weights, cell, [joint] * 5)


@pytest.mark.parametrize(
    ("own", "n_shared", "joint"),
    [([1, 2], 1, [False, False]), ([1, 1], 3, [True, True]), ([2, 0], 2, [True, False])],
)
def test_bases_of_items_that_share_axes(own, n_shared, joint):
    rng, cells = np.random.default_rng(0), [np.array([0, 0, 1, 1, 2])] * 2
    parts = [rng.normal(size=(5, k)) for k in (*own, n_shared, n_shared)]
    parts += [rng.random(5) ** 2, rng.random(5) ** 2]
    tiled = [np.broadcast_to(x, (N // 4, *x.shape)) for x in parts]
    bases = draw_tied_bases(tiled[:2], tiled[2:4], tiled[4:], cells, np.array(joint), rng)
    bases = bases[bases < 10].reshape(N // 4, -1)
    normals = np.hstack([linalg.block_diag(*parts[:2]), np.vstack(parts[2:4])])
    cell = np.r_[cells[0], 3 + cells[1]]
    assert_basis_law(bases, normals, np.r_[*parts[4:]], cell, np.repeat(joint, 3))


def test_planes_that_cannot_meet_are_refused():
    with pytest.raises(ValueError, match="not a vertex"):
        draw_bases(
            np.ones((1, 5, 2)) * [1, 0], np.ones((1, 5)), np.arange(5), np.random.default_rng()
        )


def other_vertices(fit, rng):
    """Move each item of each draw to a random vertex of its redrawn polytope.

    Under either law that is a Gibbs step, so the law stays put only if the polytopes have theirs.
    """
    spec, layouts = fit.design.spec, item_planes(fit.design)
    draws = with_abilities(fit, fit.draws.apply(lambda values: values[0]), rng, 8)
    sets = list(draw_inequalities(fit, draws, layouts, range(len(layouts)), rng))
    vectors, bound = spec.pack(draws), 20 * spec.link_scales / 1.702 + 1e-5
    moved = vectors.copy()
    for block in [layouts] if len(layouts[0].ties) else [[x] for x in layouts]:
        numbers, parts = np.unique(np.concatenate([x.numbers for x in block])), []
        for x in block:
            normals, offsets = (values[:, : len(x.cell)] for values in sets[x.item])
            parts.append(Inequalities(normals @ (x.numbers[:, None] == numbers), offsets))
        points = vectors[:, numbers]
        sides = box_sides(fit, block[0]) if fit.polytope else np.inf
        steps = join(parts).within(-sides - points, sides - points).corners()
        assert np.abs(steps).max(axis=2).min(axis=1).max() < 1e-5, "the draw must be a vertex"
        allowed = np.any(steps != steps[:, :1], axis=2) | (np.arange(steps.shape[1]) == 0)
        vertices = np.repeat(vectors[:, None], steps.shape[1], axis=1)
        vertices[..., numbers] += steps
        if not fit.polytope:
            found = spec.unpack(vertices)
            empty = np.any(np.diff(found.intercepts) > -1e-7, axis=-1) & spec.items_with(
                "descending"
            )
            slopes = (
                found.slopes[..., None, :]
                if found.category_slopes is None
                else found.category_slopes
            )
            steep = np.any(np.linalg.norm(slopes, axis=-1) > bound, axis=-1)
            allowed &= ~np.any(empty | steep, axis=2) & (np.abs(steps).max(axis=2) < 1e50)
        chosen = np.argmax(rng.random(allowed.shape) * allowed, axis=1)
        moved[:, numbers] = vertices[np.arange(len(chosen)), chosen][:, numbers]
    assert 0.4 < np.mean(np.abs(moved - vectors)[:, : spec.map.size] > 1e-4) < 0.95
    return spec.unpack(moved[None])


def drift(draws, moved):
    """By how many Monte Carlo errors slopes or intercepts grow more often than they shrink."""
    errors = []
    for old, new in zip(draws[:2], moved[:2], strict=True):
        change = np.sqrt(np.nansum(new**2, axis=-1)) - np.sqrt(np.nansum(old**2, axis=-1))
        signs = np.sum(np.sign(change) * (np.abs(change) > 1e-6), axis=-1)
        errors.append(abs(signs.mean()) / az.mcse(signs, method="mean"))
    return max(errors)


def exact_fit(name, abilities, n_draws=8000):
    design, polytope = exact_design(name), name.endswith("uniform_vertex")
    method = "polytope" if polytope else "vertex"
    draws = sample_design(
        design, draws=n_draws, chains=1, seed=2, method=method, sweeps=6, abilities=abilities
    )
    return Fit(design, draws, "fiducial", polytope, 20.0)


@pytest.mark.parametrize(
    ("name", "abilities"),
    [
        ("two_pl", True),
        ("two_factor", True),
        ("graded", True),
        ("common_slope", True),
        ("probit", True),
        ("graded_probit", True),
        ("partial_credit", True),
        ("rating_scale", True),
        ("nominal", True),
        ("two_pl_uniform_vertex", True),
        ("two_factor_uniform_vertex", True),
        ("two_pl", False),
        ("correlated", False),
    ],
)
@pytest.mark.slow
def test_another_vertex_of_the_redrawn_polytope_has_the_exact_law(name, abilities):
    fit = exact_fit(name, abilities)
    moved = other_vertices(fit, np.random.default_rng(3))
    assert_exact(name, moved)
    assert drift(fit.draws, moved) < TOLERANCE


@pytest.mark.slow
def test_abilities_that_ignore_the_draw_fail_that_check():
    # The drift is about 6 errors with 8,000 draws, and so 12 with these.
    fit, rng = exact_fit("two_pl", True, 32_000), np.random.default_rng(3)
    fit.draws.abilities[:] = rng.permutation(fit.draws.abilities, axis=1)
    assert drift(fit.draws, other_vertices(fit, rng)) > TOLERANCE
