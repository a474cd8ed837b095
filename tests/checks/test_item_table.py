"""The item table and its distractor analysis."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers.constructed_fits import AWKWARD, as_fit, constructed_fit, scattered, true_model
from helpers.populations import FACTORS, ITEMS, some_draws, survey, written_fit
from scipy import special, stats

import pymc_fiducial as pf
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model.probabilities import category_probabilities

BINARY, PERSONS, _ = survey()
GRADED = survey(n_categories=4)[0]
MIXED = {"three_pl": ITEMS[:2], "rasch": ITEMS[2:4], "graded": ["q5"], "nominal": ITEMS[5:]}
MODELS = {
    "rasch, long, with DIF": lambda **x: pf.rasch(
        BINARY.stack().iloc[5:], by=PERSONS["country"], dif=["q3"], **x
    ),
    "common guessing": lambda **x: pf.three_pl(BINARY, guessing="common", **x),
    "rating scale": lambda **x: pf.rating_scale(GRADED, **x),
    "two factors": lambda **x: pf.confirmatory(GRADED, FACTORS, ordinal=True, link="probit", **x),
    "mixed": lambda **x: pf.item_model(BINARY.iloc[:, :4].join(GRADED.iloc[:, 4:] - 1), MIXED, **x),
}


def made_up_fit(model):
    reading = read_model(model)
    return written_fit(model, reading, some_draws(reading.design, 41, np.random.default_rng(0)))


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv()), index_col=0)


@pytest.fixture(scope="module")
def exam():
    """A fit and its options. The key is A, but the abler persons answer B to the first item."""
    rng, truth = np.random.default_rng(0), true_model(8, names=AWKWARD)
    design = truth.draw(2000, rng)
    right = design.responses.category.reshape(2000, 8)
    options = np.where(right, "A", rng.choice(list("BCD"), right.shape))
    options[:, 0] = np.where(right[:, 0], "B", rng.choice(list("ACD"), 2000))
    design = design.with_categories((options == "A").ravel().astype(int))
    options = pd.DataFrame(options, columns=truth.design.spec.labels.items)
    return as_fit(design, scattered(truth, 40, 0.1)), options


def test_classical_columns_follow_their_definitions():
    table = pf.item_table(made_up_fit(MODELS["two factors"]()))
    pd.testing.assert_series_equal(table["mean"], GRADED.mean(), check_names=False)
    for own in (GRADED[items] for items in FACTORS.values()):
        rests = own.rsub(own.sum(axis=1), axis=0)
        np.testing.assert_allclose(table.loc[own.columns, "item_rest"], own.corrwith(rests))


def test_mean_squares_follow_their_definitions_with_missing_responses():
    truth = true_model(6)
    fit, responses = constructed_fit(truth, 300, spread=0.0, missing=0.2)
    table, y = pf.item_table(fit), responses.to_numpy()[:, None]
    nodes = np.linspace(-7, 7, 141)[:, None]
    p = special.expit(truth.parameters.intercepts.T + nodes * truth.parameters.slopes.T)
    weights = np.nanprod(y * p + (1 - y) * (1 - p), axis=2, keepdims=True) * stats.norm.pdf(nodes)
    weights = weights / weights.sum(axis=1, keepdims=True)
    squares, variances = (y - p) ** 2, p * (1 - p) + 0 * y
    squares, variances, ratios = (
        np.nansum(weights * x, axis=(0, 1)) for x in (squares, variances, squares / variances)
    )
    assert table["n"].tolist() == responses.count().tolist()
    # The Monte Carlo errors of 20,000 abilities an item are about 0.002 and 0.01.
    np.testing.assert_allclose(table["infit"], squares / variances, atol=0.01)
    np.testing.assert_allclose(table["outfit"], ratios / table["n"], atol=0.06)


def test_mean_squares_centre_on_one_even_in_a_short_test():
    table = pf.item_table(constructed_fit(true_model(4, 1, 3), 20_000, spread=0.0)[0])
    np.testing.assert_allclose(table[["infit", "outfit"]], 1, atol=0.06)


def test_items_that_misfit_or_barely_discriminate_get_notes():
    truth = pf.TrueModel(np.zeros(12), [0.0, 0.0, 8.0] + [1.5] * 9)
    draws = scattered(pf.TrueModel(np.zeros(12), np.full(12, 1.3)), 400, 0.01)
    draws.slopes[:, 0] = np.random.default_rng(0).normal(0, 0.05, (400, 1))
    notes = pf.item_table(as_fit(truth.draw(3000, np.random.default_rng(0)), draws))["note"]
    for text, item in [("check the key", 0), ("noisier", 1), ("more predictable", 2)]:
        assert np.flatnonzero(notes.str.contains(text)).tolist() == [item]


@pytest.mark.parametrize("name", MODELS)
def test_the_table_has_the_summarys_values_and_is_a_bank(name):
    fit = made_up_fit(MODELS[name]())
    table, summary = pf.item_table(fit), pf.summary(fit, metric="difficulty")
    label = summary.index[summary.index.str.startswith("difficulty[q2")][-1]
    suffix = label.removeprefix("difficulty[q2").replace(", ", "[").removeprefix("]")
    columns = [f"difficulty{limit}{suffix}" for limit in ("", "_lower", "_upper")]
    assert table.loc["q2", columns].tolist() == summary.loc[label].iloc[:3].tolist()
    assert table[["item_rest", "infit", "outfit"]].notna().all(axis=None)

    banked = made_up_fit(MODELS[name](fixed=through_csv(table)))
    first, second = read_fit(fit), read_fit(banked)
    assert second.design.spec.given.all()
    values, abilities = first.draws.apply(lambda x: np.median(x[0], axis=0)), np.ones((1, 2))
    found = [
        category_probabilities(x.design.spec, at, abilities[:, : x.design.n_factors])
        for x, at in [(first, values), (second, next(item_draws(second, 1).each()))]
    ]
    np.testing.assert_allclose(*found)
    parameters = table.filter(regex=r"^(slope|intercept|guessing)(\[|$)")
    pd.testing.assert_frame_equal(pf.item_table(banked)[parameters.columns], parameters)


def test_unbounded_items_keep_their_rows_and_stay_out_of_the_bank():
    responses = BINARY.assign(q2=1, q5=np.nan)
    fit = pf.sample(pf.two_pl(responses), draws=50, chains=1, random_seed=0, progressbar=False)
    table = pf.item_table(fit)
    assert table.loc["q2", "intercept_lower"] == pf.summary(fit).loc["intercept[q2]", "lower"]
    assert table.loc["q2", ["n", "mean"]].tolist() == [240, 1]
    assert table.loc["q5", "note"].startswith("no responses")
    spec = read_model(pf.two_pl(BINARY, fixed=through_csv(table))).design.spec
    assert np.flatnonzero(~spec.given).tolist() == [1, 4]


def test_options_show_a_wrong_key(exam):
    fit, options = exam
    table, scores = pf.item_table(fit, options), options == "A"
    assert (table["key"] == "A").all()
    np.testing.assert_allclose(table["share[C]"], (options == "C").mean())
    rests = (-1 * scores).add(scores.sum(axis=1), axis=0)
    np.testing.assert_allclose(table["option_rest[B]"], (options == "B").corrwith(rests))
    assert np.flatnonzero(table["note"].str.contains("abler persons choose B")).tolist() == [0]


def test_options_are_matched_by_label_in_any_form(exam):
    fit, options = exam
    table, mixed = pf.item_table(fit, options), options.iloc[::-1, ::-1]
    for given in mixed.assign(school="x"), mixed.stack(), options.to_numpy():
        pd.testing.assert_frame_equal(pf.item_table(fit, given), table)
    some = pf.item_table(fit, options[["item6"]].replace("D", " "))
    assert some["key"].dropna().to_dict() == {"item6": "A"}
    assert some.loc["item6"].filter(like="share").sum() == pytest.approx(1)


def test_options_that_do_not_match_are_refused(exam):
    fit, options = exam
    for given, problem in [
        (options.iloc[::-1].reset_index(drop=True), "Option A of item 'cost"),
        (options.iloc[1:], "no value for person 0"),
        (options.add_prefix("raw "), "none of the fit's items"),
        (options.to_numpy()[1:], "shape"),
        (options.assign(item6=range(2000)), "2,004 different values"),
    ]:
        with pytest.raises(ValueError, match=problem):
            pf.item_table(fit, given)


def test_distractors_are_drawn(exam):
    plot = pf.plot_distractors(*exam, items=AWKWARD[::-1])
    plot.viz["figure"].item().draw_without_rendering()
    np.testing.assert_allclose(plot.data["share"].sum("option"), 1)
    panels = plot.viz["plot"].values
    assert ["check the key" in axes.get_title() for axes in panels] == [False, False, False, True]
    key = max(panels[0].lines, key=lambda line: line.get_linewidth())
    np.testing.assert_array_equal(key.get_ydata(), plot.data["share"][0].sel(option="A"))
    plt.close("all")
