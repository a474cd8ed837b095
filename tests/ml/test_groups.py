"""Maximum likelihood with groups, covariates and item banks."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.integrals import FREE, person_log_likelihoods, random_case
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_fiducial.marginal import patterns
from pymc_fiducial.ml.coordinates import Coordinates
from pymc_fiducial.ml.surface import Surface


def surface_and_point(design, truth, rng):
    """Return the surface, and an arbitrary point at which brute force is accurate."""
    coordinates = Coordinates(design, truth.slopes / 3, 20.0)
    point = coordinates.start.copy()
    shared = len(point) - design.spec.population.size
    point[shared:] = rng.uniform(-0.4, 0.3, len(point) - shared)
    return Surface(design, coordinates), point


def banked(design, truth, n_fixed):
    """Return the arguments that fix the first items."""
    known = (np.arange(design.n_items) < n_fixed)[:, None]
    return {
        "free": design.spec.map.free & ~known,
        "fixed": truth.slopes * known,
        "fixed_intercepts": np.where(known, truth.intercepts, np.nan),
    }


@pytest.mark.parametrize("pattern", [*FREE, "correlated"])
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    n_categories=st.integers(2, 4),
    missing=st.sampled_from([0, 0.6]),
    laws=st.sampled_from([(3, 0), (0, 2), (3, 2)]),
    n_fixed=st.sampled_from([0, 4, 6]),
)
def test_derivatives_match_brute_force(pattern, seed, n_categories, missing, laws, n_fixed):
    free, more = FREE.get(pattern, FREE["separate"]), {} if pattern in FREE else {"lkj_eta": 1.0}
    design, truth = random_case(seed, free, n_categories, missing, 9, *laws, **more)
    if n_fixed:
        more |= banked(design, truth, n_fixed)
        design = random_case(seed, more.pop("free"), n_categories, missing, 9, *laws, **more)[0]
    chosen = (design.responses.counts > 0) | design.spec.given[:, None]
    design = replace(design, spec=design.spec.select(possible=chosen))
    rng, step = np.random.default_rng(seed), 1e-3
    surface, point = surface_and_point(design, truth, rng)
    along, found = rng.normal(size=len(point)), surface.at(point, 1e-9)
    before, here, after = (
        person_log_likelihoods(design, surface.coordinates.parameters(point + k * step * along))
        for k in (-1, 0, 1)
    )
    scores = (after - before) / (2 * step)
    assert found.value == pytest.approx(here.sum(), abs=1e-4)
    assert found.gradient @ along == pytest.approx(scores.sum(), abs=5e-3, rel=1e-3)
    assert along @ found.cross_product @ along == pytest.approx(scores @ scores, rel=1e-3)
    curvature = np.sum(after - 2 * here + before) / step**2
    assert along @ found.hessian @ along == pytest.approx(curvature, abs=5e-3, rel=1e-3)


@pytest.mark.parametrize("pattern", ["one", "bifactor"])
@pytest.mark.parametrize("n_categories", [2, 4])
def test_sparse_tables_change_nothing(monkeypatch, pattern, n_categories):
    design, truth = random_case(0, FREE[pattern], n_categories, 0.3, 200, 2, 2)
    surface, point = surface_and_point(design, truth, np.random.default_rng(0))
    monkeypatch.setattr(patterns, "_SPARSE_BELOW", 2.0)
    found = Surface(design, surface.coordinates).at(point, 1e-5)
    for got, wanted in zip(found, surface.at(point, 1e-5), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
