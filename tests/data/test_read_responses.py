import sys
import unicodedata

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pymc_fiducial.data.read_responses import read_responses

CLEAN = "id,größe,q 2,q3\np1,1,0,1\np2,0,,1\np3,,,\np4,1,1,0\n"
TABLE = pd.DataFrame(
    {"größe": [1, 0, np.nan, 1], "q 2": [0, np.nan, np.nan, 1], "q3": [1, 1, np.nan, 0]},
    pd.Index(["p1", "p2", "p3", "p4"], name="id"),
)
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        path = tmp_path / "exam.csv"
        path.write_bytes(text.encode(saved_as))
        return read_responses(path, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(";1", ";1,00").replace(";0", ";0,00"),
    "delimiter line": "sep=;\n" + SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": 'id größe "q 2" q3\n p1  1  0  1\n p2  0 NA  1 \n p3 NA NA NA\n p4  1  1  0\n',
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "words for missing": CLEAN.replace("p3,,,", "p3,NA,n/a,."),
    "logicals": CLEAN.replace(",1", ",TRUE").replace(",0", ",false"),
    "empty lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n"),
    "title": "Exam; spring 2024\nExported, by me\n\n" + CLEAN,
    "long title": "A line of the title\n" * 9 + SEMICOLONS,
    "padded title": "Exam,,,\n,,,\n" + CLEAN,
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", "\u00a0, "),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(read, form):
    pd.testing.assert_frame_equal(read(SAVED[form], person="id"), TABLE)


@given(
    arrays(float, (5, 3), elements=st.sampled_from([-1, 0, 1, 2, np.nan])),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "NA"]),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, values, delimiter, blank):
    table = pd.DataFrame(values, ["a", "b,c", "d;e", 'f"', "NA"], ["x, y", "z;", "$é"])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    table.to_csv(path, sep=delimiter, na_rep=blank)
    pd.testing.assert_frame_equal(read_responses(path), table)


def test_row_names_from_r_become_the_index(read):
    pd.testing.assert_frame_equal(read(CLEAN.removeprefix("id,")), TABLE.rename_axis(None))


def test_without_identifiers_a_person_with_no_answers_keeps_their_row(read):
    table = TABLE.iloc[[0, 2, 1, 3, 2]].reset_index(drop=True)
    pd.testing.assert_frame_equal(read(table.to_csv(index=False)), table)


def test_blank_rows_only_at_the_end_are_padding(read):
    assert read("a,b,c\n1,0,1\nNA,NA,NA\n\n,,\n,,\n").shape == (2, 3)


def test_identifiers_keep_their_leading_zeros(read):
    assert read("id,a,b\n007,1,0\n7,0,1", person="id").index.tolist() == ["007", "7"]
    assert read("ID,a,b\n12.0,1,0\n7,0,1", person="id").index.tolist() == [12, 7]


def test_items_are_chosen_and_ordered(read):
    chosen = read(CLEAN, person="id", items=["q3", "größe"])
    pd.testing.assert_frame_equal(chosen, TABLE[["q3", "größe"]])


def test_missing_codes_apply_to_all_items_or_to_named_ones(read):
    text = "a,b,c\n9,9.0,-99\n1,skip,0\n"
    assert read(text, missing=["9", -99, "Skip"]).isna().sum().tolist() == [1, 2, 1]
    assert read(text, missing={"a": 9, "b": "skip"}).isna().sum().tolist() == [1, 1, 0]


def test_words_stay_text(read):
    table = read("a,b\nNone,Mild\nSevere,\n")
    assert table["a"].tolist() == ["None", "Severe"]
    assert table["b"].isna().tolist() == [False, True]


def test_a_file_without_a_header(read):
    table = read("1,,\n0,1,1\n", header=False)
    assert list(table.columns) == ["item1", "item2", "item3"]
    np.testing.assert_array_equal(table, [[1, np.nan, np.nan], [0, 1, 1]])


def test_items_may_be_numbered_like_the_ratings(read):
    assert list(read("1,2,3,4\n3,2,1,4\n2,3,3,1\n", items=[3, 1]).columns) == ["3", "1"]


def test_names_that_could_be_answers_need_the_headers_line(read):
    text = "A,B,C\nB,C,A\nA,A,B\n"
    with pytest.raises(ValueError, match=r"header=False.*header_line=1"):
        read(text, key="AAA")
    assert read(text, key="AAA", header_line=1).sum().to_dict() == {"A": 1, "B": 1, "C": 1}
    with pytest.raises(ValueError, match="count from 1"):
        read(text, header_line=0)


def test_a_row_of_headings_above_the_header(read):
    text = ",Part 1,Part 1,Part 2\n" + CLEAN
    with pytest.raises(ValueError, match="header_line="):
        read(text, person="id")
    pd.testing.assert_frame_equal(read(text, person="id", header_line=2), TABLE)


