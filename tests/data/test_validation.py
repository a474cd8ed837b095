import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from pymc_fiducial.data.labels import distinct
from pymc_fiducial.data.validation import check_responses, coded_like

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=7)
TABLES = arrays(float, SHAPES, elements=st.sampled_from([0.0, 1.0, np.nan]))


def table(low=0, high=1, n=40):
    values = np.random.default_rng(0).integers(low, high + 1, (n, 4))
    return pd.DataFrame(values, columns=["a", "b", "c", "d"])


def spread(cells):
    wide = np.full((len(cells.persons), len(cells.items)), np.nan)
    wide[cells.person, cells.item] = cells.category
    return wide


CONTAINERS = {
    "array": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "list": lambda x: np.where(np.isnan(x), None, x).tolist(),
    "masked int": lambda x: np.ma.array(np.nan_to_num(x, nan=9).astype(int), mask=np.isnan(x)),
    "masked bool": lambda x: np.ma.array(x == 1, mask=np.isnan(x)),
    "Int8": lambda x: pd.DataFrame(x).astype("Int8"),
    "Float64": lambda x: pd.DataFrame(x).astype("Float64"),
    "boolean": lambda x: pd.DataFrame(x).astype("boolean"),
    "object": lambda x: pd.DataFrame(x).astype("boolean").astype(object),
    "category": lambda x: pd.DataFrame(x).astype("category"),
    "sparse": lambda x: pd.DataFrame(x).astype("Sparse[float]"),
}


@pytest.mark.parametrize("kind", CONTAINERS)
@given(TABLES)
def test_every_container_gives_the_observed_cells_in_row_order(kind, values):
    cells = check_responses(CONTAINERS[kind](values))
    np.testing.assert_array_equal(spread(cells), values)
    np.testing.assert_array_equal([cells.person, cells.item], np.nonzero(~np.isnan(values)))
    assert cells.categories == (0, 1)


def test_the_table_is_left_as_it_was():
    responses = table().astype(float).mask(table() + table().shift() == 2)
    before = responses.copy()
    check_responses(responses)
    pd.testing.assert_frame_equal(responses, before)


@pytest.mark.parametrize("value", [0.5, 9, -99, np.inf, 256, 1 + 1e-9, "yes", "1"])
def test_a_stray_binary_code_is_named_with_its_item(value):
    responses = table().astype(object)
    responses.loc[3, "c"] = value
    with pytest.raises(ValueError, match="must be 0 or 1") as error:
        check_responses(responses)
    assert f"item 'c' has {value!r}" in str(error.value)


def test_a_coding_of_1_and_2_shows_both_recodes():
    with pytest.raises(ValueError, match=r"has 2.*responses - 1 if 2.*2 - responses if 1"):
        check_responses(table(1, 2))


def test_ratings_in_a_binary_model_point_to_the_graded_one():
    with pytest.raises(ValueError, match=r"pf\.graded or ordinal=True"):
        check_responses(table(1, 5))


@pytest.mark.parametrize("ordinal", [False, True])
@pytest.mark.parametrize("identifiers", [range(10), range(1001, 1011), list("abcdefghij")])
def test_an_identifier_column_is_named(ordinal, identifiers):
    responses = table(n=10).assign(id=identifiers)
    with pytest.raises(ValueError, match=r"'id' differs in every row.*set_index\('id'\)"):
        check_responses(responses, ordinal=ordinal)


def test_a_covariate_that_continues_the_scale_is_named():
    responses = table(1, 5, n=200).assign(age=np.arange(200) % 50 + 3)
    with pytest.raises(ValueError, match="'age' has 50 distinct values"):
        check_responses(responses, ordinal=True)


@pytest.mark.parametrize("names", [["a", "b", "a", "c"], [1, "1", 2, 3]])
def test_repeated_item_names_are_refused(names):
    with pytest.raises(ValueError, match=f"repeated item name '{names[0]}'"):
        check_responses(table().set_axis(names, axis=1))


