import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers.readings import assert_same_design
from pymc.model.fgraph import clone_model
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs
from scipy import special, stats

from pymc_fiducial.builders.descending import descending
from pymc_fiducial.builders.named import bifactor, confirmatory, exploratory, graded, rasch, two_pl
from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.flat_priors import without_item_priors
from pymc_fiducial.graph.lkj import LKJRatios, ratios_from_root, root_from_ratios
from pymc_fiducial.graph.reader import read_model

ITEMS = list("abcdefghi")
GROUPS = {"x": ITEMS[:3], "y": ITEMS[3:6], "z": ITEMS[6:]}
UNCOMPILED = "FAST_COMPILE"


def table(high=1, n=50):
    return pd.DataFrame(np.random.default_rng(0).integers(0, high + 1, (n, 9)), columns=ITEMS)


def with_gaps(responses):
    return responses.mask(np.random.default_rng(1).random(responses.shape) < 0.2)


def ragged():
    """Ratings with a binary item, and items without their lowest and highest category."""
    ratings = table(3)
    return ratings.assign(a=ratings["a"] % 2, b=ratings["b"].clip(1), c=ratings["c"].clip(1, 2))


ONE = {"intercept": ("item",), "slope": ("item",), "ability": ("person",)}
SEVERAL = ONE | {"slope": ("item", "factor"), "ability": ("person", "factor")}
ORDINAL = {"intercept": ("item", "threshold")}
CORRELATED = SEVERAL | {"correlation": ("factor", "factor_bis")}
CASES = {
    "two_pl": (two_pl, table(), ONE),
    "rasch": (rasch, table(), ONE | {"slope": ()}),
    "graded": (graded, table(3), ONE | ORDINAL),
    "graded binary": (graded, table(), ONE | ORDINAL),
    "graded ragged": (graded, ragged(), ONE | ORDINAL),
    "bifactor": (lambda y: bifactor(y, GROUPS), table(), SEVERAL),
    "correlated": (lambda y: confirmatory(y, GROUPS), table(), CORRELATED),
    "uncorrelated": (lambda y: confirmatory(y, GROUPS, correlated=False), table(), SEVERAL),
    "one factor": (lambda y: confirmatory(y, {"all": ITEMS}), table(), ONE),
    "exploratory": (lambda y: exploratory(y, 2), table(), SEVERAL),
    "ordinal": (lambda y: confirmatory(y, GROUPS, ordinal=True), ragged(), CORRELATED | ORDINAL),
}


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_likelihood_is_that_of_the_reported_variables(name, missing):
    build, responses, dims = CASES[name]
    responses = with_gaps(responses) if missing else responses
    model = build(responses)
    assert {key: tuple(model.named_vars_to_dims.get(key, ())) for key in dims} == dims
    assert not model.discrete_value_vars
    reported = [set(model.named_vars_to_dims[x.name]) for x in model.deterministics]
    assert not any("cell" in own or {"person", "item"} <= own for own in reported)

    values = pm.draw(model.free_RVs, random_seed=2, mode=UNCOMPILED)
    point = {rv: value / 3 for rv, value in zip(model.free_RVs, values, strict=True)}
    density = pm.logp(model["response"], model.rvs_to_values[model["response"]]).sum()
    found, intercept, slope, ability = evaluate(
        [density, model["intercept"], model["slope"], model["ability"]], point
    )
    slope = np.broadcast_to(slope.T, (*slope.T.shape[:-1], 9)).reshape(-1, 9)
    effect, expected = ability.reshape(len(responses), -1) @ slope, 0.0
    for j, (_, column) in enumerate(responses.items()):
        column = column.dropna()
        own = np.atleast_1d(intercept[j])
        chosen, rank = np.unique(column, return_inverse=True)
        np.testing.assert_array_equal(np.flatnonzero(~np.isnan(own)) + 1, chosen[1:])
        edges = np.r_[np.inf, own[~np.isnan(own)], -np.inf]
        shift = effect[column.index, j]
        upper, lower = special.expit([edges[rank] + shift, edges[rank + 1] + shift])
        expected += np.log(upper - lower).sum()
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", CASES)
def test_graphs_hold_no_constant_that_depends_on_the_data(name):
    build, responses, _ = CASES[name]

    def constants(model):
        leaves = graph_inputs([*model.basic_RVs, *model.deterministics])
        return sorted(repr(x.data) for x in leaves if isinstance(x, Constant))

    first, second = with_gaps(responses), with_gaps(responses.iloc[:40, ::-1])
    assert constants(build(first)) == constants(clone_model(build(second)))


