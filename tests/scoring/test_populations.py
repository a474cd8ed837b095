"""Scores, reliability and curves under groups, covariates and banks, on made-up fits."""

import itertools
from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers.designs import design_from_table
from helpers.integrals import FREE, joint_masses, random_case
from helpers.made_up import made_up
from helpers.populations import FACTORS, ITEMS, case, some_draws, survey
from scipy import special

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.fits.metrics import metric_values
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.parameters import LOGISTIC_SCALE
from pymc_fiducial.scoring.mixtures import mixtures
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.reliability import like_sample, reliabilities

TABLE, PERSONS, _ = survey(n_categories=4)
BACKGROUND = {"by": PERSONS["country"], "covariates": PERSONS[["school", "age", "female"]]}
GROUPS = ["Chile", "Japan", "Kenya"]


@cache
def named(name, n_draws=1):
    return made_up(case(name), n_draws)


@pytest.fixture
def fit():
    return named("graded by dif covariates")


def only_draw(fit):
    return item_draws(read_fit(fit), 1).apply(lambda values: values[0])


def exact_moments(design, parameters):
    """Each person's marginal probability, and posterior means and variances."""
    found = [
        (m.sum(), m @ z / m.sum(), m @ z**2 / m.sum()) for z, m in joint_masses(design, parameters)
    ]
    chances, means, squares = map(np.array, zip(*found, strict=True))
    return chances, means, squares - means**2


@pytest.mark.parametrize(
    "name", ["graded by dif covariates", "whole by", "graded correlated bank by covariates"]
)
def test_scores_and_plausible_values_follow_each_persons_own_law(name):
    fit = named(name)
    design = read_fit(fit).design
    _, means, variances = exact_moments(design, only_draw(fit))
    scores, sd = pf.score(fit), np.sqrt(variances)
    # Several factors are held to four standard errors of 4,096 independent points.
    tolerance = 1e-4 if design.n_factors == 1 else 4 / 64
    for column, exact in ("mean", means), ("sd", sd):
        assert (abs(scores[[column]].to_numpy() - exact) < tolerance * sd).all()
    values = pf.plausible_values(fit, n=8).to_numpy().reshape(len(means), 8, -1)
    errors = (values - means[:, None]) / sd[:, None]
    for own in errors[0::3], errors[1::3], errors[2::3]:
        assert abs(own.mean()) < 5 / np.sqrt(80 * 8)
        assert abs(own.std() - 1) < 5 / np.sqrt(80 * 8)


def test_new_persons_are_coded_as_in_the_calibration(fit):
    some = TABLE[(PERSONS["school"] != "home") & (PERSONS["country"] == "Kenya")][::-3]
    expected, own = pf.score(fit).loc[some.index], PERSONS.loc[some.index]
    for responses, options in [
        (some.iloc[:, ::-1], BACKGROUND),
        (some.stack(), BACKGROUND),
        (some, BACKGROUND | {"by": "Kenya"}),
        (some.join(own), {"by": "country", "covariates": ["age", "female", "school"]}),
        (some.to_numpy(), {"by": own["country"].to_numpy(), "covariates": own.reset_index()}),
    ]:
        np.testing.assert_allclose(pf.score(fit, responses, **options), expected, atol=2e-3)
    long = pf.plausible_values(fit, some[["q1", "q3"]].stack(), random_seed=0, **BACKGROUND)
    wide = some[["q1", "q3"]].reindex(columns=ITEMS)
    assert long.equals(pf.plausible_values(fit, wide, random_seed=0, **BACKGROUND))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": None}, "has by= with 'Chile'"),
        ({"covariates": None}, "has covariates= with 'female'"),
        ({"by": "Peru"}, "group 'Peru', which the calibration did not have"),
        ({"covariates": PERSONS.assign(school="none")}, "level 'none'"),
        ({"covariates": PERSONS[["age", "school"]]}, "lacks the column 'female'"),
        ({"responses": None}, "describe new persons"),
    ],
)
def test_a_background_that_does_not_match_is_refused(fit, options, message):
    with pytest.raises(ValueError, match=message):
        pf.score(fit, **{"responses": TABLE} | BACKGROUND | options)


