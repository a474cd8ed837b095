"""The figures of curves, the item-person map and the fit checks."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers.constructed_fits import AWKWARD, as_fit, constructed_fit, scattered, true_model

from pymc_fiducial.checks.check_fit import check_fit
from pymc_fiducial.plots.curve_plots import plot_curves
from pymc_fiducial.plots.fit_checks import plot_fit
from pymc_fiducial.plots.item_person_map import plot_item_person_map
from pymc_fiducial.scoring.curves import KINDS, curves
from pymc_fiducial.studies.truth import TrueModel


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=[(5,), (6, 2, 3, "correlated")], ids=["binary", "graded"])
def fit(request):
    return constructed_fit(true_model(*request.param, names=AWKWARD), 200, missing=0.05)[0]


def drawn(collection):
    """Render the figure, which fails on text taken for mathematics, and return its panels."""
    collection.viz["figure"].item().draw_without_rendering()
    return collection.viz["plot"].values.ravel()


@pytest.mark.parametrize("kind", KINDS)
def test_curves_are_drawn_with_both_bands(fit, kind):
    collection = plot_curves(fit, kind, prob=0.9)
    assert collection.data.identical(curves(fit, kind, prob=0.9))
    for axes, median in zip(drawn(collection), collection.data["median"].values, strict=True):
        top, lines = axes.get_ylim()[1], [line.get_ydata() for line in axes.lines]
        np.testing.assert_array_equal(np.minimum(lines, top), np.atleast_2d(median).clip(max=top))
        assert len(axes.collections) == 2 * len(axes.lines)
        # A standard error grows without bound at both ends, where it is cut off.
        assert top >= (2 * median.min() if kind == "standard-error" else median.max())


def test_more_items_than_arviz_allows_are_drawn_up_to_a_limit():
    fit, table = constructed_fit(true_model(121), 100, n_draws=4)
    with pytest.raises(ValueError, match="120 items, not 121"):
        plot_curves(fit)
    chosen = table.columns[:-42:-1]
    collection = plot_curves(fit, items=chosen, col_wrap=7, figure_kwargs={"figsize": (9, 8)})
    assert [axes.get_title() for axes in collection.viz["plot"].values] == list(chosen)
    assert collection.viz["col_index"].max() == 6
    assert collection.viz["figure"].item().get_figwidth() == 9


def test_map_shows_a_factors_items_by_difficulty(fit):
    collection = plot_item_person_map(fit)
    above, below = drawn(collection)
    data = collection.data
    assert len(below.get_yticklabels()) == (5 if data.sizes["threshold"] == 1 else 3)
    assert (np.diff(data["median"].mean("threshold")) >= 0).all()
    assert sum(bar.get_height() for bar in above.patches) == pytest.approx(200)


def test_map_marks_far_and_doubtful_items():
    truth = TrueModel([1.0, -2.0, 0.5, 0.0], [2.0, 0.2, 1.0, 1.0])
    draws = scattered(truth, 40, 0.0)
    draws.slopes[:10, 2] *= -1
    fit = as_fit(truth.draw(200, np.random.default_rng(0)), draws)
    collection = plot_item_person_map(fit, items=["item1", "item2", "item3"])
    data = collection.data.squeeze("threshold").sortby("item")
    np.testing.assert_allclose(data["median"], [-0.5, 10.0, -0.5])
    assert data["doubtful"].values.tolist() == [False, False, True]
    arrows = [line for line in drawn(collection)[1].lines if line.get_marker() == ">"]
    assert sum(len(line.get_xdata()) for line in arrows) == 1


def test_fit_checks_are_drawn(fit):
    check = check_fit(fit, replicates=100)
    check.items.loc[AWKWARD[1], "flagged"] = check.pairs.loc[tuple(AWKWARD[:2]), "flagged"] = True
    (axes,) = drawn(plot_fit(check))
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), check.sum_scores["observed"])
    panels = drawn(plot_fit(check, "items", items=AWKWARD[::-1]))
    assert ["flagged" in axes.get_title() for axes in panels] == [False, False, True, False]
    observed = check.rest_scores.loc[AWKWARD[0], "observed"]
    np.testing.assert_array_equal(panels[3].lines[1].get_ydata(), observed)
    (axes,) = drawn(plot_fit(check, "pairs"))
    assert axes.images[0].get_array()[1, 0] == check.pairs.loc[tuple(AWKWARD[:2]), "z"]
    assert axes.lines[0].get_xydata().tolist() == [[0, 1]]


def test_wrong_arguments_are_refused(fit):
    with pytest.raises(TypeError, match="check_fit"):
        plot_fit(fit)
    with pytest.raises(ValueError, match="pairs=True"):
        plot_fit(check_fit(fit, replicates=100, pairs=False), "pairs")
    with pytest.raises(ValueError, match="Matplotlib only"):
        plot_curves(fit, backend="plotly")
