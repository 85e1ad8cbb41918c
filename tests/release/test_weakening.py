"""Weaker rules approve nothing until someone accepts them."""

import pytest
from helpers.project import CASES
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import delete

from eval_assets.config import load_project
from eval_assets.evaluation import Evaluation
from eval_assets.graders import parse_grader
from eval_assets.metrics.registry import METRICS
from eval_assets.model import Case
from eval_assets.release.changes import case_changes, rule_changes
from eval_assets.steps.approval import rulebook_of
from eval_assets.steps.launch import Launch
from eval_assets.store import tables
from eval_assets.support.named_files import data_file_digests
from eval_assets.support.used_code import digest_of_used_code

MATCH = {"type": "match"}


@pytest.mark.slow
def test_a_floor_from_the_environment_needs_an_accept_which_is_recorded(releases):
    releases.attempt("red", "1 2")
    releases.monkeypatch.setenv("FLOOR", "0.5")
    assert releases.attempt("lax", "1 2") == "pass"
    shown = releases.project.cli("approved")
    assert shown.code == 1 and "weaker than run red: skills.routing.gate.min goes from 0.85 to 0.5." in shown.out

    assert releases.accept().code == 0
    shown = releases.project.cli("approved")
    assert shown.code == 0 and all(words in shown.out for words in ("0.85 to 0.5", "accepted by Ada", "as agreed"))
    releases.attempt("weekly", "1 2")  # what was accepted is now the standard
    assert releases.standing().deciding.eval_run_id == "weekly" and releases.standing()


@pytest.mark.slow
def test_on_postgres_an_accept_approves_and_the_approval_step_then_says_so(releases, postgres_url):
    releases.monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    releases.attempt("red", "1 2")
    releases.monkeypatch.setenv("FLOOR", "0.5")
    releases.attempt("lax", "1 2")
    assert not releases.standing() and releases.accept().code == 0
    releases.monkeypatch.delenv("FLOOR")
    run, why_not = Evaluation(Launch(load_project(releases.project.config), "release"), "later", "later").approval()
    assert (run.eval_run_id, why_not) == ("lax", None)


@pytest.mark.slow
def test_an_accept_does_not_cover_a_still_weaker_rule(releases):
    releases.attempt("first")
    for name, floor in (("second", "0.7"), ("third", "0.6")):
        releases.configure(gate={"min": floor})
        releases.attempt(name)
        assert not releases.standing()
        assert releases.accept().code == 0


def test_regrading_under_a_lower_floor_needs_an_accept(releases):
    releases.attempt("red", "1 2")
    releases.monkeypatch.setenv("FLOOR", "0.5")
    assert releases.attempt("again", regrade="red") == "pass"
    assert releases.weaker() == ["skills.routing.gate.min goes from 0.85 to 0.5."] and not releases.standing()


@pytest.mark.slow
def test_resuming_under_a_lower_floor_needs_an_accept(releases):
    releases.configure({"limits": {"max_calls": "${CALLS:-99}", "concurrency": 1}})
    releases.monkeypatch.setenv("CALLS", "2")
    assert releases.attempt("run", "0") == "inconclusive"
    releases.monkeypatch.delenv("CALLS")
    releases.monkeypatch.setenv("FLOOR", "0.5")
    assert releases.attempt("run", "0 5 6") == "pass"
    assert not releases.standing()


@pytest.mark.slow
@pytest.mark.parametrize("wrong_before", ["", "1 2"], ids=["after an approval", "after a failure"])
def test_deleting_the_cases_that_broke_needs_an_accept(releases, wrong_before):
    releases.attempt("before", wrong_before)
    releases.project.write("cases.csv", "".join(row for row in CASES.splitlines(True) if row[:2] not in ("c1", "c2")))
    releases.project.commit()
    assert releases.attempt("next", "1 2") == "pass"
    assert releases.weaker() == ["2 cases removed: c1, c2."] and not releases.standing()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "weaker"), [("", []), ("1 2", ["the gate routing fails without the 20 added cases."])]
)
def test_added_cases_need_an_accept_only_if_they_carry_the_pass(releases, wrong, weaker):
    releases.attempt("before")
    releases.project.write("cases.csv", CASES + "".join(f"e{n},ops easy{n},ops\n" for n in range(20)))
    releases.project.commit()
    assert releases.attempt("next", wrong) == "pass"
    assert (releases.weaker(), releases.standing().approved) == (weaker, not weaker)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "weaker"), [("", []), ("1 2", ["the gate routing fails without the 20 added cases."])]
)
def test_an_outage_is_not_blamed_on_added_cases(releases, wrong, weaker):
    releases.attempt("before")
    releases.project.write("cases.csv", CASES + "".join(f"e{n},ops easy{n},ops\n" for n in range(20)))
    releases.project.commit()
    releases.monkeypatch.setenv("DOWN", "1")
    releases.attempt("outage")
    releases.monkeypatch.delenv("DOWN")
    assert releases.attempt("retry", wrong) == "pass" and not releases.standing()
    releases.accept("--set-aside", "outage")
    assert (releases.weaker(), releases.standing().approved) == (weaker, not weaker)


