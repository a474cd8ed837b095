"""The step as PyMC drives it."""

import signal
import sys
from functools import partial

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers.designs import design_from_table
from helpers.exact_cases import CASES, assert_exact

import pymc_fiducial as pf
from pymc_fiducial.fits.diagnostics import diagnose
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.samplers.chain import Chain, sample_design
from pymc_fiducial.samplers.explicit.sampler import ExplicitSampler
from pymc_fiducial.samplers.integrated.sampler import IntegratedSampler
from pymc_fiducial.samplers.plan import Plan

QUICK = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "cores": 1}


def responses(slopes, n_persons=300, intercepts=None):
    intercepts = np.linspace(-1, 1, len(slopes)) if intercepts is None else intercepts
    return pf.simulate(pf.TrueModel(intercepts, slopes), n_persons, random_seed=0)


def design_of(*args, **kwargs):
    return design_from_table(responses(*args, **kwargs))


@pytest.fixture(scope="module")
def model():
    return pf.two_pl(responses(np.linspace(0.8, 2, 5)))


def test_pm_sample_gives_the_exact_law():
    with pf.two_pl(np.array(CASES["two_pl"]["responses"], float)):
        fit = pm.sample(3000, step=pf.FiducialStep(), **QUICK)
    assert_exact("two_pl", read_fit(fit).draws)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_a_seed_fixes_the_draws_for_any_cores_and_a_reused_step(model):
    step = pf.FiducialStep(model=model)
    runs = [
        pm.sample(100, step=step, model=model, chains=2, **QUICK | options).posterior.dataset
        for options in ({}, {}, {"cores": 2, "mp_ctx": "fork"}, {"cores": 2, "mp_ctx": "spawn"})
    ]
    for run in runs[1:]:
        xr.testing.assert_equal(run, runs[0])
    assert not np.allclose(*runs[0]["slope"])


@pytest.mark.parametrize(
    ("build", "n_persons", "n_items"),
    [
        (pf.two_pl, 30, 40),
        (pf.two_pl, 1000, 5),
        (pf.two_pl, 1000, 30),
        (partial(pf.two_pl, by=np.arange(3000) % 30), 3000, 12),
    ],
)
def test_item_draws_do_not_depend_on_storing_abilities_or_on_the_length_of_the_run(
    build, n_persons, n_items
):
    model = build(responses(np.ones(n_items), n_persons))
    whole = pf.sample(model, store_abilities=True, draws=1500, **QUICK).posterior
    thin = pf.sample(model, draws=1000, **QUICK).posterior
    assert "ability" not in thin
    assert np.isfinite(whole["ability"]).all()
    np.testing.assert_array_equal(thin["slope"], whole["slope"][:, :1000])


def test_acceptance_rates_reach_the_statistics(model):
    stats = pf.sample(model, draws=100, **QUICK).sample_stats
    for name in ("ability_acceptance", "basis_acceptance", "item_acceptance"):
        assert 0.3 < stats[name].mean() <= 1
    assert (stats["sweeps"] >= 1).all()


@pytest.mark.parametrize("first_slope", [-2.5, 0.0])
@pytest.mark.parametrize("n_items", [6, 30])
def test_chains_agree_on_orientation_whatever_the_first_item(first_slope, n_items):
    design = design_of(np.r_[first_slope, np.full(n_items - 1, 1.5)])
    slopes = sample_design(design, draws=100, chains=6, seed=0).slopes[..., 0]
    assert (slopes[..., 1:].sum(axis=-1) > 0).all()
    assert first_slope == 0 or (slopes[..., 0] < 0).all()


def test_chains_start_further_apart_than_their_draws_lie():
    design = design_of(np.ones(30), 2000)
    plan, rng = Plan(design, "vertex", 20.0, None), np.random.default_rng(0)
    starts = [plan.sampler(rng).state.values for _ in range(20)]
    draws = Chain(plan, rng).sampler.draw(200, 2, False)[0]
    assert np.std(starts, axis=0).min() > np.std(draws, axis=0).max()


@pytest.mark.parametrize("free", [np.ones((12, 3)), np.c_[np.ones(12), np.repeat(np.eye(2), 6, 0)]])
def test_alignment_keeps_every_logit(free):
    design = design_from_table(responses(np.ones(12), 100), free)
    plan = Plan(design, "vertex", 20.0, 3)
    aligned = Chain(plan, np.random.default_rng(0)).draw(200, True)[0]
    vectors, abilities, _ = Chain(plan, np.random.default_rng(0)).sampler.draw(200, 3, True)
    raw = design.spec.unpack(vectors)
    assert not np.allclose(aligned.slopes, raw.slopes)
    np.testing.assert_allclose(aligned.abilities @ aligned.slopes.mT, abilities @ raw.slopes.mT)


