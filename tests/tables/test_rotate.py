"""Rotated fits, the loading table and its plot, from made-up draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.constructed_fits import AWKWARD, constructed_fit, true_model

from pymc_fiducial.plots.loadings import plot_loadings
from pymc_fiducial.plots.panels import literal
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.loading_table import loading_table
from pymc_fiducial.tables.rotate import rotate
from pymc_fiducial.tables.summary import summary

GROUPS = {name: [f"item{3 * d + k}" for k in (1, 2, 3)] for d, name in enumerate("abc")}
ROTATIONS = [
    ("varimax", {}),
    ("quartimin", {}),
    ("CF-varimax", {}),
    ("crawford_ferguson", {"kappa": 0.3}),
    ("geomin", {}),
    ("geomin", {"oblique": False}),
    ("target", {"target": GROUPS}),
]


@pytest.fixture(scope="module")
def idata():
    fit, _ = constructed_fit(true_model(9, 3), 50, n_draws=400)
    abilities = np.random.default_rng(0).normal(size=(1, 400, 50, 3))
    fit["posterior"]["ability"] = xr.DataArray(
        abilities, dims=("chain", "draw", "person", "factor")
    )
    return fit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def logits(fit):
    return fit["posterior"]["ability"].values @ fit["posterior"]["slope"].values.mT


def covariances(posterior):
    slopes = posterior["slope"].values
    return slopes @ posterior["correlation"].values @ slopes.mT


@pytest.mark.parametrize(("method", "options"), ROTATIONS)
def test_rotation_keeps_logits_and_covariances_and_its_input(idata, method, options):
    before = idata.copy(deep=True)
    rotated = rotate(idata, method, **options)
    xr.testing.assert_identical(idata, before)
    np.testing.assert_allclose(logits(rotated), logits(idata), atol=1e-10)
    posterior = rotated["posterior"]
    np.testing.assert_allclose(covariances(posterior), covariances(idata["posterior"]))
    loadings = posterior["loading"].values
    explained = np.sum(loadings @ posterior["correlation"].values * loadings, axis=-1)
    np.testing.assert_allclose(posterior["communality"], explained)
    assert posterior["loading"].dims == ("chain", "draw", "item", "factor")


def test_rotating_again_equals_rotating_once(idata):
    once, twice = rotate(idata, "geomin"), rotate(rotate(idata, "quartimin"), "geomin")
    xr.testing.assert_allclose(twice["posterior"].dataset, once["posterior"].dataset, atol=1e-3)


def test_only_a_fiducial_fit_is_debiased_and_the_table_shows_its_draws():
    slopes = np.repeat(1.3 * np.linalg.cholesky([[1, 0.6], [0.6, 1]]), 6, axis=0)
    fiducial, _ = constructed_fit(TrueModel(np.zeros(12), slopes, free=True), n_draws=200)
    fiducial["posterior"]["slope"].values += np.random.default_rng(0).normal(0, 0.2, (200, 12, 2))
    medians = []
    for rotated in (rotate(fiducial), rotate(fiducial.drop_nodes("sample_stats"))):
        limits = np.quantile(rotated["posterior"]["correlation"][..., 0, 1], [0.5, 0.025, 0.975])
        np.testing.assert_allclose(summary(rotated).iloc[-1, :3].astype(float), limits)
        medians.append(limits[0])
    assert medians[0] > 0.6 > medians[1]


def test_the_order_of_items_and_factors_does_not_matter(idata):
    # A fit is read in its saved order, so the positions and the values have to change.
    shuffled = idata.isel(item=np.random.default_rng(0).permutation(9)).copy(deep=True)
    shuffled["constant_data"]["item_position"].values[:] = np.arange(9)
    for name in ("slope", "ability"):
        shuffled["posterior"][name].values[:] = shuffled["posterior"][name].values[..., [2, 0, 1]]
    first, second = (summary(rotate(fit), metric="loadings") for fit in (idata, shuffled))
    limits = ["median", "lower", "upper"]
    assert list(second.index) != list(first.index)
    np.testing.assert_allclose(second.loc[first.index, limits], first[limits], atol=1e-4)


def test_only_oblique_rotations_report_correlations(idata):
    rows = [
        summary(rotate(idata, name)).filter(like="corr", axis=0) for name in ("varimax", "geomin")
    ]
    assert [len(table) for table in rows] == [0, 3]


def test_a_target_is_matched_by_label_and_names_the_factors(idata):
    rotated = rotate(idata, "target", target=GROUPS)
    items = [f"item{j}" for j in range(9, 0, -1)]
    frame = pd.DataFrame(
        {name: [np.nan if item in GROUPS[name] else 0 for item in items] for name in "cab"}, items
    )
    other = rotate(idata, "target", target=frame)["posterior"]["loading"].sel(factor=list("abc"))
    xr.testing.assert_allclose(other, rotated["posterior"]["loading"], atol=1e-4)
    assert summary(rotated, metric="loadings").loc["loading[item4, b]", "median"] > 0.4
    with pytest.raises(ValueError, match="lists 'item9' twice"):
        rotate(idata, "target", target=frame.rename(index={"item1": "item9"}))


def test_a_rotated_graded_fit_survives_a_file(tmp_path):
    rotated = rotate(constructed_fit(true_model(8, 2, n_categories=4), missing=0.1)[0])
    rotated.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    table = summary(xr.load_datatree(tmp_path / "fit.nc", engine="h5netcdf"))
    pd.testing.assert_frame_equal(table, summary(rotated))
    assert "intercept[item8, 3]" in table.index


@pytest.mark.parametrize("structure", ["bifactor", "correlated"])
def test_a_confirmatory_fit_is_not_rotated(structure):
    with pytest.raises(ValueError, match="Only an exploratory fit"):
        rotate(constructed_fit(true_model(9, 3, structure=structure))[0])


def test_the_loading_table_shows_the_summary_and_stars_what_excludes_zero():
    fit, _ = constructed_fit(true_model(9, 3, structure="bifactor"), n_draws=400)
    fit["posterior"]["slope"].values[0, :, 0, 1] = np.random.default_rng(0).normal(0, 0.1, 400)
    table, numbers = loading_table(fit), summary(fit, metric="loadings")
    median, lower, upper = numbers.loc["loading[item2, factor2]"].iloc[:3]
    assert table.loc["item2", "factor2"] == f"{median:.2f}* [ {lower:.2f},  {upper:.2f}]"
    assert "*" not in table.loc["item1", "factor2"]
    assert table.loc["item2", "factor3"] == ""
    assert list(table) == ["factor1", "factor2", "factor3", "communality", "note"]
    assert loading_table(fit, intervals=False).loc["item2", "factor2"] == f"{median:.2f}*"
    assert loading_table(fit, sort=True).index[4] == "item1"


def test_unidentified_loadings_get_no_star():
    table = loading_table(constructed_fit(true_model(2), n_draws=400)[0], intervals=False)
    assert table["F1"].str.endswith("?").all()
    assert table["note"].str.startswith("not identified").all()


def test_every_rasch_item_shows_the_common_loading():
    table = loading_table(constructed_fit(TrueModel([1.0, 0.0, -1.0], 1.702), spread=1e-4)[0])
    assert table["F1"].tolist() == ["0.71* [ 0.71,  0.71]"] * 3


@pytest.mark.parametrize(("n_items", "n_factors"), [(5, 1), (60, 3)])
def test_the_plot_draws_the_summarys_intervals_under_any_names(n_items, n_factors, tmp_path):
    fit, _ = constructed_fit(true_model(n_items, n_factors, names=AWKWARD))
    collection = plot_loadings(fit, sort=False)
    collection.savefig(tmp_path / "loadings.png", dpi=30)
    panels = collection.viz["plot"].values
    assert len(panels) == n_factors
    assert panels[0].get_yticklabels()[0].get_text() == r"cost \$5 or \$6"
    table = summary(fit, metric="loadings").iloc[: n_items * n_factors : n_factors]
    drawn = np.concatenate([lines.get_segments() for lines in panels[0].collections[:-1]])
    drawn = drawn[np.argsort(drawn[:, 0, 1]), :, 0]
    np.testing.assert_allclose(drawn, table[["lower", "upper"]])


def test_the_plot_takes_a_choice_of_items(idata):
    shown = plot_loadings(idata, items=["item7", "item2"], sort=False).data["item"]
    assert shown.values.tolist() == ["item7", "item2"]
    with pytest.raises(ValueError, match="no item 'item99'"):
        plot_loadings(idata, items=["item99"])


def test_literal_text_is_shortened_before_it_is_escaped():
    assert literal("a\tb") == "a b"
    assert literal("$1 and much more $2", 9) == "\\$1 an\N{HORIZONTAL ELLIPSIS} \\$2"
