"""`set_inverse`, conservative intervals and the plot, on real fits."""

from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers.constructed_fits import constructed_fit, true_model
from helpers.designs import design_from_table, regression_design
from scipy import optimize, spatial, stats

from pymc_fiducial.builders.named import two_pl
from pymc_fiducial.factors.symmetry import align
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import metric_values
from pymc_fiducial.geometry.conservative import conservative_limits
from pymc_fiducial.geometry.set_inverse import draw_set_inverse, set_inverse
from pymc_fiducial.model.parameters import Bounds
from pymc_fiducial.plots.polytopes import plot_set_inverse
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.step.sample import sample
from pymc_fiducial.tables.rotate import rotate
from pymc_fiducial.tables.summary import summary


def responses(n_persons, n_items=6, cuts=(0.0,)):
    rng = np.random.default_rng(0)
    latent = 1.5 * rng.normal(size=(n_persons, 1)) + rng.logistic(size=(n_persons, n_items))
    table = np.digitize(latent, cuts).astype(float)
    table[rng.random(table.shape) < 0.1] = np.nan
    return table


def regression(y, predictors):
    return regression_design(y, predictors, "abcdefghi"[: predictors.shape[1]])


BINARY, GRADED = responses(80), responses(80, cuts=(-1, 0, 1.5))
GRADED[GRADED[:, 0] == 1, 0] = 2
BIFACTOR = [[1, 1, 0]] * 3 + [[1, 0, 1]] * 3
DESIGNS = {
    "2PL": design_from_table(BINARY),
    "graded": design_from_table(GRADED),
    "bifactor": design_from_table(BINARY, BIFACTOR),
    "exploratory": design_from_table(BINARY, np.ones((6, 2))),
    "correlated": design_from_table(BINARY, np.eye(2)[[0, 0, 0, 1, 1, 1]], lkj_eta=1.0),
    "common slope": design_from_table(BINARY, common_slope=True),
    "fixed slope": design_from_table(BINARY, np.zeros((6, 1)), fixed=np.ones((6, 1))),
    "positive": design_from_table(
        BINARY[:15], bounds=Bounds(slopes=np.tile([0, np.inf], (6, 1, 1)))
    ),
    "regression": regression(
        1.0 * (BINARY[:, 0] == 1),
        np.c_[np.ones(80), 1e6 * (20 + np.cos(range(80))), np.arange(80) % 2],
    ),
    "tiny": design_from_table(BINARY[:9, :4]),
}


@cache
def fit_of(name, method="vertex", abilities=True):
    design = DESIGNS[name]
    plan = Plan(design, method, 20.0, None)
    sampler = plan.sampler(np.random.default_rng(0))
    sampler.tune(100)  # geometry needs no converged chain, so this spares the full warm-up
    vectors, latent, _ = sampler.draw(200, 3, abilities)
    draws = align(
        design.spec, design.spec.unpack(vectors)._replace(abilities=latent), plan.reference
    )
    draws = draws.apply(lambda values: values.reshape(2, 100, *values.shape[1:]))
    return Fit(design, draws, "fiducial", method == "polytope", 20.0)


FITS = [(name, "vertex", True) for name in DESIGNS]
FITS += [(name, "polytope", True) for name in ("2PL", "bifactor", "exploratory", "tiny")]
FITS += [("graded", "vertex", False), ("2PL", "polytope", False), ("common slope", "vertex", False)]


@pytest.mark.parametrize("key", FITS, ids=str)
def test_the_draw_is_a_vertex_and_every_vertex_reproduces_the_responses(key):
    fit = fit_of(*key)
    item = fit.design.spec.labels.items[0]
    for draw in range(0, 100, 20):
        found = draw_set_inverse(fit, item, 1, draw, draw)
        labels, values = metric_values(fit.design.spec, fit.draws, "slope-intercept")
        expected = values[1, draw, [labels.index(name) for name in found.parameters]]
        np.testing.assert_array_equal(found.point, expected)
        assert (found.vertices == found.point).all(axis=1).sum() == 1
        slack = found.vertices @ found.normals.T - found.offsets
        assert slack.min() > -1e-7
        np.testing.assert_array_equal(found.facets, slack.min(axis=0) < 1e-7)
        if found.bounded:
            assert found.diameter == pytest.approx(spatial.distance.pdist(found.vertices).max())
        else:
            assert found.diameter == np.inf


