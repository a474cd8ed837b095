import re
import sys
import unicodedata
import zipfile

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
    "spaces and tabs": 'id\tgröße "q 2" q3\np1 1\t0\t1\np2\t\t0 NA 1\np3 NA NA NA\np4 \t1 1 0\n',
    "title, spaces and tabs": "My exam\n"
    + CLEAN.replace("q 2", '"q 2"')
    .replace(",,,", ",.,.,.")
    .replace(",,", ",.,")
    .replace(",0", "\t0")
    .replace(",", " "),
    "tab after the name": 'id\tgröße "q 2" q3\np1\t1 0 1\np2\t0 . 1\np3\t. . .\np4\t1 1 0\n',
    "question texts": CLEAN.replace("q3\n", 'q3\nName,"Tall, or not?",Is it; so?,Last one\n'),
    "JSON lines": TABLE.reset_index().to_json(orient="records", lines=True),
    "JSON records": TABLE.reset_index().to_json(orient="records", indent=1),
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
        (CLEAN + "Total,2,1,2\n", r"Line 6 \(Total, 2, 1, 2.*skip_lines=6"),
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
    scored = read(ANSWERS, person="id", key=key, missing=9, wrong="*")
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
        read(ANSWERS, person="id", key=key, missing=9, wrong="*")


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
    with pytest.raises(ValueError, match="row 2 has '#DIV/0!'"):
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
    scored = read_responses(tmp_path / "exam.sav", key="AC", wrong="X")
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


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("exam.csv.gz", "to_csv"),
        ("exam.zip", "to_csv"),
        ("exam.parquet", "to_parquet"),
        ("exam.feather", "to_feather"),
        ("exam.dta", "to_stata"),
    ],
)
def test_other_formats(tmp_path, name, write):
    table = TABLE.set_axis(["q1", "q2", "q3"], axis=1)
    getattr(table, write)(tmp_path / name)
    pd.testing.assert_frame_equal(read_responses(tmp_path / name, person="id"), table)


def test_the_row_labels_of_a_table_are_its_identifiers(read):
    pd.testing.assert_frame_equal(read_responses(TABLE), TABLE)
    pd.testing.assert_frame_equal(read(TABLE.to_json()), TABLE.rename_axis(None))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("exam.rda", "RDX3", "R's own format.*write.csv"),
        ("exam.parquet", CLEAN, "as a Parquet file"),
        ("exam.dta", CLEAN, "as a Stata file"),
        ("exam.csv.gz", CLEAN, "Not a gzipped file"),
        ("exam.jsonl", '{"a": 1}\n{"a": ', "as JSON"),
        ("exam.jsonl", '{"id": 1, "y": [0, 1]}\n{"id": 2, "y": [1, 1]}', "'y' holds lists or JSON"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_format(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read_responses(tmp_path / name)


def test_spss_text_in_another_encoding_than_it_declares(tmp_path):
    path = tmp_path / "exam.sav"
    pyreadstat.write_sav(pd.DataFrame({"id": ["ZoQ", "Al"], "a": [0, 1]}), path)
    path.write_bytes(path.read_bytes().replace(b"ZoQ", "Zoë".encode("latin-1")))
    assert read_responses(path, person="id", encoding="latin-1").index.tolist() == ["Zoë", "Al"]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "0001 0110100101\n0002 1110100001\n0003 0010100111\n",
        "12135  accdbc \n655    acdMcc \n975           \n1042   acdcbc \n",
        "0001 1 M 01101 00101\n0002 2 F 11101 00001\n",
        "00010110100101\n00021110100001\n",
        "id,answers\nAnn,AB*DA\nBo,AC DA\n",
    ],
)
def test_responses_that_run_together_point_to_read_fwf(read, text, header):
    with pytest.raises(ValueError, match=r"run together.*read_fwf"):
        read(text, header=header)


def test_a_table_from_read_fwf_is_scored(tmp_path):
    (tmp_path / "exam.dat").write_text("007 acM\n012    \n013 b d\n")
    cells = pd.read_fwf(tmp_path / "exam.dat", widths=[4, 1, 1, 1], header=None, dtype=str)
    scored = read_responses(cells, person=0, key="acd", missing="M")
    assert scored.index.tolist() == ["007", "012", "013"]
    np.testing.assert_array_equal(scored, [[1, 1, np.nan], [np.nan] * 3, [0, np.nan, 1]])