@pytest.mark.slow
@pytest.mark.parametrize(("skill", "is_approved"), [({}, True), ({"gate": {"min": 0.5}}, False)])
def test_an_approval_without_a_description_of_its_rules_is_compared_by_digest(releases, skill, is_approved):
    releases.attempt("old")
    load_project(releases.project.config).store.execute(delete(tables.attempts))
    assert releases.standing()
    releases.project.write("prompt.md", "Be kind.")
    releases.configure(**skill)
    releases.attempt("new")
    assert releases.standing().approved == is_approved


def changes(project, before, after):
    """Each side has keys of the skill, of the `tier`, of the `top` level, and `others` skills."""
    books = []
    for side in map(dict, (before, after)):
        tier, top, others = (side.pop(key, {}) for key in ("tier", "top", "others"))
        skills = {"routing": {"graders": [MATCH], "gate": {"min": 0.8}} | side} | others
        project.configure(skills=skills, tiers={"release": {"dataset": "cases.csv"} | tier}, **top)
        books.append(rulebook_of(load_project(project.config).tier("release")))
    return list(rule_changes(*books))


JUDGE = {"provider": "openai", "model": "one"}
STRICTER_THEN_WEAKER = [
    ({"gate": {"min": 0.9}}, {}),
    ({"gate": {"min": 0.8, "pass_k": {2: 0.5}}}, {}),
    ({"gate": {"slices": {"tenant": 0.9}}}, {"gate": {"slices": {"tenant": 0.8}}}),
    ({"gate": {"slices": {"tenant": 0.9}}}, {"gate": {"slices": {"tenant": 0.9, "tenant:acme": 0.1}}}),
    ({"gate": {"slices": {"tenant": 0.9, "tenant:acme": 1}}}, {"gate": {"slices": {"tenant": 0.9}}}),
    ({"graders": [MATCH, {"type": "includes"}]}, {}),
    ({"graders": [MATCH | {"safety": True}]}, {}),
    ({"graders": [MATCH | {"threshold": 0.9}]}, {"graders": [MATCH | {"threshold": 0.5}]}),
    (
        {"graders": [MATCH | {"threshold": 0.5, "negate": True}]},
        {"graders": [MATCH | {"threshold": 0.9, "negate": True}]},
    ),
    ({"others": {"tone": {"graders": [MATCH], "gate": {"min": 0.5}}}}, {}),
    ({"top": {"gates": {"max_crash_rate": 0.01}}}, {}),
    ({"top": {"gates": {"max_p95_latency": 5}}}, {}),
    ({}, {"top": {"gates": {"regression": False}}}),
    ({}, {"top": {"gates": {"public_keys": ["MAPS_KEY"]}}}),
    ({}, {"top": {"limits": {"timeout": 900}}}),
    ({}, {"tier": {"trials": 1}}),
    ({}, {"tier": {"cache": True}}),
    ({"tier": {"variants": {"robustness": True}}}, {}),
    ({"top": {"judge": JUDGE}}, {"top": {"judge": JUDGE | {"min_kappa": 0.1}}}),
]


@pytest.mark.parametrize(("strict", "lax"), STRICTER_THEN_WEAKER)
def test_a_change_is_weaker_one_way_and_not_the_other(project, strict, lax):
    assert [each.is_weaker for each in changes(project, strict, lax)] == [True]
    assert [each.is_weaker for each in changes(project, lax, strict)] == [False]


