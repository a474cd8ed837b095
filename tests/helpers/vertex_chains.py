"""Tuned chains of each kind of vertex sampler, for tests that bypass the automatic choice."""

import numpy as np

from helpers.designs import design_from_table
from pymc_fiducial.factors.reference import reference_loadings
from pymc_fiducial.model import families
from pymc_fiducial.samplers.explicit.joint_sampler import JointSampler, can_move_jointly
from pymc_fiducial.samplers.explicit.layout import lay_out
from pymc_fiducial.samplers.explicit.numbering import Numbering
from pymc_fiducial.samplers.explicit.packs import list_cells, pack_cells
from pymc_fiducial.samplers.explicit.sampler import ExplicitSampler
from pymc_fiducial.samplers.integrated.grid_setup import PatternTiles
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.integrated.scope import can_integrate
from pymc_fiducial.samplers.start import dispersed_start
from pymc_fiducial.samplers.summed.sampler import SummedSampler, can_sum

BASIS = ("slot_column", "slot_person", "slot_sign", "extras", "extra_slots")  #: of a `State`
FORMATS = [
    (families.CumulativeLogit(), 2),
    (families.CumulativeLogit(), 4),
    (families.CumulativeProbit(), 2),
    (families.CumulativeProbit(), 4),
    (families.Guessing(), 2),
    (families.PartialCredit(), 4),
    (families.RatingScale(), 3),
    (families.Nominal(), 3),
]


def random_design(
    seed, n_persons, n_items, n_categories, n_factors=1, missing=0.2, varied=False, **structure
):
    """`varied` gives the persons three "group"s, two "covariates", or both if it is True."""
    rng = np.random.default_rng(seed)
    latent = 2 * rng.normal(size=(n_persons, 1)) + rng.logistic(size=(n_persons, n_items))
    table = np.digitize(latent, np.linspace(-1, 1, n_categories - 1)).astype(float)
    table[rng.random(table.shape) < missing] = np.nan
    table[:2] = [[0], [n_categories - 1]]
    free = rng.random((n_items, n_factors)) < 0.7
    free[:, 0] = free[:2] = True
    if varied:
        both = {"group": np.arange(n_persons) % 3, "covariates": rng.normal(size=(n_persons, 2))}
        structure |= both if varied is True else {varied: both[varied]}
    return design_from_table(table, free, **structure)


def tuned_sampler(design, kind="dense", seed=0):
    """`kind` is "dense", "sparse", "joint", "summed", "integrated", or "carried".

    The last is integrated as large data are, with carried persons and copies of the grid.
    """
    rng, numbering = np.random.default_rng(seed), Numbering(design)
    layout = lay_out(numbering, 20.0, list_cells if kind == "sparse" else pack_cells)
    assert len(layout.column_persons) or kind != "sparse"
    reference = reference_loadings(design)
    start = dispersed_start(design, reference, 20.0, rng)
    if kind in ("integrated", "carried"):
        assert can_integrate(design, layout)
        patterns = PatternTiles(numbering, layout, reference)
        patterns.n_copies = 4 if kind == "carried" else 1
        sampler = IntegratedSampler(numbering, layout, patterns, start, rng)
        # Any share keeps the law. The whole is for long tests, and sticks in a tiny one's tails.
        sampler.carrying = 0.3 * (kind == "carried")
    elif kind == "summed":
        assert can_sum(design)
        sampler = SummedSampler(design, start, rng, 20.0)
    else:
        assert kind != "joint" or can_move_jointly(design.spec, layout)
        chosen = JointSampler if kind == "joint" else ExplicitSampler
        sampler = chosen(numbering, layout, reference, start, rng)
    sampler.tune(10)
    sampler.tune(100)
    return sampler


def raw_draws(design, kind="dense", n_draws=10_000, sweeps=None, seed=0):
    """Unaligned `Parameters` with (chain, draw) axes."""
    # Integrating is meant for laws near normal, and mixes slowly in the tails of tiny data sets.
    sweeps = sweeps or (16 if kind in ("integrated", "carried") else 8)
    vectors = tuned_sampler(design, kind, seed).draw(n_draws, sweeps, False)[0]
    return design.spec.unpack(vectors[None])


def take_over(sampler, state):
    """Put an integrated sampler in the state of an explicit one with free slopes."""
    for part in ("features", *BASIS):
        getattr(sampler.state, part)[:] = getattr(state, part)
    grid, basis, layout = sampler.grid, sampler.basis, sampler.layout
    basis.held[:] = np.bincount(state.slot_person, minlength=len(basis.held))
    grid.counts[0] = np.bincount(grid.of_person, basis.held == 0, grid.counts.shape[1])
    basis.frame[:] = basis.weights @ (sampler.numbering.terms @ state.values).reshape(-1, 2)

    log_sds, regression = np.log(state.covariance[:, 0, 0]) / 2, state.regression[:, 0]
    unit, n_groups = np.exp(grid.shares @ log_sds), len(log_sds)
    grid.pooled[:] = grid.shares @ regression[:n_groups] / unit, unit
    groups = np.c_[regression[:n_groups] / unit, log_sds][np.arange(n_groups) != layout.reference]
    sampler.position[:] = np.r_[
        sampler.coordinates(state.values), groups.ravel(), regression[n_groups:] / unit
    ]
