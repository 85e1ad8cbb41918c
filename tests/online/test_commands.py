"""The four analyses as assets and commands."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from helpers.model_server import ModelServer
from production.importers.logs import chat, claude, observation, otlp, result, rollout, said, span, use

from eval_assets.config import load_project
from eval_assets.definitions import build_definitions
from eval_assets.defs.instance import open_instance

NAMES = ("id", "time", "input", "output", "error", "variant", "outcome")
PRODUCTION = {"files": "traffic.jsonl", "columns": {name: name for name in NAMES}}
SECTIONS = {
    "monitor": {},
    "shadow": {"candidate": {"python": "agent:handle"}},
    "experiment": {},
    "failure_patterns": {},
}


def rows(day, n, **fields):
    plain = {"input": "ops zebra from ada.byron@realmail.test", "output": "ops"} | fields
    return [dict.fromkeys(NAMES) | {"id": f"{day}-{at}", "time": f"2026-03-{day:02} 12:00"} | plain for at in range(n)]


def serve(project, traffic, **sections):
    project.write("traffic.jsonl", "\n".join(map(json.dumps, traffic)))
    project.configure(**{"production": PRODUCTION} | sections)


def on(project, command, day, *more):
    return project.cli(command, "--date", f"2026-03-{day:02}", *more)


def last_run(project):
    """Whether Dagster's newest run is green, its checks, its asset's metadata, and its whole log as text."""
    with open_instance(load_project(project.config)) as instance:
        run = instance.get_runs(limit=1)[0]
        log = instance.all_logs(run.run_id)
    data = [entry.dagster_event.event_specific_data for entry in log if entry.dagster_event]
    checks = {each.check_name: each.passed for each in data if isinstance(each, dg.AssetCheckEvaluation)}
    (recorded,) = [entry.asset_materialization for entry in log if entry.asset_materialization]
    return run.is_success, checks, {key: each.value for key, each in recorded.metadata.items()}, repr(log)


def failing_session(id):
    turns = [("user", "Build it"), ("assistant", use("c", command="make")), ("user", result("c", "zebra: gone", True))]
    return [claude(*turn, session=id) for turn in turns]


@pytest.mark.parametrize("start", [[], ["schedules"]])
def test_each_configured_analysis_has_an_asset_a_job_and_a_schedule(project, start):
    tiers = {"shadow": {"dataset": "cases.csv"}}
    serve(project, [], **SECTIONS, tiers=tiers, automation={"start": start, "online_schedule": "5 1 * * *"})
    defs = build_definitions(project.config)
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    traffic = graph.get(dg.AssetKey(["production", "traffic"]))
    for kind in SECTIONS:
        asset, schedule = graph.get(dg.AssetKey(["production", kind])), f"production_{kind}_schedule"
        assert asset.description and asset.code_version and asset.parent_keys == {traffic.key}
        schedule = defs.resolve_schedule_def(schedule)
        assert (schedule.cron_schedule, schedule.default_status.value) == (
            "5 1 * * *",
            "RUNNING" if start else "STOPPED",
        )
        days = asset.partitions_def
        first = days.subset_with_partition_keys([days.get_first_partition_key()])
        mapping = graph.get_partition_mapping(asset.key, traffic.key)
        read = mapping.get_upstream_mapped_partitions_result_for_partitions(first, days, traffic.partitions_def)
        assert asset.freshness_policy.lower_bound_delta == timedelta(hours=12)
        assert not read.required_but_nonexistent_partition_keys


def test_a_variable_that_only_the_shadow_needs_stops_only_the_shadow(project):
    serve(project, rows(1, 5), monitor={}, shadow={"candidate": {"python": "${NEXT_AGENT}"}})
    assert on(project, "monitor", 1).code == 0
    refused = on(project, "shadow", 1)
    assert refused.code == 2 and "NEXT_AGENT" in refused.err


@pytest.mark.slow
def test_the_monitor_stores_then_alerts_and_never_passes_what_it_did_not_measure(project):
    serve(project, [*rows(1, 30), *rows(2, 30, error="zebra broke")], monitor={}, target=None, tiers={})
    assert on(project, "monitor", 1).code == 0
    green, checks, numbers, _ = last_run(project)
    assert green and checks["error_rate"] and not (checks["cost"] or checks["latency"] or checks["feedback"])
    assert (numbers["error rate"], numbers["error rate n"]) == (0, 30) and "cost a trace (USD)" not in numbers

    failed = on(project, "monitor", 2)
    assert failed.code == 1 and "30 of 30 traces have an error" in failed.out
    green, checks, numbers, log = last_run(project)
    assert (green, checks["error_rate"], numbers["error rate"]) == (False, False, 1)
    assert "is fail" in log and "zebra" not in log
    stored = project.cli("monitor", "--stored")
    assert (stored.code, stored.out) == (1, failed.out)
    assert json.loads(on(project, "monitor", 1, "--stored", "--json").out)["day"]["traces"] == 30
    assert on(project, "monitor", 9, "--stored").code == 2


@pytest.mark.slow
@pytest.mark.parametrize("command", ["monitor", "shadow", "ab", "mine"])
def test_a_day_without_traffic_is_inconclusive_and_alerts(project, command):
    serve(project, rows(9, 1), **SECTIONS)
    assert on(project, command, 1).code == 3
    green, checks, _, _ = last_run(project)
    assert not green and not any(checks.values())


@pytest.mark.slow
def test_the_monitors_judge_reads_redacted_text_and_is_capped_when_unattended(project):
    traffic = [row | {"output": f"reply {row['id']}"} for row in rows(1, 10)]
    graders = [{"type": "judge", "rubric": "Polite."}]
    with ModelServer([{"reasoning": "", "verdict": "correct"}]) as server:
        sections = {"judge": server.spec("openai"), "limits": {"max_unattended_calls": 4}}
        serve(project, traffic, monitor={"graders": graders}, **sections)
        capped = on(project, "monitor", 1, "--unattended")
        assert (capped.code, len(server.requests)) == (3, 4) and "6 ungraded" in capped.out
        assert (on(project, "monitor", 1).code, len(server.requests)) == (0, 10)
    assert not any("byron" in json.dumps(request.body) for request in server.requests)


@pytest.mark.slow
def test_a_shadow_pools_days_and_needing_rows_is_no_alert(project):
    serve(project, [*rows(1, 40), *rows(2, 40)], shadow=SECTIONS["shadow"])
    for _ in range(2):
        first = on(project, "shadow", 1)
        assert first.code == 3 and "33 more rows" in first.out
    assert last_run(project)[:2] == (True, {"traffic": True, "promotion": False})
    assert on(project, "shadow", 2).code == 0
    assert last_run(project)[2]["pooled agreement n"] == 80
    project.write("agent.py", "def handle(input): print('noise'); return 'ops'")
    assert json.loads(on(project, "shadow", 2, "--json").out)["promotion"]["days"] == 1


@pytest.mark.slow
def test_a_failed_shadow_alerts_and_shows_its_rows_outside_dagster(project):
    serve(project, [*rows(1, 9, output="zebra team"), *rows(2, 1)], shadow=SECTIONS["shadow"])
    assert on(project, "shadow", 1).code == 1
    green, _, numbers, log = last_run(project)
    assert (green, numbers["rows to review"]) == (False, 9) and "zebra" not in log
    review = on(project, "shadow", 1, "--stored", "--review").out
    assert review.count("production  zebra team") == review.count("candidate   ops") == 9 == len(project.calls())
    assert not any(b"byron" in path.read_bytes() for path in (project.root / ".evals").rglob("*") if path.is_file())


def test_a_backfilled_shadow_is_capped(project):
    today = datetime.now(UTC)
    serve(project, rows(1, 9, time=today.isoformat()), shadow=SECTIONS["shadow"], limits={"max_unattended_calls": 4})
    job = build_definitions(project.config).resolve_job_def("production_shadow")
    job.execute_in_process(partition_key=today.date().isoformat(), tags={"dagster/backfill": "b"})
    assert len(project.calls()) == 4 and "5 more were unreached" in project.cli("shadow", "--stored").out


@pytest.mark.slow
@pytest.mark.parametrize(("control", "new", "code"), [("no", "yes", 0), ("yes", "no", 1), ("yes", "yes", 3)])
def test_ab_exits_by_its_effect_and_alerts_on_a_worse_arm(project, control, new, code):
    traffic = [*rows(1, 30, variant="control", outcome=control), *rows(2, 30, variant="new", outcome=new)]
    serve(project, traffic, experiment={})
    assert on(project, "ab", 2).code == code
    green, checks, numbers, _ = last_run(project)
    assert (green, checks["effect"], numbers["new effect n"]) == (code != 1, code == 0, 60)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "column"), [("ab", "variant"), ("shadow", "candidate")])
def test_a_mapping_that_could_never_be_measured_is_refused(project, command, column):
    production = PRODUCTION | {"columns": {"time": "time", "output": "output"}}
    serve(project, rows(1, 1), production=production, experiment={}, shadow={})
    refused = on(project, command, 1)
    assert refused.code == 2 and f"`{column}`" in refused.err


@pytest.mark.slow
def test_the_days_patterns_keep_their_text_out_of_dagster(project):
    serve(project, [*failing_session("a"), *failing_session("b")], production={"files": "traffic.jsonl"}, **SECTIONS)
    mined = on(project, "mine", 1)
    assert mined.code == 0 and "zebra: gone" in mined.out
    green, _, numbers, log = last_run(project)
    assert (green, numbers["errored"], numbers["traces"]) == (True, 2, 2) and "zebra" not in log


@pytest.mark.slow
def test_mining_a_path_needs_no_config_and_no_dagster_and_writes_nothing(tmp_path):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, failing_session("a"))))
    script = "import sys, eval_assets.cli as c; sys.exit(c.invoke(sys.argv[1:]) or 'dagster' in sys.modules)"
    command = [sys.executable, "-c", script, "mine", "log.jsonl", "--json"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed)["outcomes"] == {"completed": 0, "gave_up": 0, "errored": 1, "interrupted": 0}
    assert [path.name for path in tmp_path.iterdir()] == ["log.jsonl"]


def test_a_path_takes_known_fixes_only_from_a_config_that_is_named(project):
    rules = {"known_fixes": [{"error": "gone", "fix": "Bring it back."}]}
    serve(project, [*failing_session("a"), *failing_session("b")], failure_patterns=rules)
    assert "Bring it back" not in project.cli("mine", "traffic.jsonl").out
    assert "Bring it back" in project.cli("mine", "traffic.jsonl", "--config", "evals.yaml").out


@pytest.mark.slow
def test_every_trace_format_feeds_the_nightly_tier_redacted(project):
    def ask(format):
        return f"{format} from ada.byron@realmail.test"

    asked = json.dumps([{"role": "user", "parts": [{"type": "text", "content": ask("otel")}]}])
    exports = {
        "otel": [otlp(span("01", gen_ai__operation__name="chat", gen_ai__input__messages=asked))],
        "langfuse": [observation("o", input=ask("langfuse"), trace_id="l1")],
        "claude_code": [claude("user", ask("claude_code")), claude("assistant", "Done")],
        "codex": rollout(said("user", ask("codex")), said("assistant", "Done")),
        "messages": [chat(ask("messages"), "Done", timestamp="2026-03-01T09:00:00Z")],
    }
    for format, records in exports.items():
        project.write(f"exports/{format}.jsonl", "\n".join(map(json.dumps, records)))
    skills = {"answers": {"graders": [{"type": "regex", "pattern": "."}], "gate": {"min": 1}}}
    project.configure(production={"files": "exports"}, skills=skills, tiers={"nightly": {"from_production": {}}})
    assert on(project, "run", 1, "--tier", "nightly", "--out", "out").code == 0
    trials = (project.root / "out" / "trials.jsonl").read_text()
    assert {json.loads(line)["output"] for line in trials.splitlines()} == set(exports) and "byron" not in trials


def test_the_candidate_is_told_the_tenant(project):
    project.write("agent.py", "def handle(input, ctx): return {'fernway': 'ops'}[ctx.tenant]")
    production = PRODUCTION | {"columns": PRODUCTION["columns"] | {"tenant": "shop"}}
    serve(project, rows(1, 3, shop="fernway"), production=production, shadow=SECTIONS["shadow"])
    report = json.loads(on(project, "shadow", 1, "--json").out)
    assert (report["success"]["value"], report["agreement"]["value"]) == (1, 1)


@pytest.mark.slow
def test_a_candidate_that_blocks_the_event_loop_times_out(project):
    project.write("agent.py", "import time\nasync def handle(input): time.sleep(60); open('woke', 'x').close()")
    serve(project, rows(1, 1), shadow=SECTIONS["shadow"], limits={"timeout": 0.5})
    (row,) = json.loads(on(project, "shadow", 1, "--json").out)["rows"]
    assert row["status"] == "crashed" and not (project.root / "woke").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "cells", "shadowed"),
    [
        ({"candidate": "new"}, [{"team": "ops"}, {}, {"team": None}, None, ""], 3),
        ({"candidate.team": "new"}, ["ops", None, ""], 1),
    ],
)
def test_a_recorded_answer_with_no_fields_is_a_disagreement_and_an_empty_cell_is_not(project, columns, cells, shadowed):
    traffic = [row | {"new": cell} for row, cell in zip(rows(1, 5, output={"team": "ops"}), cells, strict=False)]
    serve(project, traffic, production=PRODUCTION | {"columns": PRODUCTION["columns"] | columns}, shadow={})
    report = json.loads(on(project, "shadow", 1, "--json").out)
    assert (report["agreement"]["n"], report["agreement"]["value"]) == (shadowed, 1 / shadowed)


@pytest.mark.slow
def test_a_judge_that_failed_validation_does_not_pass_the_monitor(project):
    graders = [{"type": "judge", "rubric": "Polite."}]
    project.write("own.csv", "input,answer,verdict\nq,please,yes\nq,go away,no\n")
    with ModelServer([{"reasoning": "", "verdict": "correct"}]) as server:
        sections = {"judge": server.spec() | {"min_labels": 1}, "skills": {"tone": {"graders": graders}}}
        serve(project, rows(1, 3), monitor={"graders": graders}, **sections)
        before = on(project, "monitor", 1)
        project.cli("labels", "import", "own.csv", "--as", "ana")
        assert project.cli("judge", "validate").code == 1
        after = on(project, "monitor", 1)
    assert before.code == 0 and "NOT VALIDATED" in before.out
    assert after.code == 3 and "FAILED VALIDATION" in after.out


@pytest.mark.slow
def test_without_a_judge_an_optional_grader_leaves_no_check_behind(project):
    serve(project, rows(1, 3), monitor={"graders": [{"type": "judge", "rubric": "Polite.", "optional": True}]})
    assert on(project, "monitor", 1).code == 0
    declared = build_definitions(project.config).resolve_asset_graph().get(dg.AssetKey(["production", "monitor"]))
    assert {key.name for key in declared.check_keys} == set(last_run(project)[1])


@pytest.mark.slow
@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_reports_are_stored_replaced_and_pooled_whatever_their_text(project, store, request, monkeypatch):
    if store == "postgres":
        monkeypatch.setenv("EVALS_DATABASE_URL", request.getfixturevalue("postgres_url"))
    odd = {"input": "ops \x00 é \ud83d", "output": {"k\x00\ud83d": "v"}, "outcome": True}
    traffic = [*rows(1, 2, variant="a\x00", **odd), *rows(2, 3, variant="b\ud83d", **odd)]
    serve(project, [*traffic, *rows(1, 1, variant="control", id="first", **odd)], **SECTIONS)
    for command in ("monitor", "shadow", "ab", "mine"):
        printed = [on(project, command, day, "--json") for day in (1, 2, 2)]
        assert printed[-1].out, printed[-1].err
        assert project.cli(command, "--stored", "--json").out == printed[-1].out
    assert json.loads(project.cli("shadow", "--stored", "--json").out)["promotion"]["success"]["rate"]["n"] == 6
