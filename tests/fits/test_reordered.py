"""A fit is read by label, however its groups were sorted."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit

GROUPS = ("posterior", "constant_data", "observed_data", "sample_stats")
DIMS = ("person", "item", "category", "threshold", "factor", "factor_bis", "cell", "bound")
_rng = np.random.default_rng(0)
RATINGS = pd.DataFrame(
    _rng.integers(1, 5, (60, 6)), [f"p{i}" for i in _rng.permutation(60)], list("fbdace")
)
ANSWERS = RATINGS % 2
#: Everyone answers four items, and every item has equally many answers.
BOOKLETS = (np.arange(60)[:, None] + np.arange(6)) % 6 < 2
FACTORS = {"z": list("fbd"), "y": list("ace")}
BOUNDED = {"slope": pm.Uniform.dist(0, np.arange(2.0, 8.0))}


def own_model(coords=True, long=False, n_factors=1, questions=RATINGS.columns):
    labels = {"student": RATINGS.index, "question": questions, "trait": range(n_factors)}
    with pm.Model(coords=labels if coords else None) as model:

        def normal(name, *dims):
            shape = [len(labels[dim]) for dim in dims]
            return pm.Normal(name, shape=shape, dims=dims if coords else None)

        slopes = normal("a", "question", "trait")
        logits = normal("c", "question") + normal("theta", "student", "trait") @ slopes.T
        if long:
            person, item = np.nonzero(~BOOKLETS)
            logits = logits[pm.Data("who", person), item]
        observed = pm.Data("answers", ANSWERS.to_numpy()[~BOOKLETS] if long else ANSWERS.to_numpy())
        dims = ("student", "question") if coords and not long else None
        pm.Bernoulli("y", logit_p=logits, observed=observed, dims=dims)
    return model


MODELS = {
    "booklets": lambda: pf.two_pl(ANSWERS.mask(BOOKLETS), priors=BOUNDED),
    "complete": lambda: pf.confirmatory(RATINGS, FACTORS, ordinal=True),
    "graded": lambda: pf.graded(RATINGS.mask(BOOKLETS)),
    "exploratory": lambda: pf.exploratory(ANSWERS, 2),
    "own": lambda: own_model(n_factors=2),
    "own, no coords": lambda: own_model(coords=False, n_factors=2),
    "own, long": lambda: own_model(long=True),
}


def as_fit(model, **options):
    names = [rv.name for rv in model.unobserved_RVs]
    options |= {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    tree = pm.sample_prior_predictive(4, model, names, **options)
    tree["posterior"] = tree["prior"]
    return tree.drop_nodes("prior")


@cache
def case(name):
    if name.startswith("rotated "):
        fit, model = case(name.removeprefix("rotated "))
        return pf.rotate(fit, model=model), model
    model = MODELS[name]()
    return as_fit(model), model


def changed(tree, change, groups=GROUPS):
    tree = tree.copy()
    for name in set(groups) & set(tree.children):
        tree[name] = change(tree[name].to_dataset())
    return tree


def assert_same_fit(first, second):
    assert first.design.spec.labels == second.design.spec.labels
    assert list(first.design.responses.persons) == list(second.design.responses.persons)
    for part in (
        lambda fit: fit.draws,
        lambda fit: (fit.design.responses.person, fit.design.responses.codes),
        lambda fit: (fit.design.spec.map.free, *fit.design.spec.bounds),
    ):
        for one, other in zip(part(first), part(second), strict=True):
            assert one is other is None or np.allclose(one, other, equal_nan=True)


@pytest.mark.parametrize("name", [*MODELS, "rotated exploratory", "rotated own"])
def test_every_group_may_be_shuffled_and_transposed_in_its_own_way(name):
    fit, model = case(name)
    rng = np.random.default_rng(0)
    kept = {"chain", "draw", *["factor"] * name.startswith("rotated")}

    def shuffle(group):
        order = {dim: rng.permutation(n) for dim, n in group.sizes.items() if dim not in kept}
        return group.isel(order).transpose()

    expected = read_fit(fit, model)
    for groups in (GROUPS, *([group] for group in GROUPS[:3])):
        assert_same_fit(read_fit(changed(fit, shuffle, groups), model), expected)


@given(st.sampled_from(["person", "item", "category", "cell"]), st.randoms(use_true_random=False))
def test_the_whole_tree_may_be_put_in_any_order(dim, random):
    fit, _ = case("booklets")
    labels = fit["constant_data"][dim].values.tolist()
    random.shuffle(labels)
    assert_same_fit(read_fit(fit.sel({dim: labels})), read_fit(fit))


def test_sorted_persons_keep_their_scores_also_from_disk(tmp_path):
    fit, _ = case("booklets")
    fit.sel(person=sorted(RATINGS.index)).to_netcdf(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pf.score(xr.load_datatree(tmp_path / "fit.nc")), pf.score(fit))


def test_rotated_factors_keep_their_names():
    fit, _ = case("rotated exploratory")
    first, second = (pf.summary(x)["median"] for x in (fit, fit.isel(factor=[1, 0])))
    second = second.rename({"correlation[F2, F1]": "correlation[F1, F2]"})
    pd.testing.assert_series_equal(second[first.index], first)


@pytest.mark.parametrize("name", ["booklets", "complete", "exploratory", "rotated exploratory"])
@pytest.mark.parametrize("selection", [slice(-1), slice(1, None), 0, [0, 0, 1]])
def test_a_selection_is_refused(name, selection):
    fit, _ = case(name)
    for dim in {*fit["constant_data"].dims, *fit["posterior"].dims} & set(DIMS[:7]):
        with pytest.raises(ValueError, match=r"Pass the (whole )?fit"):
            read_fit(fit.isel({dim: selection}))


@pytest.mark.parametrize(
    "labels",
    [
        [1, "b", 2.5, "d", 7, "f"],
        np.arange(6) * 1.5,
        pd.date_range("2024-01-01", periods=6, tz="UTC"),
        pd.date_range("2024-01-01", periods=6),
        pd.CategoricalIndex(list("fbdace")),
    ],
    ids=["mixed", "numbers", "zoned dates", "dates", "categorical"],
)
def test_a_user_s_labels_may_be_of_any_kind(labels):
    model = own_model(questions=labels)
    fit = as_fit(model)
    assert_same_fit(read_fit(fit.isel(question=np.roll(range(6), 1)), model), read_fit(fit, model))


def test_repeated_labels_are_read_only_in_their_own_order():
    model = own_model(questions=list("aabbcc"))
    fit = as_fit(model)
    np.testing.assert_array_equal(read_fit(fit, model).draws.intercepts[..., 0], fit.posterior["c"])
    with pytest.raises(ValueError, match="labels repeat"):
        read_fit(fit.isel(question=np.roll(range(6), 1)), model)


def test_a_model_with_other_data_is_refused():
    model = own_model(long=True)
    fit = as_fit(model)
    for name in ("answers", "who"):
        before = model[name].get_value()
        model.set_data(name, before[::-1])
        with pytest.raises(ValueError, match="differ between the fit and the model"):
            read_fit(fit, model)
        model.set_data(name, before)


def test_labels_that_only_the_fit_has_follow_its_data():
    model = own_model(coords=False)
    dims = {"y": ["i", "j"], "c": ["j"], "a": ["j", "k"]}
    fit = as_fit(model, idata_kwargs={"dims": dims, "coords": {"j": RATINGS.columns}})
    alone = changed(fit, lambda group: group.sortby("j"), ["posterior"])
    assert_same_fit(read_fit(alone, model), read_fit(fit, model))
    with pytest.raises(ValueError, match="differ between the fit and the model"):
        read_fit(fit.sel(j=sorted(RATINGS.columns)), model)


@pytest.mark.parametrize("name", ["bifactor", "graded_correlated", "rasch", "two_pl_missing"])
def test_a_released_fit_is_put_back_in_order_or_refused(name):
    fit = xr.load_datatree(Path(__file__).parent / "format-1" / f"{name}.nc")
    expected, incomplete = read_fit(fit), "cell" in fit["observed_data"].dims

    def results(read):
        responses = read.design.responses
        persons, items = np.array(responses.persons), np.array(responses.items)
        answers = np.array(responses.categories)[responses.category]
        return sorted(zip(persons[responses.person], items[responses.item], answers, strict=True))

    for dim in set(DIMS) & set(fit["constant_data"].dims) - {"factor"}:
        for groups in (GROUPS, *([group] for group in GROUPS[:3])):
            order = {dim: slice(None, None, -1)}
            tree = changed(fit, lambda x, order=order: x.isel(order, missing_dims="ignore"), groups)
            if dim == "person" and incomplete and "constant_data" in groups:
                with pytest.raises(ValueError, match="must keep its order"):
                    read_fit(tree)
                continue
            read = read_fit(tree)
            assert results(read) == results(expected)
            items = pd.Index(read.design.spec.labels.items)
            draws = read.draws.select(items.get_indexer(expected.design.spec.labels.items))
            np.testing.assert_allclose(draws.intercepts, expected.draws.intercepts)
            np.testing.assert_allclose(draws.slopes, expected.draws.slopes)
