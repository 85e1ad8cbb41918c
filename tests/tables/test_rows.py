import csv
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.support.limits import MAX_CELL_BYTES
from eval_assets.tables.cells import csv_cell, parse_cell
from eval_assets.tables.columns import ColumnMapper, RowFields, has_column, missing_column
from eval_assets.tables.rows import read_rows

WANTED = ("input", "expected")
CLEAN = [{"input": "a, b; c", "expected": "007"}, {"input": "é", "expected": None}]


def read(folder, name, content, wanted=WANTED, **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_rows(path, wanted, **options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'input,expected\n"a, b; c",007\né,\n'),
        ("a.csv", '\ufeffinput,expected\r\n"a, b; c",007\r\né,'),
        ("a.csv", 'input,expected\r"a, b; c",007\ré, \r'),
        ("a.csv", 'input;expected\n"a, b; c";007\né;\n'),
        ("a.csv", "input\texpected\na, b; c\t007\né\t\n"),
        ("a.TSV", "input\texpected\na, b; c\t007\né\t\n"),
        ("a.csv", "sep=^\ninput^expected\na, b; c^007\né^\n"),
        ("a.csv", 'Our "best, cases\nMade by,Sam\n,\ninput,expected\n"a, b; c",007\n\n,\né,\n\n'),
        ("a.csv", 'Input;\n Input ;EXPECTED\n"a, b; c";007\né;\n'),
        ("a.csv", 'input, expected\n"a, b; c", "007"\né, \n'),
        ("a.csv", 'input,expected,,\n"a, b; c",007,,\né,\n'),
        ("a.csv", 'input,expected\n"a, b; c",007,\né,,\n'),
        ("a.csv", ',input,expected\n0,"a, b; c",007\n1,é,\n'),
        ("a.csv", 'input,expected\n"a, b; c",007\ninput,expected\né,\n'),
        ("a.csv.gz", gzip.compress('input,expected\n"a, b; c",007\né,\n'.encode(), mtime=0)),
        ("a.json", json.dumps(CLEAN, indent=2)),
        ("a.jsonl", json.dumps(CLEAN)),
        ("a.json", "\n\n".join(map(json.dumps, CLEAN))),
        ("a.jsonl", '\ufeff{"Input ": "a, b; c", "expected": "007"}\r\n{}\r\n{"input": "é", "expected": NaN}'),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name, content):
    assert [row for _, row in read(tmp_path, name, content)] == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'input,expected\na,{"team":"ops","n":2}\n', "a.csv line 2: .*double quotes"),
        ("a.csv", "input,expected\na,b\nhello, world,b\n", "line 3: the header has 2 columns and this row has 3"),
        ("a.csv", "input,expected,tags\nhello, world,b,\na,b,\n", "line 2: .* this row has 4"),
        ("a.csv", "input,expected,tags\na,b,\nhello, world,b,\n", "line 3: .* this row has 4"),
        ("a.csv", "```csv\ninput,expected\na,b\n```\n", "line 4: this line is a Markdown code fence"),
        ("a.json", '```json\n[{"input": "a"}]\n```\n', "line 1: this line is a Markdown code fence"),
        ("a.jsonl", '{"input": "a"}\n// the rest\n', "line 2: this line is a comment"),
        ("a.csv", "input,expected\ntwo\nlines,b\n", "line 2: .* this row has 1"),
        ("a.csv", 'input,expected\na,b\nc,"open\ne,f\n', "line 3: a quote .* never closed"),
        ("a.csv", 'input,expected\n"open,b\n"c",d\n', "line 2: a quote .* never closed"),
        ("a.csv", "Title\ninput,expected,input \na,b,c\n", "line 2: .*2 columns named 'input'"),
        ("a.csv", "input\na\né\n".encode("cp1252"), "line 3: .*Save it as UTF-8"),
        ("a.csv", "input\na\n".encode("utf-16"), "line 1: .*Save it as UTF-8"),
        ("a.csv", "input\na\0b\n", "line 2: .*NUL"),
        ("a.csv.gz", gzip.compress(b"input\na\n", mtime=0)[:-6], "not a complete gzip file"),
        ("a.xls", "", "CSV UTF-8"),
        ("a.jsonl", '{"input": "a"}\n{"input": "b", "input": "c"}\n', "line 2: the key 'input' appears twice"),
        ("a.jsonl", '{"input": "a"}\n{"input": "b"\n{"input": "c"}\n', "line 2: the row is not valid JSON"),
        ("a.jsonl", '{"input": 1e999}', "line 1: a number is infinite"),
        ("a.jsonl", '{"input": "a", "input ": "b"}', "line 1: two keys differ only"),
        ("a.json", '[{"input": "a"},\n"b"]', "line 2: a row must be a JSON object"),
        ("a.json", '[{"input": "a"},\n', "cut off"),
        ("a.json", '[{"input": "a"}\n{"input": "b"}]', "line 2: a comma is missing"),
        pytest.param("a.jsonl", '{"input":' + "[" * 200 + "]" * 200 + "}", "nested more than 100", id="deep"),
        pytest.param("a.jsonl", '{"input":' + "[" * 100_000, "nested more than 100", id="deeper"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, name, content)


