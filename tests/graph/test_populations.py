"""Draws of groups, covariates and banks pass through the model and a saved fit unchanged."""

import numpy as np
import pymc as pm
import pytest
from helpers.populations import CASES, case, some_draws, written_fit
from helpers.readings import run
from scipy import stats

from pymc_fiducial.data.saved import saved_design
from pymc_fiducial.fits.fit import named_draws
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.probabilities import response_probabilities


@pytest.mark.parametrize("name", CASES)
def test_draws_are_written_with_their_likelihood_and_law_and_read_back(name):
    model, rng = case(name), np.random.default_rng(0)
    reading = read_model(model)
    design, draws = reading.design, some_draws(reading.design, 2, rng)
    fit = written_fit(model, reading, draws)
    posterior = fit["posterior"].to_dataset()
    for found in named_draws(saved_design(fit).spec, posterior), reading.read(posterior):
        for own, wanted in zip(found, draws, strict=True):
            assert (own is None) == (wanted is None)
            if wanted is not None:
                np.testing.assert_allclose(own[0], wanted, atol=1e-9)

    terms = [model.logp([model[x]]) for x in ("response", "whitened_ability")]
    likelihood, whitened = run(model, terms, reading.write(draws, rng))
    for k, draw in enumerate(draws.each()):
        assert likelihood[k] == pytest.approx(np.log(response_probabilities(design, draw)).sum())
        deviations = draw.abilities - design.spec.population.person_means(design.responses, draw)
        expected = 0.0
        for group, covariance in enumerate(draw.group_covariances):
            own = stats.multivariate_normal.logpdf(
                deviations[design.responses.groups == group], cov=covariance
            )
            expected += np.sum(own + np.linalg.slogdet(covariance)[1] / 2)
        assert whitened[k] == pytest.approx(expected)


def test_the_log_line_says_what_was_recognised():
    line = read_model(case("by reference dif covariates")).description
    assert "the reference among 3 groups is 'Japan'; each group has its own item 'q3'" in line
    assert "covariates 'female', 'age', 'school=private' and 'school=public'" in line
    assert "the bank fixes 4 of the items" in read_model(case("bank")).description


def test_a_changed_population_is_refused():
    with pytest.raises(ValueError, match="changed after a builder made it"):
        read_model(pm.do(case("by"), {"free_group_sd": np.ones(2)}))
    for name, data, change in (
        ("by", "group_index", np.flip),
        ("covariates", "covariate_sd", np.exp),
    ):
        model = case(name)
        pm.set_data({data: change(model[data].get_value())}, model=model)
        with pytest.raises(ValueError, match="changed after a builder made it"):
            read_model(model)
