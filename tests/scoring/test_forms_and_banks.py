"""Scoring on some of a fit's items, and from a bank in place of a fit."""

import numpy as np
import pandas as pd
import pytest
from helpers.made_up import made_up
from helpers.populations import ITEMS, case, survey

import pymc_fiducial as pf

TABLE, PERSONS, BANK = survey()
RATINGS, _, STEPS = survey(n_categories=4)
SHORT = ["q7", "q3", "q2"]


@pytest.fixture(scope="module")
def fit():
    return made_up(case("by dif"), 20)


@pytest.mark.parametrize("method", ["eap", "wle"])
def test_a_short_form_scores_as_if_the_rest_were_missing(fit, method):
    options = {"by": PERSONS["country"], "method": method}
    expected = pf.score(fit, TABLE[SHORT].reindex(columns=ITEMS), **options)
    for responses in TABLE, TABLE[SHORT], TABLE[SHORT].to_numpy(), TABLE.to_numpy(), TABLE.stack():
        by = PERSONS["country"].to_numpy() if isinstance(responses, np.ndarray) else options["by"]
        found = pf.score(fit, responses, items=SHORT, **options | {"by": by})
        np.testing.assert_allclose(found, expected, atol=2e-3)
    np.testing.assert_allclose(pf.score(fit, items=SHORT, method=method), expected, atol=2e-3)


def test_a_short_forms_reliability_is_for_those_who_answer_all_of_it():
    gaps = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < 0.4)
    full, sparse = (
        made_up(pf.two_pl(x, by=PERSONS["country"], dif=["q3"]), 30) for x in (TABLE, gaps)
    )
    whole, short = pf.reliability(full), pf.reliability(full, items=SHORT)
    pd.testing.assert_frame_equal(pf.reliability(full, items=ITEMS), whole, atol=0.01)
    pd.testing.assert_frame_equal(pf.reliability(sparse, items=SHORT), short, atol=0.01)
    assert (short < whole).all(axis=None)


def standard(model):
    """A fit of a whole bank, with a standard normal population."""
    fit = made_up(model)
    fit["posterior"]["group_mean"].values[:], fit["posterior"]["group_sd"].values[:] = 0.0, 1.0
    return fit


@pytest.mark.parametrize(
    ("builder", "table", "bank", "options"),
    [
        (pf.two_pl, TABLE, BANK, {}),
        (pf.two_pl, TABLE, BANK, {"link": "probit", "reverse": ["q1"]}),
        (pf.rasch, TABLE, BANK[["intercept"]], {"family": "rasch"}),
        (pf.three_pl, TABLE, BANK.assign(guessing=np.linspace(0, 0.3, 8)), {}),
        (pf.graded, RATINGS, STEPS, {"family": "graded"}),
        (pf.partial_credit, RATINGS, STEPS.assign(family="partial_credit"), {}),
    ],
)
def test_a_bank_scores_as_a_fit_that_holds_it_fixed(builder, table, bank, options):
    shared = {key: x for key, x in options.items() if key != "family"}
    fit = standard(builder(table, fixed=bank, **shared))
    for method in "wle", "eap":
        expected = pf.score(fit, method=method)
        found = pf.score(bank[::-1], table, method=method, **options)
        pd.testing.assert_frame_equal(found, expected, atol=2e-3, check_names=False)
    for responses in table.iloc[5], table[5:6].stack(), table[5:6].to_numpy():
        np.testing.assert_allclose(pf.score(bank, responses, **options), expected[5:6], atol=2e-3)
    short = pf.score(fit, items=SHORT)
    for found in (
        pf.score(bank, table[SHORT], **options),
        pf.score(bank, table, items=SHORT, **options),
    ):
        np.testing.assert_allclose(found, short, atol=2e-3)


