"""Figures of fits with groups, mixed formats and unbounded items."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers.populations import ITEMS, some_draws, survey, written_fit

import pymc_fiducial as pf
from pymc_fiducial.graph.reader import read_model

TRAIT = r"Cost in $\frac{ or $"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    (binary, persons, _), graded = survey(), survey(n_categories=4)[0] - 1
    model = pf.item_model(
        binary[ITEMS[:4]].join(graded[ITEMS[4:]]).assign(q1=1),
        {"two_pl": ITEMS[:3], "three_pl": ["q4"], "partial_credit": ITEMS[4:7], "nominal": ["q8"]},
        by=persons["country"].replace("Japan", "$Japan^$"),
        dif=["q3"],
    )
    reading = read_model(model)
    return written_fit(model, reading, some_draws(reading.design, 20, np.random.default_rng(0)))


def rendered(collection):
    """Return the panels of a figure, after checking that it holds all its labels."""
    figure = collection.viz["figure"].item()
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.contains(*x) for x in figure.get_tightbbox().corners())
    return collection.viz["plot"].values.ravel()


def test_each_item_gets_its_own_range_and_nominal_ones_their_categories(fit):
    panels = rendered(pf.plot_curves(fit, items=["q3", "q5"], group="Kenya"))
    assert [round(axes.get_ylim()[1]) for axes in panels] == [1, 3]
    assert pf.plot_curves(fit, items=["q8"]).data.attrs["kind"] == "category"


def test_groups_share_the_panel_of_standard_errors(fit):
    plot = pf.plot_curves(fit, "standard-error", trait=TRAIT)
    (axes,) = rendered(plot)
    lowest = [line.get_ydata().min() for line in axes.lines]
    np.testing.assert_array_equal(lowest, plot.data["median"].min(["factor", "ability"]))
    assert axes.get_ylim()[1] == pytest.approx(3 * max(lowest), rel=0.1)
    assert axes.figure.get_supxlabel().startswith(TRAIT.replace("$", r"\$"))


def test_the_map_names_steps_and_items_without_a_difficulty(fit):
    _, below = rendered(pf.plot_item_person_map(fit, trait=TRAIT))
    assert [text.get_text().split()[0] for text in below.texts] == ["nominal:", "every"]
    assert below.figure.legends[0].texts[0].get_text() == "step to 1"


def test_the_check_of_groups_is_drawn(fit):
    check = pf.check_fit(fit, replicates=100, pairs=False)
    check.groups["flagged"] = check.groups.index == ("q4", "Kenya")
    (axes,) = rendered(pf.plot_fit(check, "groups", items=["q2", "q4"]))
    assert axes.lines[0].get_xydata().tolist() == [[2, 1]]
    assert axes.images[0].get_array()[1, 2] == check.groups.loc[("q4", "Kenya"), "z"]
    with pytest.raises(ValueError, match="several groups"):
        pf.plot_fit(check, "groups", items=["q3, Kenya"])


def test_loadings_of_unbounded_items_alone_need_no_legend(fit):
    figure = pf.plot_loadings(fit, items=["q1"]).viz["figure"].item()
    figure.canvas.draw()
    assert not figure.legends