def test_planes_are_the_stored_abilities_and_responses():
    fit = fit_of("2PL")
    found = draw_set_inverse(fit, 2, 0, -1, 0)
    persons = np.flatnonzero(~np.isnan(BINARY[:, 2]))
    assert list(found.persons) == list(persons)
    np.testing.assert_array_equal(found.above, BINARY[persons, 2])
    rows = np.c_[np.ones(len(persons)), fit.draws.abilities[0, -1, persons]]
    np.testing.assert_array_equal(found.normals, (2 * BINARY[persons, 2:3] - 1) * rows)
    assert np.sum(np.abs(found.normals @ found.point - found.offsets) < 1e-12) == 2


@pytest.mark.parametrize("method", ["vertex", "polytope"])
def test_bounded_agrees_with_highs(method):
    seen = set()
    for draw in range(500):  # about one in twenty is unbounded
        if draw >= 30 and len(seen) == 2:
            break
        found = draw_set_inverse(fit_of("tiny", method), 0, 0, draw % 100, draw)
        finite = all(
            optimize.linprog(c, -found.normals, -found.offsets, bounds=(None, None)).success
            for c in np.vstack([np.eye(2), -np.eye(2)])
        )
        assert found.bounded == finite
        assert found.on_box == (method == "polytope" and np.abs(found.vertices).max() > 20 - 1e-9)
        seen.add(finite)
    assert seen == {True, False}


