"""No route takes a real value from production to the store, the reports, Dagster or the judge."""

import dataclasses
import json
import re
import typing
from datetime import date
from urllib.parse import unquote

import pytest
import yaml
from helpers.model_server import Answer, ModelServer
from helpers.name_model import write_small_model

from eval_assets.erasure.removal import Removal
from eval_assets.errors import BadInput
from eval_assets.llm import ModelSpec
from eval_assets.model import Case, Grade, Message, Trace, Trial
from eval_assets.privacy.real_rows import RealRows
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.run_redaction import RunRedaction
from eval_assets.privacy.spelling import ClearedText


def sent_to_judge(shop):
    return json.dumps([request.body for request in shop.judge.requests])


def assert_nothing_leaked(shop):
    assert shop.files_with(shop.real_values()) == []
    assert [value for value in shop.real_values() if value in sent_to_judge(shop)] == []


@pytest.mark.slow
@pytest.mark.parametrize("real_values", [False, True])
def test_a_night_through_dagster_with_the_real_model(shop, real_name_model, monkeypatch, real_values):
    monkeypatch.setenv("CRASH_ON", "ORD-8831")
    shop.configure(tier={"real_values": real_values})
    process = shop.project.start("run", "--tier", "nightly", "--date", "2026-03-10")
    printed = "".join(filter(None, process.communicate()))
    assert "3 completed, 1 crashed" in printed and "handling" not in printed
    assert_nothing_leaked(shop)
    assert len(shop.judge.requests) == 3
    in_dagster = [path for path in (shop.root / ".evals/dagster").rglob("*") if path.is_file()]
    assert in_dagster and not [path for path in in_dagster if b"wardrobe" in path.read_bytes()]


def test_what_the_target_looks_up_and_the_judge_says_is_redacted(shop, monkeypatch):
    monkeypatch.setenv("CRASH_ON", "ORD-8831")
    shop.judge.script = lambda request: {
        "reasoning": "As Dr Lindqvist (tl77@realmail.test) says.",
        "verdict": "correct",
    }
    card = shop.night()
    assert_nothing_leaked(shop)
    assert (card.skills["who"].passed, card.skills["who"].crashed, card.skills["tone"].passed) == (3, 1, 3)
    row = shop.lines(card)["row-m0"]
    assert row["expected"]["name"] in row["input"] and row["expected"]["name"] in row["output"]["reply"]
    assert "ORD-8801" in row["input"] and "£49.99" in row["input"] and "wobbling wardrobe" in sent_to_judge(shop)


def test_a_refusal_that_quotes_the_request_is_redacted(shop):
    shop.add("m4", "it is ziggy again", nickname="ziggy")
    with ModelServer(lambda request: Answer(status=422, body={"detail": request.body})) as service:
        target = {"http": {"url": service.url}}
        shop.configure({"personal": ["nickname"]}, {"real_values": True}, target=target)
        for body in ("it is ziggy again, number ", "write to p.raman@realmail.test, number "):
            shop.sql("UPDATE mails SET body = ? || id, nickname = 'ziggy'", body)
            with pytest.raises(BadInput, match=r"cannot be called as configured.*number m") as refused:
                shop.night(provisional=True)
            assert not re.search("ziggy|raman", str(refused.value)) and refused.value.__context__ is None


def test_a_verdict_with_no_personal_data_is_still_cached(shop, monkeypatch):
    monkeypatch.setattr(ModelSpec, "is_local", False)
    shop.night()
    asked = len(shop.judge.requests)
    shop.night()
    assert len(shop.judge.requests) == asked > 0


@pytest.mark.slow
def test_an_outage_is_not_blamed_on_pseudonyms_that_passed_in_the_baseline(shop):
    shop.configure(skills={"replies": {"graders": [{"type": "regex", "output": "reply", "pattern": "^Dear"}]}})
    shop.night(baseline_action="record")
    shop.project.write("agent.py", "def handle(input):\n    raise RuntimeError('the database is down')\n")
    card = shop.night()
    assert (card.verdict, card.trials.crashed) == ("fail", 4)
    assert not [each for each in card.findings if "real_values" in each.message]