@pytest.mark.parametrize("name", CASES)
def test_the_design_is_the_same_without_item_priors(name):
    build, responses, _ = CASES[name]
    model = build(responses)
    flat = without_item_priors(model)
    assert model.logp().ndim == flat.logp().ndim == 0
    first, second = read_model(model).design, read_model(flat).design
    assert_same_design(first, second)
    np.testing.assert_equal(first.spec.thresholds, second.spec.thresholds)


def test_a_builder_inside_another_model_stands_alone():
    with pm.Model() as outer:
        model = two_pl(table())
    assert not outer.named_vars
    assert model.parent is None


def test_patterns_follow_labels_and_not_the_order_of_the_lists():
    def pattern(factors):
        design = read_model(confirmatory(table(), factors)).design
        return pd.DataFrame(
            design.spec.map.free, design.spec.labels.items, design.spec.labels.factors
        )

    crossed = GROUPS | {"x": ["a", "b", "c", "i"]}
    shuffled = {name: set(items) for name, items in reversed(crossed.items())}
    pd.testing.assert_frame_equal(pattern(crossed), pattern(shuffled), check_like=True)
    assert pattern(crossed).loc["i"].tolist() == [True, False, True]


def test_the_general_factor_comes_first_and_takes_ungrouped_items():
    responses = table().assign(j=table()["a"][::-1].to_numpy())
    model = bifactor(responses, GROUPS)
    assert model.coords["factor"] == ("general", "x", "y", "z")
    assert model["loading_pattern"].get_value()[-1].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("build", "argument", "message"),
    [
        (confirmatory, GROUPS | {"z": ["g", "h", "I"]}, "'z' lists the unknown item 'I'.*'i'"),
        (confirmatory, GROUPS | {"w": []}, "'w' is empty"),
        (confirmatory, GROUPS | {"z": ["g", "h"]}, "No factor lists item 'i'"),
        (confirmatory, [1, 1, 1, 2, 2, 2, 3, 3, 3], "factors must map"),
        (bifactor, GROUPS | {"w": "a"}, r"item 'a' \(in 'x' and 'w'\)"),
        (bifactor, {"general": ITEMS}, "'general' is the name"),
        (bifactor, {"x": [0, 1, 2]}, "unknown item 0"),
        (exploratory, 6, "6 factors are more than 9 items can identify. Fit at most 5"),
        (exploratory, 10**9, "n_factors=1000000000"),
        (exploratory, 0, "n_factors=0"),
        (exploratory, 2.5, "whole number"),
    ],
)
def test_a_bad_structure_is_named(build, argument, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(table(), argument)


def test_factors_that_only_their_names_tell_apart_are_refused():
    items = list(table())
    with pytest.raises(ValueError, match=r"not identified.*'general' and 'a'"):
        bifactor(table(), {"a": items})
    with pytest.raises(ValueError, match=r"not identified.*'x' and 'y'"):
        confirmatory(table(), {"x": items, "y": items}, correlated=False)


def test_an_unidentified_pattern_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match="not identified for items 'h' and 'i'") as record:
        confirmatory(table(), {"x": ITEMS[:7], "y": ITEMS[7:]}, correlated=False)
    assert record[0].filename == __file__


def test_forms_without_common_items_warn_unless_the_slope_is_common():
    responses = table().astype(float)
    responses.iloc[:25, :4] = responses.iloc[25:, 4:] = np.nan
    rasch(responses)
    with pytest.warns(UserWarning, match="Nobody who answered items 'a', 'b', 'c' and 'd'"):
        two_pl(responses)


def test_unchosen_categories_are_reported_and_shift_no_label(caplog):
    ratings = table(4) + 1
    with pytest.warns(UserWarning, match="Nobody chose category 3 on item 'b'"):
        model = graded(ratings.assign(b=ratings["b"].replace(3, 2)))
    assert model.coords["threshold"] == (2, 3, 4, 5)
    assert model.coords["item_threshold"][4:7] == ("b, 2", "b, 4", "b, 5")
    with pytest.warns(UserWarning, match="category 6 on items 'a'"):
        graded(ratings, categories=range(1, 7))
    with caplog.at_level(logging.WARNING, "pymc.fiducial"):
        graded(ratings.assign(b=ratings["b"].clip(2)))
    assert "category 1 on item 'b'" in caplog.text


def test_default_and_given_priors():
    def density(model, name, value):
        return evaluate([pm.logp(model[name], np.full(9, value))], {})[0]

    np.testing.assert_allclose(density(two_pl(table()), "intercept", 1), stats.norm(0, 3).logpdf(1))
    np.testing.assert_allclose(density(two_pl(table()), "slope", -1), stats.norm(0, 2.5).logpdf(1))
    priors = {"intercept": pm.Normal.dist(np.arange(9)), "slope": pm.LogNormal.dist(0, 0.5)}
    for model in (two_pl(table(), priors=priors), two_pl(table(n=30), priors=priors)):
        np.testing.assert_allclose(density(model, "slope", 2), stats.lognorm(0.5).logpdf(2))
        np.testing.assert_allclose(density(model, "intercept", 0), stats.norm.logpdf(range(9)))


