"""Every path of the vertex sampler against laws that are known exactly."""

import arviz as az
import numpy as np
import pytest
from helpers.designs import changed, design_from_table, regression_design
from helpers.exact_cases import (
    BORDER_CASES,
    CASES,
    PROBABILITIES,
    TOLERANCE,
    assert_exact,
    exact_design,
    share_error,
    worst_error,
)
from helpers.family_cases import FAMILY_CASES
from helpers.vertex_chains import raw_draws, take_over, tuned_sampler
from scipy import special, stats

from pymc_fiducial.model.parameters import Bounds, Parameters
from pymc_fiducial.samplers.chain import sample_design

ONE_FACTOR = ["two_pl", "common_slope", "graded"]
LEMMA_1 = [*ONE_FACTOR, "two_factor", "correlated"]
KINDS = ["dense", "sparse", "integrated", "carried"]
POPULATIONS = ["rasch_groups", "two_pl_groups", "two_pl_regression"]
PATHS = {
    "dense": [*LEMMA_1, *BORDER_CASES, *FAMILY_CASES],
    "sparse": [*LEMMA_1, *POPULATIONS, "tie", "crossed", *FAMILY_CASES],
    "integrated": ["two_pl"],
    "joint": ["two_pl", "two_factor"],
    "summed": ["two_pl"],
}


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for kind in PATHS for name in PATHS[kind]])
def test_each_path_gives_the_exact_quantiles(name, kind):
    n_draws = 100_000 if kind == "summed" else 10_000  # in about the same time
    assert_exact(name, raw_draws(exact_design(name), kind, n_draws))


@pytest.mark.parametrize("name", [*ONE_FACTOR, *POPULATIONS, *FAMILY_CASES])
def test_integrated_sweeps_keep_the_exact_law(name):
    # A long chain sticks where a scale or a category is narrow, so short ones start from the
    # explicit chain's states. A wrong density would drift away within them.
    design = exact_design(name)
    explicit, integrated = tuned_sampler(design), tuned_sampler(design, "carried")
    integrated.basis.rounds[0], integrated.hmc.steps[0] = 1, 5
    integrated.set_normal(np.zeros(design.spec.size), 0.5 * np.eye(design.spec.size))
    before, after = [], []
    for _ in range(6000):
        before.append(explicit.draw(1, 10, False)[0])
        take_over(integrated, explicit.state)
        after.append(integrated.draw(1, 15, False)[0])
    assert np.mean(np.abs(np.subtract(after, before)).min(axis=-1) > 1e-4) > 0.7
    assert_exact(name, design.spec.unpack(np.concatenate(after)[None]))


@pytest.mark.parametrize("name", [*LEMMA_1, "two_pl_groups", "tie"])
@pytest.mark.slow
def test_default_chains_give_the_exact_quantiles(name):
    assert_exact(name, sample_design(exact_design(name), draws=5000, seed=0))


def plain_metropolis(determinants, opposites, n_chains=1000, n_steps=1500):
    """Random walks in NumPy on the 2PL case's density, with or without its two basis factors."""
    rng = np.random.default_rng(0)
    signs = np.nan_to_num(2 * np.array(CASES["two_pl"]["responses"], float) - 1)
    pairs = np.array(np.triu_indices(len(signs), 1))

    def log_density(point):
        intercepts, slopes, abilities = np.split(point, [3, 6], axis=1)
        signed = signs * (intercepts[:, None] + slopes[:, None] * abilities[..., None])
        weights = np.abs(signs) * (special.expit(-signed) if opposites else np.ones_like(signed))
        bases = weights[:, pairs[0]] * weights[:, pairs[1]]
        if determinants:
            bases *= np.abs(abilities[:, pairs[0]] - abilities[:, pairs[1]])[..., None]
        likelihood = np.sum(np.abs(signs) * special.log_expit(signed), axis=(1, 2))
        density = (
            likelihood
            + np.log(bases.sum(axis=1) + 1e-300).sum(axis=1)
            - np.sum(abilities**2, 1) / 2
        )
        return np.where(np.abs(slopes).max(axis=1) < 20, density, -np.inf)

    point = rng.normal(size=(n_chains, 13))
    density = log_density(point)
    for _ in range(n_steps):
        scale = np.r_[np.full(6, 2.0), np.full(7, 0.5)] * rng.lognormal(0, 1, (n_chains, 1))
        proposal = point + scale * rng.normal(size=point.shape) * (rng.random(point.shape) < 0.25)
        proposed = log_density(proposal)
        moves = np.log(rng.random(n_chains)) < proposed - density
        point[moves], density[moves] = proposal[moves], proposed[moves]
    ends = point[None]
    return Parameters(ends[..., :3, None], ends[..., 3:6, None], np.ones((1, n_chains, 1, 1)), ends)


def test_the_check_accepts_the_density_and_rejects_it_with_a_factor_dropped():
    assert_exact("two_pl", plain_metropolis(True, True))
    assert worst_error("two_pl", plain_metropolis(False, True, n_steps=500))[0] > 2 * TOLERANCE
    assert worst_error("two_pl", plain_metropolis(True, False, n_steps=500))[0] > 2 * TOLERANCE


def assert_same_law(draws, expected, expected_ess=None):
    """Compare (chain, draw) values with the quantiles of a sample."""
    for probability in PROBABILITIES:
        quantile = np.quantile(expected, probability)
        assert share_error(draws, quantile, probability, expected_ess or len(expected)) < TOLERANCE


