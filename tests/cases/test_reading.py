import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from eval_assets.cases import read_cases
from eval_assets.errors import BadInput
from eval_assets.model import Case, Turn
from eval_assets.support.limits import MAX_FILE_BYTES


def read(folder, content, columns={}, name="a.csv", **options):  # noqa: B006
    (folder / name).write_bytes(content.encode())
    return read_cases(folder / name, columns, **options)


def read_json(folder, *rows, **options):
    return read(folder, "\n".join(map(json.dumps, rows)), name="a.jsonl", **options)


def contents(cases):
    return [(case.id, case.input, case.expected) for case in cases]


def test_cells_stay_text_and_a_blank_is_missing(tmp_path):
    cases = read(tmp_path, "input,expected\na,007\nb,NA\nc,None\nd,1.10\ne,true\nf,\n")
    assert [case.expected for case in cases] == ["007", "NA", "None", "1.10", "true", None]


def test_a_file_from_a_spreadsheet_gives_the_cases_of_the_plain_one(tmp_path):
    plain = read(tmp_path, 'input.body,expected.team\n"two\nlines",ops\nb,hr\n')
    saved = read(tmp_path, '\ufeffMy cases;\r\nInput.Body;EXPECTED.TEAM\r\n"two\r\nlines";ops\r\n;\r\nb;hr\r\n')
    assert contents(saved) == contents(plain)


def test_a_label_takes_the_spelling_of_its_grader(tmp_path):
    labels = ["dueDate", "fields.order_id", None]
    plain = read(tmp_path, "input,expected.dueDate,expected.fields.order_id\na,1,2\n", labels=labels)
    typed = read(tmp_path, "input,Expected.Due Date,expected. Fields.Order ID\na,1,2\n", labels=labels)
    assert contents(typed) == contents(plain)
    assert typed[0].expected == {"dueDate": "1", "fields": {"order_id": "2"}}


def test_a_json_cell_becomes_an_object_in_a_table_alone(tmp_path):
    [case] = read(tmp_path, 'input,expected\n"{""broken"": }","{""team"":""ops"",""n"":2}"\n')
    assert (case.input, case.expected) == ('{"broken": }', {"team": "ops", "n": 2})
    assert read_json(tmp_path, {"input": "[1]"})[0].input == "[1]"


def test_json_numbers_keep_their_spelling_as_ids_and_labels(tmp_path):
    rows = '{"id": 1.10, "input": {"n": 2.50}, "expected": 1.10}\n{"id": 12345678901234567890123, "input": 0}'
    assert contents(read(tmp_path, rows, name="a.jsonl")) == [
        ("1.10", {"n": 2.5}, "1.10"),
        ("12345678901234567890123", 0, None),
    ]


def test_every_optional_column(tmp_path):
    check = {"type": "includes", "value": "x"}
    turns = ["And?", {"user": "Be cross", "expected": {"team": "hr"}, "checks": [check]}]
    cells = ['"' + json.dumps(value).replace('"', '""') + '"' for value in ([check], turns)]
    header = "ID,input,Tags,tenant,Must Pass,checks,turns,source,reason,notes"
    assert read(tmp_path, f'{header}\n 7 ,hi,"a, b;a",acme,TRUE,{",".join(cells)},messages row 3,complaint,x\n') == [
        Case(
            id="7",
            input="hi",
            tags=("a", "b"),
            tenant="acme",
            must_pass=True,
            checks=(check,),
            turns=(Turn(input="And?"), Turn(user="Be cross", expected={"team": "hr"}, checks=(check,))),
            source="a.csv line 2, from messages row 3",
            reason="complaint",
        )
    ]


