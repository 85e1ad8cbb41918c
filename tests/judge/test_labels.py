"""Labels through files, between labellers, and into the nightly dataset."""

import io
import json
import re

import pytest
from helpers.production import COLUMNS, add_rows, use_production
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.judge import consensus, label_store

OWN = "input,answer,verdict\nq1,please wait,yes\nq2,go away,no\n"


def gold(judging):
    return {item.answer: value for item, value in consensus.undisputed(label_store.load(judging.store, "verdict"))}


def imported(judging, text, *options):
    (judging.project.root / "own.csv").write_bytes(text.encode())
    return judging.cli("labels", "import", "own.csv", "--as", "ana", *options)


@pytest.mark.slow
def test_a_spreadsheets_round_trip_is_blind_and_survives_its_rewriting(judging, monkeypatch, tmp_path):
    answers = ["007", "=1+1", "two\r\nlines; é", "", '{"a": 1}', {"b": [1, "x"]}, 5, " padded "]
    cases = [{"input": {"n": n, "say": answer}} for n, answer in enumerate(answers)]
    judging.project.write("cases.json", json.dumps(cases))
    judging.project.write("agent.py", "def handle(input): return {'reply': input['say']}")
    judging.configure(grader={"output": "reply"}, tiers={"prime": {"dataset": "cases.json"}})
    judging.cli("run")
    rows = judging.export("--as", "ana")
    assert len(rows) == 8 and "REASONED" not in str(rows) and "'=1+1" in [row["answer"] for row in rows]
    filled = [row | {"answer": "7", "label": " Yes" if n else ""} for n, row in enumerate(rows)]
    assert "7 labels by ana: 7 new, 0 changed. Rows left blank: 1" in judging.bring_back(filled, "--as", "Ana").out
    assert judging.export("--as", "ana") == judging.export("--as", "bo", "--new") == rows[:1]
    assert [row["label"] for row in judging.export("--as", "bo")] == [""] * 8
    judging.bring_back([rows[0] | {"label": "no"}], "--as", "ana", separator=";")
    here = consensus.undisputed(label_store.load(judging.store))
    assert sorted((item.input["n"], item.answer) for item, _ in here) == list(enumerate(answers))

    everything = judging.export("--given")
    monkeypatch.setenv("EVALS_HOME", str(tmp_path / "elsewhere"))
    altered = judging.bring_back([row | {"answer": "7"} for row in everything])
    assert altered.code == 2 and "clear its `item`" in altered.err
    assert "8 labels by ana: 8 new" in judging.bring_back(everything).out
    assert sorted(row["item"] for row in judging.export("--given")) == [item.id for item, _ in here]


@pytest.mark.parametrize(
    "text",
    [
        OWN,
        "\ufeffOur labels\r\n\r\nInput;Output;Label\r\nq1;please wait;TRUE\r\n;;\r\nq2;go away;FALSE\r\nq3;hm;\r\n",
        "notes\tverdict\tanswer\tinput\nx\t1.0\tplease wait\tq1\n\tIncorrect.\tgo away\tq2\n\tfail\tgo away\tq2\n",
    ],
)
def test_own_rows_need_no_run_however_they_were_saved(judging, text):
    assert imported(judging, text).code == 0
    assert gold(judging) == {"please wait": True, "go away": False}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (OWN + "q3,hm,maybe\nq4,hm,2\n", r"line 4: the label 'maybe'.*\n.*line 5"),
        (OWN + "q1,please wait,no\n", "line 4: own.csv line 2 gives this item another label"),
        (OWN + ",hm,no\n", "line 4: .*`input`"),
        (OWN + 'q3,"hm,no\n', "line 4"),
        (OWN.replace("verdict", "verdit"), "no column `label` or `verdict`"),
        (OWN.replace("answer", "reply"), "`answer`"),
        ("input,answer,verdict\n", "no rows"),
        ("grader,input,answer,label\ntone,q,a,no\ntoon/judge,q,b,no\n", "line 3: .*Did you mean 'tone/judge'"),
        ("input,answer,label,made_by\nq,a,no,robot\n", "`person` or `model`"),
    ],
)
def test_a_bad_row_is_named_and_changes_nothing(judging, text, words):
    imported(judging, "input,answer,verdict\nq1,please wait,no\n")
    done = imported(judging, text)
    assert done.code == 2 and re.search(words, done.err), done.err
    assert gold(judging) == {"please wait": False}


def test_one_labeller_and_one_text_stay_one_however_they_are_spelt(judging):
    rows = ["q,José,yes,Zoé", "q,Jose\u0301 ,yes,zoe\u0301", "q,José,yes,Ｚoé."]
    assert "1 label by zoé:" in imported(judging, "\n".join(["input,answer,label,labeller", *rows])).out


def test_a_row_must_hold_what_the_judge_sees_and_say_yes_or_no_under_negation(judging):
    judging.configure(grader={"kind": "factuality"})
    assert "Fill in `reference`" in imported(judging, OWN).err
    judging.configure(grader={"negate": True})
    assert "negated" in imported(judging, OWN.replace("yes", "pass")).err