@pytest.mark.parametrize(
    ("responses", "error", "message"),
    [
        ("exam.csv", TypeError, r"read_responses\('exam.csv'\)"),
        (sparse.eye_array(3), TypeError, "from_long"),
        ([0, 1, 1], ValueError, r"shape \(3,\)"),
        (pd.Series([0, 1, 1]), ValueError, r"shape \(3,\)"),
        (np.zeros((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        (np.zeros((0, 3)), ValueError, "0 persons by 3 items"),
        ([[0, 1], [1, "x"]], ValueError, r"but item 1 has 'x'\."),
        ({"a": [[0], [1]]}, ValueError, "Item 'a' holds lists"),
    ],
)
def test_what_is_no_table_of_responses_is_refused(responses, error, message):
    with pytest.raises(error, match=message):
        check_responses(responses)


@given(st.integers(-1000, 1000))
def test_a_scale_may_start_anywhere(start):
    cells = check_responses(table(0, 4) + start, ordinal=True)
    np.testing.assert_array_equal(spread(cells), table(0, 4))
    assert cells.categories == tuple(range(start, start + 5))


def test_ordered_categoricals_and_declared_text_keep_their_labels():
    words = ["never", "seldom", "often", "always"]
    text = table(0, 3).map(words.__getitem__)
    ordered = text.astype(pd.CategoricalDtype(words, ordered=True))
    for cells in (
        check_responses(ordered, ordinal=True),
        check_responses(text, ordinal=True, categories=words),
    ):
        np.testing.assert_array_equal(spread(cells), table(0, 3))
        assert cells.categories == tuple(words)


def test_categoricals_with_their_own_labels_keep_their_own_order():
    orders = {"a": ["low", "mid", "high"], "b": ["no", "yes"], "c": ["low", "high"]}
    responses = pd.DataFrame(
        {k: pd.Categorical(np.resize(v, 6), v, ordered=True) for k, v in orders.items()}
    )
    scale = check_responses(responses, ordinal=True).categories
    assert all([label for label in scale if label in own] == own for own in orders.values())
    responses["c"] = responses["c"].cat.reorder_categories(["high", "low"])
    with pytest.raises(ValueError, match="different orders"):
        check_responses(responses, ordinal=True)


def test_categories_that_a_fit_stored_as_text_match_again():
    responses = table(0, 9).apply(pd.cut, bins=[-1, 2, 6, 9])
    cells = check_responses(responses, ordinal=True)
    again = check_responses(responses, ordinal=True, categories=distinct(cells.categories))
    np.testing.assert_array_equal(again.category, cells.category)


@pytest.mark.parametrize(
    ("value", "categories"), [(99, None), (7, None), (-1, None), (2.5, None), (0, range(1, 6))]
)
def test_a_stray_rating_is_named_with_its_item(value, categories):
    responses = table(1, 5).astype(float)
    responses.loc[3, "c"] = value
    with pytest.raises(ValueError, match=rf"item 'c' has {value}\..*replace\({value}, np.nan\)"):
        check_responses(responses, ordinal=True, categories=categories)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_unordered_text_is_refused(dtype):
    responses = table(1, 3).assign(b=pd.Series(["low", "high"] * 20, dtype=dtype))
    with pytest.raises(ValueError, match=r"item 'b' has 'low' and 'high'.*categories="):
        check_responses(responses, ordinal=True)


def test_a_declared_scale_keeps_the_places_of_unchosen_categories():
    responses = table(1, 4).replace(2, 1)
    cells = check_responses(responses, ordinal=True, categories=range(6))
    np.testing.assert_array_equal(spread(cells), responses)


@pytest.mark.parametrize("categories", [5, "abc", {1, 2}, [1], [1, 1, 2], [1, 2, np.nan]])
def test_a_bad_declaration_is_refused(categories):
    with pytest.raises((TypeError, ValueError), match="categories="):
        check_responses(table(1, 2), ordinal=True, categories=categories)


@given(st.lists(st.sampled_from(["a", "a (2)", "b", 1, 1.5, None, ("a", 1)]), min_size=1))
def test_any_labels_become_distinct_and_of_one_type(labels):
    index = distinct(labels)
    assert index.is_unique
    assert len(index) == len(labels)
    assert np.array(index.tolist()).tolist() == index.tolist()


def test_a_few_persons_may_all_differ_on_a_long_scale():
    responses = pd.DataFrame({"a": [3, 0, 10, 7, 5, 1, 8, 6], "b": [2, 0, 9, 7, 5, 1, 4, 7]})
    np.testing.assert_array_equal(spread(check_responses(responses, ordinal=True)), responses)


def test_scales_of_different_lengths_are_declared_by_item():
    responses = table(1, 4).assign(d=table(1, 7)["d"])
    scales = dict.fromkeys("abc", range(1, 6)) | {"d": range(1, 8)}
    cells = check_responses(responses, ordinal=True, categories=scales)
    np.testing.assert_array_equal(spread(cells), responses - 1)
    assert np.argwhere(cells.unchosen).tolist() == [[0, 4], [1, 4], [2, 4]]
    responses.loc[0, "b"] = 6
    with pytest.raises(ValueError, match="one of 1, 2, 3, 4 and 5, but item 'b' has 6"):
        check_responses(responses, ordinal=True, categories=scales)


@pytest.mark.parametrize(
    ("top", "own"), [(1, ["no", "yes"]), (1, [1, 0]), (2, [2, 1, 0]), (2, [0, 1, "2 or more"])]
)
def test_scales_that_do_not_overlap_are_numbered_from_zero(top, own):
    responses = table(0, top).assign(b=lambda x: x["b"].map(own.__getitem__))
    cells = check_responses(responses, ordinal=top > 1, categories={"b": own})
    np.testing.assert_array_equal(spread(cells), table(0, top))
    assert cells.categories == tuple(range(top + 1))


@given(st.sets(st.sampled_from("abcd")), st.sampled_from([(0, 1), (1, 5), (-2, 2)]))
def test_reversing_mirrors_the_scale_for_new_persons_too(reverse, ends):
    raw = table(*ends)
    turned = raw.assign(**{item: sum(ends) - raw[item] for item in reverse})
    cells = check_responses(raw, ordinal=True, reverse=reverse)
    np.testing.assert_array_equal(spread(cells), turned - ends[0])
    np.testing.assert_array_equal(spread(coded_like(cells, raw[:3])), spread(cells)[:3])


def test_an_item_is_reversed_on_its_own_scale():
    raw = table(0, 6).assign(a=table()["a"], b=table(0, 3)["b"], c=table(0, 5)["c"])
    cells = check_responses(raw, ordinal=True, categories={"b": range(5)}, reverse=list("abc"))
    np.testing.assert_array_equal(spread(cells)[:, :3], [1, 4, 6] - raw.iloc[:, :3])


@pytest.mark.parametrize(
    "option", [{"reverse": ["B"]}, {"reverse": [True, False]}, {"categories": {"e": [0, 1]}}]
)
def test_an_unknown_item_is_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}= names .* not an item"):
        check_responses(table(), **option)


PATTERNS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, np.nan, 1]}, list("wxyz"))
COUNTS = pd.Series([2, 0, 3, 1], PATTERNS.index, name="freq")


