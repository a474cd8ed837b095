import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers.readings import assert_same_design

from pymc_fiducial.builders.named import bifactor, confirmatory, exploratory, graded, rasch, two_pl
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.graph.reader import read_model

ITEMS = list("abcdefghi")
GROUPS = {"z": ITEMS[:3], "y": ITEMS[3:6], "x": ITEMS[6:]}
RATINGS = pd.DataFrame(np.random.default_rng(0).integers(1, 5, (80, 9)), columns=ITEMS)
ANSWERS = RATINGS % 2
GAPS = np.random.default_rng(1).random(RATINGS.shape) < 0.2


def prior_as_fit(model):
    """A tree as sampling lays it out, at a fraction of the cost."""
    names = [rv.name for rv in model.unobserved_RVs]
    options = {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    tree = pm.sample_prior_predictive(4, model, names, **options)
    tree["posterior"] = tree["prior"]
    return tree


def from_disk(tree, folder):
    tree.to_netcdf(folder / "fit.nc")
    return xr.load_datatree(folder / "fit.nc")


@pytest.fixture(scope="module")
def fit():
    return prior_as_fit(exploratory(ANSWERS.mask(GAPS), 2))


BOUNDED = {"slope": pm.HalfNormal.dist(), "intercept": pm.Uniform.dist(-4, 6)}
MODELS = {
    "two_pl": lambda: two_pl(ANSWERS.to_numpy()),
    "declared": lambda: two_pl(ANSWERS.map("ny".__getitem__), categories=["n", "y"]),
    "rasch": lambda: rasch(ANSWERS.mask(GAPS), priors=BOUNDED),
    "graded": lambda: graded(RATINGS.mask(GAPS)),
    "ragged": lambda: graded(RATINGS.assign(a=RATINGS["a"].clip(2, 3))),
    "all binary": lambda: graded(ANSWERS.assign(a=ANSWERS["a"] + 1)),
    "bifactor": lambda: bifactor(ANSWERS, GROUPS, priors=BOUNDED),
    "correlated": lambda: confirmatory(RATINGS, GROUPS, ordinal=True, priors={"correlation": 3}),
    "exploratory": lambda: exploratory(ANSWERS.mask(GAPS), 2),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_saved_design_is_the_one_that_the_step_reads(name, tmp_path):
    model = MODELS[name]()
    reading, fit = read_model(model), read_fit(from_disk(prior_as_fit(model), tmp_path))
    read, saved = reading.design, fit.design
    for field in ("person", "item", "category"):
        np.testing.assert_equal(getattr(saved.responses, field), getattr(read.responses, field))
    assert_same_design(saved, read)
    assert list(saved.responses.persons) == list(read.responses.persons)
    assert saved.spec.labels == read.spec.labels
    assert (fit.kind, fit.max_slope) == ("bayesian", None)
    np.testing.assert_equal(saved.spec.unpack(saved.spec.pack(fit.draws))[:2], fit.draws[:2])


LABELS = {
    "odd text": ["$a$", "größe", "a/b", "", " ", "x[1]", "a, b", "日本", "nan"],
    "numbers": np.arange(9) * 1.5,
    "mixed": [1, "b", 2.5, None, True, *"fghi"],
    "dates": pd.date_range("2024-01-01", periods=9, tz="UTC"),
    "levels": pd.MultiIndex.from_product([["u", "v", "w"], [1, 2, 3]]),
    "categorical": pd.CategoricalIndex(ITEMS),
}


@pytest.mark.parametrize("kind", LABELS)
def test_any_labels_survive_netcdf(kind, tmp_path):
    responses = ANSWERS.set_axis(LABELS[kind], axis=1)
    responses.index = responses.columns[np.arange(80) % 9]
    model = confirmatory(responses, {1: responses.columns[:4], "two": responses.columns[4:]})
    tree = prior_as_fit(model)
    before, after = read_fit(tree), read_fit(from_disk(tree, tmp_path))
    assert after.design.spec.labels[:2] == (model.coords["item"], ("1", "two"))
    assert tuple(after.design.responses.persons) == model.coords["person"]
    assert len(set(after.design.responses.persons)) == 80
    np.testing.assert_equal(after.draws, before.draws)


def format_1():
    """A fit written out by hand. Files like it exist, so it must stay readable as it is."""
    coords = {"person": list("uvwxy"), "item": ["a", "b"], "factor": ["f", "g"]}
    constant = {
        "fiducial_format": 1,
        "category_count": (("item", "category"), [[2, 1, 2], [2, 0, 2]]),
        "response_count": ("person", [2, 1, 2, 2, 2]),
        "response_person": ("cell", [0, 0, 1, 2, 2, 3, 3, 4, 4]),
        "response_item": ("cell", [0, 1, 0, 0, 1, 0, 1, 0, 1]),
        "loading_pattern": (("item", "factor"), [[1, 0], [1, 1]]),
        "lkj_eta": 2.0,
        "slope_bounds": (("item", "factor", "bound"), np.tile([0, np.inf], (2, 2, 1))),
    }
    draw = ("chain", "draw")
    posterior = {
        "intercept": ((*draw, "item", "threshold"), [[[[1, -1], [np.nan, 0.5]]]]),
        "slope": ((*draw, "item", "factor"), [[[[1.0, 0], [2, 3]]]]),
        "correlation": ((*draw, "factor", "factor_bis"), [[[[1, 0.3], [0.3, 1]]]]),
    }
    return xr.DataTree.from_dict(
        {
            "constant_data": xr.Dataset(constant, coords | {"category": [3, 4, 5]}),
            "observed_data": xr.Dataset({"response": ("cell", [0, 0, 1, 2, 2, 0, 2, 2, 0])}),
            "posterior": xr.Dataset(posterior, {"item": ["a", "b"], "threshold": [4, 5]}),
            "sample_stats": xr.Dataset(
                {"max_slope": (draw, [[9.0]]), "polytope": (draw, [[True]])}
            ),
        }
    )


def test_format_1_is_read():
    fit = read_fit(format_1())
    design = fit.design
    assert (fit.kind, fit.max_slope, fit.polytope, design.spec.population.lkj_eta) == (
        "fiducial",
        9,
        True,
        2,
    )
    assert design.spec.labels[:3] == (("a", "b"), ("f", "g"), (3, 4, 5))
    assert design.spec.thresholds.tolist() == [[True, True], [False, True]]
    assert design.responses.person.tolist() == [0, 0, 1, 2, 2, 3, 3, 4, 4]
    assert design.spec.bounds.slopes[1, 1].tolist() == [0, np.inf]
    assert design.spec.pack(fit.draws).tolist() == [[[1, -1, 0.5, 1, 2, 3, 0.3]]]
    assert fit.draws.abilities is None


def test_format_1_is_written():
    model = confirmatory(
        RATINGS.mask(GAPS), GROUPS, ordinal=True, priors={"slope": BOUNDED["slope"]}
    )
    written, pinned = prior_as_fit(model), format_1()
    assert written["constant_data"]["fiducial_format"] == 1
    for group in ("constant_data", "observed_data", "posterior"):
        for name, variable in pinned[group].data_vars.items():
            assert written[group][name].dims == variable.dims
    complete = prior_as_fit(rasch(ANSWERS, priors=BOUNDED))
    assert complete["observed_data"]["response"].dims == ("person", "item")
    assert {name: x.dims for name, x in complete["constant_data"].data_vars.items()} == {
        "fiducial_format": (),
        "category_count": ("item", "category"),
        "response_count": ("person",),
        "person_position": ("person",),
        "item_position": ("item",),
        "category_position": ("category",),
        "common_slope": (),
        "intercept_bounds": ("item", "bound"),
        "slope_bounds": ("item", "bound"),
    }


def test_a_newer_format_asks_for_an_upgrade():
    tree = format_1()
    tree["constant_data"] = xr.Dataset({"fiducial_format": 3})
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        read_fit(tree)


def test_bayesian_draws_are_aligned_and_the_fit_is_left_alone(fit):
    turned, turn = fit.copy(deep=True), np.array([[0.6, 0.8], [0.8, -0.6]])
    for name in ("slope", "ability"):
        turned["posterior"][name].values[:] = fit["posterior"][name].values @ turn
    before = turned.copy(deep=True)
    first, second = read_fit(fit).draws, read_fit(turned).draws
    np.testing.assert_allclose(first.slopes, second.slopes, atol=1e-10)
    np.testing.assert_allclose(first.abilities, second.abilities, atol=1e-10)
    assert turned.identical(before)


def test_selected_draws_and_sorted_labels_are_read_by_name(fit):
    changed = fit.copy()
    posterior = fit["posterior"].to_dataset().isel(chain=0, draw=[1, 3], item=slice(None, None, -1))
    changed["posterior"] = posterior.transpose("factor", ...)
    np.testing.assert_allclose(read_fit(changed).draws.slopes, read_fit(fit).draws.slopes[:, 1::2])


@pytest.mark.parametrize(
    ("group", "change", "message"),
    [
        ("posterior", None, "no posterior group"),
        ("observed_data", None, "lost its observed_data"),
        ("constant_data", None, "model="),
        ("constant_data", lambda x: x.isel(item=[0, 1]), "Pass the whole fit"),
        ("posterior", lambda x: x.isel(item=slice(1, None)), "lacks item 'a'"),
        ("posterior", lambda x: x.drop_vars("slope"), "does not store 'slope'"),
        ("posterior", lambda x: x.isel(draw=[]), "no draws"),
        ("posterior", lambda x: x.stack(sample=["chain", "draw"]), "stacked"),
    ],
)
def test_an_incomplete_fit_is_refused(fit, group, change, message):
    changed = fit.drop_nodes(group)
    if change:
        changed[group] = change(fit[group].to_dataset())
    with pytest.raises(ValueError, match=message):
        read_fit(changed)


def test_a_model_in_place_of_a_fit_is_refused():
    with pytest.raises(TypeError, match="got Model"):
        read_fit(two_pl(ANSWERS))
