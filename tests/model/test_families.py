"""What follows from a family's definition."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.designs import design_from_table
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.marginal.quadrature import ability_posteriors
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model.families import (
    FAMILIES,
    CumulativeLogit,
    CumulativeProbit,
    Guessing,
    ItemFamily,
    Nominal,
    PartialCredit,
    RatingScale,
)
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities, logit_information
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.samplers.plan import Plan
from pymc_fiducial.scoring.curves import fit_curves

KINDS = [
    (CumulativeLogit(), 2),
    (CumulativeLogit(), 4),
    (PartialCredit(), 3),
    (CumulativeProbit(), 2),
    (PartialCredit(), 4),
]
OTHERS = [(CumulativeProbit(), 4), (Nominal(), 4), (Guessing(), 2)]
NODES = np.linspace(-7, 7, 141)[:, None]


@given(st.sampled_from(KINDS + OTHERS), st.floats(-8, 8), st.lists(st.floats(0.05, 3), min_size=3))
def test_gradients_are_those_of_the_log_probabilities(kind, top, gaps):
    family, n_categories = kind
    logits = top - np.cumsum(gaps[: n_categories - 1 + family.guessed])
    steps = 1e-6 * np.eye(len(logits))
    up, down = (np.log(family.probabilities(logits[:, None] + s)) for s in (steps, -steps))
    np.testing.assert_allclose(family.gradients(logits), (up - down) / 2e-6, atol=1e-6, rtol=1e-6)
    assert family.probabilities(logits).sum() == pytest.approx(1)
    levels, copies = np.linspace(0.01, 0.99, 50), np.tile(logits[:, None], 50)
    assert np.sum(family.draw(copies, levels) != ItemFamily.draw(family, copies, levels)) <= 1
    if (weights := family.log_odds(n_categories)) is not None:
        logs = np.log(family.probabilities(logits))
        np.testing.assert_allclose(logs - logs[0], weights @ logits, atol=1e-9)


@pytest.fixture(scope="module")
def mixed():
    """Responses to one item of each kind, a fifth of them missing, and their true parameters."""
    rng = np.random.default_rng(0)
    table = np.column_stack([np.arange(3000) % k for _, k in KINDS]).astype(float)
    table[rng.random(table.shape) < 0.2] = np.nan
    design = design_from_table(table)
    spec = replace(design.spec, families=tuple(family for family, _ in KINDS))
    intercepts = np.where(spec.thresholds, [0.8, 0.0, -0.9], np.nan)
    truth = Parameters(intercepts, np.linspace(1.5, 0.7, 5)[:, None], np.eye(1), np.zeros(0))
    design = replace(design, spec=spec)
    return design.with_categories(simulate_responses(design, truth, rng)), truth


def joint(design, parameters):
    """(person, node) prior times likelihood, cell by cell."""
    responses, chances = design.responses, category_probabilities(design.spec, parameters, NODES)
    logs = np.zeros((design.n_persons, len(NODES)))
    np.add.at(logs, responses.person, np.log(chances[:, responses.item, responses.category]).T)
    return np.exp(logs) * special.softmax(-0.5 * NODES[:, 0] ** 2)


def test_simulation_follows_the_probabilities(mixed):
    design, truth = mixed
    chances = category_probabilities(design.spec, truth, NODES)
    shares = np.tensordot(special.softmax(-0.5 * NODES[:, 0] ** 2), chances, 1)
    counts, possible = design.responses.counts, design.spec.possible
    expected = shares * counts.sum(axis=1, keepdims=True)
    assert np.abs((counts - expected)[possible] / np.sqrt(expected[possible])).max() < 4.5


def test_posteriors_follow_the_probabilities(mixed):
    design, truth = mixed
    patterns, expected = Patterns(design), joint(design, truth)
    blocks = ability_posteriors(patterns, truth.apply(lambda x: x[None]), NODES)
    masses = np.concatenate([masses for _, masses in blocks])[patterns.of_person]
    np.testing.assert_allclose(masses, expected / expected.sum(axis=1, keepdims=True), atol=1e-12)


def test_maximum_likelihood_follows_the_probabilities(mixed):
    design = mixed[0]
    design = replace(design, responses=design.responses.select(np.arange(600)))
    maximum = maximize(design)

    def log_likelihood(vector):
        return np.log(joint(design, design.spec.unpack(vector)).sum(axis=1)).sum()

    assert maximum.converged
    assert maximum.derivatives.value == pytest.approx(log_likelihood(maximum.point), abs=1e-4)
    assert np.abs(optimize.approx_fprime(maximum.point, log_likelihood, 1e-6)).max() < 0.01
    step = 1e-3 * np.random.default_rng(0).normal(size=len(maximum.point))
    before, here, after = (log_likelihood(maximum.point + k * step) for k in (-1, 0, 1))
    curvature = step @ maximum.derivatives.hessian @ step
    assert curvature == pytest.approx(before - 2 * here + after, rel=1e-3)


def test_information_and_curves_follow_the_probabilities(mixed):
    design, truth = mixed
    at, below, above = (
        category_probabilities(design.spec, truth, NODES[40:100] + h) for h in (0, -1e-5, 1e-5)
    )
    expected = np.sum(((above - below) / 2e-5) ** 2 / np.maximum(at, 1e-300), axis=-1)
    found = logit_information(design.spec, truth, NODES[40:100]) * truth.slopes[:, 0] ** 2
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    fit = Fit(design, truth.apply(lambda x: x[None, None]), "bayesian", False, None)
    curves = fit_curves(fit, "item", [2, 3], None, NODES[40:100, 0], 0.9, False)
    np.testing.assert_allclose(curves["median"].T, at[:, 2:4] @ np.arange(4))


class Unlisted(PartialCredit):
    name = "unlisted items"


@pytest.mark.parametrize("method", ["vertex", "polytope"])
def test_no_sampler_takes_a_family_that_it_does_not_list(method):
    design = design_from_table(
        np.random.default_rng(0).integers(2, size=(30, 4)), family=Unlisted()
    )
    with pytest.raises(ValueError, match="does not cover unlisted items"):
        Plan(design, method, 20.0, None)


def test_the_codes_of_saved_fits_stay():
    saved = CumulativeLogit, CumulativeProbit, Guessing, PartialCredit, RatingScale, Nominal
    assert FAMILIES[: len(saved)] == tuple(family() for family in saved)