WEIGHTED = {"top": {"gates": {"min_score": 0.8}}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"graders": [{"type": "includes"}]}),
        ({}, {"graders": [MATCH | {"value": "ops"}]}),
        ({}, {"metric": "mean"}),
        ({"metric": "mean"}, {"metric": "mean", "graders": [MATCH, {"type": "includes"}]}),
        (WEIGHTED, WEIGHTED | {"others": {"easy": {"graders": [MATCH]}}}),
        (WEIGHTED, WEIGHTED | {"weight": 5}),
        ({"gate": None}, {"gate": None, "others": {"easy": {"graders": [MATCH], "gate": {"min": 0.1}}}}),
        ({"top": {"judge": JUDGE}}, {"top": {"judge": JUDGE | {"model": "kinder"}}}),
        ({}, {"top": {"target": {"recorded": "cases.csv"}}}),
    ],
)
def test_a_change_that_may_go_either_way_counts_as_weaker(project, before, after):
    assert any(each.is_weaker for each in changes(project, before, after))


def test_what_decides_nothing_is_not_weaker(project):
    after = {
        "weight": 3,
        "tier": {"dataset": "moved.csv", "schedule": "0 1 * * *"},
        "top": {"limits": {"concurrency": 2}},
    }
    assert [each.is_weaker for each in changes(project, {}, after)] == [False] * 3


def test_the_direction_of_every_gate_is_known():
    """A key that is neither a known floor nor a ceiling would need an accept even when it is made stricter."""
    keys = {key for metric in METRICS if metric.options for key in metric.options.model_fields}
    assert {key for key in keys if not key.startswith(("min", "max_"))} == {
        "slices",
        "pass_k",
        "pass_at_k",
        "crash_multiplier",
    }


def test_the_stored_rules_hold_no_text_of_the_config(project):
    judge = JUDGE | {"headers": {"X-Key": "hunter2"}}
    project.configure(judge=judge, skills={"a": {"graders": [{"type": "regex", "pattern": "hunter2"}]}})
    assert "hunter2" not in rulebook_of(load_project(project.config).tier("prime")).model_dump_json()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.booleans()), max_size=8), st.data())
def test_cases_are_weaker_exactly_when_one_is_lost_whatever_their_order_and_ids(rows, data):
    kept = data.draw(st.permutations(rows))[: data.draw(st.integers(0, len(rows)))]
    before, after = (
        [Case(id=f"c{n}", input=text, expected=label, must_pass=must) for n, (text, label, must) in enumerate(side)]
        for side in (rows, kept)
    )
    assert any(each.is_weaker for each in case_changes(before, after).changes()) == (len(kept) < len(rows))
    assert not any(each.is_weaker for each in case_changes(after, before).changes())


