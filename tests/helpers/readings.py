"""Checks that a model was read as the design that it states."""

import numpy as np
import pytensor
import pytest
import xarray as xr
from scipy import stats

from pymc_fiducial.graph.variables import free_variables, random_point
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities, response_probabilities

UNCOMPILED = pytensor.compile.Mode(linker="py", optimizer=None)


def run(model, outputs, values):
    """Evaluate graphs of the value variables with PyTensor itself, draw by draw.

    Variables without `values`, which are hyperparameters, are held at zero.
    """
    function = pytensor.function(
        model.value_vars, outputs, mode=UNCOMPILED, on_unused_input="ignore"
    )
    n_draws, free = (
        len(next(iter(values.values()))),
        free_variables(model, np.random.default_rng(0)),
    )
    values = {
        v.value.name: np.zeros((n_draws, *v.unconstrained_shape)) for v in free.values()
    } | values
    draws = zip(*(values[v.name] for v in model.value_vars), strict=True)
    with np.errstate(all="ignore"):
        return [np.array(x) for x in zip(*(function(*draw) for draw in draws), strict=True)]


def some_parameters(design, rng, n=2):
    """Parameters within the bounds of every form, negative slopes included where allowed."""
    size = design.spec.map.free.shape
    slopes = rng.uniform(0.5, 2, (n, *size))
    if design.spec.bounds.slopes is None:
        slopes *= rng.choice([-1, 1], slopes.shape)
    slopes = slopes[:, :1] if design.spec.map.common_slope else slopes
    intercepts = -np.sort(rng.uniform(-2, 2, (n, *design.spec.thresholds.shape)), axis=-1)
    correlation = np.tile(np.eye(size[1]), (n, 1, 1))
    if design.spec.population.correlated:
        correlation[:, 0, 1] = correlation[:, 1, 0] = rng.uniform(-0.8, 0.8, n)
    return Parameters(
        np.where(design.spec.thresholds, intercepts, np.nan),
        np.where(design.spec.map.free, slopes, design.spec.map.fixed_slopes),
        correlation,
        np.empty((n, 0)),
        rng.normal(size=(n, design.n_persons, size[1])),
    )


def assert_same_design(design, expected):
    cells = [np.c_[x.person, x.item, x.category] for x in (design.responses, expected.responses)]
    np.testing.assert_array_equal(*(x[np.lexsort(x.T)] for x in cells))
    np.testing.assert_array_equal(design.spec.map.free, expected.spec.map.free)
    np.testing.assert_allclose(design.spec.map.fixed_slopes, expected.spec.map.fixed_slopes)
    assert (design.spec.map.common_slope, design.spec.population.lkj_eta) == (
        expected.spec.map.common_slope,
        expected.spec.population.lkj_eta,
    )
    assert design.n_persons == expected.n_persons
    for found, wanted in zip(design.spec.bounds, expected.spec.bounds, strict=True):
        assert (found is None) == (wanted is None)
        if wanted is not None:
            np.testing.assert_allclose(found, wanted)


def assert_written_faithfully(model, reading, expected):
    """At written points the model's own densities are the design's, and reading inverts writing."""
    rng = np.random.default_rng(0)
    parameters = some_parameters(expected, rng)
    values = reading.write(parameters, rng)
    hyperparameters = reading.description.partition("hyperparameters")[2]
    assert {x: values[x].dtype for x in values} == {
        v.name: v.dtype
        for v in model.value_vars
        if v.name in values or f"`{model.values_to_rvs[v].name}`" not in hyperparameters
    }

    persons = [variable.rv for variable in reading.abilities.axes]
    terms = dict(zip(model.basic_RVs, model.logp(model.basic_RVs, sum=False), strict=True))
    densities = [sum(terms[x].sum() for x in rvs) for rvs in (terms, model.observed_RVs, persons)]
    outputs = [*densities, *model.replace_rvs_by_values(model.free_RVs)]
    joint, likelihood, population, *draws = run(model, outputs, values)
    assert np.isfinite(joint).all()
    probabilities = category_probabilities(expected.spec, parameters, parameters.abilities)
    cells = probabilities[
        :, expected.responses.person, expected.responses.item, expected.responses.category
    ]
    np.testing.assert_allclose(likelihood, np.log(cells).sum(axis=1), rtol=1e-8)

    # The abilities' density is the standard one, times the Jacobian of a linear map.
    doubled = reading.write(parameters._replace(abilities=2 * parameters.abilities), rng)
    change = run(model, densities[2:], doubled)[0] - population
    for k, (z, correlation) in enumerate(zip(parameters.abilities, parameters[2], strict=True)):
        law = stats.multivariate_normal(cov=correlation)
        assert change[k] == pytest.approx(np.sum(law.logpdf(2 * z) - law.logpdf(z)))

    posterior = xr.Dataset(
        {
            rv.name: (("chain", "draw", *(f"{rv.name}{k}" for k in range(rv.ndim))), x[None])
            for rv, x in zip(model.free_RVs, draws, strict=True)
        }
    )
    for found, wanted in zip(reading.read(posterior), parameters, strict=True):
        assert (found is None) == (wanted is None)
        if wanted is not None:
            np.testing.assert_allclose(found[0], wanted, atol=1e-9)


def assert_same_likelihood(model, reading):
    """Written parameters have the design's likelihood under PyTensor's own evaluation."""
    rng = np.random.default_rng(1)
    point = random_point(free_variables(model, rng), rng, 0.5)
    parameters = reading.parameters_at({rv: x[None] for rv, x in point.items()})
    values = reading.write(parameters, rng)
    assert reading.inside(values).all()
    [own] = run(model, [model.observedlogp], values)
    if reading.design.spec.labels.predictors:
        responses = reading.design.responses
        logits = (responses.predictors @ parameters.coefficients[0])[responses.person]
        cells = stats.logistic.cdf(logits * (2 * responses.category - 1))
    else:
        if reading.abilities is None:
            parameters = parameters._replace(abilities=np.empty((1, reading.design.n_persons, 0)))
        cells = response_probabilities(reading.design, next(parameters.each()))
    assert own[0] == pytest.approx(np.log(cells).sum(), rel=1e-8)