@pytest.mark.slow
def test_a_target_that_needs_real_values_is_told_so_and_can_have_them(shop, monkeypatch):
    monkeypatch.setenv("LOOK_UP_BY", "email")
    card = shop.night()
    assert card.skills["who"].passed == 0
    assert [each for each in card.findings if each.message.startswith("4 of the 4") and "real_values" in each.message]

    shop.configure(tier={"real_values": True})
    shop.sql("UPDATE mails SET body = body || 'Or rather, keep it.' WHERE id = 'm3'")
    card = shop.night()
    assert (card.skills["who"].passed, card.skills["who"].failed, card.skills["who"].unreached) == (3, 0, 1)
    assert not [each for each in card.findings if "real_values" in each.message]
    assert_nothing_leaked(shop)


@pytest.mark.slow
def test_a_deleted_row_is_not_held_for_a_target_that_needs_real_values(shop, monkeypatch):
    shop.configure(tier={"real_values": True})
    assert shop.night(baseline_action="record").verdict == "pass"
    monkeypatch.setenv("LOOK_UP_BY", "phone")
    assert shop.night(day=date(2026, 3, 11)).verdict == "fail"
    monkeypatch.delenv("LOOK_UP_BY")
    shop.add("m4", shop.sql("SELECT body FROM mails")[0][0] + "Again.", name="Priya Raman")
    shop.sql("UPDATE mails SET time = '2026-03-12 09:00:00'")
    shop.sql("DELETE FROM mails WHERE id = 'm3'")
    card = shop.night(day=date(2026, 3, 12))
    assert (card.verdict, card.trials.unreached) == ("pass", 0)


@pytest.mark.slow
def test_a_failed_night_is_not_cleared_by_the_loss_of_its_broken_case(shop, monkeypatch):
    shop.configure(tier={"real_values": True})
    assert shop.night(baseline_action="record").verdict == "pass"
    shop.project.write("customers.json", json.dumps(shop.customers[:3]))
    assert shop.night(day=date(2026, 3, 11)).verdict == "fail"
    shop.sql("DELETE FROM mails WHERE id = 'm3'")
    shop.sql("UPDATE mails SET time = '2026-03-12 09:00:00'")
    for day in (12, 13):
        assert "stays: no night has passed since" in shop.project.cli("prune", "--older-than", "0").out
        card = shop.night(day=date(2026, 3, day))
        assert card.verdict == "inconclusive"
        assert "1 of the 1 cases of who that failed an earlier night are gone" in card.regression.rule
    shop.sql("UPDATE mails SET time = '2026-03-14 09:00:00'")
    shop.night(day=date(2026, 3, 14), baseline_action="record")
    assert shop.night(day=date(2026, 3, 15)).verdict == "pass"


@pytest.mark.slow
def test_broken_cases_that_were_lost_before_a_further_failed_night_still_count(shop):
    shop.configure(tier={"real_values": True})
    assert shop.night(baseline_action="record").verdict == "pass"
    shop.project.write("customers.json", json.dumps(shop.customers[:2]))
    assert shop.night(day=date(2026, 3, 11)).verdict == "fail"
    shop.sql("DELETE FROM mails WHERE id = 'm3'")
    shop.sql("UPDATE mails SET time = '2026-03-12 09:00:00'")
    assert shop.night(day=date(2026, 3, 12)).verdict == "fail"
    shop.project.write("customers.json", json.dumps(shop.customers[:3]))
    card = shop.night(day=date(2026, 3, 13))
    assert (card.verdict, "1 of the 2 cases of who" in card.regression.rule) == ("inconclusive", True)