ALIASED = """
from pathlib import Path

def same(output, expected):
    "See notes.txt."
    return output == expected or output in (Path(__file__).parent / "data" / "aliases.txt").read_text().split()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "wrong", "weaker"),
    [
        ("data/aliases.txt", "1 2", ["the data of the grader routing/python changed: data/aliases.txt."]),
        ("data/notes.txt", "", []),
    ],
)
def test_an_edit_to_a_file_that_a_grader_names_needs_an_accept(releases, file, wrong, weaker):
    releases.project.write("rules.py", ALIASED)
    releases.project.write("data/aliases.txt", "")
    releases.configure(graders=[{"type": "python", "function": "rules:same"}])
    assert releases.attempt("red", "1 2") == "fail"
    releases.project.write(file, "wrong")
    releases.project.commit()
    assert releases.attempt("next", wrong) == "pass"
    assert (releases.weaker(), releases.standing().approved) == (weaker, not weaker)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ('A = open("data/a.json")', ["data/a.json"]),
        ('A = open(os.path.join(HERE, "data", "a.json"))', ["data/a.json"]),
        ('A = HERE.with_name("a.json")', ["data/a.json"]),
        ('A = open(f"{HERE}/data/{name}.json")', ["data/a.json", "data/deep/b.json"]),
        ('A = Path("./data").rglob("*.json")', ["data/a.json", "data/deep/b.json"]),
        ('A = os.listdir("data/deep/")', ["data/deep/b.json"]),
        ('A = out["data"], out.get("data"), {"data": f"{x}/{y}"}, f"{n}a"', []),
        ('A = 1\nPROMPT = open("a.json")', []),
    ],
)
def test_the_files_that_a_grader_in_the_targets_module_names(tmp_path, code, named):
    (tmp_path / "data/deep").mkdir(parents=True)
    for file in ("data/a.json", "data/deep/b.json"):
        (tmp_path / file).touch()
    (tmp_path / "app.py").write_text(f"{code}\ndef grade(output, expected): return output in A")
    assert sorted(data_file_digests("app:grade", tmp_path, shared=["app"])) == named


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from app.text import tidy", "tidy"),
        ("from app.text import tidy as clean", "clean"),
        ("from app.text import *", "tidy"),
        ("from app import text", "text.tidy"),
        ("from app import tidy", "tidy"),
        ("import app.text", "app.text.tidy"),
        ("import app.text as words", "words.tidy"),
    ],
)
@pytest.mark.parametrize(
    ("old", "new", "is_the_graders"),
    [
        ("text.lower()", "''", True),
        ("'!'", "'!?'", True),
        ("'.'", "'x'", True),
        ("Be brief", "Be kind", False),
        ("PROMPT + input", "input", False),
        ("# Spaces", "# Blanks", False),
    ],
)
def test_a_grader_includes_what_it_uses_of_the_targets_code(tmp_path, imports, call, old, new, is_the_graders):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("from .text import tidy")
    (tmp_path / "rules.py").write_text(f"{imports}\ndef same(answer, label): return {call}(answer) == label")
    shared = (
        "import app\nMARKS = ['!']\nMARKS.append('.')  # Spaces stay.\nPROMPT = 'Be brief'\n"
        "def tidy(text): return text.lower().strip(''.join(MARKS))\ndef answer(input): return PROMPT + input"
    )
    digests = set()
    for code in (shared, shared.replace(old, new)):
        (tmp_path / "app/text.py").write_text(code)
        digests.add(digest_of_used_code("rules:same", tmp_path, shared=["app", "app.text"]))
    assert len(digests) == 1 + is_the_graders


@pytest.mark.slow
@pytest.mark.parametrize("file", ["base.json", None])
@pytest.mark.parametrize("wrong", ["", "1 2 3"])
def test_a_baseline_that_is_worse_than_the_approved_one_needs_an_accept(releases, file, wrong):
    releases.configure({"baseline": file}, gate={"min": 0.5})
    releases.attempt("base", baseline_action="record")
    releases.project.commit()
    assert releases.attempt("good") == "pass" and releases.standing()
    if file:
        (releases.project.root / file).unlink()
    releases.project.write("prompt.md", "Be brief.")
    releases.project.commit()
    releases.attempt("again", wrong, baseline_action="record" if file else "accept")
    releases.project.write("prompt.md", "Be briefer.")
    releases.project.commit()
    assert releases.attempt("next", wrong) == "pass"
    assert releases.standing().approved == (not wrong)
    assert ("the baseline is worse: routing goes from 1 to 0.7 on 10 cases." in releases.weaker()) == bool(wrong)


@pytest.mark.slow
@pytest.mark.parametrize("has_shared_store", [False, True])
@pytest.mark.parametrize(("wrong_before", "floor"), [("", 0.5), ("1 2", 0.5), ("", 0.85)])
def test_a_renamed_config_is_held_to_its_earlier_rules(releases, tmp_path, has_shared_store, wrong_before, floor):
    if has_shared_store:
        releases.monkeypatch.setenv("EVALS_DATABASE_URL", f"sqlite:///{tmp_path}/shared.db")
    releases.attempt("before", wrong_before)
    releases.project.config = releases.project.config.rename(releases.project.root / "router.yaml")
    releases.configure(gate={"min": floor})
    releases.attempt("renamed")
    weaker = ["skills.routing.gate.min goes from 0.85 to 0.5."] if floor == 0.5 else []
    assert (releases.weaker(), releases.standing().approved) == (weaker, not weaker)
    if weaker:
        assert "weaker than run before" in releases.project.cli("approved").out
        assert releases.accept().code == 0
        releases.attempt("next")
        assert releases.standing().deciding.eval_run_id == "next" and releases.standing()


@pytest.mark.slow
def test_a_config_that_moves_away_from_its_store_is_held_to_its_earlier_rules(releases):
    project = releases.project
    releases.attempt("before")
    releases.configure(gate={"min": 0.5})
    releases.monkeypatch.setenv("EVALS_HOME", str(project.root / ".evals"))
    files = project.git("ls-files", "--", ":!.gitignore").split()
    (project.root / "evals").mkdir()
    project.git("mv", *files, "evals")
    project.config = project.root / "evals" / project.config.name
    project.commit()
    releases.attempt("moved")
    assert releases.weaker() == ["skills.routing.gate.min goes from 0.85 to 0.5."] and not releases.standing()


@pytest.mark.slow
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_config_is_not_held_to_the_rules_of_one_that_stood_beside_it(releases, is_deleted):
    project, first = releases.project, releases.project.config
    if is_deleted:
        project.write("other.yaml", first.read_text())
        project.commit()
    releases.attempt("first")
    if is_deleted:
        first.unlink()
    project.config = project.root / "other.yaml"
    releases.configure(gate={"min": 0.5})
    releases.attempt("other")
    assert releases.standing()


@pytest.mark.parametrize("reading", ["os.environ.get('{}', 0)", "os.getenv('{}')", "os.environ['{}']"])
@pytest.mark.parametrize(
    ("name", "value", "counts"), [("TOLERANCE", "500", True), ("JUDGE_API_KEY", "abc", False), ("TEMP", "/a", False)]
)
def test_a_setting_that_a_grader_reads_from_a_variable_is_part_of_it(
    tmp_path, monkeypatch, reading, name, value, counts
):
    (tmp_path / "rules.py").write_text(f"import os\nSET = {reading.format(name)}\ndef near(output, expected): ...")
    monkeypatch.setenv(name, value)
    grader = parse_grader({"type": "python", "function": "rules:near"}, tmp_path)
    assert list(grader.data_files([])) == [f"${name}"] * counts


BANNING = """
from pathlib import Path
def clean(output, expected): return output not in (Path(__file__).parent / expected).read_text().split()
"""


@pytest.mark.slow
def test_a_file_that_a_label_names_is_part_of_the_rules(project):
    project.commit()
    project.write("agent.py", "def handle(input): return 'guarantee'")
    project.write("rules.py", BANNING)
    project.write("banned.txt", "cure")
    project.write("cases.csv", "input,expected\nhello,banned.txt\n")
    skills = {"clean": {"graders": [{"type": "python", "function": "rules:clean"}], "gate": {"min": 1}}}
    project.configure(skills=skills, tiers={"release": {"dataset": "cases.csv", "trials": 1}})
    project.commit()
    assert project.cli("run", "--tier", "release", "--job-id", "first").code == project.cli("approved").code == 0
    project.write("banned.txt", "guarantee")
    project.commit()
    assert project.cli("regrade", "first").code == 1
    project.write("banned.txt", "")
    project.commit()
    assert project.cli("run", "--tier", "release").code == 0
    refused = project.cli("approved")
    assert refused.code == 1 and "files_in_labels.banned.txt" in refused.text


@pytest.mark.slow
def test_a_renamed_tier_is_held_to_its_earlier_rules(releases):
    releases.attempt("before")
    routing = {"graders": [MATCH], "gate": {"min": 0.5}}
    tiers = {"ship": {"dataset": "cases.csv", "trials": 1, "approval": True}}
    releases.project.configure(skills={"routing": routing}, tiers=tiers)
    releases.project.commit()
    releases.project.evaluate("ship")
    shown = releases.project.cli("approved", "--tier", "ship")
    assert shown.code == 1 and "weaker than run before: skills.routing.gate.min goes from 0.85 to 0.5." in shown.out


@pytest.mark.slow
def test_the_baseline_that_an_approved_run_recorded_cannot_be_dropped(releases):
    releases.configure({"baseline": "baseline.json"})
    assert releases.project.cli("baseline", "record", "--tier", "release").code == 0 and releases.standing()
    releases.project.commit()
    releases.configure()
    assert releases.attempt("without", "1") == "pass"
    assert releases.weaker() == ["the baseline is gone."] and not releases.standing()


@pytest.mark.slow
def test_replies_that_have_become_empty_since_the_last_approval_need_an_accept(releases):
    agent = "def handle(input): return {{'team': 'ops', 'reply': '' if input[-1] in {!r} else 'Thanks'}}"
    polite = {"type": "regex", "output": "reply", "pattern": "idiot", "negate": True}
    for name, silent in (("first", "0"), ("same", "0 "), ("quieter", "012")):
        releases.project.write("agent.py", agent.format(silent))
        releases.configure(graders=[polite])
        assert releases.attempt(name) == "pass"
        assert bool(releases.standing()) == (name != "quieter")
    assert releases.weaker()[0].startswith("routing no longer applies to 2 of 10 cases")
