import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.constructed_fits import as_fit, as_table, constructed_fit, scattered, true_model
from helpers.designs import design_from_table
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.marginal import patterns
from pymc_fiducial.marginal.quantiles import grid_quantiles
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.reliability import reliability
from pymc_fiducial.scoring.score import plausible_values, score
from pymc_fiducial.studies.truth import TrueModel

# mirt 1.46.1: the 2PL estimates for LSAT7, and the EAP scores and standard errors at them for the
# 32 response patterns in binary order.
LSAT7_SLOPES = [0.987546, 1.080837, 1.707476, 0.76499, 0.735673]
LSAT7_INTERCEPTS = [1.855856, 0.80797, 1.805205, 0.486, 1.854458]
LSAT7_EAP = [
    -1.869784, -1.527258, -1.513966, -1.185504, -1.09404, -0.76618, -0.752926, -0.411279,
    -1.37196, -1.045801, -1.032821, -0.703437, -0.608614, -0.257391, -0.24283, 0.141149,
    -1.413699, -1.087078, -1.07411, -0.745799, -0.651554, -0.3034, -0.288994, 0.090272,
    -0.934065, -0.601338, -0.587767, -0.23499, -0.130589, 0.265418, 0.282104, 0.727185,
]  # fmt: skip
LSAT7_SE = [
    0.6927, 0.673627, 0.673081, 0.665174, 0.665024, 0.672126, 0.672658, 0.692205, 0.668304,
    0.66532, 0.665445, 0.674804, 0.679599, 0.704148, 0.70536, 0.741019, 0.669503, 0.66505,
    0.665115, 0.672951, 0.677319, 0.700407, 0.701564, 0.735979, 0.667008, 0.680002, 0.680769,
    0.706018, 0.715109, 0.753566, 0.75527, 0.800932,
]  # fmt: skip
COLUMNS = ["mean", "sd", "lower", "upper"]


def likelihood(row, intercepts, slopes, points):
    """The probability of a row of responses at (point, factor) abilities, by its definition."""
    value = np.ones(len(points))
    for j in np.flatnonzero(~np.isnan(row)):
        cuts, k = np.r_[np.inf, intercepts[j], -np.inf], int(row[j])
        logit = points @ slopes[j]
        value *= special.expit(cuts[k] + logit) - special.expit(cuts[k + 1] + logit)
    return value


def lattice(axis, n_factors):
    return np.stack(np.meshgrid(*[axis] * n_factors, indexing="ij"), -1).reshape(-1, n_factors)


def describe(axis, masses):
    mean = axis @ masses
    limits = np.interp([0.025, 0.975], np.cumsum(masses) - masses / 2, axis)
    return [mean, np.sqrt((axis - mean) ** 2 @ masses), *limits]


def brute_force(fit, row, n_nodes):
    """(statistic, factor) summaries of the average posterior, on a fine lattice."""
    draws = pooled_draws(read_fit(fit), 192)
    n_factors, axis = draws.slopes.shape[-1], np.linspace(-6, 6, n_nodes)
    points, total = lattice(axis, n_factors), 0.0
    for intercepts, slopes, correlation in zip(*draws[:3], strict=True):
        joint = likelihood(row, intercepts, slopes, points)
        joint *= stats.multivariate_normal(cov=correlation).pdf(points)
        total += joint.reshape([n_nodes] * n_factors) / joint.sum() / len(draws.slopes)
    margins = [np.moveaxis(total, d, 0).reshape(n_nodes, -1).sum(1) for d in range(n_factors)]
    return np.transpose([describe(axis, margin) for margin in margins])


@pytest.fixture(scope="module")
def binary():
    return constructed_fit(true_model(6), missing=0.1)


def test_lsat7_scores_equal_mirt():
    truth = TrueModel(LSAT7_INTERCEPTS, LSAT7_SLOPES)
    fit, _ = constructed_fit(truth, spread=0.0)
    scores = score(fit, np.array(list(itertools.product([0, 1], repeat=5))))
    assert list(scores.columns) == COLUMNS
    np.testing.assert_allclose(scores["mean"], LSAT7_EAP, atol=1e-5)
    np.testing.assert_allclose(scores["sd"], LSAT7_SE, atol=1e-5)


@pytest.mark.parametrize(
    "truth",
    [
        true_model(40),
        true_model(5, n_categories=5),
        TrueModel([1.0, 0.0, -1.0, 0.5], 1.3),
        TrueModel([6.0, 0.0, -1.0, 0.5], [12.0, 1.0, -1.5, 2.0]),
    ],
    ids=["long", "graded", "rasch", "steep"],
)
def test_one_factor_averages_the_posteriors_over_draws(truth):
    fit, table = constructed_fit(truth, n_draws=8, spread=0.3, missing=0.2)
    scores = score(fit, table[:6]).to_numpy()
    exact = np.array([brute_force(fit, row, 4001)[:, 0] for row in table[:6].to_numpy()])
    np.testing.assert_allclose(scores[:, :2], exact[:, :2], atol=1e-5)
    np.testing.assert_allclose(scores[:, 2:], exact[:, 2:], atol=3e-3)