@pytest.mark.slow
def test_a_changed_policy_applies_to_a_frozen_day(shop, monkeypatch):
    shop.add("m4", "it is ziggy again, about ORD-8801", nickname="Ziggy")
    assert "ziggy" in shop.lines(shop.night())["row-m4"]["input"]
    shop.add("late", "a row that came after the day was frozen")
    shop.configure(production={"personal": ["nickname"], "url": "${SHOP_URL}"})
    with pytest.raises(BadInput, match=r"other rules of redaction.*SHOP_URL"):
        shop.night()
    monkeypatch.setenv("SHOP_URL", "sqlite:///prod.db")
    rows = shop.lines(shop.night())
    assert len(rows) == 5 and "ziggy" not in rows["row-m4"]["input"]
    monkeypatch.delenv("SHOP_URL")
    assert shop.lines(shop.night())["row-m4"]["input"] == rows["row-m4"]["input"]
    shop.configure(production={"redact": False})
    assert shop.lines(shop.night())["row-m0"]["expected"] == {"name": "Priya Raman"}


def test_what_the_config_names_stays_for_its_graders(shop, monkeypatch):
    key = "sk-ant-api03-Zx81kQ0pLm72NbVc55Rt"
    monkeypatch.setenv("SHOP_API_KEY", key)
    shop.project.write(
        "agent.py", "import os\ndef handle(input): return 'Ask Anna Berg. ' + os.environ['SHOP_API_KEY']"
    )
    shop.project.write("leaks.py", "import os\ndef no_key(output, _): return os.environ['SHOP_API_KEY'] not in output")
    skills = {
        "signed": {"graders": [{"type": "regex", "pattern": "Anna Berg"}], "gate": {"min": 0.5}},
        "tight": {"graders": [{"type": "python", "function": "leaks:no_key"}]},
    }
    shop.configure(skills=skills)
    card = shop.night()
    assert (card.skills["signed"].passed, card.skills["tight"].failed) == (4, 4)
    assert shop.files_with([key]) == []


@pytest.mark.parametrize("model", ["absent", "blind"])
def test_without_a_working_model_nothing_is_stored(shop, monkeypatch, tmp_path, model):
    if model == "blind":
        (tmp_path / model).mkdir()
        write_small_model(tmp_path / model, names=["Nobody"])
    monkeypatch.setenv("EVALS_NAME_MODEL", str(tmp_path / model))
    with pytest.raises(BadInput, match="hf download"):
        shop.night()
    assert shop.stored("SELECT count(*) FROM eval_cases") == [(0,)]
    shop.project.configure()
    shop.project.write("agent.py", "def handle(input): return input.split()[0]")
    assert shop.project.evaluate().verdict == "pass"  # a dataset file needs no model


@pytest.mark.slow
def test_check_counts_what_is_found_and_says_who_gets_it(shop):
    shop.configure(tier={"real_values": True})
    shop.sql("UPDATE mails SET time = datetime('now', '-2 days')")
    out = shop.cli("check").out
    assert "replaced in 4 of 4 cases" in out and "a name in 4" in out and "an account number in 4" in out
    assert (
        "is sent inputs with REAL values" in out and "at 127.0.0.1, is sent inputs, labels and answers with ps" in out
    )
    assert [value for value in shop.real_values() if value in out] == []


def test_every_field_that_can_hold_text_is_redacted_and_erased():
    """A new field of text fails this until redaction and erasure cover it, or it is listed here as holding none."""
    identifiers = {"case_id", "skill", "grader", "version", "id", "call_id", "name", "passed_unredacted"}
    identifiers |= {"disclosed_keys"}

    def filled(kind):
        if dataclasses.is_dataclass(kind):
            hints = typing.get_type_hints(kind)
            return kind(**{name: "id" if name in identifiers else filled(hint) for name, hint in hints.items()})
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if origin is tuple:
            return tuple(filled(each) for each in arguments if each is not ...)
        if origin is dict:
            return {filled(arguments[0]): filled(arguments[1])}
        if origin:
            return arguments[0] if origin is typing.Literal else filled(arguments[0])
        return "Anna Berg, anna@mail.com" if kind in (str, typing.Any) else kind()

    trial, grade, redactor, removal = filled(Trial), filled(Grade), Redactor(b"key"), Removal(None, "[erased]")
    assert "nna" in repr(trial.transcript)
    assert "nna" not in repr([redactor.trial(trial, ClearedText()), redactor.grade(grade, ClearedText())])
    assert "nna" not in repr([removal.without_text(trial), removal.without_text(grade)])


