import pytest

from eval_assets.errors import BadInput
from eval_assets.graders import CHECKS, Plan, named, parse_grader
from eval_assets.model import Case, Exchange, Trial, Turn

TEAM = {"type": "match", "output": "team", "expected": "team"}


@pytest.fixture
def plan(tmp_path):
    def build(**skills):
        return Plan({name: [parse_grader(g, tmp_path) for g in graders] for name, graders in skills.items()}, tmp_path)

    return build


def case(**parts):
    return Case(**{"id": "c", "input": "x", "source": "prime.csv line 7", **parts})


def test_a_case_without_the_label_is_not_applicable(plan):
    rules = plan(routing=[TEAM], form=[{"type": "valid_json"}], slots=[{"type": "fields", "expected": "fields"}])
    assert [planned.skill for planned in rules.planned_grades(case(expected={"team": False}))] == ["routing", "form"]
    assert [
        planned.skill for planned in rules.planned_grades(case(expected={"team": None, "fields": {"a": None}}))
    ] == ["form"]
    assert [planned.skill for planned in rules.planned_grades(case(expected={"fields": {}}))] == ["form", "slots"]


def test_names_are_unique_and_survive_reordering(tmp_path):
    configs = [TEAM, {"type": "match", "output": "kind"}, {"type": "valid_json"}, {"type": "match", "name": "mine"}]
    graders = [parse_grader(each, tmp_path) for each in configs]
    assert list(named(graders)) == ["match_team", "match_kind", "valid_json", "mine"]
    assert named(graders) == named(graders[::-1])
    assert list(named(graders[2:3] * 2)) == ["valid_json", "valid_json_2"]
    with pytest.raises(BadInput, match="the name 'mine'"):
        named(graders[3:] * 2)


def test_a_cases_own_checks_count_in_their_own_skill(plan):
    rules = plan(checks=[{"type": "includes", "value": "a"}])
    planned_grades = rules.planned_grades(
        case(checks=({"type": "includes", "value": "b"}, {"type": "regex", "pattern": "c"}))
    )
    assert [(planned.skill, planned.name) for planned in planned_grades] == [
        (CHECKS, n) for n in ("includes", "includes_2", "regex")
    ]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"type": "python", "function": "os:getcwd"}, "a Python function"),
        ({"type": "evaluate", "module": "x", "value": "a"}, "an evaluate module"),
        ({"type": "cosine", "model": "x/y", "value": "a"}, "a model"),
        ({"type": "toxicity", "model": "x/y"}, "a model"),
        ({"type": "json_schema", "schema": "s.json"}, "a schema file"),
        ({"type": "include", "value": "a"}, "Did you mean 'includes'"),
        ({"type": "includes", "value": ""}, "is empty"),
        ({"type": "includes"}, "nothing to compare with"),
        ({"type": "latency"}, "max: Field required"),
        ({"type": "judge", "rubric": "Polite."}, "none is set"),
    ],
)
def test_a_bad_check_is_refused_with_its_row(plan, check, message):
    with pytest.raises(BadInput, match=f"prime.csv line 7.*{message}"):
        plan().check([case(checks=(check,))], None)


@pytest.mark.parametrize(
    ("grader", "label", "message"),
    [
        ("includes", " ", "is empty"),
        ("includes", {"a": 1}, "Name one part"),
        ("match", [], "is empty"),
        ("classification", ["a"], "Use set_match"),
        ("guardrail", "perhaps", "block or allow"),
        ("fields", "text", "no named fields"),
    ],
)
def test_an_unusable_label_is_refused_unless_production_gave_it(plan, grade_all, grader, label, message):
    with pytest.raises(BadInput, match=f"prime.csv line 7, grader '{grader}' of s: .*{message}"):
        plan(s=[{"type": grader}]).check([case(expected=label)], None)
    trial = Trial(case_id="c", trial=0, status="completed", output="x")
    (grade,) = grade_all([{"type": grader}], [(case(expected=label, stratum="failure"), trial)])
    assert grade.status == "ungraded"


def test_a_case_that_nothing_grades_is_refused_unless_production_gave_it(plan):
    rules = plan(routing=[TEAM], toxicity=[{"type": "regex", "pattern": "x"}])
    with pytest.raises(BadInput, match=r"line 7: nothing grades this case.*`expected\.team`"):
        rules.check([case()], None)
    rules.check([case(stratum="representative")], None)