@pytest.mark.parametrize(
    "truth",
    [
        true_model(8, 2, 4, "correlated"),
        true_model(80, 2),
        TrueModel([3, 0, -1, 1, 0], [[9, 0], [1, 0], [-1, 2], [0, 1.5], [0, 7]]),
    ],
    ids=["graded", "long", "steep"],
)
def test_two_factors_agree_with_a_lattice(truth):
    fit, table = constructed_fit(truth, n_draws=4, spread=0.3, missing=0.1)
    scores = score(fit, table[:4])
    assert scores.columns.tolist() == list(itertools.product(COLUMNS, ["factor1", "factor2"]))
    exact = np.array([brute_force(fit, row, 201) for row in table[:4].to_numpy()])
    # Errors are held to those of 4,096 independent points: 4 standard errors, in units of sd.
    errors = np.abs(scores.to_numpy().reshape(exact.shape) - exact) / exact[:, [1]]
    assert (errors < 4 * np.array([1, 0.71, 2.7, 2.7])[:, None] / 64).all()


def test_twelve_specific_factors_agree_with_integrating_them_one_by_one():
    truth = true_model(36, 13, structure="bifactor")
    fit, table = constructed_fit(truth, 2000, n_draws=1, spread=0.0)
    general = score(fit, table[:5]).xs("factor1", axis=1, level="factor").to_numpy()
    intercepts, slopes = truth.parameters[:2]
    axis = np.linspace(-6, 6, 241)
    points, prior = lattice(axis, 2), stats.norm.pdf(axis)
    for row, found in zip(table[:5].to_numpy(), general, strict=True):
        masses = prior.copy()
        for d in range(1, 13):
            own = np.where(slopes[:, d] != 0, row, np.nan)
            masses *= (
                likelihood(own, intercepts, slopes[:, [0, d]], points).reshape(241, -1) @ prior
            )
        exact = describe(axis, masses / masses.sum())
        assert (np.abs(found - exact) / exact[1] < 4 * np.array([1, 0.71, 2.7, 2.7]) / 64).all()


@pytest.mark.parametrize("n_factors", [1, 3])
def test_a_score_depends_on_the_responses_alone(n_factors):
    fit, table = constructed_fit(true_model(12, n_factors), 60, missing=0.2)
    before = fit.copy(deep=True)
    together = score(fit)
    shuffled = table.iloc[::-1, ::-1].set_axis(["twin"] * len(table))
    np.testing.assert_allclose(score(fit, shuffled)[::-1], together, atol=1e-6)
    assert score(fit, shuffled).index.equals(shuffled.index)
    np.testing.assert_allclose(score(fit, table.iloc[7]), together[7:8], atol=2e-3)
    nothing = score(fit, table[:1] * np.nan).to_numpy().reshape(4, -1).T
    np.testing.assert_allclose(nothing, [[0, 1, -1.96, 1.96]] * n_factors, atol=0.03)
    assert fit.identical(before)


@pytest.mark.parametrize("n_factors", [1, 2])
def test_sparse_tables_score_like_dense_ones(n_factors):
    fit, table = constructed_fit(true_model(100, n_factors), 300, n_draws=4)
    few = table[:20].where(np.random.default_rng(0).random((20, 100)) < 0.03)
    np.testing.assert_allclose(score(fit, few), score(fit, pd.concat([few, table]))[:20], atol=3e-3)


@pytest.mark.parametrize("n_factors", [1, 2])
def test_scoring_in_groups_on_narrow_grids_changes_nothing(monkeypatch, n_factors):
    fit, table = constructed_fit(true_model(40, n_factors, 4), 90, spread=0.3, missing=0.1)
    table.iloc[::9, 2:] = np.nan
    together = score(fit, table)
    monkeypatch.setattr(patterns, "PERSONS_AT_ONCE", 7)
    np.testing.assert_allclose(score(fit, table), together, atol=2e-3)


def test_a_fit_from_disk_gives_the_same_scores(binary, tmp_path):
    fit, table = binary
    fit.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    loaded = xr.load_datatree(tmp_path / "fit.nc", engine="h5netcdf")
    pd.testing.assert_frame_equal(score(loaded, table), score(fit, table))


def test_memory_does_not_grow_with_persons_times_draws():
    fit, table = constructed_fit(true_model(30), 5000, n_draws=192)
    tracemalloc.start()
    score(fit, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the posteriors under all draws would take 380 MB


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="item2"), "lack the fit's item 'item2'"),
        (lambda table: table.rename(columns={"item2": "Item2"}), "unknown column 'Item2'"),
        (lambda table: pd.concat([table, table["item3"]], axis=1), "repeats item 'item3'"),
        (lambda table: table.to_numpy()[:, 1:], "5 columns, but there are 6 items"),
        (lambda table: table.assign(item4=9), "item 'item4' has 9"),
    ],
)
def test_tables_that_do_not_match_are_refused(binary, change, message):
    fit, table = binary
    with pytest.raises(ValueError, match=message):
        score(fit, change(table))


