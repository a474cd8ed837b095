"""From by=, dif=, covariates=, fixed= and long data to a design."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers.populations import FACTORS, ITEMS, survey
from helpers.readings import assert_same_design
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_fiducial as pf
from pymc_fiducial.data.validation import check_responses, coded_like
from pymc_fiducial.graph.reader import read_model

TABLE, PERSONS, BANK = survey()
RATINGS, _, GRADED_BANK = survey(n_categories=4)
COUNTRY, COVARIATES = PERSONS["country"], PERSONS[["female", "age", "school"]]


def design(build=pf.two_pl, table=TABLE, *structure, **options):
    return read_model(build(table, *structure, **options)).design


def test_pandas_is_matched_by_label_an_array_by_position_and_text_by_column():
    expected = design(by=COUNTRY, covariates=COVARIATES)
    assert expected.spec.labels.groups == ("Chile", "Japan", "Kenya")
    assert expected.spec.labels.covariates == ("female", "age", "school=private", "school=public")
    coded = pd.get_dummies(COVARIATES, drop_first=True).astype(float)
    np.testing.assert_allclose(expected.responses.covariates, coded - coded.mean())
    np.testing.assert_array_equal(expected.responses.group, np.resize([1, 0, 2], len(TABLE)))
    for table, by, covariates in [
        (TABLE, COUNTRY.sort_index(), COVARIATES.sort_index().astype({"female": bool})),
        (TABLE.to_numpy(), COUNTRY.tolist(), coded.to_numpy()),
        (TABLE.join(PERSONS), "country", list(COVARIATES)),
        (TABLE.join(PERSONS), COUNTRY, dict(COVARIATES.items())),
        (TABLE.stack(), COUNTRY.repeat(8).set_axis(TABLE.stack().index), COVARIATES[::-1]),
    ]:
        found = design(table=table, by=by, covariates=covariates)
        assert_same_design(found, expected)
        np.testing.assert_array_equal(found.responses.group, expected.responses.group)
        np.testing.assert_allclose(found.responses.covariates, expected.responses.covariates)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_counts_and_long_data_give_what_the_repeated_table_gives(seed):
    rng = np.random.default_rng(seed)
    table = RATINGS.mask(rng.random(RATINGS.shape) < 0.3)
    counts = pd.Series(rng.integers(3, size=len(table)), table.index)
    rows, options = table.index.repeat(counts), {"ordinal": True, "reverse": ["q2"]}
    repeated = {"by": COUNTRY[rows], "covariates": COVARIATES.loc[rows]}
    expected = check_responses(table.loc[rows], **repeated, **options)
    for data in table, table.stack():
        found = check_responses(data, counts=counts, by=COUNTRY, covariates=COVARIATES, **options)
        for name in "person", "item", "category", "group", "covariates":
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)


def test_long_data_never_become_a_table():
    rng, n_persons, n_items = np.random.default_rng(0), 30_000, 3_000
    person = np.arange(n_persons).repeat(5)
    item = (rng.integers(n_items, size=n_persons)[:, None] + np.arange(5)).ravel() % n_items
    long = pd.Series(rng.integers(2, size=len(item)), pd.MultiIndex.from_arrays([person, item]))
    tracemalloc.start()
    model = pf.rasch(long.sample(frac=1, random_state=0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_persons * n_items / 2
    np.testing.assert_array_equal(model["observed_response"].get_value(), long.sort_index())


def test_no_end_code_of_a_large_sparse_bank_is_taken_for_missing():
    rng, person = np.random.default_rng(0), np.arange(30_000).repeat(10)
    item = (
        rng.integers(3000, size=(30_000, 1)) + rng.integers(1, 250, (30_000, 10)).cumsum(1)
    ) % 3000
    ratings = np.digitize(
        rng.normal(size=30_000)[person] + rng.logistic(size=len(person)), [-1, 0, 1]
    )
    long = pd.Series(ratings, pd.MultiIndex.from_arrays([person, item.ravel()]))
    assert check_responses(long, ordinal=True).categories == (0, 1, 2, 3)


def test_an_item_with_dif_is_split_among_the_groups_that_answered_it():
    table = TABLE.assign(q3=TABLE["q3"].mask(COUNTRY == "Kenya"))
    found = design(pf.confirmatory, table, FACTORS, by=COUNTRY, dif="q3", reverse=["q3"])
    assert found.spec.labels.items == ("q1", "q2", "q3, Chile", "q3, Japan", *ITEMS[3:])
    np.testing.assert_array_equal(found.spec.map.free[:, 0], np.arange(9) < 5)
    for j, country in (2, "Chile"), (3, "Japan"):
        own = table["q3"][country == COUNTRY]
        assert found.responses.counts[j].tolist() == [own.sum(), len(own) - own.sum()]


def test_new_persons_are_coded_as_the_calibration_was():
    fitted = design(by=COUNTRY, dif=["q3"], covariates=COVARIATES, reverse=["q3"]).responses
    rows = np.array([7, 3])
    new, expected = coded_like(fitted, TABLE.iloc[rows], COUNTRY, PERSONS), fitted.select(rows)
    assert new.items == fitted.items
    for name in "person", "item", "category", "group", "covariates":
        np.testing.assert_allclose(getattr(new, name), getattr(expected, name))
    for by, covariates, message in [
        (None, PERSONS, "The fit has by= with 'Chile'"),
        (COUNTRY.replace("Japan", "japan"), PERSONS, "group 'japan'.*Did you mean 'Japan'"),
        (COUNTRY, PERSONS.drop(columns="age"), "lacks the column 'age'"),
        (COUNTRY, PERSONS.assign(school="other"), "'school' has the level 'other'"),
        (COUNTRY, PERSONS.assign(age="old"), "'age' held numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            coded_like(fitted, TABLE, by, covariates)


def test_a_bank_may_be_larger_than_the_test_and_have_difficulties_and_other_columns():
    bank = pd.concat([BANK[:5], BANK.add_prefix("other", axis=0) * np.nan])
    bank = bank.assign(difficulty=-bank.pop("intercept") / bank["slope"], note="", slope_lower=0)
    spec = design(fixed=bank[::-1]).spec
    assert spec.given.tolist() == [True] * 5 + [False] * 3
    np.testing.assert_allclose(spec.map.fixed_intercepts[:5, 0], BANK["intercept"][:5])
    np.testing.assert_allclose(spec.map.fixed_slopes[:5, 0], BANK["slope"][:5])
    assert spec.population.free_groups.all()


def test_a_rasch_bank_fixes_the_common_slope():
    for bank, slope in (BANK[:3].assign(slope=1.4), 1.4), (BANK[["intercept"]][:3], 1.0):
        rows = design(pf.rasch, fixed=bank).spec.map
        assert not rows.free.any() and (rows.fixed_slopes == slope).all()


def test_a_banks_categories_need_not_have_been_chosen(caplog):
    spec = design(pf.graded, RATINGS.clip(2, 3), fixed=GRADED_BANK).spec
    assert spec.labels.categories == (1, 2, 3, 4) and spec.possible.all()
    np.testing.assert_allclose(spec.map.fixed_intercepts, GRADED_BANK.iloc[:, :3])
    assert "Nobody chose 1 and 4 on any item" in caplog.text


def test_a_banks_item_may_skip_the_category_above_its_lowest():
    bank = GRADED_BANK.assign(**{"intercept[2]": np.nan})
    spec = design(pf.graded, RATINGS.assign(q1=RATINGS["q1"].replace(2, 1)), fixed=bank[:1]).spec
    assert spec.possible[0].tolist() == [True, False, True, True]


def test_a_bank_names_each_slopes_factor():
    bank = BANK.iloc[[0, 1, 5, 6]].drop(columns="slope")
    bank = bank.assign(**{"slope[spatial]": [0, np.nan, 3, 4], "slope[verbal]": [1, 2, 0, np.nan]})
    spec = design(pf.confirmatory, TABLE, FACTORS, fixed=bank).spec
    assert spec.map.fixed_slopes[spec.given].tolist() == [[1, 0], [2, 0], [0, 3], [0, 4]]
    assert spec.population.full_covariance
    with pytest.raises(ValueError, match="item 'q1' on a factor that does not list it"):
        pf.confirmatory(TABLE, FACTORS, fixed=bank.replace(0, 0.5).iloc[[0, 3]])


SOME = np.arange(len(TABLE)) == 3
REFUSALS = [
    ({"by": COUNTRY.reset_index(drop=True)}, r"by= is matched by label.*by\.to_numpy"),
    ({"by": pd.concat([COUNTRY, COUNTRY[:1] + "x"])}, "more than one value for person 'p"),
    ({"by": COUNTRY.to_numpy()[1:]}, "by= needs 240 values"),
    ({"by": PERSONS}, "by= has 4 columns"),
    ({"by": "nation"}, "by= names 'nation', which is not a column"),
    ({"by": COUNTRY.mask(SOME)}, f"by= is missing for person '{TABLE.index[3]}'"),
    ({"by": COUNTRY.mask(SOME, " ")}, "by= is missing"),
    ({"by": [None] * 240}, "by= is missing"),
    ({"by": ["Chile"] * 240}, "Every person is in group 'Chile'"),
    ({"by": COUNTRY, "reference": "japan"}, "not a group. Did you mean 'Japan'"),
    ({"reference": "Japan"}, "Give the groups in by="),
    ({"by": COUNTRY, "reference": "Japan", "fixed": BANK}, "Drop reference="),
    ({"dif": ["q3"]}, "give the groups in by="),
    ({"by": COUNTRY, "dif": ["Q3"]}, "dif= names 'Q3'.*Did you mean 'q3'"),
    ({"by": COUNTRY, "dif": ["q3"], "fixed": BANK}, "Both dif= and fixed= have item 'q3'"),
    ({"covariates": COVARIATES[1:]}, "covariates= is matched by label"),
    ({"covariates": PERSONS["age"].mask(SOME)}, "'age' is missing or infinite for person"),
    ({"covariates": PERSONS["school"].mask(SOME)}, "'school' is missing for person"),
    ({"covariates": COVARIATES.assign(one=0.1)}, "same value of covariate 'one'"),
    ({"covariates": COVARIATES.assign(planet="Earth")}, "same value of covariate 'planet'"),
    ({"covariates": COVARIATES.assign(name=PERSONS.index)}, "'name' is not numeric"),
    ({"covariates": COVARIATES.eval("male = 1 - female")}, "'female' and 'male'.*collinear\\."),
    ({"covariates": COUNTRY == "Japan", "by": COUNTRY}, "collinear with the groups"),
    ({"fixed": BANK.reset_index()}, "unknown items.*Index it by"),
    ({"fixed": BANK.rename(index={"q2": "Q_02"})}, "'Q_02' for 'q2'"),
    ({"fixed": BANK.rename(index={"q2": "ghost"})}, "unknown item 'ghost'. It lacks 'q2'"),
    ({"fixed": BANK.iloc[[0, 0, 1]]}, "repeats the item 'q1'"),
    ({"fixed": BANK[["slope"]]}, "needs a column 'intercept'"),
    ({"fixed": BANK[["intercept"]]}, "no slope .* for items 'q1'"),
    ({"fixed": BANK.replace(-0.8, np.nan)}, r"no intercept \(NaN\) for item 'q1'"),
    ({"fixed": BANK.replace(1.0, np.inf)}, "no finite slope for item 'q1'"),
    ({"fixed": GRADED_BANK}, r"column 'intercept\[2\]'"),
    ({"build": pf.rasch, "fixed": BANK}, "other slopes.*Use pf.two_pl"),
    ({"table": RATINGS - 1, "fixed": GRADED_BANK}, "other categories.*someone chose 0"),
    ({"table": RATINGS, "fixed": GRADED_BANK.iloc[:, [0, 1, 3]]}, "someone chose 4"),
    ({"table": RATINGS, "fixed": -GRADED_BANK}, "out of order for items 'q1'"),
    ({"table": TABLE.stack().iloc[[0, 0, 1]]}, "Repeated person-item pair"),
    ({"table": TABLE.stack().rename_axis(["person", "item"]).swaplevel()}, "swaplevel"),
]


@pytest.mark.parametrize(("options", "message"), REFUSALS, ids=[x[:30] for _, x in REFUSALS])
def test_a_mistake_is_named_before_sampling(options, message):
    graded = isinstance(options.get("table"), pd.DataFrame)
    with pytest.raises(ValueError, match=message):
        design(**{"build": pf.graded if graded else pf.two_pl} | options)


def test_an_unknown_argument_gets_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'covariates'"):
        pf.rasch(TABLE, covariate=COVARIATES)
