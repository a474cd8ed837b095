"""Which paths a design is offered, and what the pilot makes of them."""

import numpy as np
import pytest
from helpers.designs import changed, design_from_table
from helpers.exact_cases import PROBABILITIES, TOLERANCE, share_error
from helpers.vertex_chains import random_design, raw_draws, tuned_sampler
from hypothesis import given
from hypothesis import strategies as st

import pymc_fiducial as pf
from pymc_fiducial.fits.diagnostics import diagnose
from pymc_fiducial.model import families
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.model.spec import Feature
from pymc_fiducial.samplers import plan
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.samplers.explicit import joint_sampler
from pymc_fiducial.samplers.integrated import scope as integrated
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.samplers.summed import sampler as summed
from pymc_fiducial.samplers.thinning import most_sweeps, sweeps_per_draw

TRUTH = pf.TrueModel(np.linspace(-1, 1, 6), np.full(6, 1.3))
TABLE = pf.simulate(TRUTH, 400, random_seed=0).to_numpy(float)
PLAIN = design_from_table(TABLE)
NOISY = TABLE.sum(axis=1) + np.random.default_rng(0).normal(0, 4, 400)
TWO = np.c_[np.ones(6), np.arange(6) < 3]
POLYTOMOUS = [
    families.CumulativeProbit(),
    families.PartialCredit(),
    families.RatingScale(),
    families.Nominal(),
]
GUESSED = pf.simulate(pf.TrueModel(np.linspace(-1.5, 0, 8), np.full(8, 1.8)), 800, random_seed=0)
GUESSED = np.maximum(GUESSED.to_numpy(float), np.random.default_rng(0).random(GUESSED.shape) < 0.2)
#: A design with each feature that some fast path declares, and with one that none does.
WITH_FEATURE = {
    Feature.GRADED: random_design(0, 400, 6, 3),
    Feature.FACTORS: design_from_table(TABLE, TWO),
    Feature.COMMON_SLOPE: design_from_table(TABLE, common_slope=True),
    Feature.FIXED_SLOPES: design_from_table(TABLE, np.c_[np.arange(6) > 0], fixed=np.ones((6, 1))),
    Feature.BOUNDS: changed(PLAIN, bounds=Bounds(slopes=np.tile([1.0, 3.0], (6, 1, 1)))),
    Feature.GROUPS: design_from_table(TABLE, group=(NOISY > 2.5) + 2 * (np.arange(400) % 2)),
    Feature.COVARIATES: design_from_table(TABLE, covariates=np.c_[NOISY, np.arange(400) % 3]),
    Feature.TIES: random_design(
        0, 400, 6, 3, family=families.RatingScale(), common_slope=True, group=np.arange(400) % 2
    ),
    **{x.name: random_design(1, 500, 5, 3, family=x) for x in POLYTOMOUS},
    families.Guessing.name: design_from_table(GUESSED, family=families.Guessing()),
    Feature.CORRELATIONS: design_from_table(TABLE, np.eye(2)[[0, 0, 0, 1, 1, 1]], lkj_eta=1.0),
}
SUPPORTS = {
    "joint": joint_sampler.SUPPORTS,
    "integrated": integrated.SUPPORTS,
    "summed": summed.SUPPORTS,
}


@pytest.mark.parametrize("path", SUPPORTS)
def test_a_fast_path_is_offered_for_what_it_declares_and_nothing_else(path, monkeypatch):
    monkeypatch.setattr(plan, "has_heavy_tails", lambda *_: False)
    assert SUPPORTS[path] - PLAIN.spec.features <= set(WITH_FEATURE)
    for feature, design in WITH_FEATURE.items():
        assert feature in design.spec.features
        offered = path in Plan(design, "vertex", 20.0, 1).paths
        assert offered == (design.spec.features <= SUPPORTS[path]), feature


@pytest.mark.parametrize(
    ("path", "feature"),
    [(path, x) for path in SUPPORTS for x in WITH_FEATURE if x in SUPPORTS[path]],
)
@pytest.mark.slow
def test_a_fast_path_agrees_with_the_explicit_sampler_on_each_feature(path, feature):
    assert_agreement(WITH_FEATURE[feature], path)


def test_summed_bases_agree_with_explicit_ones_on_more_items_than_a_pack_holds():
    assert_agreement(random_design(0, 14, 19, 2), "summed")


def assert_agreement(design, path):
    fast, plain = (
        np.abs(design.spec.pack(raw_draws(design, kind, 2000, sweeps))[0])
        for kind, sweeps in ((path.replace("integrated", "carried"), 5), ("dense", 15))
    )
    for values, expected, ess in zip(fast.T, plain.T, diagnose(plain[None]).ess_tail, strict=True):
        for probability in PROBABILITIES[1:-1]:
            quantile = np.quantile(expected, probability)
            assert share_error(values[None], quantile, probability, ess, 100) < TOLERANCE


@given(st.floats(0.3, 1e4), st.floats(10, 1e9))
def test_a_draw_leaves_little_correlation_unless_it_would_take_too_long(lag, cost):
    sweeps = sweeps_per_draw(lag, cost)
    assert 1 <= sweeps <= most_sweeps(cost)
    assert 0.3 ** (sweeps / lag) < 0.41 or sweeps == most_sweeps(cost)


def test_abilities_converge_where_bounds_on_many_slopes_hold_their_scale():
    truth = pf.TrueModel(np.zeros(150), np.full(150, 1.2))
    design = truth.draw(25, np.random.default_rng(0))
    design = changed(design, bounds=Bounds(slopes=np.tile([0.0, 4.0], (150, 1, 1))))
    draws = sample_design(design, draws=200, seed=0, abilities=True)
    found = diagnose(draws.abilities[..., 0])
    assert found.ess_bulk.min() > 50 and found.r_hat.max() < 1.1


def test_a_3pl_is_thinned_as_far_as_its_slopes_are_loose():
    design = random_design(0, 3000, 8, 2, missing=0.0, family=families.Guessing())
    sampler = tuned_sampler(design, "integrated")
    noise = np.random.default_rng(0).normal(size=(100, design.spec.size))
    lags = [sampler.least_lag(design.spec.unpack(1 + spread * noise)) for spread in (0.1, 0.3, 2)]
    assert lags[0] < 1 < lags[1] < 6 < lags[2] == 12