def test_an_export_never_overwrites_and_holds_no_secret(judging, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-0123456789abcdef")
    imported(judging, OWN.replace("go away", "use sk-0123456789abcdef"))
    assert "sk-0123" not in str(judging.export("--given"))
    assert judging.cli("labels", "export", "own.csv", "--given").code == 2
    assert (judging.project.root / "own.csv").read_text().startswith("input,")


def test_two_labellers_are_compared_and_their_dispute_stays_out_until_it_is_settled(judging):
    judging.label(count=10)
    rows = [row | {"label": "yes" if "please" in row["answer"] else "no"} for row in judging.export("--as", "bo")]
    judging.bring_back([row | {"label": "yes"} if row["answer"] == "go away 3" else row for row in rows], "--as", "bo")
    status = judging.cli("labels", "status").out
    assert re.search(r"tone/judge +5 +4 +1 +not validated", status)
    assert re.search(r"ana, bo +0\.900 .* n=10 +0\.800 .* n=10", status)
    assert re.search(r"ana: no, bo: yes +go away 3", status)
    assert len(gold(judging)) == 9 and "go away 3" not in gold(judging)
    assert "0 new, 1 changed" in judging.bring_back(rows, "--as", "bo").out
    assert len(gold(judging)) == 10


@pytest.mark.parametrize(("reply", "left"), [("y\n", 0), ("n\n", 2)])
def test_removing_a_labeller_asks_first(judging, monkeypatch, reply, left):
    imported(judging, OWN)
    monkeypatch.setattr("sys.stdin", io.StringIO(reply))
    assert "Delete 2 labels by ana?" in judging.cli("labels", "remove", "Ana").out
    assert len(gold(judging)) == left


@pytest.mark.parametrize(
    ("values", "together"),
    [
        (["Billing", "billing "], "Billing"),
        (["007", "7"], None),
        ([["a", "b"], ["b", "a"]], ["a", "b"]),
        ([{"total": "1.50"}, {"city": "Leeds", "total": 1.5}], {"total": "1.50", "city": "Leeds"}),
        ([{"total": 1, "city": "Leeds"}, {"total": 2}], None),
        ([{}, {"total": 1}], None),
        ([False, False], False),
    ],
)
def test_what_is_a_dispute(values, together):
    assert consensus.agreed(values) == together


VALUES = st.recursive(st.sampled_from(["a", "b", 1]), lambda inner: st.dictionaries(st.sampled_from("xy"), inner))


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_a_dispute_does_not_depend_on_order_or_repetition(values):
    assert consensus.agreed(values) == consensus.agreed([*reversed(values), values[0]])
    assert consensus.agreed(values[:1]) == values[0]


EXTRACTOR = """
def handle(input):
    team, email, phone, card, iban = input.split(" | ")
    return {"team": team, "fields": {"email": email, "phone": phone, "card": card, "iban": iban}}
"""


@pytest.mark.slow
def test_expected_answers_typed_against_stand_ins_grade_the_next_night(judging):
    project = judging.project
    project.write("agent.py", EXTRACTOR)
    fields = {"type": "fields", "output": "fields", "expected": "fields", "missing": "empty"}
    use_production(
        project,
        production={
            "url": "sqlite:///prod.db",
            "table": "messages",
            "columns": {k: COLUMNS[k] for k in ("id", "time", "input")},
        },
        tiers={"nightly": {"from_production": {"size": 20}, "label_queue": True}},
        skills={
            "routing": {"graders": [{"type": "match", "output": "team", "expected": "team"}], "gate": {"min": 1}},
            "extraction": {"graders": [fields], "gate": {"min": 1}},
        },
    )
    body = "ops | ada{n}@realmail.test | +44 20 7183 875{n} | 4111 1111 1111 1111 | DE89 3704 0044 0532 0130 00"
    add_rows(project, ["2026-03-01 12:00:00"] * 4, body=body)
    assert judging.cli("--tier", "nightly", "--date", "2026-03-01").code == 3
    rows = judging.export("--as", "ana")
    assert len(rows) == 8 and not re.search("realmail|7183|4111 1111|0532", str(rows))

    teams = [row | {"label": "ops"} for row in rows if row["grader"] == "expected.team"]
    judging.bring_back(teams, "--as", "ana")
    # With only a team, `missing: empty` would take each row to have no fields, and fail a right answer.
    assert label_store.expected_by_source(judging.store) == {}
    assert "Not used yet: 4 rows" in judging.cli("labels", "status").out
    asked = [row for row in rows if row["grader"] == "expected.fields"]
    assert "no named fields" in judging.bring_back([asked[0] | {"label": "none"}]).err
    for who, form in (("ana", "email={1}; phone={2}"), ("bo", '{{"card": "{3}", "iban": "{4}"}}')):
        done = judging.bring_back(
            [row | {"label": form.format(*row["input"].split(" | "))} for row in asked], "--as", who
        )
        assert done.code == 0, done.err
    judging.bring_back([teams[0] | {"label": "it"}], "--as", "bo")

    assert judging.cli("--tier", "nightly", "--date", "2026-03-02").code == 0
    skills = project.card()["skills"]
    assert [(skills[name]["passed"], skills[name]["failed"]) for name in ("routing", "extraction")] == [(3, 0), (4, 0)]
    assert (len(judging.export("--as", "ana")), len(judging.export("--as", "cy"))) == (0, 8)
