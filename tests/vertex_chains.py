"""Tuned chains of each kind of vertex sampler, for tests that bypass the automatic choice."""

from unittest import mock

import numpy as np

from pymc_fiducial.numerics import packs
from pymc_fiducial.numerics.grid import PatternTree
from pymc_fiducial.numerics.layout import Numbering, lay_out
from pymc_fiducial.numerics.reference import reference_loadings
from pymc_fiducial.numerics.start import dispersed_start
from pymc_fiducial.sampling.integrated import IntegratedSampler
from pymc_fiducial.sampling.vertex import VertexSampler


def tuned_sampler(design, kind="dense", seed=0):
    """`kind` is "dense", "sparse" or "integrated"."""
    rng, numbering = np.random.default_rng(seed), Numbering(design)
    with mock.patch.object(packs, "_COST_OF_LISTING", 0 if kind == "sparse" else np.inf):
        layout = lay_out(numbering, 20.0)
    assert bool(len(layout.column_persons)) >= (kind == "sparse")
    reference = reference_loadings(design)
    start = dispersed_start(design, reference, 20.0, rng)
    if kind == "integrated":
        sampler = IntegratedSampler(numbering, layout, PatternTree(design, layout), start, rng)
    else:
        sampler = VertexSampler(numbering, layout, reference, start, rng)
    sampler.tune(10)
    sampler.tune(100)
    return sampler


def raw_draws(design, kind="dense", n_draws=20_000, sweeps=8, seed=0):
    """Unaligned `Parameters` with (chain, draw) axes."""
    vectors = tuned_sampler(design, kind, seed).draw(n_draws, sweeps, False)[0]
    return design.unpack(vectors[None])