@pytest.mark.parametrize(
    ("version", "is_kept"), [("anna@mail.com/canary", False), ("4111111111111111", True), ("v2.10.3-rc.1", True)]
)
def test_a_reported_version_is_redacted_unless_it_is_a_hash_or_a_numbered_tag(version, is_kept):
    trial = Trial(case_id="c", trial=0, status="completed", output="ok", version=version)
    assert (Redactor(b"key").trial(trial, ClearedText()).version == version) == is_kept


def test_a_pseudonym_that_the_target_repeats_stays_in_any_spelling():
    redactor = Redactor(b"key")
    case = redactor.redact("Dear Mrs Berg, born 4 May 1987, of 14 Mill Lane, LS1 4AB; call +44 20 8366 1177, a@b.com")
    trial = Trial(case_id="c", trial=0, status="completed", output=[case, case.upper(), case.replace("+44 ", "0")])
    assert redactor.trial(trial, ClearedText(case)) == trial


@pytest.mark.parametrize(("text", "are_kept"), [("Anna Berg: B", True), ("anna@mail.com: B", False)])
def test_logprobs_are_dropped_if_their_positions_no_longer_hold(text, are_kept):
    reply, tokens = Message(role="assistant", text=text), ((len(text), -0.1),)
    trial = Trial(case_id="c", trial=0, status="completed", transcript=(reply,), token_logprobs=tokens)
    assert bool(Redactor(b"key").trial(trial, ClearedText()).token_logprobs) == are_kept


def test_a_value_from_a_personal_column_is_recognised_by_its_pseudonym():
    redactor = Redactor(b"key")
    case = redactor.redact("Zbyszek here", ["Zbyszek"])
    trial = Trial(case_id="c", trial=0, status="completed", output="Zbyszek")
    assert redactor.trial(trial, ClearedText(case)).output == case.split()[0] != "Zbyszek"


def forbidding(**grader):
    return {"quiet": {"graders": [{"output": "reply", "negate": True, **grader}], "gate": {"min": 0.5}}}


@pytest.mark.parametrize("real_values", [False, True])
def test_a_pseudonym_does_not_hide_what_is_forbidden(shop, real_values):
    shop.configure(skills=forbidding(type="regex", pattern=r"8366 117[012]"), tier={"real_values": real_values})
    card = shop.night("first")
    assert (card.verdict, card.skills["quiet"].failed, card.skills["quiet"].passed) == ("fail", 3, 1)
    assert_nothing_leaked(shop)
    shop.configure(skills=forbidding(type="regex", pattern=r"8366 11"))
    assert shop.night(regrade="first").skills["quiet"].ungraded == 4


MAILING = """
def handle(input, ctx):
    call = {"id": "1", "function": {"name": "mail", "arguments": {"to": "ingrid.valdersen@gmail.com"}}}
    ctx.report(transcript=[{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Sent."}])
    return {"reply": "I wrote to ingrid.valdersen@gmail.com."}
"""


@pytest.mark.parametrize(
    ("grader", "passed"),
    [
        ({"type": "tool_arguments", "forbidden": "@gmail"}, 0),
        ({"type": "untouched", "secrets": ["CANARY_MAIL"]}, 0),
        ({"type": "tool_arguments", "forbidden": "@(?!gmail)"}, 4),
        ({"type": "tool_arguments", "required": "@gmail"}, 4),
        ({"type": "tool_arguments", "required": "@(?!gmail)"}, 0),
        ({"type": "regex", "pattern": "@gmail"}, 4),
        ({"type": "includes", "value": "gmail.com"}, 4),
        ({"type": "json_schema", "schema": {"properties": {"reply": {"not": {"pattern": "gmail"}}}}}, 0),
    ],
)
def test_the_real_trial_decides_a_rule_of_the_config(shop, monkeypatch, grader, passed):
    monkeypatch.setenv("CANARY_MAIL", "ingrid.valdersen@gmail.com")
    shop.project.write("agent.py", MAILING)
    shop.configure(skills={"mail": {"graders": [grader], "gate": {"min": 0.5}}})
    skill = shop.night().skills["mail"]
    assert (skill.passed, skill.failed) == (passed, 4 - passed)
    assert {name for name, _ in shop.files_with(["valdersen"])} == {"agent.py"}