def test_places_are_the_lines_of_the_file(tmp_path):
    table = read(tmp_path, "a.csv", 'Title\n\ninput,x\n"two\nlines",1\n\nb,2\n')
    assert [place for place, _ in table] == ["a.csv line 4", "a.csv line 7"]
    listed = read(tmp_path, "a.json", '[\n{"input":\n"a"},\n{"input": "b"}, {"input": "c"}]')
    assert [place for place, _ in listed] == ["a.json line 2", "a.json line 4", "a.json line 4, row 3"]


def test_a_title_is_passed_over_without_known_names(tmp_path):
    assert read(tmp_path, "a.csv", "Export\na;b\n1,5;2\n", wanted=()) == [("a.csv line 3", {"a": "1,5", "b": "2"})]


def test_a_table_inside_a_cell_is_not_taken_for_the_header(tmp_path):
    pasted = "Parse:\nid,input,expected\n1,a,b\n2,c"
    rows = read(tmp_path, "a.csv", f'input,expected\nfirst,y\n"{pasted}",x\n', wanted=("id", *WANTED))
    assert [row["input"] for _, row in rows] == ["first", pasted]


def test_half_an_emoji_is_replaced_and_the_rest_kept(tmp_path):
    [(_, row)] = read(tmp_path, "a.jsonl", r'{"input": "\ud83d \ud83d\ude00 \\ud83d \u0000"}')
    assert row["input"] == "\ufffd 😀 \\ud83d \0"


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_rows_survive_the_ends_of_blocks(tmp_path, name):
    rows = [{"input": f'😀 "{n}"\n' * (90_000 if n == 50 else n % 40 + 1), "expected": str(n)} for n in range(3000)]
    with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
        if name == "a.csv":
            csv.writer(file).writerows([WANTED, *(row.values() for row in rows)])
        else:
            file.write(json.dumps(rows) if name == "a.json" else "\n".join(map(json.dumps, rows)))
    assert [row for _, row in read_rows(tmp_path / name, WANTED)] == rows


def test_rows_come_before_the_file_is_read_to_its_end(tmp_path):
    (tmp_path / "a.json").write_bytes(b"[" + b'{"input": "a"},' * 100_000 + b"\xff")
    assert next(read_rows(tmp_path / "a.json"))[1] == {"input": "a"}


@pytest.mark.parametrize(("name", "start"), [("a.csv", "input\n"), ("a.csv", 'input\n"\n'), ("a.json", '{"input": "')])
def test_a_cell_past_the_limit_is_refused(tmp_path, name, start):
    with pytest.raises(BadInput, match="16 MB"):
        read(tmp_path, name, start + "x" * (MAX_CELL_BYTES + 2**20))


