"""A nightly tier on a production table with three tenants. Each fault stands beside a healthy twin."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta

import pytest
import yaml

from eval_assets.config import load_project
from eval_assets.steps.launch import Launch

FIRST_NIGHT = date(2026, 3, 3)
TENANTS = ["acme", "birch", "cedar"]
COLUMNS = {"id": "id", "time": "time", "input": "body", "tenant": "tenant", "output": "team", "expected": "final_team"}


def set_up(project, days=8, size=30, floor=0, slices=None, **sections):
    """Production has 24 requests a day, numbered from two days before the first night, and answers them all rightly."""
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute("CREATE TABLE messages (id, time, body, tenant, team, final_team)")
        for day, n in ((day, n) for day in range(-2, days) for n in range(24)):
            tenant, time = TENANTS[n % 3], f"{FIRST_NIGHT + timedelta(day)} {n:02}:00:00"
            row = (f"{day}_{n}", time, f"{tenant} {day} {n}", tenant, "ops", "ops")
            database.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", row)
    project.configure(
        production={"url": "sqlite:///prod.db", "table": "messages", "columns": COLUMNS, "redact": False},
        skills={"routing": {"graders": [{"type": "match"}], "gate": {"min": floor, "slices": slices or {}}}},
        tiers={"nightly": {"from_production": {"days": 3, "size": size}}},
        **sections,
    )
    fail_where(project, "False")


def change(project, **sections):
    project.configure(**yaml.safe_load(project.config.read_text()) | sections)


def fail_where(project, condition):
    """The target answers wrongly where a condition on `tenant`, `day`, `n` and `trial` holds."""
    project.write(
        "agent.py",
        f"""
        def handle(input, ctx):
            tenant, day, n = input.split()
            day, n, trial = int(day), int(n), ctx.trial
            return "wrong" if {condition} else "ops"
        """,
    )


def update(project, clauses):
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute(f"UPDATE messages {clauses}")


def remove_labels_of(project, tenant):
    update(project, f"SET final_team = NULL WHERE tenant = '{tenant}'")


def night(project, number, **options):
    return project.evaluate("nightly", day=FIRST_NIGHT + timedelta(number), **{"unattended": True} | options)


def baseline(project):
    return Launch(load_project(project.config), "nightly").baseline.current()


def reason(card, name="regression"):
    return next(gate.reason for gate in card.gates if gate.name == name)


@pytest.mark.slow
def test_the_first_night_records_the_baseline_and_the_second_is_compared_with_it(project):
    set_up(project)
    first = night(project, 0)
    assert (first.verdict, first.trials.extra, baseline(project).eval_run_id) == ("pass", 4 * 30, first.eval_run_id)
    assert "With 30 scored cases" in first.sensitivity and "7.4% of all inputs" in first.sensitivity
    second = night(project, 1)
    assert (second.verdict, second.regression.baseline) == ("pass", first.eval_run_id)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slices", "verdict"), [({"tenant": 0.5}, "inconclusive"), ({"tenant:acme": 0.5}, "pass")], ids=["each", "another"]
)
def test_a_tenant_without_labels_is_named_and_does_not_meet_its_floor(project, slices, verdict):
    set_up(project, slices=slices)
    remove_labels_of(project, "cedar")
    night(project, 0)
    card = night(project, 1)
    coverage = next(each for each in card.findings if each.name == "label_coverage")
    assert card.verdict == verdict and ("tenant cedar" in reason(card, "routing_slices")) == (verdict != "pass")
    assert not coverage.passed and "No case of tenant cedar has a label" in coverage.message


@pytest.mark.slow
def test_a_tenant_that_loses_its_labels_is_not_measured_until_that_is_accepted(project):
    set_up(project)
    healthy = night(project, 0)
    assert healthy.verdict == "pass" and "cedar" not in healthy.sensitivity
    remove_labels_of(project, "cedar")
    for number in (1, 2):
        card = night(project, number)
        assert card.verdict == "inconclusive" and "No case of tenant cedar has a label" in reason(card, "measured")
    assert project.cli("baseline", "accept", card.eval_run_id).code == 0
    assert night(project, 3).verdict == "pass"


@pytest.mark.slow
def test_a_tenant_whose_rows_lose_their_input_is_not_measured_until_that_is_accepted(project):
    set_up(project)
    assert night(project, 0).verdict == "pass"
    update(project, "SET body = NULL WHERE tenant = 'cedar' AND time > '2026-03-04'")
    for number in (2, 4):  # by the second, the window has no input of the tenant at all
        card = night(project, number)
        assert card.verdict == "inconclusive" and "rows of tenant cedar have no input" in reason(card, "measured")
    assert project.cli("baseline", "accept", card.eval_run_id).code == 0
    assert night(project, 5).verdict == "pass"


@pytest.mark.slow
def test_a_skill_that_slowly_loses_a_tenant_is_not_measured_until_that_is_accepted(project):
    set_up(project)
    columns = {name: column for name, column in COLUMNS.items() if name not in ("expected", "output")}
    production, labels = {"url": "sqlite:///prod.db", "table": "messages", "redact": False}, ("first", "final")
    change(
        project,
        production=production | {"columns": columns | {"expected.final": "final_team", "expected.first": "team"}},
        skills={name: {"graders": [{"type": "match", "expected": name}], "gate": {"min": 0}} for name in labels},
    )
    update(project, "SET final_team = NULL WHERE tenant = 'cedar' AND time > '2026-03-04'")
    cards = [night(project, number) for number in range(5)]
    assert [card.verdict for card in cards] == ["pass"] * 3 + ["inconclusive"] * 2
    assert "skill final has no case of tenant cedar" in reason(cards[-1], "measured")
    assert project.cli("baseline", "accept", cards[-1].eval_run_id).code == 0
    assert night(project, 5).verdict == "pass"


def test_the_sensitivity_leaves_out_a_tenant_without_labels(project):
    set_up(project)
    remove_labels_of(project, "cedar")
    assert night(project, 0).sensitivity.endswith("That leaves out tenant cedar, where no case is scored.")


@pytest.mark.slow
def test_a_cap_on_calls_spreads_the_first_baseline_over_several_nights(project):
    set_up(project, limits={"max_unattended_calls": 110})
    trials = []
    for number in range(2):
        card = night(project, number)
        assert (card.verdict, baseline(project).eval_run_id) == ("pass", card.eval_run_id)
        assert card.trials.planned + card.trials.extra <= 110
        trials.append(sum(map(len, baseline(project).results["routing"].values())))
    assert trials[0] == 110 < trials[1]


@pytest.mark.parametrize(("floor", "verdict"), [(0, "inconclusive"), (0.9, "fail")])
def test_a_degraded_target_does_not_become_the_first_baseline(project, floor, verdict):
    set_up(project, floor=floor)
    fail_where(project, "n % 4")
    card = night(project, 0)
    assert (card.verdict, baseline(project)) == (verdict, None)
    assert f"baseline accept {card.eval_run_id}" in reason(card)


@pytest.mark.slow
def test_a_log_in_the_checkout_does_not_keep_a_tier_from_its_first_baseline(project):
    set_up(project)
    project.commit()
    project.write("night.log", "started")
    assert night(project, 0, unattended=False).eval_run_id == baseline(project).eval_run_id


def test_a_manual_run_on_another_branch_records_no_first_baseline(project):
    set_up(project)
    project.commit()
    project.git("switch", "-c", "feature")
    assert (night(project, 0, unattended=False).trials.extra, baseline(project)) == (0, None)


@pytest.mark.slow
@pytest.mark.parametrize("cure", ["mend", "accept"])
def test_a_fault_stays_red_after_its_cases_have_left_the_window(project, cure):
    set_up(project)
    first = night(project, 0)
    fail_where(project, "tenant == 'birch' and day <= 0")
    for number in (1, 2, 5):
        card = night(project, number)
        assert (card.verdict, baseline(project).eval_run_id) == ("fail", first.eval_run_id)
        assert "in tenant birch" in reason(card) and "acme" not in reason(card)
    assert (card.skills["routing"].score.value, card.skills["routing"].score.n) == (1, 30)  # held cases are not scored
    if cure == "mend":
        fail_where(project, "False")
    else:
        night(project, 5, job_id=card.eval_run_id, baseline_action="accept", unattended=False)
    assert night(project, 6).verdict == "pass"
    assert (night(project, 7).cases, len(baseline(project).cases)) == (30, 30)


@pytest.mark.slow
def test_cases_that_enter_while_the_target_is_degraded_count_against_it(project):
    set_up(project)
    first = night(project, 0)
    fail_where(project, "day > 0")
    card = night(project, 1)
    assert (card.verdict, baseline(project).eval_run_id) == ("fail", first.eval_run_id)
    assert "new cases that production answered rightly" in reason(card)
    fail_where(project, "False")
    assert night(project, 2).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(("verdict", "outage"), [("pass", False), ("fail", False), ("fail", True)])
def test_cases_that_failed_for_an_empty_field_are_read_again_once_the_source_is_mended(project, verdict, outage):
    def read_body_as(expression):
        columns = {key: column for key, column in COLUMNS.items() if key != "input"}
        columns |= {"input.body": "text", "input.form": "id"}
        query = f"SELECT *, {expression} AS text FROM messages"
        change(project, production={"url": "sqlite:///prod.db", "query": query, "columns": columns, "redact": False})

    def answer_rightly_if(condition):
        project.write("agent.py", f"def handle(input):\n    return 'ops' if {condition} else 'wrong'\n")

    set_up(project)
    read_body_as("CASE WHEN id NOT LIKE '1%' THEN body END")
    answer_rightly_if("input['body']")
    assert night(project, 0).verdict == "pass"
    card = night(project, 1)
    assert card.verdict == "fail" and any("`input.body` is empty" in each.message for each in card.findings)
    read_body_as("body")
    if verdict == "fail":
        answer_rightly_if("not input['form'].startswith('1_')")
    if outage:
        change(project, limits={"max_calls": 1})
        assert night(project, 4).verdict == "inconclusive"
        change(project, limits={})
    assert [night(project, number).verdict for number in (5, 6)] == [verdict] * 2


@pytest.mark.slow
def test_new_cases_that_were_not_measured_are_counted_among_all_cases(project):
    set_up(project)
    night(project, 0)
    change(project, limits={"max_calls": 1})
    card = night(project, 1)
    assert card.verdict == "inconclusive" and "of the 30 cases that a skill applies to are new" in reason(card)


@pytest.mark.slow
def test_a_target_that_always_differed_from_production_is_not_blamed_for_new_cases(project):
    set_up(project)
    fail_where(project, "n % 4 == 0")
    assert [night(project, number).verdict for number in range(4)] == ["pass"] * 4


@pytest.mark.slow
def test_one_tenants_fall_is_not_hidden_by_anothers_gain(project):
    set_up(project, size=72)
    fail_where(project, "(day, n) in [(0, 0), (0, 3), (0, 6)]")
    night(project, 0)
    fail_where(project, "(day, n) in [(0, 1), (0, 4)]")
    card = night(project, 1)
    assert card.verdict == "fail" and "(2 broken and 0 fixed, of 16 cases in tenant birch)" in reason(card)
    assert "share the tenant birch (2 of 2, against 24 of all 72)" in reason(card)


@pytest.mark.slow
def test_a_tenant_whose_calls_fail_at_random_gets_a_second_look_and_stays_red(project):
    set_up(project, size=72)
    night(project, 0)
    fail_where(project, "tenant == 'birch' and day == 0 and n // 3 % 4 == trial % 4")
    card = night(project, 1)
    assert card.verdict == "fail" and "dropped across tenant birch's 16 cases" in reason(card)
    fail_where(project, "tenant == 'birch' and day == 0 and n // 3 % 4 + 1 == trial")  # the first trials are lucky
    assert "still down across tenant birch" in reason(night(project, 2))
    fail_where(project, "False")
    assert night(project, 3).verdict == "pass"


@pytest.mark.slow
def test_traffic_that_has_stopped_is_no_pass_and_its_night_stays_open(project):
    set_up(project, days=1)
    assert night(project, 0).verdict == "pass"
    card = night(project, 2)
    assert card.verdict == "inconclusive" and "no traffic after 2026-03-03" in reason(card, "measured")
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute("INSERT INTO messages VALUES ('late', '2026-03-05 12:00', 'acme 2 0', 'acme', 'ops', 'ops')")
    assert night(project, 2).verdict == "pass"


@pytest.mark.slow
def test_a_rise_in_productions_corrections_is_reported_beside_the_targets_score(project):
    set_up(project)
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        database.execute("UPDATE messages SET team = 'it' WHERE tenant = 'cedar' AND time >= '2026-03-04'")
    assert night(project, 0).findings == []
    result = project.cli("--tier", "nightly", "--date", "2026-03-04")
    shown = " ".join(result.out.split())
    assert "rose in tenant cedar, where 8 of 8" in shown and "Production's own answers" in shown
    assert project.card()["run"]["production"]["by_tenant"]["cedar"] == {"answered": 24, "labelled": 24, "corrected": 8}


def move_day(project, day, to):
    """Give one day's requests another date, so that they leave the window or return to it."""
    with closing(sqlite3.connect(project.root / "prod.db")) as database, database:
        update = "UPDATE messages SET time = ? || substr(time, 11) WHERE id GLOB ?"
        database.execute(update, [str(FIRST_NIGHT + timedelta(to)), f"{day}_*"])