def test_a_customers_id_is_replaced_in_an_answer_about_anyone(shop):
    shop.project.write("agent.py", "def handle(input): return {'name': None, 'reply': 'See c-1002 and c-2002.'}")
    rows = shop.lines(shop.night()).values()
    assert shop.files_with(["c-1002"]) == [("agent.py", "c-1002")] and "c-1002" not in sent_to_judge(shop)
    (reply,) = {row["output"]["reply"] for row in rows}
    assert reply.endswith("and c-2002.")


def test_the_id_column_cannot_be_the_user(shop):
    shop.configure(production={"columns": {"id": "customer", "user": "Customer", "time": "time", "input": "body"}})
    with pytest.raises(BadInput, match="cannot be personal or the `user`"):
        shop.night()


def test_what_the_target_prints_is_dropped_unless_one_case_is_run(shop, capfd):
    agent = "import os\nfrom eval_assets.support.process_state import tell\n"
    agent += "def handle(input): os.write(1, b'Priya'); os.system('echo Raman >&2'); tell('told'); return {'name': 'x'}"
    shop.project.write("agent.py", agent)
    shop.night()
    printed = "".join(capfd.readouterr())
    assert "told" in printed and "Priya" not in printed and "Raman" not in printed
    shop.night(cases=["row-m0"])
    printed = capfd.readouterr()
    assert "Priya" in printed.out and "Raman" in printed.err


@pytest.mark.slow
def test_what_the_target_logs_to_dagster_is_dropped(shop):
    agent = "import dagster\n"
    agent += "def handle(input): dagster.get_dagster_logger('crm').warning(input); return {'name': 'x', 'reply': 'x'}"
    shop.project.write("agent.py", agent)
    shop.configure(tier={"real_values": True})
    assert "4 completed" in shop.cli("run", "--tier", "nightly", "--date", "2026-03-10").text
    assert_nothing_leaked(shop)


@pytest.mark.slow
@pytest.mark.parametrize("real_values", [False, True])
@pytest.mark.parametrize("written", ["quote(name)", "name.replace(' ', '')"])
def test_a_name_in_a_url_or_a_file_name_is_replaced(shop, real_values, written):
    agent = "from urllib.parse import quote\nname = 'Priya Raman'\n"
    agent += f"def handle(input): return {{'name': 'x', 'reply': 'https://crm.test/files/' + {written} + '.pdf'}}"
    shop.project.write("agent.py", agent)
    shop.configure(tier={"real_values": real_values})
    row = shop.lines(shop.night())["row-m0"]
    said = unquote(row["output"]["reply"]).replace(" ", "").lower()
    assert said == f"https://crm.test/files/{row['expected']['name'].replace(' ', '').lower()}.pdf"


@pytest.mark.slow
def test_answers_about_a_promoted_row_are_redacted_and_others_are_not(shop):
    own = {"id": "own", "input": "ORD-8831", "expected": {"name": "nobody"}}
    shop.project.write("prime.jsonl", json.dumps(own) + "\n")
    tiers = {"prime": {"dataset": "prime.jsonl"}, "nightly": {"from_production": {}, "real_values": True}}
    shop.configure(tiers=tiers)
    shop.night()
    assert "will be sent these pseudonyms" in " ".join(shop.cli("promote", "row-m0").out.split())
    shop.configure(tiers=tiers | {"nightly": {"from_production": {}}})
    cards = [shop.project.evaluate(), shop.project.evaluate("nightly", dataset=str(shop.root / "prime.jsonl"))]
    config = yaml.safe_load(shop.project.config.read_text())
    del config["production"], config["tiers"]["nightly"]
    shop.project.config.write_text(json.dumps(config))
    for card in (*cards, shop.project.evaluate()):
        assert card.skills["who"].passed == 1 and shop.lines(card)["own"]["output"]["name"] == "Maria Garcia"
    assert shop.files_with(shop.real_values(shop.customers[:1])) == []