@pytest.mark.parametrize(
    ("slopes", "n_persons"),
    [(np.full(150, 1.2), 1000), (np.r_[np.full(6, 0.5), 6, 6, 6], 200), (np.ones(5), 2000)],
    ids=["long", "steep", "short"],
)
def test_default_chains_take_enough_sweeps_for_a_draw(slopes, n_persons):
    design = design_of(slopes, n_persons)
    draws = design.spec.pack(sample_design(design, draws=500, seed=0))
    assert np.median(diagnose(draws).ess_bulk) > 400
    assert diagnose(draws).ess_bulk.min() > 100


@pytest.mark.parametrize("n_items", [5, 150])
def test_chains_of_one_seed_share_their_tuning_and_leave_it_unchanged(n_items):
    design = design_of(np.ones(n_items))

    def draws(order):
        plan, streams = Plan(design, "vertex", 20.0, None), np.random.default_rng(0).spawn(3)
        chains = {k: Chain(plan, streams[k]) for k in order}
        assert len({(chain.sweeps, chain.sampler.cost) for chain in chains.values()}) == 1
        return [chains[k].draw(5, False)[0].slopes for k in range(3)]

    np.testing.assert_array_equal(draws([0, 1, 2]), draws([2, 0, 1]))


def test_a_chain_at_another_mode_fits_its_own_approximation():
    plan = Plan(design_of(np.ones(12), 2000), "vertex", 20.0, None)
    pilot, sampler = (plan.sampler(np.random.default_rng(seed)) for seed in range(2))
    pilot.tune(30)
    pilot.hmc.centre[1::2] *= -1
    sampler.follow(pilot)
    assert sampler.draw(50, 1, False)[2]["item_acceptance"].mean() > 0.7


def test_a_chain_burns_in_until_it_has_come_from_afar(monkeypatch):
    def fall_short_once(sampler, pilot):
        follow(sampler, pilot)
        if sampler not in seen:
            sampler.state.values[0] += 1.5
            seen.append(sampler)

    follow, seen = ExplicitSampler.follow, []
    monkeypatch.setattr(ExplicitSampler, "follow", fall_short_once)
    design = design_of(np.ones(120), 2000)
    first = sample_design(design, draws=1, chains=4, seed=0).intercepts[:, 0, 0, 0]
    assert np.abs(first + 1).max() < 0.3  # five standard errors from the truth


def test_many_correlated_factors_leave_their_uncorrelated_start():
    free = np.repeat(np.eye(12), 8, axis=0)
    truth = pf.TrueModel(np.zeros(96), 2 * free, correlation=0.5 + 0.5 * np.eye(12))
    design = truth.draw(600, np.random.default_rng(0))
    draws = sample_design(design, draws=100, chains=3, seed=0)
    means = draws.correlation[..., *np.triu_indices(12, 1)].mean(axis=-1)
    first, settled = means[:, :10], means[:, 30:]
    assert settled.mean() > 0.4
    assert first.min() > settled.mean() - 4.5 * settled.std()


@pytest.mark.parametrize("seed", range(6))  # in some, that person is in a basis when it is judged
def test_a_person_beyond_the_grid_sends_the_chain_to_explicit_abilities(seed):
    table = responses(np.ones(24), 20_000, intercepts=np.full(24, 8.0))
    table.iloc[0] = 0  # an ability near -9
    design = design_from_table(table, np.zeros((24, 1)), fixed=np.ones((24, 1)))
    plan, rng = Plan(design, "vertex", 20.0, 1), np.random.default_rng(seed)
    assert isinstance(plan.sampler(rng), IntegratedSampler)
    assert isinstance(Chain(plan, rng).sampler, ExplicitSampler)


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_an_interrupt_inside_the_kernel_is_an_ordinary_one():
    plan = Plan(design_of(np.ones(30)), "vertex", 20.0, 1)
    sampler = Chain(plan, np.random.default_rng(0)).sampler
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            while True:
                sampler.draw(1, 5000, False)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize(
    ("name", "value"),
    [("method", "gibbs"), ("max_slope", -1), ("max_slope", np.inf), ("sweeps", 0), ("sweeps", 1.5)],
)
def test_a_bad_option_is_named(model, name, value):
    with pytest.raises(ValueError, match=name):
        pf.FiducialStep(model=model, **{name: value})


def test_chains_agree_where_a_copied_item_drives_its_slope_to_the_bound():
    table = responses(np.linspace(0.7, 1.7, 5), 1000).to_numpy(float)
    design = design_from_table(np.column_stack([table, table[:, 2]]))
    draws = design.spec.pack(sample_design(design, draws=500, chains=8, seed=0))
    assert diagnose(draws).r_hat.max() < 1.05
