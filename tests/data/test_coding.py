import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_fiducial as pf

RATINGS = pd.DataFrame(
    np.digitize(
        np.random.default_rng(0).normal(size=(80, 5)) @ (np.eye(5) + 0.4)[:, :4], [-1, 0, 1]
    ),
    columns=list("abcd"),
)
TURNED = RATINGS.assign(b=3 - RATINGS["b"])
WORDS = [0, 1, 2, "3 or more"]
WORDED = TURNED.assign(b=TURNED["b"].map(WORDS.__getitem__))


def saved_fit(model, path):
    """Return the model's fit, with fixed values for draws, after a trip through a file."""
    names = ["intercept", "slope"]
    values = {"intercept": np.tile([1.0, 0, -1], (4, 1)), "slope": np.arange(1.0, 5) / 2}
    draws = {name: np.tile(values[name], (2, 50, *[1] * values[name].ndim)) for name in names}
    dims = {name: ("chain", "draw", *model.named_vars_to_dims[name]) for name in names}
    coords = {dim: list(model.coords[dim]) for dim in ("item", "threshold")}
    fit = pm.sample_prior_predictive(1, model, var_names=["slope"], random_seed=0)
    fit["posterior"] = xr.Dataset({name: (dims[name], draws[name]) for name in names}, coords)
    fit.to_netcdf(path)
    return xr.load_datatree(path)


@pytest.mark.parametrize(
    ("raw", "categories"), [(TURNED, None), (WORDED, {"b": WORDS})], ids=["numbers", "words"]
)
def test_a_saved_fit_codes_new_persons_as_it_coded_its_own(tmp_path, raw, categories):
    plain = saved_fit(pf.graded(RATINGS), tmp_path / "plain.nc")
    fit = saved_fit(pf.graded(raw, categories=categories, reverse=["b"]), tmp_path / "fit.nc")
    assert "code_category" not in plain["constant_data"]
    expected = pf.score(plain, RATINGS[:9])
    pd.testing.assert_frame_equal(pf.score(fit, raw.iloc[:9, ::-1]), expected)
    simulated = [pf.score(x, pf.simulate(x, 9, random_seed=0)) for x in (fit, plain)]
    pd.testing.assert_frame_equal(*simulated)
    with pytest.raises(ValueError, match="item 'b' has 4"):
        pf.score(fit, raw[:9].assign(b=4))


@pytest.mark.parametrize(
    ("builder", "structure"),
    [
        (pf.two_pl, ()),
        (pf.rasch, ()),
        (pf.graded, ()),
        (pf.bifactor, ({"x": list("abcd"), "y": list("efgh"), "z": list("ijkl")},)),
        (pf.confirmatory, ({"x": list("abcdef"), "y": list("ghijkl")},)),
        (pf.exploratory, (2,)),
    ],
)
def test_every_builder_takes_counts_and_reverse(builder, structure):
    raw = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (30, 12)), None, [*"abcdefghijkl"])
    counts = np.arange(30) % 3
    model = builder(raw, *structure, counts=counts, reverse=["c"])
    expected = np.repeat(raw.assign(c=1 - raw["c"]).to_numpy(), counts, axis=0)
    np.testing.assert_array_equal(model["observed_response"].get_value(), expected)


def test_a_background_column_that_passes_for_an_item_is_named():
    with pytest.warns(UserWarning, match="'gender' is fitted as an item"):
        pf.graded(RATINGS.assign(gender=[1, 2] * 40))


def test_binary_items_beside_a_longer_one_get_no_caution(caplog):
    pf.graded(RATINGS.clip(upper=pd.Series({"a": 1, "b": 1, "c": 1, "d": 2}), axis=1))
    assert not caplog.text