def test_conservative_limits_of_a_proportion_are_clopper_pearsons():
    n, k, n_draws = 12, 3, 20_000
    design = regression(1.0 * (np.arange(n) < k), np.ones((n, 1)))
    draws = sample_design(design, draws=n_draws // 2, seed=0, sweeps=10)
    limits = conservative_limits(
        Fit(design, draws, "fiducial", False, 20.0), "slope-intercept", 0.9, 0
    )
    shares = stats.beta([k, k + 1], [n - k + 1, n - k]).cdf(stats.logistic.cdf(np.ravel(limits)))
    assert shares == pytest.approx([0.05, 0.95], abs=4.5 * np.sqrt(0.05 * 0.95 / (n_draws / 2)))


@pytest.mark.parametrize("key", FITS, ids=str)
def test_conservative_limits_enclose_the_ordinary_ones(key):
    fit = fit_of(*key)
    for metric in ["slope-intercept", "difficulty", "loadings"][: 1 if "regression" in key else 3]:
        labels, values = metric_values(fit.design.spec, fit.draws, metric)
        ordinary = np.quantile(values, [0.05, 0.95], axis=(0, 1))
        lower, upper = conservative_limits(fit, metric, 0.9, 0)
        for k, label in enumerate(labels):
            if label.startswith("correlation"):
                assert (lower[k], upper[k]) == pytest.approx(ordinary[:, k])
            elif label in ("explained_common_variance", "omega_hierarchical"):
                assert np.isnan([lower[k], upper[k]]).all()
            else:
                assert lower[k] <= ordinary[0, k] + 1e-12
                assert upper[k] >= ordinary[1, k] - 1e-12
                assert upper[k] - lower[k] > np.ptp(ordinary[:, k])
            if label.startswith(("loading", "communality")) and "correlated" not in key:
                assert -1 - 1e-12 <= lower[k] < upper[k] <= 1 + 1e-12


def test_conservative_limits_are_infinite_only_where_polytopes_are_often_unbounded():
    assert np.isfinite(conservative_limits(fit_of("2PL"), "slope-intercept", 0.9, 0)).all()
    assert (conservative_limits(fit_of("tiny"), "slope-intercept", 0.95, 0)[1][4:] == np.inf).any()
    lower, upper = conservative_limits(fit_of("tiny"), "difficulty", 0.95, 0)
    assert (lower[:4] == -np.inf).all()
    assert (upper[:4] == np.inf).all()


def test_conservative_limits_keep_to_the_support():
    lower, _ = conservative_limits(fit_of("positive"), "slope-intercept", 0.95, 0)
    assert lower[6:].min() == pytest.approx(0.0, abs=1e-7)


def test_refusals():
    fit = fit_of("2PL")
    with pytest.raises(ValueError, match="Bayesian fit"):
        conservative_limits(replace(fit, kind="bayesian"), "loadings", 0.9)
    with pytest.raises(ValueError, match="Bayesian fit"):
        draw_set_inverse(replace(fit, kind="bayesian"), 0, 0, 0, None)
    for arguments, message in [
        (("q", 0, 0), "no item"),
        ((None, 0, 0), "No item given"),
        ((0, 2, 0), "`chain` must be .* 0 to 1"),
        ((0, 0, 1.5), "`draw` must be .* 0 to 99"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw_set_inverse(fit, *arguments, None)
    with pytest.raises(ValueError, match="regression has 9 parameters"):
        draw_set_inverse(replace(fit, design=regression(np.ones(9), np.eye(9))), None, 0, 0, None)


NAME = r"$5 \frac{ or $6"


@pytest.fixture(scope="module")
def idata():
    model = two_pl(pd.DataFrame(BINARY[:12, :4], columns=[NAME, "b", "c", "d"]))
    options = {"method": "polytope", "cores": 1, "chains": 2, "progressbar": False}
    return sample(model, draws=50, random_seed=0, **options)


def test_through_the_public_functions(idata):
    before = idata.copy(deep=True)
    first, again, other = (set_inverse(idata, "b", draw=3, random_seed=s) for s in (1, 1, 2))
    assert first.parameters == ("intercept[b]", "slope[b]")
    assert first.point[1] == idata.posterior["slope"].sel(item="b")[0, 3]
    np.testing.assert_array_equal(first.vertices, again.vertices)
    assert not np.array_equal(first.offsets, other.offsets)
    assert 0 < idata.sample_stats["on_box"].mean() < 1
    assert idata.identical(before)


def test_an_obliquely_rotated_fit():
    rotated = rotate(constructed_fit(true_model(8, 2), 150)[0], "quartimin")
    found = set_inverse(rotated, "item2", draw=5, random_seed=0)
    np.testing.assert_array_equal(found.point[1:], rotated.posterior["slope"][0, 5, 1])
    ordinary, wider = (summary(rotated, conservative=c, random_seed=0) for c in (False, True))
    growth = (wider["upper"] - wider["lower"]) - (ordinary["upper"] - ordinary["lower"])
    assert growth.index[-1].startswith("correlation")
    assert growth.iloc[-1] == pytest.approx(0.0)
    assert (growth.iloc[:-1] > 0).all()
    with pytest.raises(ValueError, match=r"two dimensions.*has 3"):
        plot_set_inverse(rotated, "item2")


def test_the_plot_shows_that_polygon(idata):
    found = set_inverse(idata, NAME, draw=7, random_seed=0)
    collection = plot_set_inverse(idata, NAME, draw=7, random_seed=0)
    figure = collection.viz["figure"].item()
    figure.canvas.draw()
    close = figure.axes[1]
    np.testing.assert_allclose(close.patches[0].get_xy()[:-1], found.vertices)
    ends = np.array([s for lines in close.collections[1::2] for s in lines.get_segments()])
    misses = np.abs(ends @ found.normals.T - found.offsets).max(axis=1)
    assert misses.min(axis=1).max() < 1e-9, "every line is a response's"
    assert misses.min(axis=0)[found.facets].max() < 1e-9, "every facet is drawn"
    plt.close(figure)