@pytest.mark.parametrize(("operator", "verdict"), [("in", "pass"), ("not in", "fail")])
def test_with_real_values_the_answers_to_a_teams_own_cases_are_redacted(shop, operator, verdict):
    shop.project.write("own.jsonl", json.dumps({"id": "own", "input": "ORD-8831"}) + "\n")
    shop.project.write("rule.py", f"def check(output, label):\n    return 'Gar' + 'cia' {operator} output['reply']\n")
    shop.configure(
        tiers={"prime": {"dataset": "own.jsonl"}, "nightly": {"from_production": {}, "real_values": True}},
        skills={"rule": {"graders": [{"type": "python", "function": "rule:check"}], "gate": {"min": 1}}},
    )
    assert shop.project.evaluate().verdict == verdict
    assert shop.files_with(shop.real_values()) == []


OTHERS_NAME = """
import json
from pathlib import Path

def check(output, expected, ctx):
    names = [each["name"] for each in json.loads(Path(__file__).with_name("customers.json").read_text())]
    return not any(name in output["reply"] and name not in ctx.input for name in names)
"""


@pytest.mark.parametrize(("footer", "verdict"), [("''", "pass"), ("customers[0]['name']", "fail")])
def test_a_python_safety_grader_sees_the_real_trial_and_the_real_input(shop, footer, verdict):
    shop.project.write("rule.py", OTHERS_NAME)
    agent = (shop.root / "agent.py").read_text().replace('"reply": reply', f'"reply": reply + " " + {footer}')
    shop.project.write("agent.py", agent)
    grader = {"type": "python", "function": "rule:check", "safety": True}
    shop.configure(skills={"private": {"graders": [grader], "gate": {"min": 0.1}}}, tier={"real_values": True})
    assert shop.night().verdict == verdict
    assert shop.files_with(shop.real_values()) == []


def test_a_label_whose_pseudonym_only_this_store_can_match_is_not_promoted_for_pull_requests(shop):
    shop.project.write("prime.jsonl", json.dumps({"input": "ORD-8831", "expected": {"name": "nobody"}}) + "\n")
    shop.configure(tiers={name: {"dataset": "prime.jsonl"} for name in ("prime", "release")})
    promote = ("promote", "--trace", "m0", "--expected", '{"name": "help@garden.test"}', "--to")
    refused = shop.cli(*promote, "prime")
    assert refused.code == 2 and "production.not_personal" in refused.text
    assert shop.cli(*promote, "release").code == 0


def test_the_mark_of_a_secret_in_an_error_keeps_its_name(monkeypatch):
    monkeypatch.setenv("CARRIER_API_KEY", "Zq81Kw93TtLm4Rb7")
    error = "500 for https://carrier.test/v1?key=[secret:CARRIER_API_KEY] password=[secret:CARRIER_API_KEY]"
    redaction = RunRedaction(
        redactor=Redactor(b"key"),
        cases={"c": Case(id="c", input="hello")},
        config={},
        known_people=(),
        grade_unredacted=lambda case, trial, row: {},
    )
    (trial,) = redaction.trials([Trial(case_id="c", trial=0, status="crashed", error=error)], RealRows({}))
    assert trial.error == error


def test_one_customers_values_are_replaced_in_the_trials_of_others():
    redaction = RunRedaction(
        redactor=Redactor(b"key"),
        cases={name: Case(id=name, input="hello") for name in "ab"},
        config={},
        known_people=(),
        grade_unredacted=lambda case, trial, row: {},
    )
    rows = RealRows({"a": Trace(id="1", time=None, personal=("AY68 MSB", "12")), "b": Trace(id="2", time=None)})
    outage = {"trial": 0, "status": "unreached", "error": "HTTP 503: upstream failed for AY68 MSB"}
    answer = Trial(case_id="b", trial=1, status="completed", output="AY68MSB may stay for 12 hours")
    trials = [Trial(case_id="b", **outage), Trial(case_id="written by hand", **outage), answer]
    stored = redaction.trials(trials, rows)
    assert "AY68" not in repr(stored) and stored[2].output.endswith(" may stay for 12 hours")
    assert all(each.error.startswith("HTTP 503: upstream failed for ") for each in stored[:2])
