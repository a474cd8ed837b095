"""Tuned chains of each kind of vertex sampler, for tests that bypass the automatic choice."""

from unittest import mock

import numpy as np

from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.model.design import design_from_table
from pymc_fiducial.samplers.explicit import packs
from pymc_fiducial.samplers.explicit.layout import Numbering, lay_out
from pymc_fiducial.samplers.explicit.sampler import ExplicitSampler
from pymc_fiducial.samplers.integrated.grid_setup import PatternTiles
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.start import dispersed_start


def random_design(seed, n_persons, n_items, n_categories, n_factors=1, missing=0.2, **structure):
    rng = np.random.default_rng(seed)
    latent = 2 * rng.normal(size=(n_persons, 1)) + rng.logistic(size=(n_persons, n_items))
    table = np.digitize(latent, np.linspace(-1, 1, n_categories - 1)).astype(float)
    table[rng.random(table.shape) < missing] = np.nan
    table[:2] = [[0], [n_categories - 1]]
    free = rng.random((n_items, n_factors)) < 0.7
    free[:, 0] = free[:2] = True
    return design_from_table(table, free, **structure)


def tuned_sampler(design, kind="dense", seed=0):
    """`kind` is "dense", "sparse", "joint", "integrated", or that with basis persons "carried" along."""
    rng, numbering = np.random.default_rng(seed), Numbering(design)
    with mock.patch.object(packs, "_COST_OF_LISTING", 0 if kind == "sparse" else np.inf):
        layout = lay_out(numbering, 20.0)
    assert bool(len(layout.column_persons)) >= (kind == "sparse")
    reference = reference_loadings(design)
    start = dispersed_start(design, reference, 20.0, rng)
    if kind in ("integrated", "carried"):
        patterns = PatternTiles(design, layout, reference)
        sampler = IntegratedSampler(numbering, layout, patterns, start, rng)
        sampler.short_test = kind == "integrated"
    else:
        sampler = ExplicitSampler(numbering, layout, reference, start, rng)
    sampler.tune(10)
    sampler.tune(100)
    if kind == "joint":
        assert np.isfinite(sampler.joint_cost())
        sampler.add_joint_move(sampler.draw(50, 1, False)[0])
    return sampler


def raw_draws(design, kind="dense", n_draws=20_000, sweeps=8, seed=0):
    """Unaligned `Parameters` with (chain, draw) axes."""
    vectors = tuned_sampler(design, kind, seed).draw(n_draws, sweeps, False)[0]
    return design.spec.unpack(vectors[None])
