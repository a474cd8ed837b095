"""Notes on miskeyed, reverse-keyed and copied items, in tables and figures."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers.designs import design_from_table

import pymc_fiducial as pf
from pymc_fiducial.factors.copies import copied_items
from tests.helpers.constructed_fits import constructed_fit, true_model

INTERCEPTS = np.linspace(-1.5, 1.5, 8)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit_of(slopes, **options):
    return constructed_fit(pf.TrueModel(INTERCEPTS, slopes, **options), 600)[0]


def noted(table, text):
    return list(table.index[table["note"].str.contains(text)])


def texts(collection):
    panels = collection.viz["plot"].values.ravel()
    return [x.get_text() for axes in panels for x in [*axes.texts, *axes.get_yticklabels()]]


def test_a_miskeyed_item_is_named_in_tables_and_figures():
    fit = fit_of([-1.0, *[1.2] * 7])
    assert noted(pf.summary(fit), "check the key") == ["intercept[item1]", "slope[item1]"]
    assert noted(pf.loading_table(fit), "check the key") == ["item1"]
    assert not noted(pf.summary(fit), "toss-up")
    wright_map = pf.plot_item_person_map(fit)
    assert wright_map.data["item"][0] == "item8"
    assert wright_map.data["median"].sel(item="item1").isnull().all()
    for collection in (wright_map, pf.plot_curves(fit), pf.plot_loadings(fit)):
        assert sum("check the key" in text for text in texts(collection)) == 1


def test_only_an_items_main_factor_judges_its_key():
    slopes = np.array([[1.5, -0.5], *[[1.5, 0]] * 3, *[[0, 1.5]] * 3, [0, -1.5]])
    table = pf.loading_table(fit_of(slopes, correlation=[[1, -0.4], [-0.4, 1]]))
    assert noted(table, "check the key") == ["item8"]
    exploratory = fit_of(slopes, free=True)
    assert not noted(pf.loading_table(exploratory), "check the key|toss-up")
    assert noted(pf.loading_table(pf.rotate(exploratory)), "check the key") == ["item8"]


def test_half_the_items_reversed_leave_the_direction_open_until_reverse_settles_it(caplog):
    table = pf.simulate(pf.TrueModel(INTERCEPTS, [1.5, -1.5] * 4), 300, random_seed=0)
    options = {"draws": 100, "chains": 1, "random_seed": 0, "progressbar": False}
    settled = pf.sample(pf.two_pl(table, reverse=table.columns[1::2]), **options)
    pf.score(settled)
    assert not noted(pf.summary(settled), "check the key|toss-up")
    assert "toss-up" not in caplog.text
    fit = pf.sample(pf.two_pl(table), **options)
    pf.score(fit)
    assert "toss-up" in caplog.text
    assert noted(pf.summary(fit), "toss-up") == [f"slope[{item}]" for item in table]
    assert not noted(pf.summary(fit), "check the key")
    assert sum("(reversed)" in text for text in texts(pf.plot_item_person_map(fit))) == 4


def test_copies_name_each_other():
    table = pf.simulate(true_model(6), 200, random_seed=0)
    table = table.assign(again=table["item2"].where(table.index >= 40), mirror=1 - table["item5"])
    fit = pf.sample(pf.two_pl(table), draws=20, chains=1, sweeps=1, progressbar=False)
    notes = pf.loading_table(fit)["note"].str.extract(r"(\w+ \w+): a copy")[0]
    assert notes.dropna().to_dict() == {
        "item2": "repeats again",
        "item5": "mirrors mirror",
        "again": "repeats item2",
        "mirror": "mirrors item5",
    }


def test_items_that_agree_by_chance_are_no_copies():
    table = pf.simulate(true_model(6), 40, random_seed=0).to_numpy(copy=True)
    table[:, :2] = np.arange(40)[:, None] > 0
    assert copied_items(design_from_table(table)) == {}


@pytest.mark.parametrize("kind", ["item-information", "test-information"])
def test_a_steep_items_band_leaves_its_curve_half_the_panel(kind):
    fit = constructed_fit(pf.TrueModel(INTERCEPTS, [6.0, *[1.0] * 7]), spread=0.7)[0]
    collection = pf.plot_curves(fit, kind, items=["item1", "item2"])
    peak, band = (collection.data[name][0].max() for name in ("median", "simultaneous_upper"))
    top = collection.viz["plot"].values.ravel()[0].get_ylim()[1]
    assert peak < top < 2.1 * peak < band
