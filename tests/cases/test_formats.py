"""Datasets as Excel, Parquet, YAML, JSON under a key, tables with no header, and DataFrames."""

import datetime
import json
import re
import zipfile
from dataclasses import replace
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eval_assets
from eval_assets.cases import append_cases, read_cases
from eval_assets.errors import BadInput
from eval_assets.model import Case
from eval_assets.support import yaml_text
from eval_assets.tables.frames import as_file
from eval_assets.tables.number_formats import as_shown
from eval_assets.tables.rows import FileOptions, read_rows

ROWS = [
    {"id": "007", "input": "ops are down", "expected": "ops", "tags": "a, b"},
    {"id": "1.10", "input": "it is\nslow", "expected": '["it", "hr"]', "tags": None},
    {"id": "12345678901234567890", "input": "NA", "expected": "no", "tags": "b"},
]


def workbook(path, formats={}, merged=(), **sheets):  # noqa: B006
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cell, number_format in formats.items():
        sheet[cell].number_format = number_format
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    return path


def rewrite_sheet(path, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, re.sub(pattern, replacement, data) if "worksheets" in name else data)


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def content(cases):
    return [replace(case, source="") for case in cases]


@pytest.mark.slow
def test_the_same_cases_give_the_same_scorecard_in_every_format(project):
    frame = pd.DataFrame(ROWS)
    frame.to_csv(project.root / "a.csv", index=False)
    frame.to_excel(project.root / "a.xlsx", startrow=2)
    frame.to_parquet(project.root / "a.parquet")
    cards = [project.evaluate(dataset=str(project.root / f"a.{kind}")) for kind in ("csv", "xlsx", "parquet")]
    cards.append(eval_assets.run(project.config, dataset=frame))
    assert cards[0].skills["routing"].score.value == pytest.approx(2 / 3)
    for card in cards[1:]:
        assert (card.verdict, card.gates, card.skills) == (cards[0].verdict, cards[0].gates, cards[0].skills)


def test_every_format_gives_the_same_cases(tmp_path):
    frame = pd.DataFrame(ROWS)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "bare.csv", index=False, header=False, sep=";")
    frame.to_excel(tmp_path / "bare.xlsx", index=False, header=False)
    nested = [row | {"expected": ["it", "hr"]} if row["id"] == "1.10" else row for row in ROWS]
    written(tmp_path / "a.yaml", yaml_text.dump(nested))
    written(tmp_path / "keyed.yml", yaml_text.dump({"version": 2, "cases": nested}))
    written(tmp_path / "keyed.json", json.dumps({"id": "set", "data": {"examples": nested}, "note": [1]}))
    want = content(read_cases(tmp_path / "a.csv"))
    assert [case.id for case in want] == [row["id"] for row in ROWS]
    for path in tmp_path.iterdir():
        options = FileOptions(header=tuple(ROWS[0]) if path.stem == "bare" else None)
        assert content(read_cases(path, options=options)) == want, path.name
    with as_file(frame.set_index("id")) as path:
        assert content(read_cases(path)) == want


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (501, "00000", "00501"),
        (0.1 + 0.2, "General", "0.3"),
        (1.234567890123e15, "0.00E+00", "1234567890123000"),
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.675"),
        (12.5, "0", "12.5"),
        (0.125, "0%", "12.5%"),
        (1234, "#,##0", "1234"),
        (0.5, "0%", "50%"),
        (0.5, "#.##", ".5"),
        (0, "#,###", "0"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, "#,##0.00_);(#,##0.00)", "(1234.50)"),
        (-5, "0;[Red]0", "-5"),
        (12, "0.00\\ [$€-407]", "12.00 €"),
        (12345678, "000\\-00\\-0000", "012-34-5678"),
        (42, '"INV-"0000', "INV-0042"),
        (1500000, "0.0,,", "1500000"),
        (7, "@", "7"),
    ],
)
def test_a_number_reads_as_its_cell_shows_it(value, number_format, text):
    assert as_shown(value, number_format) == text


def test_an_id_in_a_yaml_list_keeps_its_spelling(tmp_path):
    (case,) = read_cases(written(tmp_path / "a.yaml", "- {input: [1.50], expected: {relevant: [3.10, 7], sum: 2.50}}"))
    assert (case.input, case.expected) == ([1.5], {"relevant": ["3.10", 7], "sum": 2.5})


def test_excel_as_people_keep_it(tmp_path):
    rows = [
        ["Support cases, March"],
        [],
        [None, "ID", "Input", "Expected", "Must pass", "tags"],
        [None, 501, "When?", datetime.date(2026, 3, 14), True, "dates"],
        [],
        [None, 1182.0, "What time?", datetime.time(14, 30), None, None],
        [None, 3, "Sum", "=1+2", None, None],
    ]
    path = workbook(
        tmp_path / "a.xlsx", {"B4": "00000", "D4": "dd/mm/yy", "D6": "h:mm"}, ["F4:F6"], Notes=[["Read me"]], Cases=rows
    )
    with pytest.raises(BadInput, match="row 7: the formula in D7 has never been calculated"):
        read_cases(path)
    rewrite_sheet(path, rb"</f><v ?/>|</f><v></v>", b"</f><v>3</v>")
    rewrite_sheet(path, rb'<dimension ref="[^"]*"', b'<dimension ref="A1:A1"')
    assert [(each.id, each.expected, each.must_pass, each.tags, each.source) for each in read_cases(path)] == [
        ("00501", "2026-03-14", True, ("dates",), "a.xlsx row 4"),
        ("1182", "14:30", False, ("dates",), "a.xlsx row 6"),
        ("3", "3", False, (), "a.xlsx row 7"),
    ]


