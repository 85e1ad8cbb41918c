import csv
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_assets.cases import append_cases, read_cases
from eval_assets.errors import BadInput
from eval_assets.model import Case, Turn

NEW = Case(id="m-1", input="=1+1", expected={"team": "hr"}, source="messages row 1", reason="complaint")


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.json", "a.jsonl", "a.csv.gz", "a.jsonl.gz"])
def test_a_new_file_holds_every_part_of_a_case(tmp_path, name):
    check = {"type": "includes", "value": "é"}
    full = replace(NEW, id="-2", input={"subject": "é", "body": "a\nb"}, tags=("x", "y,z"), tenant="acme")
    full = replace(
        full, source_id="007", must_pass=True, checks=(check,), turns=(Turn(user="Ask", expected="k", checks=(check,)),)
    )
    path = tmp_path / "new" / name
    assert [append_cases(path, cases) for cases in ([NEW, NEW], [full, NEW], [full])] == [1, 1, 0]
    cases = read_cases(path)
    assert [replace(case, source=case.source.partition(", from ")[2]) for case in cases] == [NEW, full]
    assert [each.name for each in path.parent.iterdir()] == [name]


def test_a_table_keeps_its_text_dialect_and_mapping(tmp_path):
    path = saved(tmp_path, "a.csv", '\ufeffCases\r\nText;Domain;notes\r\n"a";ops;"x\r\ny"\r\n\r\nb;ops;')
    path.chmod(0o640)
    columns = {"input": "text", "expected.team": "domain"}
    before = read_cases(path, columns)
    assert append_cases(path, [NEW], columns) == 1
    assert path.read_bytes().decode() == (
        '\ufeffCases\r\nText;Domain;notes;id;source;reason\r\n"a";ops;"x\r\ny";;;\r\n\r\nb;ops;;;;\r\n'
        "'=1+1;hr;;m-1;messages row 1;complaint\r\n"
    )
    assert read_cases(path, columns)[:2] == before
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "text",
    ["input\n", "input\nhi", "input, expected.Team\nhi, ops\n", "input,expected,,\nhi,ops,,\nho,ops\n", "sep=;\n", ""],
)
def test_any_table_takes_a_case(tmp_path, text):
    path = saved(tmp_path, "a.csv", text)
    append_cases(path, [NEW])
    assert read_cases(path, labels=["team"])[-1].content_digest() == NEW.content_digest()


def test_new_parts_leave_the_old_cases_as_they_were(tmp_path):
    path = saved(tmp_path, "a.csv", "input.subject,input.body,expected.team\nHi,,ops\n")
    before = read_cases(path)
    cases = [
        Case(id="1", input={"body": "b", "from": "c"}, expected={"team": "hr", "kind": "leave"}),
        Case(id="2", input={"subject": "s", "body": "b"}, expected={"team": "hr", "total": 2.5}),
    ]
    append_cases(path, cases)
    old, *new = read_cases(path)
    assert [old] == before
    assert [replace(case, source="") for case in new] == cases


@pytest.mark.parametrize(
    "text", ['[\n  {\n    "q": {"texts": ["a"]},\n    "n": 1.10\n  }\n]\n', '[{"q": {"texts": ["a"]}}]']
)
def test_a_json_list_keeps_its_text_and_its_nesting(tmp_path, text):
    path = saved(tmp_path, "a.json", text)
    append_cases(path, [NEW], {"input": "q.texts.0"})
    assert path.read_text().startswith(text.rstrip("]\n"))
    assert json.loads(path.read_text())[1]["q"] == {"texts": ["=1+1"]}


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_new_file_has_every_mapped_column(tmp_path, name):
    columns = {"input": "text", "expected.team": "domain", "expected.kind": "intent", "tenant": "client"}
    append_cases(tmp_path / name, [NEW], columns)
    assert read_cases(tmp_path / name, columns)[0].expected == {"team": "hr"}


def test_a_corrected_row_is_not_added_again_and_a_taken_id_is_not_reused(tmp_path):
    path = saved(tmp_path, "a.csv", "id,input,expected.team\nm-1,'=1+1,legal\n")
    assert append_cases(path, [NEW]) == 0
    assert append_cases(path, [replace(NEW, input="other"), replace(NEW, id="x~names", input="third")]) == 2
    assert len({case.id for case in read_cases(path)}) == 3


@pytest.mark.parametrize(("text", "message"), [("a\0b", r"\.jsonl"), ("\ud83d", "surrogate"), (" ", "no input")])
def test_a_case_that_cannot_be_kept_leaves_the_file_alone(tmp_path, text, message):
    path = saved(tmp_path, "a.csv", "input\nhi\n")
    with pytest.raises(BadInput, match=message):
        append_cases(path, [NEW, Case(id="2", input=text)])
    assert path.read_text() == "input\nhi\n"
    assert list(tmp_path.iterdir()) == [path]


def test_writers_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: append_cases(tmp_path / "a.csv", [Case(id=str(n), input=f"t{n}")]), range(12)))
    assert sorted(int(case.id) for case in read_cases(tmp_path / "a.csv")) == list(range(12))


TEXT = st.text("'=+-@\t\r\n []{}\":,;.1aAé\u2028", min_size=1, max_size=6).filter(str.strip) | st.just('{"a": 1}')
PART = TEXT | st.just("") | st.integers() | st.booleans() | st.lists(TEXT, min_size=1, max_size=2)
VALUE = TEXT | st.dictionaries(TEXT | st.sampled_from(["a", "A", "b"]), PART, min_size=1, max_size=3)


@pytest.mark.slow
@settings(max_examples=120)
@given(st.sampled_from(["a.csv", "a.tsv", "a.jsonl"]), st.lists(st.tuples(VALUE, VALUE), min_size=1, max_size=3))
def test_what_is_added_reads_back_and_is_no_formula(tmp_path_factory, name, pairs):
    path = tmp_path_factory.getbasetemp() / f"added-{name}"
    path.unlink(missing_ok=True)
    for number, (text, label) in enumerate(pairs):
        case = Case(id=str(number), input=text if isinstance(text, str) else text | {"n": "x"}, expected=label)
        if append_cases(path, [case]):
            found = read_cases(path)[-1]
            given = {k: v for k, v in found.input.items() if v is not None} if isinstance(text, dict) else found.input
            assert (given, found.expected) == (case.input, label)
    if name == "a.csv":
        with path.open(newline="", encoding="utf-8") as file:
            assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