def test_an_item_that_one_group_lacks_is_mentioned():
    table = TABLE.assign(q3=TABLE["q3"].mask(PERSONS["country"] == "Kenya"))
    fit = made_up(pf.graded(table, by=PERSONS["country"], dif=["q3"]))
    with pytest.warns(UserWarning, match="responses to item 'q3'"):
        scores = pf.score(fit, TABLE, by=PERSONS["country"])
    np.testing.assert_allclose(scores, pf.score(fit), atol=1e-9)
    with pytest.warns(UserWarning, match="Only some groups' sums include item 'q3'"):
        pf.curves(fit, "expected-score")


@pytest.mark.parametrize("free", ["one", "separate"])
def test_reliability_is_each_groups_squared_correlation_of_scores_with_abilities(free):
    rows = np.array(list(itertools.product([0, 1], repeat=6)))
    group, covariate = np.repeat([[0, 0, 1, 1], [0, 2, 1, 4]], len(rows), axis=1)
    design = design_from_table(np.tile(rows, (4, 1)), FREE[free], group=group, covariates=covariate)
    truth = random_case(0, FREE[free], 2, 0.0, groups=2, covariates=1)[1]
    truth = truth._replace(slopes=2 * truth.slopes)
    chances, means, variances = exact_moments(design, truth)
    draws = truth.apply(lambda values: np.repeat(values[None], 16, axis=0))
    found = reliabilities(like_sample(design, np.array([2048, 1024])), draws).reshape(16, 2, -1)
    for g in range(2):
        weights = chances * (group == g) / 2
        explained = weights @ means**2 - (weights @ means) ** 2
        exact = explained / (explained + weights @ variances)
        error = found[:, g].std(axis=0) / 4
        assert (abs(found[:, g].mean(axis=0) - exact) < 0.002 + 5 * error).all()


def test_reliability_has_a_row_for_each_group(fit):
    assert pf.reliability(fit).index.get_level_values("group").tolist() == GROUPS
    assert pf.reliability(named("graded correlated bank")).index.tolist() == list(FACTORS)


def test_pooling_keeps_the_standardized_thresholds_of_an_items_respondents():
    fit = read_fit(named("graded by dif covariates", 30))
    design, fit = fit.design, replace(fit, kind="fiducial", max_slope=20.0)
    cells, population, found = design.responses, design.spec.population, []
    for draws in item_draws(fit, 30), pooled_draws(fit, 30, steep=True):
        centres = population.person_means(cells, draws)[..., 0]
        within = draws.group_covariances[:, cells.groups, 0, 0]
        owners = [cells.person[cells.item == j] for j in range(design.n_items)]
        means = np.transpose([centres[:, x].mean(1) for x in owners])[..., None]
        spread = np.transpose([centres[:, x].var(1) + within[:, x].mean(1) for x in owners])
        mixed = mixtures(design, draws, cells.person, cells.item, design.n_items)
        np.testing.assert_allclose([mixed[0][..., 0], mixed[1][..., 0, 0]], [means[..., 0], spread])
        scale = np.sqrt(LOGISTIC_SCALE**2 + draws.slopes**2 * spread[..., None])
        found.append(((draws.intercepts + draws.slopes * means) / scale, draws.slopes))
    np.testing.assert_allclose(found[0][0], found[1][0])
    assert not np.allclose(found[0][1], found[1][1])


def test_pooling_does_not_depend_on_the_scale_of_the_reference():
    design, _ = random_case(0, FREE["one"], 2, 0.0, groups=2)
    draws = some_draws(design, 50, np.random.default_rng(0)).apply(lambda values: values[None])
    scales = np.random.default_rng(1).uniform(0.9, 1.1, (1, 50, 1, 1)) * 3
    first, second = (
        pooled_draws(Fit(design, x, "fiducial", False, 20.0), 50, steep=True)
        for x in (draws, draws.transform(scales, 1 / scales))
    )
    np.testing.assert_allclose(first.slopes, second.slopes * scales[0])


