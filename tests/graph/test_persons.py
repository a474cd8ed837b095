"""Who the persons of a Rasch model are, when its likelihood cannot tell them from the items."""

import numpy as np
import pymc as pm
import pytest

import pymc_fiducial as pf
from pymc_fiducial.graph.reader import read_model

FEW, MANY = 20, 60
PRIORS = {
    "standard": lambda name, n: pm.Normal(name, shape=n),
    "wide": lambda name, n: pm.Normal(name, 0, 3, shape=n),
    "learned scale": lambda name, n: pm.Normal(name, 0, pm.HalfNormal(f"{name}_sd"), shape=n),
    "non-centred": lambda name, n: pm.HalfNormal(f"{name}_sd") * pm.Normal(name, shape=n),
    "hierarchical": lambda name, n: pm.Normal(
        name, pm.Normal(f"{name}_mean"), pm.HalfNormal(f"{name}_sd"), shape=n
    ),
}


def responses(n_persons, n_items):
    return np.random.default_rng(0).integers(2, size=(n_persons, n_items))


def rasch(abilities, difficulties, n_persons, n_items, shape):
    table = responses(n_persons, n_items)
    with pm.Model() as model:
        logits = PRIORS[abilities]("theta", n_persons)[:, None] - PRIORS[difficulties]("b", n_items)
        if shape == "transposed":
            logits, table = logits.T, table.T
        elif shape == "long":
            logits, table = logits.ravel(), table.ravel()
        pm.Bernoulli("y", logit_p=logits, observed=table)
    return model


@pytest.mark.parametrize("shape", ["wide", "transposed", "long"])
@pytest.mark.parametrize("difficulties", ["learned scale", "non-centred", "hierarchical"])
@pytest.mark.parametrize("abilities", ["standard", "learned scale", "non-centred"])
def test_many_hierarchical_items_are_not_taken_for_persons(abilities, difficulties, shape):
    with pytest.raises(ValueError, match=r"interchangeable.*ability="):
        read_model(rasch(abilities, difficulties, FEW, MANY, shape))


@pytest.mark.parametrize(
    ("abilities", "difficulties", "size"),
    [
        ("standard", "learned scale", (FEW, MANY)),
        ("standard", "wide", (FEW, MANY)),
        ("learned scale", "standard", (MANY, FEW)),
    ],
)
def test_naming_the_abilities_settles_it(abilities, difficulties, size):
    model = rasch(abilities, difficulties, *size, "wide")
    with pytest.raises(ValueError, match="ability="):
        read_model(model)
    design = read_model(model, ability="theta").design
    assert (design.n_persons, design.n_items) == size


@pytest.mark.parametrize(
    ("abilities", "difficulties", "size"),
    [
        ("hierarchical", "standard", (FEW, MANY)),
        ("hierarchical", "learned scale", (FEW, MANY)),
        ("wide", "non-centred", (MANY, FEW)),
    ],
)
def test_cues_that_disagree_do_not_decide(abilities, difficulties, size):
    with pytest.raises(ValueError, match="interchangeable"):
        read_model(rasch(abilities, difficulties, *size, "wide"))


@pytest.mark.parametrize("shape", ["wide", "transposed", "long"])
@pytest.mark.parametrize("abilities", ["standard", "learned scale", "non-centred"])
def test_an_ordinary_model_needs_no_name(abilities, shape):
    assert read_model(rasch(abilities, "wide", MANY, FEW, shape)).design.n_persons == MANY


@pytest.mark.parametrize("size", [(FEW, MANY), (MANY, FEW)])
def test_the_builders_model_needs_no_name_under_any_prior(size):
    model = pf.rasch(responses(*size), priors={"intercept": pm.Normal.dist(0, 1)})
    for version in (model, pf.without_item_priors(model)):
        design = read_model(version).design
        assert (design.n_persons, design.n_items) == size