def test_another_encoding_must_be_named(read):
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(ValueError, match=f"exam.csv.*encoding=.*{encoding}"):
            read(CLEAN, encoding)
        pd.testing.assert_frame_equal(read(CLEAN, encoding, person="id", encoding=encoding), TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,a,b\n", "no rows"),
        (CLEAN.replace("q3", "q 2"), "repeated name 'q 2'.*line 1"),
        (CLEAN.replace("q 2", ""), "column after 'größe' has no name"),
        (CLEAN.replace("p2,0,,1", "p2,0,1"), "Line 3 has 3 cells"),
        (CLEAN.replace("p2,0,,1", "p2,0,,1,1"), "Line 3 has 5 cells"),
        (CLEAN.replace("p2,", '"p2,'), "Line 3 has a quotation mark"),
        (CLEAN.replace("p2,0", "p2,O"), "'größe' mixes numbers and text: line 3 has 'O'"),
        (CLEAN.replace("p4", "p1"), r"repeats identifier 'p1' \(the first on lines 2 and 5"),
        (CLEAN.replace("p2", ""), "no identifier on line 3"),
        (CLEAN + "Total,2,1,2\n", "last line, 6, is called 'Total'"),
        (CLEAN + "Source: the exam office\n", "Line 6 has 1 cell"),
        (CLEAN.partition("\n")[2], "Line 1 holds responses.*header=False"),
        (CLEAN.replace("id", "ident"), "person= names 'id'"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=f"exam.csv: .*{message}"):
        read(text, person="id")


def test_an_undeclared_identifier_column_is_named(read):
    with pytest.raises(ValueError, match="person='student'"):
        read("student,a,b\n" + "".join(f"{k},1,0\n" for k in range(20)))


ANSWERS = "id,a,b,c\n1,A,b ,3\n2,B,B,\n3,*,9,2.0\n"


@pytest.mark.parametrize(
    "key",
    ["AB2", ["a", "B", 2], {"c": "2", "b": ["B", "D"], "a": "A"}, pd.Series(["A", "B", 2])],
    ids=["text", "list", "mapping", "series"],
)
def test_a_key_scores_answers_and_leaves_missing_ones(read, key):
    scored = read(ANSWERS, person="id", key=key, missing=9)
    np.testing.assert_array_equal(scored, [[1, 1, 0], [0, 1, np.nan], [0, np.nan, 1]])


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("AB", "2 answers, but there are 3 columns"),
        ({"a": "A", "b": "B"}, "no answer for column 'c'"),
        ({"a": "A", "b": "B", "c": 2, "d": 1}, "key= names 'd'"),
        ("ABC", "Nobody gave the keyed answer 'c' to item 'c'"),
    ],
)
def test_a_key_that_does_not_fit_is_refused(read, key, message):
    with pytest.raises(ValueError, match=message):
        read(ANSWERS, person="id", key=key)


def test_a_workbook_with_a_title_a_margin_and_notes(tmp_path):
    path = tmp_path / "exam.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Notes"]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="Spring", startrow=2, startcol=1)
        book.sheets["Spring"]["A1"] = "Exam"
    pd.testing.assert_frame_equal(read_responses(path, person="id"), TABLE)


def test_a_workbook_with_two_tables_or_an_error(tmp_path):
    path = tmp_path / "exam.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="Spring")
        TABLE.to_excel(book, sheet_name="Autumn")
        book.sheets["Spring"]["B2"] = "#DIV/0!"
    with pytest.raises(ValueError, match=r"'Spring' and 'Autumn'.*sheet="):
        read_responses(path, person="id")
    with pytest.raises(ValueError, match="row 2 has '#error'"):
        read_responses(path, person="id", sheet=0)
    pd.testing.assert_frame_equal(read_responses(path, person="id", sheet="Autumn"), TABLE)


def test_spss_declared_codes_are_missing_and_value_labels_are_ignored(tmp_path):
    table = TABLE.rename(columns={"q 2": "q2"})
    pyreadstat.write_sav(
        table.fillna({"größe": 9, "q2": 98}).reset_index(),
        tmp_path / "exam.sav",
        missing_ranges={"größe": [9], "q2": [{"lo": 97, "hi": 99}]},
        variable_value_labels={"q3": {0: "wrong", 1: "right"}},
    )
    pd.testing.assert_frame_equal(read_responses(tmp_path / "exam.sav", person="id"), table)


def test_spss_text_answers_with_a_declared_code(tmp_path):
    answers = pd.DataFrame({"a": ["A", "X", "B", ""], "b": ["C", "C", "X", ""]})
    pyreadstat.write_sav(answers, tmp_path / "exam.sav", missing_ranges={"a": ["X"]})
    scored = read_responses(tmp_path / "exam.sav", key="AC")
    np.testing.assert_array_equal(scored, [[1, 1], [np.nan, 1], [0, 0], [np.nan, np.nan]])


@pytest.mark.parametrize("name", ["exam.sav", "exam.xlsx"])
@pytest.mark.parametrize("content", [CLEAN, "PK\x03\x04 and no more"])
def test_a_file_that_is_not_what_its_suffix_says(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(ValueError, match=f"{name}: It cannot be read as an"):
        read_responses(tmp_path / name)


def test_a_missing_package_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ImportError, match=r"pymc-fiducial\[files\]"):
        read_responses(tmp_path / "exam.sav")
