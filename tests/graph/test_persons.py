"""Who the persons of a Rasch model are, when its likelihood cannot tell them from the items."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_fiducial as pf
from pymc_fiducial.graph.reader import read_model

FEW, MANY = 15, 60
PRIORS = {
    "standard": lambda name, **size: pm.Normal(name, **size),
    "wide": lambda name, **size: pm.Normal(name, 0, 3, **size),
    "learned": lambda name, **size: pm.Normal(name, 0, pm.HalfNormal(f"{name}_sd"), **size),
    "hierarchical": lambda name, **size: pm.Normal(name, pm.Normal(f"{name}_mean"), **size),
    "non-centred": lambda name, **size: pm.Deterministic(
        name, pm.HalfNormal(f"{name}_sd") * pm.Normal(f"{name}_z", **size)
    ),
}
SIZES = st.sampled_from([(FEW, MANY), (MANY, FEW)])
NAMED, PLAIN = ("theta", "b"), ("u", "v")


def responses(n_persons, n_items):
    return np.random.default_rng(0).integers(2, size=(n_persons, n_items))


def rasch(priors, size, shape="wide", names=PLAIN, dims=("p", "q")):
    table = responses(*size)
    with pm.Model(coords={dim: range(n) for dim, n in zip(dims, size, strict=True)}) as model:
        sides = [
            PRIORS[x](name, dims=dim) for x, name, dim in zip(priors, names, dims, strict=True)
        ]
        logits = sides[0][:, None] + (sides[1] if "added" in shape else -sides[1])
        if shape in ("transposed", "long by item"):
            logits, table = logits.T, table.T
        if shape.startswith("long"):
            logits, table = logits.ravel(), table.ravel()
        pm.Bernoulli("y", logit_p=logits, observed=table)
    return model


@settings(max_examples=40)
@given(
    st.tuples(st.sampled_from([*PRIORS]), st.sampled_from(["standard", "wide"]))
    | st.tuples(st.sampled_from(["standard", "wide"]), st.sampled_from([*PRIORS])),
    SIZES,
    st.sampled_from(["wide", "transposed", "long"]),
    st.sampled_from([{"names": NAMED}, {"dims": ("person", "item")}]),
)
def test_labelled_persons_are_never_taken_for_items(priors, size, shape, labels):
    model, name = rasch(priors, size, shape, **labels), labels.get("names", PLAIN)[0]
    try:
        design = read_model(model).design
    except ValueError as error:
        assert f'pm.sample(step=pf.FiducialStep(ability="{name}"))' in str(error)
        design = read_model(model, ability=name).design
    assert (design.n_persons, design.n_items) == size


@pytest.mark.parametrize(
    ("priors", "size", "shape", "names"),
    [
        (("standard", "wide"), (MANY, FEW), "wide", PLAIN),
        (("non-centred", "wide"), (MANY, FEW), "long", PLAIN),
        (("standard", "standard"), (MANY, FEW), "long", PLAIN),
        (("standard", "standard"), (MANY, FEW), "long by item", PLAIN),
        (("standard", "hierarchical"), (25, FEW), "long", PLAIN),
        (("learned", "wide"), (MANY, FEW), "transposed", NAMED),
        (("standard", "learned"), (FEW, MANY), "wide", NAMED),
    ],
)
def test_evidence_that_agrees_needs_no_name(priors, size, shape, names):
    assert read_model(rasch(priors, size, shape, names)).design.n_persons == size[0]


@pytest.mark.parametrize(
    ("priors", "size", "shape", "names"),
    [
        (("wide", "standard"), (FEW, MANY), "wide", NAMED),
        (("wide", "standard"), (FEW, MANY), "wide", PLAIN),
        (("standard", "wide"), (FEW, MANY), "long", PLAIN),
        (("standard", "wide"), (MANY, FEW), "wide", ("z", "theta")),
        (("standard", "standard"), (25, FEW), "long", PLAIN),
        (("standard", "standard"), (FEW, MANY), "long", PLAIN),
        (("wide", "wide"), (FEW, MANY), "long", PLAIN),
        (("standard", "standard"), (FEW, MANY), "long by item", PLAIN),
        (("wide", "standard"), (FEW, MANY), "long", PLAIN),
        (("hierarchical", "standard"), (FEW, MANY), "long by item", PLAIN),
        (("standard", "standard"), (MANY, FEW), "long, added", PLAIN),
    ],
)
def test_evidence_that_conflicts_or_is_thin_asks(priors, size, shape, names):
    with pytest.raises(ValueError, match=rf'interchangeable.*ability="{names[0]}"'):
        read_model(rasch(priors, size, shape, names))


def test_repeated_trials_do_not_turn_items_into_persons():
    def model(dim, shape):
        with pm.Model(coords={dim: range(MANY)}) as model:
            logits = pm.Normal("u", 0, 3, shape=(FEW, 1)) - pm.Normal("v", dims=dim)
            counts = 1 + responses(FEW, MANY).reshape(shape)
            pm.Binomial("y", 4, logit_p=logits.reshape(shape), observed=counts)
        return model

    assert read_model(model("q", (FEW, MANY))).abilities is None  # a regression
    assert "u[0, 0]" in read_model(model("item", (FEW * MANY,))).design.spec.labels.terms


@pytest.mark.parametrize("size", [(FEW, MANY), (MANY, FEW)])
def test_two_learned_scales_are_crossed_unless_one_side_is_named(size):
    model = rasch(("non-centred", "learned"), size, "long")
    assert read_model(model).design.spec.map.random.sum() == FEW
    for name in ("u", "u_z", "p"):
        design = read_model(model, ability=name).design
        assert (design.n_persons, design.spec.map.random.any()) == (size[0], False)
    assert read_model(pf.without_item_priors(model, ability="u")).design.n_persons == size[0]
    with pytest.raises(ValueError, match=r"names `U`.*`u_z`, `v`"):
        read_model(model, ability="U")


@pytest.mark.parametrize("size", [(FEW, MANY), (MANY, FEW)])
def test_the_builders_model_needs_no_name_under_any_prior(size):
    model = pf.rasch(responses(*size), priors={"intercept": pm.Normal.dist(0, 1)})
    for version in (model, pf.without_item_priors(model)):
        design = read_model(version).design
        assert (design.n_persons, design.n_items) == size
