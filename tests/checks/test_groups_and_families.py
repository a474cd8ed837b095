"""Fit checks with groups, covariates, banks and every item family."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.constructed_fits import as_table
from helpers.designs import design_from_table
from helpers.populations import case, some_draws

from pymc_fiducial.checks.check_fit import run_checks
from pymc_fiducial.checks.item_scores import ItemScores
from pymc_fiducial.checks.statistics import FitStatistics
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.marginal.imputation import Imputed
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model import families
from pymc_fiducial.model.simulate import simulate_responses

MIXED = [
    (families.CumulativeLogit(), 3),
    (families.CumulativeProbit(), 2),
    (families.Guessing(), 2),
    (families.PartialCredit(), 3),
    (families.RatingScale(), 4),
    (families.RatingScale(), 4),
    (families.Nominal(), 4),
    (families.Nominal(), 3),
]


def simulated(design, rng):
    """Return the design with new responses, and the parameters that made them."""
    truth = some_draws(design, 1, rng).apply(lambda values: values[0])._replace(abilities=None)
    truth = truth._replace(slopes=3 * truth.slopes)
    if truth.category_slopes is not None:
        slopes = truth.category_slopes * np.array([[4.0], [-2.0], [1.0]])
        truth = truth._replace(category_slopes=slopes)
    return design.with_categories(simulate_responses(design, truth, rng)), truth


def mixed(n_persons, rng, missing=0.0, **structure):
    family, sizes = zip(*MIXED, strict=True)
    table = rng.integers(sizes, size=(n_persons, len(sizes))).astype(float)
    table[rng.random(table.shape) < missing] = np.nan
    return simulated(design_from_table(table, family=family, **structure), rng)


def checked(design, parameters, seed=0):
    fit = Fit(design, parameters.apply(lambda x: x[None, None]), "fiducial", False, 20.0)
    return run_checks(fit, 200, 0.95, True, np.random.default_rng(seed), progressbar=False)


def estimates(design):
    maximum = maximize(design)
    return maximum.coordinates.parameters(maximum.point)


@pytest.mark.parametrize(
    "name",
    ["graded by dif covariates", "graded bank by", "independent by dif", "exploratory by", "mixed"],
)
def test_every_statistic_is_centred_in_each_persons_own_population(name):
    rng = np.random.default_rng(0)
    if name == "mixed":
        design, truth = mixed(10_000, rng, 0.2, group=np.arange(10_000) % 2)
    else:
        design = read_model(case(name)).design
        persons = rng.integers(design.n_persons, size=10_000)
        design, truth = simulated(replace(design, responses=design.responses.select(persons)), rng)
    observed = Imputed.draw(design, truth, rng)
    for blocks in FitStatistics(observed, True, rng).measure(observed, 200):
        varies = blocks.std(axis=0) > 0.3
        t = np.sqrt(200) * blocks.mean(axis=0)[varies] / blocks.std(axis=0)[varies]
        assert np.abs(t).max() < 5.5


def test_sum_scores_count_each_groups_own_items():
    design = read_model(case("rasch by dif")).design
    check, table = checked(design, estimates(design)), as_table(design)
    counts = np.bincount(table.sum(axis=1).astype(int), minlength=9)
    np.testing.assert_array_equal(check.sum_scores["observed"], counts)
    means = table.groupby(np.array(design.spec.labels.groups)[design.responses.groups]).mean()
    anchors = means.dropna(axis=1).T.stack()
    assert check.groups["observed"].to_dict() == pytest.approx(anchors.to_dict())


def test_an_anchor_that_differs_by_group_is_found():
    rng, group = np.random.default_rng(0), np.arange(2000) % 2
    logits = 1.3 * (rng.normal(size=2000) + group - 0.5)[:, None] + np.linspace(-1, 1, 10)
    logits[:, 4] += 1.5 * group
    design = design_from_table(logits > rng.logistic(size=logits.shape), group=group)
    check = checked(design, estimates(design))
    assert check.groups["z"].idxmax() == (4, 1)
    assert check.groups.loc[(4, 1), "flagged"]
    assert "4 in 1" in repr(check)


def test_a_banks_item_that_has_drifted_is_found_and_one_without_responses_is_left_out():
    rng, bank = np.random.default_rng(0), np.linspace(-1, 1, 10)[:, None]
    logits = 1.3 * rng.normal(0.5, 1, (1000, 1)) + bank.T + (np.arange(10) == 4)
    table = (logits > rng.logistic(size=logits.shape)).astype(float)
    table[:, 0] = np.nan
    slopes = np.full((10, 1), 1.3)
    design = design_from_table(table, slopes == 0, fixed=slopes, fixed_intercepts=bank)
    check = checked(design, estimates(design))
    assert check.items.index.tolist() == list(range(1, 10))
    assert check.items["misfit"].idxmax() == 4
    assert check.items.loc[4, "flagged"]
    assert check.groups.empty


def test_a_nominal_items_codes_are_not_scores():
    rng = np.random.default_rng(0)
    design, truth = mixed(500, rng)
    np.testing.assert_array_equal(ItemScores.of(design.spec, truth).values[6], [1, 3, 0, 2])
    # Swapping two codes, and their parameters with them, changes nothing that is observed.
    category, order = design.responses.category.copy(), np.array([0, 2, 1, 3])
    own = design.responses.item == 6
    category[own] = order[category[own]]
    swapped = truth.apply(np.copy)
    for values in swapped.intercepts, swapped.category_slopes:
        values[6] = values[6, [1, 0, 2]]
    first, second = checked(design, truth), checked(design.with_categories(category), swapped)
    for name in "sum_scores", "rest_scores", "pairs":
        np.testing.assert_allclose(*(getattr(x, name)["observed"] for x in (first, second)))