@pytest.mark.parametrize(
    ("responses", "counts"),
    [
        (PATTERNS, [2.0, 0, 3, 1]),
        (PATTERNS, COUNTS[::-1]),
        (PATTERNS.join(COUNTS), "freq"),
        (PATTERNS.join(COUNTS), COUNTS),
    ],
)
def test_counts_repeat_rows_under_distinct_labels(responses, counts):
    cells = check_responses(responses, counts=counts)
    np.testing.assert_array_equal(spread(cells), PATTERNS.loc[list("wwyyyz")])
    assert list(cells.persons) == ["w", "w (2)", "y", "y (2)", "y (3)", "z"]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2, 3], "needs 4 values"),
        ([1, 2.5, 1, 1], "whole numbers.*2.5"),
        ([1, -1, np.nan, 1], "whole numbers.*-1.0 and nan"),
        ([0, 0, 0, 0], "not all zero"),
        ([1, 1, 1, 10**12], "up to 20,000,000 responses"),
        (COUNTS.reset_index(drop=True), "matched by label"),
        ("n", "not a column"),
    ],
)
def test_bad_counts_are_refused(counts, message):
    with pytest.raises(ValueError, match=message):
        check_responses(PATTERNS, counts=counts)


@pytest.mark.parametrize(
    ("responses", "advice"),
    [
        (6 - 5 * table(), r"categories=\[6, 1\] if 1 is"),
        ((6 - 5 * table()).mask(table(0, 19) == 0, 9), r"categories=\[6, 1\] if 1.*replace\(9"),
        (table().mask(np.arange(160).reshape(40, 4) % 5 > 1, 9), "If 9 means no response"),
        (table().map("ny".__getitem__), r"categories=\['n', 'y'\] if 'y' is"),
        (table().assign(gender=[1, 2] * 20), r"drop\(columns='gender'\)"),
        (table().assign(arm=["drug", "placebo"] * 20), r"drop\(columns='arm'\)"),
        (table().assign(freq=range(40)), "counts='freq'"),
        (table().assign(obs=np.arange(40) % 9), "counts='obs'"),
        (table().replace(1, "1 or more").assign(d=table()["d"]), "categories=, with '1 or more'"),
        (table().add_prefix("x").T.reset_index(names="item"), r"set_index\('item'\)\.T"),
        (pd.concat([table().T.set_axis([f"{s}{j}" for j in range(4)]) for s in "AC"]), r"\.T or"),
        (table().assign(d=table(0, 2)["d"]), r"pf\.graded"),
    ],
)
def test_the_advice_fits_the_stray_codes(responses, advice):
    with pytest.raises(ValueError, match=advice):
        check_responses(responses)