@pytest.mark.parametrize("options", [{"prob": 95}, {"draws": 0}, {"draws": 2.5}])
def test_bad_options_are_refused(binary, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        score(binary[0], **options)


def test_other_columns_are_left_out_with_a_warning(binary):
    fit, table = binary
    with pytest.warns(UserWarning, match="column 'age'"):
        pd.testing.assert_frame_equal(score(fit, table.assign(age=30)), score(fit, table))


def test_a_category_unseen_in_calibration_joins_its_neighbour():
    truth = TrueModel([[1, 0, -1], [1, -1, np.nan], [2, 0, -2]], [1.0, 1.5, 1.2])
    fit, _ = constructed_fit(truth)
    with pytest.warns(UserWarning, match="3 of item 'item2'"):
        scores = score(fit, [[1, 3, 0], [1, 2, 0]])
    np.testing.assert_array_equal(scores.iloc[0], scores.iloc[1])


@pytest.mark.parametrize("n_factors", [1, 3])
def test_plausible_values_follow_each_persons_posterior(n_factors):
    truth = true_model(9, n_factors, structure="correlated")
    fit, table = constructed_fit(truth, n_draws=8, spread=0.0, missing=0.1)
    many = table.iloc[np.tile([0, 1, 2], 500)]
    values = plausible_values(fit, many, n=8, random_seed=1)
    assert values.equals(plausible_values(fit, many, n=8, random_seed=1))
    sample = values.to_numpy().reshape(500, 3, 8, n_factors)
    mean, sd, lower, upper = score(fit, table[:3]).to_numpy().reshape(3, 4, -1).swapaxes(0, 1)
    error = 4 / np.sqrt(4000)
    assert (np.abs(sample.mean(axis=(0, 2)) - mean) < error * sd).all()
    assert (np.abs(sample.std(axis=(0, 2)) - sd) < error * sd).all()
    inside = (sample > lower[:, None]) & (sample < upper[:, None])
    assert (np.abs(inside.mean(axis=(0, 2)) - 0.95) < error * np.sqrt(0.95 * 0.05)).all()


def test_a_set_of_plausible_values_shares_one_draw_of_the_items():
    truth = true_model(30)
    design = truth.draw(1000, np.random.default_rng(0))
    draws = scattered(truth, 2, 0.0)
    moved = draws.intercepts + np.array([-0.5, 0.5])[:, None, None] * draws.slopes
    values = plausible_values(as_fit(design, draws._replace(intercepts=moved)), n=2, random_seed=0)
    shift = values["pv1"].mean() - values["pv2"].mean()
    assert 0.8 < shift < 1.0  # the items moved by 1, and the posteriors shrink that a little


@pytest.mark.parametrize("n_factors", [1, 2])
def test_reliability_equals_a_sum_over_all_patterns(n_factors):
    truth = true_model(6, n_factors, structure="correlated")
    intercepts, slopes, correlation = truth.parameters[:3]
    points = lattice(np.linspace(-6, 6, 61), n_factors)
    prior = stats.multivariate_normal(cov=correlation).pdf(points)

    def exact(choices):
        rows = np.array(list(itertools.product(*choices)), float)
        joint = np.array([likelihood(row, intercepts, slopes, points) for row in rows]) * prior
        return np.sum((joint @ points) ** 2 / joint.sum(axis=1, keepdims=True), 0) / prior.sum()

    # Half of the sample took only every other item, and some took none.
    table = as_table(truth.draw(500, np.random.default_rng(0))).to_numpy(copy=True)
    table[:200, ::2] = table[400:] = np.nan
    design = replace(design_from_table(table), spec=truth.design.spec)
    found = reliability(as_fit(design, scattered(truth, 30, 0.0)))
    expected = (exact([[0, 1]] * 6) + exact([[np.nan], [0, 1]] * 3)) / 2
    np.testing.assert_allclose(found["median"], expected, atol=0.003)
    assert (found["upper"] - found["lower"] < 0.01).all()


def test_reliability_interval_follows_the_slopes():
    truth = true_model(10)
    design = truth.draw(2000, np.random.default_rng(0))
    draws = scattered(truth, 41, 0.0)

    def scaled(scales):
        slopes = draws.slopes * np.reshape(scales, (-1, 1, 1))
        return reliability(as_fit(design, draws._replace(slopes=slopes))).iloc[0]

    # Of 41 draws, the extremes leave out a 42nd on each side.
    found = scaled(np.linspace(0.6, 1.4, 41))
    assert found["lower"] == pytest.approx(scaled(0.601)["median"], abs=0.004)
    assert found["upper"] == pytest.approx(scaled(1.399)["median"], abs=0.004)


@given(st.floats(-2, 2), st.floats(0.25, 0.8), st.floats(0.001, 0.999))
def test_grid_quantiles_of_a_normal_law(mean, sd, level):
    nodes = np.arange(-7, 7.1, 0.25)
    masses = np.maximum(stats.norm.pdf(nodes, mean, sd), 1e-80)[None]
    found = grid_quantiles(nodes, masses, np.array([level])).item()
    assert found == pytest.approx(stats.norm.ppf(level, mean, sd), abs=0.015 * sd)
