"""Scans for DIF. benchmarks/dif.py measures their error rates."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers.populations import FACTORS, survey
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import pymc_fiducial as pf
from pymc_fiducial.linking.anchors import draw_anchors
from pymc_fiducial.linking.significance import gap_p_values, holm

NAMES = [f"q{j}" for j in range(11)] + ["$cost$"]
SLOPES, INTERCEPTS = 1.4 + 0.4 * np.cos(np.arange(12)), np.sin(2.0 * np.arange(12))
NODES = np.linspace(-5, 5, 101)
#: At this level chance flags nothing, and an interval misses nothing.
SURE = {"prob": 0.99999, "draws": 150, "random_seed": 1, "progressbar": False}


def answers(n, mean=0.0, sd=1.0, shifts=0.0, slopes=SLOPES, steps=(0,), seed=0):
    rng = np.random.default_rng([seed, n])
    latent = (
        rng.normal(mean, sd, (n, 1)) * slopes + INTERCEPTS + shifts + rng.logistic(size=(n, 12))
    )
    return pd.DataFrame(np.sum(latent[..., None] > steps, axis=-1), columns=NAMES)


def together(build, tables, **options):
    table = pd.concat(tables, names=["group", "row"]).reset_index("group").reset_index(drop=True)
    return build(table, by="group", **options)


def on(*items, by=1.0):
    return by * np.isin(np.arange(12), items)


def near(table, truth, centre="effect", prefix=""):
    """Within 4.5 standard errors, given 95% intervals."""
    errors = (table[f"{prefix}upper"] - table[f"{prefix}lower"]) / 3.92
    return (abs(table[centre] - truth) < 4.5 * errors).all()


def flagged(scan, level=1e-4):
    return scan.items.index[scan.items["p_adjusted"] < level].tolist()


@pytest.fixture(scope="module")
def model():
    groups = {
        "b": answers(2000),
        "a": answers(2001, -0.5, 1.2, on(0, 1, 2, 3, by=-1.0)),
        "c": answers(2002, slopes=SLOPES * (1 - on(11, by=0.7))),
    }
    groups["a"] = groups["a"].mask(np.random.default_rng(0).random((2001, 12)) < 0.1)
    return together(pf.two_pl, groups, reference="b")


@pytest.fixture(scope="module")
def scan(model):
    return pf.dif(model, draws=250, random_seed=1)


def test_a_third_of_the_items_shifted_one_way_are_told_from_the_rest(scan):
    assert flagged(scan) == [*(("a", x) for x in NAMES[:4]), ("c", "$cost$")]
    assert scan.items["flagged"].equals(scan.items["p_adjusted"] < 0.05)
    logits = INTERCEPTS + SLOPES * (-0.5 + 1.2 * NODES[:, None])
    gaps = special.expit(logits + on(0, 1, 2, 3, by=-1.0)) - special.expit(logits)
    effects = special.softmax(-(NODES**2) / 2) @ gaps
    rows = scan.items.loc["a"]
    assert near(rows, effects)
    assert near(rows, -effects, "unsigned", "unsigned_")
    assert (rows["upper"] - rows["lower"]).max() < 0.1
    assert (rows["anchor"][:4] < 0.05).all()
    assert near(scan.test.loc[["a"]], effects.sum())
    assert scan.trusted.all()
    assert "a: " in repr(scan)


def test_groups_and_parameters_are_on_the_scale_of_the_reference(scan):
    assert list(scan.groups.index) == [f"group_{x}[{g}]" for x in ("mean", "sd") for g in "ac"]
    assert near(scan.groups, [-0.5, 0, 1.2, 1], "median")
    gaps = scan.parameters
    assert near(gaps.loc["a"].filter(like="intercept", axis=0), on(0, 1, 2, 3, by=-1.0), "median")
    assert near(gaps.loc["c"].filter(like="slope", axis=0), -SLOPES * on(11, by=0.7), "median")


def test_crossing_curves_have_an_unsigned_effect_and_hardly_a_signed_one(scan):
    row = scan.items.loc["c", "$cost$"]
    assert row["unsigned_lower"] > 0.07 > abs(row["effect"])


def test_the_figure_has_each_groups_curves(scan):
    collection = pf.plot_dif(scan, ["$cost$", "q0"], trait="$x")
    figure = collection.viz["figure"].item()
    figure.canvas.draw()
    assert [len(axes.lines) for axes in figure.axes] == [3, 3]
    assert figure.axes[0].get_title().startswith("\\$cost\\$\nDIF")
    plt.close(figure)
    curves = collection.data.sel(item="q0")
    for group, shift in ("b", 0), ("a", -1):
        truth = special.expit(INTERCEPTS[0] + shift + SLOPES[0] * curves["ability"])
        assert abs(curves["median"].sel(group=group) - truth).max() < 0.1
    with pytest.raises(ValueError, match="no item 'q99'"):
        pf.plot_dif(scan, "q99")


def test_half_the_items_shifted_leave_no_link_to_trust_unless_anchors_are_named():
    groups = {"a": answers(1500), "b": answers(1501, shifts=on(*range(6), by=1.5))}
    model = together(pf.two_pl, groups)
    with pytest.warns(UserWarning, match="for any link to be trusted"):
        scan = pf.dif(model, **SURE)
    assert scan.groups["note"].str.contains("trust").all()
    assert "DO NOT TRUST" in repr(scan)
    named = pf.dif(model, NAMES[8:], **SURE)
    assert named.items["flagged"].tolist() == [True] * 6 + [False] * 6
    assert named.items["anchor"].tolist() == [0] * 8 + [1] * 4
    pd.testing.assert_frame_equal(named.items, pf.dif(model, NAMES[:7:-1], **SURE).items)
    declared = pf.dif(together(pf.two_pl, groups, dif=NAMES[:6]), **SURE)
    assert declared.items["flagged"].equals(named.items["flagged"])
    assert not pf.dif(model, "q8", **SURE).items.loc[("b", "q8"), "flagged"]
    with pytest.warns(UserWarning, match="anchors disagree.*'q5' most of all"):
        pf.dif(model, NAMES[5:], **SURE)


FAMILIES = {
    "rasch": (pf.rasch, {}, (0,)),
    "probit": (pf.two_pl, {"link": "probit"}, (0,)),
    "guessing": (pf.three_pl, {"guessing": 0.05}, (0,)),
    "graded": (pf.graded, {}, (-0.7, 0.7)),
    "partial credit": (pf.partial_credit, {}, (-0.7, 0.7)),
    "rating scale": (pf.rating_scale, {}, (-0.7, 0.7)),
    "nominal": (pf.nominal, {}, (-0.7, 0.7)),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_finds_a_shifted_item_and_a_constant_one(name):
    build, options, steps = FAMILIES[name]
    shared = {"slopes": np.full(12, 1.3), "steps": steps}
    reference, focal = answers(400, **shared), answers(401, 0.5, 1, on(1, by=-2.0), **shared)
    focal["q2"], focal["q3"] = len(steps), np.nan
    groups = {"a": reference.iloc[:, :9], "b": focal.iloc[:, :9]}
    scan = pf.dif(together(build, groups, **options), **SURE | {"prob": 0.95, "chains": 1})
    rows = scan.items.loc["b"]
    assert flagged(scan) == [("b", "q1"), ("b", "q2")]
    assert rows.loc["q1", "upper"] < -0.1 < 0.1 < rows.loc["q2", "lower"]
    assert rows.loc["q2", "note"] == f"every response is {len(steps)} in b"
    assert rows.loc["q3", "note"] == "no responses in b"
    assert np.isnan(rows.loc["q3", "effect"])
    assert near(scan.groups, [0.5, 1], "median")


def test_a_rare_category_or_answer_that_one_group_lacks_is_no_dif():
    groups = [answers(n, shifts=on(0, by=8), steps=(-0.7, 0.7)) for n in (300, 100)]
    for table, rare in zip(groups, (1, 0), strict=True):
        table["q0"] = 2
        table.loc[: 2 * rare - 1, "q0"] = 1
    groups[1].loc[groups[1]["q1"].idxmax(), "q1"] = 3
    scan = pf.dif(together(pf.graded, dict(zip("ab", groups, strict=True))), **SURE)
    rows = scan.items.loc["b"]
    assert not rows["flagged"].any()
    assert rows["note"][:2].tolist() == ["every response is 2 in b", "nobody chose 3 in a"]
    assert rows.loc["q0", "lower"] < 0 < rows.loc["q0", "upper"] < 0.1


def test_what_cannot_be_scanned_is_refused_by_name(model):
    table, persons, bank = survey()
    by = persons["country"]
    apart = table.copy().astype(float)
    apart.loc[by == "Japan", :"q3"] = apart.loc[by == "Chile", "q6":] = np.nan
    for text, refused in {
        "Build it with by=": pf.two_pl(table),
        "several factors": pf.confirmatory(table, FACTORS, by=by),
        "covariates": pf.two_pl(table, by=by, covariates=persons[["age"]]),
        "without fixed=": pf.two_pl(table, by=by, fixed=bank[:4]),
        "too few common items.*'q4' and 'q5'": pf.two_pl(apart, by=by),
    }.items():
        with pytest.raises(ValueError, match=text):
            pf.dif(refused)
    for text, options in {
        "no item 'q99'": {"anchors": ["q1", "q99"]},
        "No item given": {"anchors": []},
        "`prob`": {"prob": 95},
        "`draws`": {"draws": 10},
    }.items():
        with pytest.raises(ValueError, match=text):
            pf.dif(model, **options)
    with pytest.raises(TypeError, match="a PyMC model"):
        pf.dif(table)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(6, 40), st.floats(12, 60), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_anchors_are_a_majority_without_the_items_that_moved(n_items, shift, unit, seed):
    rng, moved = np.random.default_rng(seed), np.arange(n_items) < n_items // 3
    values = rng.normal(size=n_items) + shift * moved + rng.normal(size=(200, n_items))
    anchors = draw_anchors(unit * (values + rng.normal(0, 9, (200, 1))), np.ones(n_items), rng)
    assert (2 * anchors.marks.sum(axis=1) > n_items).all()
    assert anchors.marks[:, moved].mean() < 0.2


def test_leeway_reaches_the_link_when_a_third_of_the_items_shift_a_little():
    rng, shifts, count, held = np.random.default_rng(0), 1.5 * (np.arange(24) < 8), 200, 0
    for _ in range(count):
        values = shifts + rng.normal(size=24) + rng.normal(size=(200, 24))
        found = draw_anchors(values, np.ones(24), rng)
        links = np.average(values, axis=1, weights=found.marks) + found.leeway
        lower, upper = np.quantile(values.mean(axis=1) - links, [0.025, 0.975])
        held += lower < shifts.mean() < upper
    assert held / count > 0.95 - 4.5 * np.sqrt(0.95 * 0.05 / count)


@pytest.mark.parametrize("freedom", [1, 2, 5])
def test_p_values_of_normal_gaps_are_uniform(freedom):
    rng, count = np.random.default_rng(freedom), 1000
    gaps = rng.normal(size=(count, freedom)) + rng.normal(size=(600, count, freedom))
    found = gap_p_values(gaps[..., 0], gaps, np.full(count, freedom), np.full(count, 1e6))
    for level in 0.05, 0.25:
        assert abs(np.mean(found < level) - level) < 4.5 * np.sqrt(level * (1 - level) / count)


def test_holm_steps_down_and_passes_over_what_was_not_tested():
    found = holm(np.array([0.04, np.nan, 0.01, 0.03]))
    np.testing.assert_allclose(found, [0.06, np.nan, 0.03, 0.06])