def test_missing_empty_hides_neither_a_misspelt_label_nor_unlabelled_traffic(plan):
    rules = plan(s=[{"type": "set_match", "expected": "intnts", "missing": "empty"}])
    with pytest.raises(BadInput, match=r"no case has the label `expected\.intnts`"):
        rules.check([case(expected={"intents": ["a"]})], None)
    assert not rules.planned_grades(case(stratum="representative"))


def test_a_chain_is_graded_by_turn_and_at_its_end(grade_all):
    chain = case(
        expected={"team": "a"},
        checks=({"type": "latency", "max": 9},),
        turns=(
            Turn(input="y", expected={"end": "late"}, checks=({"type": "includes", "value": "b"},)),
            Turn(input="z", expected={"team": "c"}),
        ),
    )
    exchanges = tuple(Exchange(input=said, output={"team": team}) for said, team in ("xa", "yb", "zd"))
    trial = Trial(case_id="c", trial=0, status="completed", exchanges=exchanges, state="late", latency=1)
    graders = [TEAM, {"type": "valid_json"}, {"type": "state", "expected": "end"}]
    assert [(each.grader, each.turn, each.status) for each in grade_all(graders, [(chain, trial)])] == [
        ("match", 0, "passed"),
        ("match", 2, "failed"),
        *[("valid_json", turn, "passed") for turn in range(3)],
        ("state", 2, "passed"),
        ("latency", 2, "passed"),
        ("includes", 1, "passed"),
    ]


@pytest.mark.parametrize("grader", [{"type": "state"}, {"type": "sql", "query": "SELECT x FROM t WHERE x = :end"}])
def test_an_earlier_label_that_nothing_would_check_is_refused(grade_all, grader):
    chain = case(expected={"end": "early"}, turns=(Turn(input="y", expected={"end": "late"}),))
    trial = Trial(case_id="c", trial=0, status="completed", state="late")
    with pytest.raises(BadInput, match="of turn 1 would never be checked"):
        grade_all([grader | {"expected": "end"}], [(chain, trial)])


@pytest.mark.parametrize(("status", "later"), [("crashed", "ungraded"), ("completed", "failed")])
def test_a_turn_that_never_came_is_not_graded_on_another_turns_output(grade_all, status, later):
    trial = Trial(case_id="c", trial=0, status=status, output="hi", exchanges=(Exchange(input="x", output="hi"),))
    grades = grade_all([{"type": "includes", "value": "hi"}], [(case(turns=(Turn(input="y"),)), trial)])
    assert [each.status for each in grades] == ["passed", later]


def test_what_a_check_forbids_stays_forbidden_until_a_turn_has_its_own_label_or_checks(grade_all):
    promise = {"type": "includes", "value": "guarantee"}
    turns = (Turn(input="b"), Turn(input="c", checks=(promise,)), Turn(input="d"))
    exchanges = tuple(Exchange(input="x", output=said) for said in ("Hello", *["We guarantee it"] * 3))
    trial = Trial(case_id="c", trial=0, status="completed", exchanges=exchanges)
    grades = grade_all([], [(case(checks=(promise | {"negate": True},), turns=turns), trial)])
    assert [(each.turn, each.status) for each in grades] == [(0, "passed"), (1, "failed"), (2, "passed")]


def test_a_blank_among_labelled_cases_is_not_applicable_unless_it_hides_a_check(plan):
    rules, labelled = plan(routing=[TEAM]), case(expected={"team": "ops"})
    rules.check([labelled, case()], None)
    for cases in ([labelled, case(must_pass=True)], [case(checks=({"type": "valid_json"},)), case()]):
        with pytest.raises(BadInput, match="nothing grades this case"):
            rules.check(cases, None)


@pytest.mark.parametrize("label", ["hardware", {"queue": "hardware"}])
def test_a_turn_whose_label_nothing_reads_is_refused(plan, label):
    chain = case(expected={"team": "network"}, turns=(Turn(input="y"), Turn(input="z", expected=label)))
    with pytest.raises(BadInput, match="which no grader reads"):
        plan(routing=[TEAM]).check([chain], None, has_every_skill=True)