def test_spaces_and_other_delimiters_inside_cells_do_not_split_them(read):
    table = read("Full name\tq1\tq2\nAnn Lee\t1\t0\nBo O'Day\t0\t1\n", person="Full name")
    assert table.index.tolist() == ["Ann Lee", "Bo O'Day"]
    table = read("id,likes,a,b\n1,x;y;z,1,0\n2,x;y;z,0,1\n3,x;y;z,0,0\n", items=["a", "b"])
    assert table.sum().tolist() == [1, 1]


def test_columns_that_items_leaves_out_may_be_anything(read):
    text = "id,note,a,note,,b\n1,x,1,#REF!,z,0\n2,y,0,y,z,1\n"
    assert read(text, person="id", items=["a", "b"]).to_numpy().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="repeated name 'note'"):
        read(text, person="id", items=["a", "note"])


@pytest.mark.parametrize("items", [None, ["a", "b"]])
@pytest.mark.parametrize("ratings", [[3, 0, 10, 7, 5, 1, 8, 6], [0, 1, 2, 3, 4, 5, 6, 7]])
def test_a_few_persons_may_all_differ_on_a_long_scale(read, items, ratings):
    table = pd.DataFrame({"a": ratings, "b": [2, 0, 7, 7, 5, 1, 4, 6]}, dtype=float)
    pd.testing.assert_frame_equal(read(table.to_csv(index=False), items=items), table)


@pytest.mark.parametrize("top", ["4 or more", "4+", ">3", "4-10", "More than 3"])
def test_a_band_of_numbers_is_a_category(read, top):
    table = read(f"a,b\n0,1\n{top},{top}\n,2\n3,0\n")
    assert table["a"].dropna().tolist() == [0, top, 3]


def test_a_declared_scale_may_mix_words_and_numbers(read):
    text, scale = "a,b\nnever,2\n2,Always\n3,3\n", ["Never", 2, 3, "Always"]
    with pytest.raises(ValueError, match=r"line 2 has 'never'.*categories="):
        read(text)
    assert read(text, categories=scale)["a"].cat.codes.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="'b', line 3 has 'Always'"):
        read(text, categories={"a": scale, "b": [1, 2, 3]})


OPTIONS = ["ABC", "ABD", "CBC", "AAC", "DBA", "ABC"]
SCORES = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 1, 0], [1, 1, 1]]
WORDS = {"A": "Paris", "B": "New York", "C": "Rome", "D": "Oslo"}
CODINGS = {"letters": dict(zip("ABCD", "ABCD", strict=True)), "words": WORDS}
CODINGS["digits"] = dict(zip("ABCD", "1234", strict=True))
QUESTIONS = "Response ID,Which is first?,Pick the city that lies furthest west,And the last?\n"
IMPORTS = ",".join(f'"{{""ImportId"":""QID{k}""}}"' for k in range(4)) + "\n"


@pytest.fixture(params=CODINGS)
def exam(request, read):
    coding = CODINGS[request.param]
    key = [coding[answer] for answer in "ABC"]

    def exam(above="", below="", first=None, **options):
        rows = [[f"p{k}", *map(coding.get, row)] for k, row in enumerate(OPTIONS)]
        rows[0][1] = rows[0][1] if first is None else first
        body = "".join(",".join(row) + "\n" for row in rows)
        text = f"id,q1,q2,q3\n{above}{body}{below}".replace("@", ",".join(key))
        return read(text, **{"person": "id", "key": key} | options).to_numpy()

    return exam


@pytest.mark.parametrize("labels", [{}, {"person": None, "items": ["q1", "q2", "q3"]}])
@pytest.mark.parametrize(
    "above", [QUESTIONS, QUESTIONS + IMPORTS, IMPORTS, "KEY,@\n", QUESTIONS + "Answer key,@\n"]
)
def test_headings_and_a_copy_of_the_key_are_skipped(exam, above, labels):
    np.testing.assert_array_equal(exam(above, **labels), SCORES)


@pytest.mark.parametrize(
    "below",
    [
        "% correct,67,83,67\n",
        "Number correct,4,4,4\n",
        "Facility,67%,83%,67%\n",
        "p,0.67,0.83,1\n",
        "KEY,,,\n",
        "id,q1,q2,q3\n",
        QUESTIONS,
    ],
)
def test_a_row_without_answers_stops_the_read_at_its_line(exam, below):
    with pytest.raises(ValueError, match=r"Line 8 .*skip_lines=8"):
        exam(below=below)
    np.testing.assert_array_equal(exam(below=below, skip_lines=8), SCORES)