def test_two_sheets_of_cases_need_a_choice(project):
    path = workbook(project.root / "a.xlsx", Old=[["input"], ["a"]], New=[["input"], ["b"]])
    with pytest.raises(BadInput, match="'Old', 'New'"):
        read_cases(path)
    project.configure(tiers={"prime": {"dataset": "a.xlsx", "sheet": "new"}})
    assert [case.input for case in eval_assets.config.load_project(project.config).tier("prime").cases()] == ["b"]


def test_typed_columns(tmp_path):
    frame = pd.DataFrame(
        {
            "id": [1182, None],
            "input": ["a", "b"],
            "expected.day": pd.to_datetime(["2026-03-14", None]),
            "expected.total": [Decimal("12345678901234567.10"), None],
            "checks": [[{"type": "includes", "value": "a"}, {"type": "regex", "pattern": "b"}], None],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    with as_file(frame) as path:
        for first, second in (read_cases(tmp_path / "a.parquet"), read_cases(path)):
            assert (first.id, first.expected) == ("1182", {"day": "2026-03-14", "total": "12345678901234567.10"})
            assert list(first.checks) == frame.checks[0]
            assert second.expected is None


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.xlsx", "input\nhello", {}, "not a complete Excel workbook"),
        ("a.parquet", "input\nhello", {}, "not a complete Parquet file"),
        ("a.yaml", "- input: a\n- input: order #1182\n", {}, "line 2: YAML drops what follows"),
        ("a.yaml", "- input: a\n  input: b\n", {}, "line 2: the key 'input' appears twice"),
        ("a.yaml", "- input: a: b\n", {}, "line 1: this is not valid YAML"),
        ("a.yaml", "- hello\n", {}, "row 1: a row must be a mapping"),
        ("a.yaml", "- input: " + "[" * 150 + "]" * 150, {}, "nested more than 100 deep"),
        ("a.yaml", "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), {}, "aliases"),
        ("a.json", '{"train": [{"input": "a"}], "test": [{"input": "b"}]}', {}, "any of train, test"),
        ("a.json", '{"train": [{"input": "a"}]}', {"rows_key": "test"}, "no list under the key 'test'"),
        ("a.json", '{"test": [{"input": "a"}], "more"', {"rows_key": "test"}, "cut off"),
        ("a.csv", "a,b\nc,d,e\n", {"header": ("input", "expected")}, "line 2: the header has 2 columns"),
        ("a.csv", "hello,ops\nbye,it\n", {}, r"header: \[input, expected\]"),
        ("a.csv", "input\na\n", {"sheet": "Cases"}, "`sheet` is for Excel"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, options, message):
    with pytest.raises(BadInput, match=message):
        read_cases(written(tmp_path / name, text), options=FileOptions(**options))


def test_the_size_limit_holds_for_what_is_unpacked(tmp_path):
    frame = pd.DataFrame({"input": ["x" * 30_000 + str(n % 2) for n in range(40)]})
    frame.to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"input": ["x" * 30_000 + str(n) for n in range(40)]}).to_excel(tmp_path / "a.xlsx")
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 2**20
        with pytest.raises(BadInput, match="larger than the limit"):
            list(read_rows(path, max_bytes=2**20))


def test_yaml_keeps_what_looks_like_text(tmp_path):
    path = written(
        tmp_path / "a.yaml", "- {id: 007, input: 12:30, expected: no}  # a note\n- {input: 3, expected: 1.10}"
    )
    assert [(case.input, case.expected) for case in read_cases(path)] == [("12:30", "no"), (3, "1.10")]
    assert read_cases(path)[0].id == "007"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["1.5e3", "tRue", "007", "a #1", "<<"]) | st.integers(-99, 99)))
def test_yaml_reads_back_what_it_wrote(values):
    assert list(yaml_text.documents(yaml_text.dump(values), refuse_cut_values=True)) == [values]


def test_cases_are_added_to_yaml_below_what_is_there(tmp_path):
    path = written(tmp_path / "a.yaml", text := "# ours\n- input: a\n  expected: b")
    assert append_cases(path, [Case(id="n", input="two\nlines", expected="007")]) == 1
    assert path.read_text().startswith(text)
    assert [(case.input, case.expected) for case in read_cases(path)] == [("a", "b"), ("two\nlines", "007")]


def test_a_file_that_cannot_take_more_rows_is_left_as_it_is(tmp_path):
    pd.DataFrame(ROWS).to_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.xlsx", Cases=[["input"], ["a"]])
    written(tmp_path / "a.json", '{"cases": [{"input": "a"}]}')
    written(tmp_path / "a.csv", "a\n")
    for path in list(tmp_path.iterdir()):
        before, options = path.read_bytes(), FileOptions(header=("input",) if path.suffix == ".csv" else None)
        with pytest.raises(BadInput, match=r"cannot be added .* another tier's dataset"):
            append_cases(path, [Case(id="n", input="new")], options=options)
        assert path.read_bytes() == before