def test_the_size_limit_holds_after_unpacking(tmp_path):
    with pytest.raises(BadInput, match="larger than the limit of 1 MB"):
        read(tmp_path, "a.csv.gz", gzip.compress(b"input\n" + (b"a" * 999 + b"\n") * 2000, mtime=0), max_bytes=2**20)


def test_agrees_with_csv_spectrum(public_data):
    paths = [path for path in (public_data / "csv_spectrum/csvs").iterdir() if path.stem != "location_coordinates"]
    assert len(paths) == 11
    for path in paths:
        reference = json.loads((public_data / f"csv_spectrum/json/{path.stem}.json").read_text(encoding="utf-8"))
        assert [row for _, row in read_rows(path)] == [{k: v or None for k, v in row.items()} for row in reference]


@pytest.mark.parametrize("text", ["007", "true", "[urgent] help [now]", "{name}", "'tis", "[1, 2"])
def test_text_that_is_no_json_object_or_list_stays(text):
    assert parse_cell(text, strict=True) == text


TRICKY = st.text("'=+-@\t\r\n []{}\":,;1a\u2028é", min_size=1, max_size=8).filter(str.strip)


@given(st.lists(TRICKY | st.sampled_from(["[1]", "'[1]", '{"a":}', "'=1"]) | st.lists(TRICKY), min_size=1))
def test_written_cells_are_no_formulas_and_read_back(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "input"), *(("1", csv_cell(value)) for value in values)])
    assert not any(csv_cell(value).lstrip().startswith(tuple("=+-@")) for value in values)
    assert [parse_cell(row["input"], strict=True) for _, row in read_rows(path, ["id", "input"])] == values


def test_columns_reach_into_nested_json_and_build_nested_values():
    row = {"Request": '{"messages": [{"text": "hi"}]}', "Team": "ops", "n": None, "reply": "[1]"}
    columns = {"input.body": "request.messages.0.text", "input.n": "n", "expected.a.b": "team", "output": "reply"}
    assert ColumnMapper(columns | {"expected.n": "n", "tenant": "absent"}).read(row) == {
        "input": {"body": "hi", "n": None},
        "expected": {"a": {"b": "ops"}},
        "output": [1],
    }
    assert ColumnMapper(columns).read(row, parse=False)["output"] == "[1]"
    assert has_column(row, "n")
    assert not has_column(row, "request.mesages")
    assert "Did you mean 'Request.messages'" in missing_column("input", "request.mesages", [row])


def test_a_known_header_is_resolved_and_its_cells_are_selected_as_they_are():
    fields = RowFields(names=("case_id", "output", "error", "model"), nested=("output",))
    row = {"Case ID": "7", "output.team": "[1]", "output.note": None, "meta": {"why": " "}, "model": "ignored"}
    columns = fields.resolve({"error": "meta.why", "model": None}, list(row), "a.csv")
    assert ColumnMapper(columns).select(row) == {"case_id": "7", "output": {"team": "[1]"}, "error": " "}
    with pytest.raises(BadInput, match=r"a\.csv has no column 'eror', which columns\.error names"):
        fields.resolve({"error": "eror"}, list(row), "a.csv")
    with pytest.raises(ValueError, match="mapped whole and also in parts"):
        fields.check({"output": "a", "output.team": "b"})


def test_rows_that_two_stray_quotes_join_are_refused(tmp_path):
    text = 'id,expected,input\nq1,small,"Bo is 5\nq2,large,Max\nq3,large,Thor is 30"\n'
    with pytest.raises(BadInput, match="lines 2 to 4 look like separate rows"):
        read(tmp_path, "a.csv", text)
    for cell in ("Add up:\nx,y,z\n1,2,3", "Hello\nq2, q3, q4 are late", "Ends in a line break\n"):
        assert len(read(tmp_path, "b.csv", f'id,expected,input\nq1,6,"{cell}"\n')) == 1