@pytest.mark.parametrize("stray", ["99", "*", "M", "-", "?", "BLANK", "-9"])
def test_a_code_unlike_any_option_must_be_declared(exam, stray):
    with pytest.raises(ValueError, match=f"'q1' has '{re.escape(stray)}' on line 2.*wrong="):
        exam(first=stray)
    assert exam(first=stray, wrong=stray)[0].tolist() == [0, 1, 1]
    assert np.isnan(exam(first=stray, missing={"q1": stray})[0, 0])


@pytest.mark.parametrize(
    ("key", "others", "strays"),
    [
        ("A", "B C D E F", "9 0 1 X AB"),
        ("G", "F H", "M"),
        ("T", "F", "M"),
        ("N", "Y", "M O"),
        ("2", "1 3 4 5 6", "0 9 A 2.5"),
        ("42", "41 9 0 3.5 none", "999 *"),
        ("<", "> =", ""),
        ("Na", "Fe C", "* 9"),
    ],
)
def test_what_counts_as_an_option(read, key, others, strays):
    def scored(answers):
        text = "id,a\n" + "".join(f"p{k},{answer}\n" for k, answer in enumerate(answers))
        return read(text, person="id", key=[key])["a"].tolist()

    answers = [key, *others.split()]
    assert scored(answers) == [1] + [0] * len(others.split())
    for stray in strays.split():
        with pytest.raises(ValueError, match="unlike any option"):
            scored([*answers, stray])


def test_blanks_may_be_declared_wrong(read):
    assert read("a,b\nA,\nB,B\n", key="AB", wrong="")["b"].tolist() == [0, 1]


def test_a_key_with_numbered_items_is_matched_by_label(read):
    key = pd.Series(list("ABC"), pd.RangeIndex(1, 4))
    assert read("1,2,3\nA,B,C\n", items=[3, 1, 2], key=key).to_numpy().all()


@pytest.mark.parametrize("key", [None, [1, 1]])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#N/A", "#NAME?", "#NULL!", "#NV"])
def test_an_error_value_stops_the_read_in_every_format(tmp_path, error, suffix, key):
    path, table = tmp_path / f"exam.{suffix}", pd.DataFrame({"a": [1, error, 0], "b": [0, 1, 1]})
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    with pytest.raises(ValueError, match=f"'a' holds an error.* 3 has '{re.escape(error)}'"):
        read_responses(path, key=key)
    np.testing.assert_array_equal(read_responses(path, key=key, missing=error)["a"], [1, np.nan, 0])


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("><f>B2</f><v/>", None),
        ("><f>B2</f><v>0</v>", None),
        ("><f>B2</f><v>1</v>", 1),
        (' t="str"><f>B2</f><v/>', np.nan),
    ],
    ids=["none", "placeholder", "number", "empty text"],
)
def test_a_formula_needs_its_result(tmp_path, result, expected):
    written, path = tmp_path / "written.xlsx", tmp_path / "exam.xlsx"
    pd.DataFrame({"a": [1, "=B2", 0], "b": [1, 0, 1]}).to_excel(written, index=False)
    with zipfile.ZipFile(written) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            target.writestr(name, re.sub("><f>.*?</c>", f"{result}</c>", xml))
    assert read_responses(path, items="b").shape == (3, 1)
    if expected is None:
        with pytest.raises(ValueError, match="never calculated, in cell A3"):
            read_responses(path)
    else:
        np.testing.assert_array_equal(read_responses(path)["a"], [1, expected, 0])


def test_short_question_texts_above_worded_options_are_skipped(read):
    rows = "Paris,Rome,Oslo\nRome,Rome,Paris\n" * 6
    scored = read(f"a,b,c\nIn France,In Italy,In Norway\n{rows}", key=["Paris", "Rome", "Oslo"])
    assert scored.mean().tolist() == [0.5, 1, 0.5]


def test_a_lone_extreme_respondent_is_a_person(read):
    rows = "Never,Never,Always,Never\n" + "Often,Seldom,Often,Seldom\n" * 30
    assert len(read("a,b,c,d\n" + rows)) == 31


def test_an_identifier_may_be_the_last_column(read):
    assert read("a,b,id\n1,0,10001\n0,1,10002\n", person="id").shape == (2, 2)


def test_zeros_from_sas_are_zero(tmp_path):
    table = pd.DataFrame({"a": [1.0, 0, 1], "b": [0, 1, np.nan]})
    pyreadstat.write_xport(table, tmp_path / "exam.xpt")
    pd.testing.assert_frame_equal(read_responses(tmp_path / "exam.xpt"), table, check_exact=True)