@pytest.mark.slow
def test_a_held_case_that_is_drawn_again_is_compared_with_its_trials_in_the_baseline(project):
    set_up(project, size=200)
    assert night(project, 0).verdict == "pass"
    fail_where(project, "day == 0")
    assert night(project, 1).verdict == "fail"
    fail_where(project, "False")
    assert night(project, 2).verdict == "pass"  # days -2 and -1 are held
    move_day(project, -1, to=3)
    fail_where(project, "day == -1 and n == 0")
    for number in (3, 6):
        card = night(project, number)
        assert card.verdict == "fail" and "1 broken" in reason(card)
    # Days 4 to 6 are drawn. Days 0 to 2 and the broken case are held, but no other case that was held before.
    assert card.cases == 6 * 24 + 1


@pytest.mark.slow
def test_a_label_that_leaves_the_source_is_not_measured_until_that_is_accepted(project):
    set_up(project)
    update(project, "SET team = 'safety', final_team = 'safety' WHERE CAST(substr(time, 12, 2) AS INT) < 6")
    project.write("agent.py", "def handle(input): return 'safety' if int(input.split()[2]) < 6 else 'ops'")
    assert [night(project, number).verdict for number in (0, 1)] == ["pass", "pass"]
    query = "SELECT * FROM messages WHERE team <> 'safety'"
    change(project, production={"url": "sqlite:///prod.db", "query": query, "columns": COLUMNS, "redact": False})
    card = night(project, 2)
    assert card.verdict == "inconclusive" and "is on none of the night's" in reason(card, "measured")
    assert project.cli("baseline", "accept", card.eval_run_id).code == 0
    assert night(project, 3).verdict == "pass"


@pytest.mark.slow
def test_renaming_the_tier_does_not_clear_a_failed_night(project):
    set_up(project)
    assert night(project, 0).verdict == "pass"
    fail_where(project, "n < 3")
    assert night(project, 1).verdict == "fail"
    change(project, tiers={"daily": {"from_production": {"days": 3, "size": 30}}})
    for number in (2, 3):
        card = project.evaluate("daily", day=FIRST_NIGHT + timedelta(number), unattended=True)
        assert card.verdict == "inconclusive" and "nightly, which the config no longer names" in reason(card)


def test_a_renamed_tier_needs_a_baseline_of_its_own(project):
    project.evaluate(baseline_action="record")
    project.configure(tiers={"quick": {"dataset": "cases.csv"}})
    assert project.evaluate("quick").verdict == "inconclusive"
    project.evaluate("quick", baseline_action="record")
    assert project.evaluate("quick").verdict == "pass"
