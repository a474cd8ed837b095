"""Every way of writing a model gives the design that it states, and the way back."""

import cloudpickle
import numpy as np
import pytensor
import pytest
from helpers.model_forms import COORDS, FORMS, ITEMS, J, N
from helpers.readings import (
    assert_same_design,
    assert_written_faithfully,
    some_parameters,
)

from pymc_fiducial.graph.flat_priors import without_item_priors
from pymc_fiducial.graph.reader import read_model


@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_read_as_the_model_it_states(name):
    form = FORMS[name]
    model = form.model()
    reading = read_model(model, ability=form.ability)
    assert_same_design(reading.design, form.design())
    assert_written_faithfully(model, reading, form.design())


@pytest.mark.parametrize("name", FORMS)
def test_flat_priors_leave_the_design_as_it_is(name):
    form = FORMS[name]
    flat = without_item_priors(form.model(), ability=form.ability)
    reading = read_model(flat)
    assert_same_design(reading.design, form.design())
    assert "hyperparameters" not in reading.description
    assert {variable.distribution for variable in reading.elements} <= {"Flat", "HalfFlat"}


@pytest.mark.parametrize(
    ("name", "persons", "items", "factors"),
    [
        ("slope_and_intercept", range(N), range(J), ["F1"]),
        ("textbook", COORDS["student"], ITEMS, ["F1"]),
        ("loop_over_items", range(N), ITEMS, ["F1"]),
        ("mean_and_zero_sum_deviations", range(N), ITEMS, ["F1"]),
        ("ordered_logistic", range(N), ITEMS, ["F1"]),
        ("imputed", COORDS["student"], ITEMS, ["F1"]),
        ("lkj_correlation", COORDS["student"], ITEMS, COORDS["trait"]),
        ("separate_general_and_specific", range(N), range(J), ["general", "F2", "F3"]),
        ("bambi_rasch", map(str, range(N)), [f"i{j}" for j in range(J)], ["F1"]),
    ],
)
def test_labels_come_from_the_coordinates(name, persons, items, factors):
    design = read_model(FORMS[name].model()).design
    labels = design.responses.persons, *design.spec.labels
    assert [list(x) for x in labels[:3]] == [list(persons), list(items), factors]


def test_a_model_in_single_precision_is_read():
    form = FORMS["textbook"]
    with pytensor.config.change_flags(floatX="float32"):
        reading = read_model(form.model())
    rng = np.random.default_rng(0)
    assert_same_design(reading.design, form.design())
    assert reading.write(some_parameters(reading.design, rng), rng)["b"].dtype == np.float32


@pytest.mark.parametrize("name", ["imputed", "masked_loadings"])
def test_a_pickled_reading_writes_the_same_from_the_same_seed(name):
    reading = read_model(FORMS[name].model())
    parameters = some_parameters(reading.design, np.random.default_rng(0))
    first, second, other = (
        x.write(parameters, np.random.default_rng(seed))
        for x, seed in [
            (reading, 1),
            (cloudpickle.loads(cloudpickle.dumps(reading)), 1),
            (reading, 2),
        ]
    )
    np.testing.assert_equal(first, second)
    assert any((first[key] != other[key]).any() for key in first)