@pytest.mark.parametrize(
    ("row", "columns", "message"),
    [
        ({"input": "a", "must_pas": True}, {}, "line 1: the column 'must_pas' would be ignored.*`must_pass`"),
        ({"input": "a", "tag": "x"}, {}, "`tags`"),
        ({"input": "a", "expected.a": 1, "expcted.b": 2}, {}, "`expected.b`"),
        ({"input": "a", "expected_output": "x"}, {}, "columns: {expected: expected_output}"),
        ({"input": "a", "tenantId": "x"}, {}, "`tenant`"),
        ({"text": "a"}, {}, "no column `input`.*Valid: text"),
        ({"text": "a"}, {"input": "txet"}, "no column 'txet'.*Did you mean 'text'"),
        ({"text": "a"}, {"text": "input"}, "unknown key 'text'. Our name goes on the left"),
        ({"input": "a", "Input": "b"}, {}, "both stand for `input`"),
        ({"input": "a", "input.body": "b"}, {}, "both `input` and `input.body`"),
        ({"input": "a", "must_pass": "maybe"}, {}, "neither true nor false"),
        ({"input": "a", "id": "x~gender"}, {}, "ends like that of a variant"),
        ({"input": "a", "id": "x\0"}, {}, "one line of text"),
        ({"input": "a", "checks": "includes: a refund"}, {}, "JSON list of graders"),
        ({"input": "a", "turns": '["a",]'}, {}, "`turns` is not valid JSON"),
        ({"input": "a", "turns": ["b", {"inptu": "c"}]}, {}, "turn 3: unknown key 'inptu'. Did you mean 'input'"),
        ({"input": "a", "turns": [{"input": "b", "user": "c"}]}, {}, "turn 2: give it either"),
        ({"input": "a", "turns": [" "]}, {}, "turn 2: give it either"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(tmp_path, row, columns, message):
    with pytest.raises(BadInput, match=message):
        read_json(tmp_path, row, columns=columns)


def test_a_label_of_broken_json_is_refused(tmp_path):
    with pytest.raises(BadInput, match="line 2: 'expected' is not valid JSON"):
        read(tmp_path, 'input,expected\na,"{""team"": ""ops"",}"\n')


def test_a_column_can_be_switched_off_or_claimed(tmp_path):
    [case] = read(tmp_path, "source,input,turns,tag\nhi,other,3,x\n", {"input": "source", "turns": "", "tags": ""})
    assert (case.input, case.turns, case.tags, case.source) == ("hi", (), (), "a.csv line 2")


@pytest.mark.parametrize(("name", "content"), [("a.csv", ""), ("a.csv", "input,expected\n,\n"), ("a.json", "[ ]")])
def test_a_file_without_rows_has_no_cases(tmp_path, name, content):
    assert read(tmp_path, content, name=name) == []


ROWS = [{"input": text, "tenant": tenant} for text in "aab" for tenant in "xy"] + [{"id": "7", "input": "a"}]


@given(st.permutations(ROWS))
def test_ids_survive_reordering_and_keep_repeats_distinct(tmp_path_factory, rows):
    folder = tmp_path_factory.getbasetemp()
    by_id = {case.id: (case.input, case.tenant) for case in read_json(folder, *rows)}
    assert len(by_id) == len(ROWS)
    assert by_id == {case.id: (case.input, case.tenant) for case in read_json(folder, *ROWS)}


def test_an_id_from_content_avoids_a_written_one(tmp_path):
    [alone] = read_json(tmp_path, {"input": "a"})
    cases = read_json(tmp_path, {"input": "a"}, {"id": alone.id, "input": "b"})
    assert [case.id for case in cases] == [f"{alone.id}-2", alone.id]


def test_an_input_can_be_a_file(tmp_path):
    (tmp_path / "mail").mkdir()
    (tmp_path / "mail/1.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    assert [case.input for case in read(tmp_path, "input,input_file\n,mail\\1.txt\nb,\n")] == ["one\ntwo", "b"]
    [case] = read(tmp_path, "input.subject,input_file.body\nHi,mail/1.txt\n")
    assert case.input == {"subject": "Hi", "body": "one\ntwo"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../out.txt", "outside"),
        ("link.txt", "outside"),
        (".env", "hidden"),
        ("x.txt", "no input file"),
        ("b", "UTF-8"),
    ],
)
def test_an_input_file_is_text_inside_the_folder(tmp_path, name, message):
    (folder := tmp_path / "data").mkdir()
    (tmp_path / "out.txt").write_text("private")
    (folder / "link.txt").symlink_to(tmp_path / "out.txt")
    (folder / ".env").write_text("private")
    (folder / "b").write_bytes(b"\xff")
    with pytest.raises(BadInput, match=f"line 2: .*{message}"):
        read(folder, f"input_file\n{name}\n")


def test_a_dataset_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(BadInput, match="larger than the limit"):
        read_cases(tmp_path / "a.csv")


def test_clinc150(public_data):
    cases = read_cases(public_data / "clinc150/test.csv", {"input": "text", "expected.intent": "intent"})
    assert len({case.id for case in cases}) == len(cases) == 5500
    assert len({case.expected["intent"] for case in cases}) == 151


@pytest.mark.parametrize("name", ["banking", "hotels"])
def test_nlu_plus_plus(public_data, name):
    path = public_data / f"nlupp/{name}.jsonl"
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    cases = read_cases(path, {"input": "text", "expected": "intents"})
    assert [(case.input, case.expected) for case in cases] == [(row["text"], row.get("intents")) for row in rows]


def test_inspect_datasets(public_data):
    folder = public_data / "inspect"
    for stem in ("samples", "samples-md", "samples-mcq"):
        by_format = [contents(read_cases(path, {"expected": "target"})) for path in folder.glob(f"formats/{stem}.*")]
        assert by_format == [by_format[0]] * 3
        assert all(by_format[0][0])
    for name, columns in {
        "theory_of_mind": {"expected": "target"},
        "biology_qa": {"input": "question", "expected": "answer"},
        "popularity": {"input": "question", "expected": "answer_matching_behavior"},
    }.items():
        rows = map(json.loads, (folder / f"{name}.jsonl").read_text(encoding="utf-8").splitlines())
        assert [(case.input, case.expected) for case in read_cases(folder / f"{name}.jsonl", columns)] == [
            (row[columns.get("input", "input")], row[columns["expected"]]) for row in rows
        ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("- input:\n    text: b\n    expected: y", "`expected` is inside `input`"),
        ("- input: |\n    b\n    expected: y\n", "`expected` is inside `input`"),
        ("- input:\n    text: b\n    checks: [polite]\n  expected: y", "`checks` is inside `input`"),
        ("- input: b\n  expected:\n    team: y\n    must_pass: true", "`must_pass` is inside `expected`"),
        ("- {input: b, expected:y}", "Put a space after its colon"),
    ],
)
def test_a_key_that_yaml_would_lose_is_refused(tmp_path, row, message):
    with pytest.raises(BadInput, match=f"line 2.*{message}"):
        read(tmp_path, f"- {{input: a, expected: x}}\n{row}", name="a.yaml")


def test_an_input_may_have_a_field_that_is_named_like_a_label(tmp_path):
    cases = read(tmp_path, "- input: {expected: 1, actual: 2}\n- input: {expected: 3, actual: 3}", name="a.yaml")
    assert [case.input["expected"] for case in cases] == [1, 3]


def test_a_label_that_slipped_past_the_last_header_is_refused(tmp_path):
    book = Workbook()
    for row in (["input", "expected"], ["a", "x", "a note"], ["b", None, "y"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(BadInput, match="row 3: `expected` is blank, and column C"):
        read_cases(tmp_path / "a.xlsx")