def test_what_cannot_be_scored_is_refused(fit):
    for call, message in [
        (lambda: pf.score(fit, items=["q1", "q9"]), "no item 'q9'"),
        (lambda: pf.reliability(fit, items=["q9"]), "no item 'q9'"),
        (lambda: pf.score(fit, TABLE[SHORT], by="Japan"), "in items="),
        (lambda: pf.score(fit, method="map"), "'eap' or 'wle'"),
        (lambda: pf.score(made_up(case("correlated")), method="wle"), "one factor"),
        (lambda: pf.score(fit, family="graded"), "leave out 'family'"),
        (lambda: pf.score(BANK), "Pass their responses"),
        (lambda: pf.score(BANK, TABLE.rename(columns={"q1": "Q1"})), "Did you mean 'q1'"),
        (lambda: pf.score(BANK, TABLE[SHORT], items=["q1"]), "lack item 'q1'"),
        (lambda: pf.score(BANK, TABLE, by="Japan"), "does not know the groups"),
        (lambda: pf.score(BANK, RATINGS), "item 'q1' has"),
        (lambda: pf.score(BANK[["intercept"]], TABLE), "no slope"),
        (lambda: pf.score(BANK.rename(columns={"slope": "slope[a]"}), TABLE), "on factor 'a'"),
        (lambda: pf.score(STEPS, RATINGS), "Pass family="),
        (lambda: pf.score(STEPS, RATINGS - 1, family="graded"), "other categories"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_nominal_options_are_neither_ordered_nor_added():
    options = RATINGS.replace({1: "a", 2: "b", 3: "c", 4: "d"})
    with pytest.warns(UserWarning, match="Nobody chose"):
        fit = made_up(pf.nominal(options.replace({"q1": {"c": "d"}}), categories=list("abcd")))
    with pytest.warns(UserWarning, match="counts as missing"):
        found = pf.score(fit, options)
    np.testing.assert_allclose(found, pf.score(fit, options.replace({"q1": {"c": None}})))
    with pytest.raises(ValueError, match="not points that add up"):
        pf.score_table(fit)
    assert pf.score_table(made_up(pf.nominal(RATINGS)), SHORT).index.tolist() == list(range(3, 13))


MIXED = {"three_pl": ITEMS[:2], "two_pl": ITEMS[2:4], "graded": ["q5"], "nominal": ITEMS[5:]}


@pytest.mark.parametrize(
    ("table", "family", "link"),
    [
        (TABLE.assign(q2=1), "rasch", "probit"),
        (RATINGS, "rating_scale", "logit"),
        (TABLE.iloc[:, :4].join(RATINGS.iloc[:, 4:] - 1), MIXED, "logit"),
    ],
)
def test_an_item_table_says_how_to_score_from_it(table, family, link):
    fit = made_up(pf.item_model(table, family, link=link))
    bank = pf.item_table(fit)
    np.testing.assert_allclose(pf.score(bank, table), pf.score(fit), atol=2e-3)
    with pytest.raises(ValueError, match="The bank has another family or link"):
        pf.score(bank, table, family="graded", link="logit")


@pytest.mark.filterwarnings("ignore:Nobody chose")
@pytest.mark.parametrize(
    ("family", "table"),
    [
        ("partial_credit", RATINGS.replace({"q1": {2: 3}})),
        ("nominal", RATINGS.replace({1: "a", 2: "b", 3: "c", 4: "d"})),
        ("nominal", TABLE),
    ],
)
def test_a_score_from_an_item_table_does_not_depend_on_who_else_is_scored(family, table):
    fit = made_up(pf.item_model(table, family))
    bank, able = pf.item_table(fit), table[table["q1"] == table["q1"].max()]
    expected = pf.score(fit, able)
    np.testing.assert_allclose(pf.score(bank, able), expected, atol=2e-3)
    best = [expected["mean"].idxmax()]
    np.testing.assert_allclose(pf.score(bank, able.loc[best]), expected.loc[best], atol=2e-3)
    held = standard(pf.item_model(able, family, fixed=bank))
    np.testing.assert_allclose(pf.score(held), expected, atol=2e-3)


def test_a_bank_on_a_reporting_scale_gives_weighted_scores_and_no_others():
    bank = BANK.assign(intercept=BANK["intercept"] - 5 * BANK["slope"], slope=BANK["slope"] / 100)
    expected = 100 * pf.score(BANK, TABLE, method="wle") + [500, 0, 500, 500]
    np.testing.assert_allclose(pf.score(bank, TABLE, method="wle"), expected, atol=1)
    for function in pf.score, pf.plausible_values:
        with pytest.raises(ValueError, match="not on a scale of standard normal abilities"):
            function(bank, TABLE)


def test_a_probit_bank_is_not_read_as_logits_by_another_family():
    with pytest.raises(ValueError, match="another family or link"):
        pf.partial_credit(TABLE, fixed=BANK.assign(link="probit"))