@pytest.mark.parametrize(
    "responses",
    [
        table().add_prefix("x").rename_axis(columns="item").T,
        table().set_axis([f"Item {j}" for j in range(4)], axis=1).T,
        table().set_axis([f"Q{j}" for j in range(4)], axis=1).T,
        table().rename(index="student{}".format).T,
    ],
)
def test_items_in_rows_are_named_by_their_labels(responses):
    with pytest.raises(ValueError, match=r"items in its rows.*responses\.T"):
        check_responses(responses)
    assert len(check_responses(responses.T).items) == 4
    assert len(check_responses(responses.rename_axis(index="person")).items) == 40


@pytest.mark.parametrize("names", [["person", "item", "y"], ["who", "what", "y"], [0, 1, 2]])
@pytest.mark.parametrize("ordinal", [False, True])
def test_a_long_table_is_named_with_the_call_that_arranges_it(names, ordinal):
    long = table(1, 5, n=20).set_axis(range(4), axis=1).stack().reset_index()
    long = long.set_axis(names, axis=1).sample(frac=0.9, random_state=0).iloc[:, [1, 2, 0]]
    call = "person={!r}, item={!r}, response={!r}".format(*names)
    with pytest.raises(ValueError, match=f"from_long.*{call}"):
        check_responses(long, ordinal=ordinal)


def test_a_shorter_item_lacks_no_category():
    mixed = check_responses(table().assign(d=table(0, 2)["d"]), ordinal=True)
    assert not mixed.unchosen.any()
    mixed = check_responses(table(1, 7).assign(d=table(1, 5)["d"]), ordinal=True)
    assert not mixed.unchosen.any()