def test_a_groups_test_sums_its_own_items(fit):
    for kind, part in ("expected-score", "item"), ("test-information", "item-information"):
        tests, items = pf.curves(fit, kind)["median"], pf.curves(fit, part)["median"]
        assert tests.dims == ("group", "factor", "ability")
        for group in GROUPS:
            own = [f"q3, {group}" if item == "q3" else item for item in ITEMS]
            np.testing.assert_allclose(tests.sel(group=group)[0], items.sel(item=own).sum("item"))
        np.testing.assert_allclose(pf.curves(fit, kind, group="Japan")["median"], tests[1])
    assert "group" not in pf.curves(fit, "expected-score", items=["q1", "q2"]).dims
    assert pf.curves(fit, items="q3")["item"].values.tolist() == [f"q3, {x}" for x in GROUPS]
    with pytest.raises(ValueError, match="no group 'Peru'"):
        pf.curves(fit, group="Peru")


def test_other_factors_follow_the_groups_own_law():
    fit, grid = named("correlated bank by"), np.array([-1.0, 2.0])
    draw = only_draw(fit)
    scores, gains = (
        pf.curves(fit, kind, factor="verbal", ability=grid)["median"].values[:, 0]
        for kind in ("expected-score", "test-information")
    )
    for g, (mean, prior) in enumerate(zip(draw.group_means, draw.group_covariances, strict=True)):
        abilities = mean + np.outer(grid - mean[0], prior[0] / prior[0, 0])
        chances = special.expit(draw.intercepts[:, 0] + abilities @ draw.slopes.T)
        fisher = np.einsum("pj,jd,je->pde", chances * (1 - chances), draw.slopes, draw.slopes)
        posterior = np.linalg.inv(np.linalg.inv(prior) + fisher)
        np.testing.assert_allclose(scores[g], chances.sum(axis=1))
        np.testing.assert_allclose(gains[g], 1 / posterior[:, 0, 0] - 1 / prior[0, 0])


def test_a_banks_items_have_no_band():
    found = pf.curves(named("bank", 30), ability=[0.0])
    widths = (found["simultaneous_upper"] - found["simultaneous_lower"]).values[:, 0]
    assert np.flatnonzero(widths == 0).tolist() == [0, 1, 5, 6]


def test_plots_show_the_groups(fit):
    plot = pf.plot_curves(fit, "test-information")
    assert [x.get_text() for x in plot.viz["figure"].item().legends[0].texts][:3] == GROUPS
    assert (
        pf.plot_curves(fit, "category", items=["q3", "q4"], group="Kenya").data.sizes["item"] == 2
    )
    assert pf.plot_loadings(fit, items="q3").data.sizes["item"] == 3
    fit = named("correlated bank by")
    data = pf.plot_item_person_map(fit, items=["q2", "q7"]).data
    assert data["group"].values.tolist() == PERSONS["country"].tolist()
    for item in "q2", "q7":
        curve = pf.curves(fit, items=item, factor="verbal", ability=data["median"].sel(item=item))
        assert curve["median"].item() == pytest.approx(0.5)
    plt.close("all")


def test_omega_counts_an_item_with_dif_once():
    table, persons, _ = survey()
    groups = {"a": ITEMS[:3], "b": ITEMS[3:6]}
    model = pf.bifactor(table, groups, by=persons["country"], dif=["q1"], reference="Japan")
    design = read_model(model).design
    draws = some_draws(design, 2, np.random.default_rng(0))
    own = ~pd.Index(design.spec.labels.items).isin(["q1, Chile", "q1, Kenya"])
    found, expected = (
        dict(zip(labels, values.T, strict=True))
        for labels, values in (
            metric_values(design.spec, draws, "loadings"),
            metric_values(design.spec.select(own), draws.select(own), "loadings"),
        )
    )
    for name in "omega_hierarchical", "explained_common_variance":
        np.testing.assert_allclose(found[name], expected[name])


def test_factors_that_every_group_keeps_uncorrelated_are_not_rotated():
    factors = {"a": ITEMS, "b": ITEMS[1:]}
    model = pf.confirmatory(TABLE, factors, ordinal=True, correlated=False, by=PERSONS["country"])
    with pytest.raises(ValueError, match="uncorrelated in every group"):
        pf.rotate(made_up(model))


def test_a_scale_that_runs_away_is_refused():
    fit = made_up(case("by"), 5)
    fit["posterior"].attrs["max_slope"] = 20.0
    fit["posterior"]["group_sd"].values[0, 2, 1:] = 1e4
    for function in pf.score, pf.reliability, pf.curves:
        with pytest.raises(ValueError, match="larger group as reference="):
            function(fit)