def test_a_function_may_add_hyperpriors():
    priors = {"slope": lambda: pm.LogNormal.dist(0, pm.HalfNormal("spread"))}
    model = bifactor(table(), GROUPS, priors=priors)
    assert model["spread"] in model.free_RVs
    assert model["spread"] in model["free_slope"].owner.inputs[-1].owner.inputs


@pytest.mark.parametrize("prior", [2, pm.LKJCorr.dist(n=3, eta=2)], ids=["number", "LKJCorr"])
def test_the_lkj_shape_can_be_set(prior):
    model = confirmatory(table(), GROUPS, priors={"correlation": prior})
    assert read_model(model).design.spec.population.lkj_eta == 2


@pytest.mark.parametrize(
    ("build", "priors", "message"),
    [
        (two_pl, {"slopes": pm.Normal.dist()}, "names 'slopes'; this model has 'intercept' and"),
        (two_pl, {"correlation": 2}, "names 'correlation'"),
        (two_pl, pm.Normal.dist(), "is a mapping"),
        (two_pl, {"slope": 1.0}, "must be a continuous"),
        (two_pl, {"slope": pm.Normal}, "must be a continuous"),
        (two_pl, {"slope": pm.Poisson.dist(1)}, "must be a continuous"),
        (two_pl, {"slope": lambda: pm.Normal("mine")}, "unnamed"),
        (two_pl, {"slope": pm.Normal.dist(np.zeros(4))}, r"shape \(4,\).*shape \(9,\)"),
        (graded, {"intercept": pm.Uniform.dist(-5, 5)}, "whole real line"),
        (lambda y, priors: confirmatory(y, GROUPS, priors=priors), {"correlation": 0}, "positive"),
    ],
)
def test_a_bad_prior_is_named(build, priors, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(table(), priors=priors)


def test_descending_entries_are_order_statistics_with_an_exact_transform():
    with pm.Model() as model:
        rank = pm.Data("rank", np.array([0, 1, 2, 0, 0, 1]))
        variable = model.register_rv(descending(pm.Normal.dist(size=6), rank), "x")
    draws = pm.draw(variable, 400, random_seed=0, mode=UNCOMPILED)
    for column, law in [(0, (3, 1)), (1, (2, 2)), (2, (1, 3)), (3, (1, 1)), (5, (1, 2))]:
        assert stats.kstest(stats.norm.cdf(draws[:, column]), stats.beta(*law).cdf).pvalue > 1e-4
    density = pm.logp(variable, draws[0]).sum().eval(mode=UNCOMPILED)
    assert density == pytest.approx(stats.norm.logpdf(draws[0]).sum() + np.log(6 * 2))
    assert pm.logp(variable, -draws[0]).sum().eval(mode=UNCOMPILED) == -np.inf

    transform, inputs, free = model.rvs_to_transforms[variable], variable.owner.inputs, pt.vector()
    [value] = evaluate([transform.forward(pt.as_tensor(draws[0]), *inputs)], {})
    back, log_det = transform.backward(free, *inputs), transform.log_jac_det(free, *inputs)
    moved = [evaluate([back], {free: value + step})[0] for step in 1e-7 * np.eye(6)]
    back, log_det = evaluate([back, log_det], {free: value})
    np.testing.assert_allclose(back, draws[0])
    assert np.linalg.slogdet((moved - back) / 1e-7)[1] == pytest.approx(log_det, abs=1e-5)


@pytest.mark.parametrize(("n", "eta"), [(2, 1.0), (4, 2.5)])
def test_lkj_ratios_follow_the_lkj_law(n, eta):
    ratios = pm.draw(LKJRatios.dist(n, eta, size=2000), random_seed=0, mode=UNCOMPILED)
    root = root_from_ratios(ratios, n)
    np.testing.assert_allclose(ratios_from_root(root), ratios)
    # Each correlation of an LKJ matrix is a Beta variable on (-1, 1).
    law = stats.beta(eta - 1 + n / 2, eta - 1 + n / 2, loc=-1, scale=2)
    for correlations in (root @ root.mT)[:, *np.triu_indices(n, 1)].T:
        assert stats.kstest(correlations, law.cdf).pvalue > 1e-4
    rows, expected = np.tril_indices(n, -1)[0], 0.0
    for row in range(1, n):
        freedom = 2 * eta + n - 1 - row
        expected += stats.multivariate_t(shape=np.eye(row) / freedom, df=freedom).logpdf(
            ratios[0, rows == row]
        )
    assert evaluate([pm.logp(LKJRatios.dist(n, eta), ratios[0])], {})[0] == pytest.approx(expected)