@pytest.mark.parametrize("kind", KINDS)
def test_fixed_slopes_agree_with_rejection_from_the_definition(kind):
    table, slopes = np.array([[1, 1], [1, 0], [0, 1], [0, 0], [0, 0]]), np.array([1.0, 1.7])
    rng, size = np.random.default_rng(0), 1_000_000
    edges = rng.logistic(size=(size, 5, 2)) - slopes * rng.normal(size=(size, 5, 1))
    lowest = np.where(table == 1, edges, -np.inf).max(axis=1)
    highest = np.where(table == 0, edges, np.inf).min(axis=1)
    vertices = np.where(rng.random((size, 2)) < 0.5, lowest, highest)[(lowest < highest).all(1)]

    design = design_from_table(table, np.zeros((2, 1)), fixed=slopes[:, None])
    draws = raw_draws(design, kind, sweeps=3)
    for item in range(2):
        assert_same_law(draws.intercepts[:, :, item, 0], vertices[:, item])


@pytest.fixture(scope="module")
def unbounded_draws():
    return raw_draws(exact_design("two_pl"), n_draws=100_000, sweeps=4, seed=1).apply(
        lambda x: x[0]
    )


@pytest.mark.parametrize("kind", [*KINDS, "joint", "summed"])
@pytest.mark.slow
def test_bounds_truncate_the_law(kind, unbounded_draws):
    design = exact_design("two_pl")
    free = unbounded_draws
    bounds = Bounds(
        intercepts=np.array([[[-1, np.inf]], [[-np.inf, np.inf]], [[-np.inf, np.inf]]]),
        slopes=np.array([[[0, np.inf]], [[-1, 4]], [[-np.inf, np.inf]]]),
        difficulties=np.array([[[-np.inf, np.inf]], [[-np.inf, np.inf]], [[-2, 3]]]),
    )

    def inside(parameters):
        values = (*parameters[:2], -parameters.intercepts / parameters.slopes)
        tests = [(b[..., 0] < x) & (x < b[..., 1]) for x, b in zip(values, bounds, strict=False)]
        return np.all(tests, axis=(0, -2, -1))

    draws = raw_draws(changed(design, bounds=bounds), kind)
    assert inside(draws).all()
    kept = design.spec.pack(free)[inside(free)]
    for column, expected in zip(design.spec.pack(draws).T, kept.T, strict=True):
        assert_same_law(column.T, expected, float(az.ess(expected[None])))


def regression(predictors, successes, trials, **fields):
    person = np.repeat(np.arange(len(predictors)), trials)
    response = np.concatenate([np.arange(n) < k for k, n in zip(successes, trials, strict=True)])
    return regression_design(response, predictors, rows=person, **fields)


@pytest.mark.parametrize(("successes", "trials"), [(3, 10), (1, 2), (1, 200), (4999, 5000)])
@pytest.mark.slow
def test_an_intercept_alone_follows_the_beta_mixture_into_its_tails(successes, trials):
    design = regression([[1]], [successes], [trials])
    chances = special.expit(sample_design(design, draws=20_000, seed=0).coefficients[..., 0])
    failures = trials - successes
    levels = stats.beta.cdf(chances, successes, failures + 1) / 2
    levels += stats.beta.cdf(chances, successes + 1, failures) / 2
    for probability in [0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995]:
        assert share_error(1e3 * levels, 1e3 * probability, probability) < TOLERANCE


DOSES, SUCCESSES, TRIALS = np.arange(-2.0, 3), np.array([1, 3, 2, 4, 5]), np.full(5, 5)


@pytest.mark.parametrize(("unit", "origin", "offset"), [(1, 0, 0), (1e6, 3e8, 0), (1e-6, 0, 0.3)])
def test_a_regression_matches_quadrature_on_any_scale(unit, origin, offset):
    intercept, slope = np.meshgrid(*[np.linspace(-4, 6, 501)] * 2, indexing="ij")
    chance = special.expit(intercept[..., None] + slope[..., None] * DOSES + offset * DOSES**2)
    weights = SUCCESSES * (1 - chance) + (TRIALS - SUCCESSES) * chance
    bases = np.sum(weights @ np.abs(DOSES[:, None] - DOSES) * weights, axis=-1)
    density = bases * np.prod(chance**SUCCESSES * (1 - chance) ** (TRIALS - SUCCESSES), axis=-1)

    predictors = np.column_stack([np.ones(5), origin + unit * DOSES])
    design = regression(predictors, SUCCESSES, TRIALS, offset=offset * DOSES**2)
    draws = sample_design(design, draws=10_000, seed=0).coefficients @ [[1, 0], [origin, unit]]
    for axis in range(2):
        levels = np.cumsum(density.sum(axis=1 - axis)) / density.sum()
        for probability in [0.025, 0.25, 0.5, 0.75, 0.975]:
            quantile = np.interp(probability, levels, intercept[:, 0] + 0.01)
            assert share_error(draws[..., axis], quantile, probability) < TOLERANCE


def test_the_dose_example_is_near_another_packages_answer():
    # GFIlogisticRegression.jl: median and 95% limits. Its rule for the vertex differs, so
    # agreement is rough: within a tenth of each interval's length.
    outside = np.array([[0.54, -0.45, 1.72], [0.91, 0.16, 1.95]])
    design = regression(np.column_stack([np.ones(5), DOSES]), SUCCESSES, TRIALS)
    draws = sample_design(design, draws=10_000, seed=0).coefficients
    ours = np.quantile(draws, [0.5, 0.025, 0.975], axis=(0, 1)).T
    assert np.all(np.abs(ours - outside) < 0.1 * np.ptp(outside, axis=1, keepdims=True))
