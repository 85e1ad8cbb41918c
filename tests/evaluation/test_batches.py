"""`batch: true`, against both batch APIs on loopback."""

import asyncio
import json
import os
import re
import signal
from functools import partial

import pytest
from aiohttp import web
from helpers.batch_server import CANCELLED, EXPIRED, MISSING, BatchServer, error
from helpers.model_server import Answer
from helpers.project import wait_for
from sqlalchemy import select

from eval_assets.config import RunOptions, load_project
from eval_assets.errors import BadInput
from eval_assets.evaluation import Evaluation
from eval_assets.llm import ModelSpec
from eval_assets.llm.batches import queue, remote
from eval_assets.model import Trial
from eval_assets.steps import batches
from eval_assets.steps.erasing import erase_person
from eval_assets.steps.launch import Launch
from eval_assets.store import results, runs, tables

PRICE = {"input": 1000, "output": 2000}
DIRECT, BATCHED = 0.02, 0.01
"""The dollars for a call of 10 tokens in and 5 out."""
VERDICT = {"reasoning": "It fits.", "verdict": "correct"}
JUDGED = {"routing": {"graders": [{"type": "judge", "rubric": "It names a team."}], "gate": {"min": 0.8}}}

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def first_word(request):
    return VERDICT if "<answer>" in request.prompt else request.prompt.split()[0]


def except_for(**answers):
    """A script that gives these answers for the cases c0 to c9."""
    return lambda request: answers.get(f"c{request.prompt.split()[-1]}") or first_word(request)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(queue, "GATHER_SECONDS", 0.05)
    monkeypatch.setattr(remote, "SHORTEST_POLL", 0.02)
    with BatchServer(first_word) as running:
        yield running


def batch_target(project, server, provider="openai", model=None, **sections):
    chat = server.spec(provider, batch=True, price=PRICE) | (model or {})
    project.configure(target={"chat": chat}, **sections)


def batch_judge(project, server, provider="openai", skills=JUDGED, **sections):
    project.configure(judge=server.spec(provider, model="judge", batch=True, price=PRICE), skills=skills, **sections)


def store_of(project):
    return load_project(project.config).store


def stored_batches(project):
    return [json.loads(row.document) for row in store_of(project).rows(select(tables.batches))]


def spending(project, run="r"):
    calls, usd = runs.spending(store_of(project), run)
    return calls, round(usd, 9)


def sizes(server):
    return [len(each.items) for each in server.batches]


def leave_waiting(project, server):
    """Begin the run `r`, and let its time run out while its batch is at the provider."""
    server.is_paused = True
    with pytest.MonkeyPatch.context() as patch:
        # The time limit ends the wait once the batch exists, however slow the machine is.
        real = batches.fan_out

        async def until_polled(*arguments, **options):
            work = asyncio.create_task(real(*arguments, **options))
            while not any(method == "GET" for method, _, _ in server.calls):
                await asyncio.sleep(0.01)
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

        patch.setattr(batches, "fan_out", until_polled)
        card = project.evaluate(job_id="r", batch=True)
    server.is_paused = False
    return card


@pytest.mark.parametrize(("provider", "api"), [("openai", "chat"), ("openai", "responses"), ("anthropic", "messages")])
def test_a_target_in_one_batch_costs_half_and_leaves_no_text_behind(project, server, provider, api):
    batch_target(project, server, provider, {"api": api, "stream": True})
    card = project.evaluate(job_id="r", batch=True, trials=2)
    assert (card.verdict, card.trials.completed, sizes(server), server.direct) == ("pass", 20, [20], [])
    assert card.cost.usd == card.cost.spent_usd == pytest.approx(20 * BATCHED)
    assert spending(project) == (20, 20 * BATCHED)
    assert (card.latency.p50, card.latency.why) == (None, "the target was called in batches")
    assert not server.holds_text() and not stored_batches(project)
    assert not any(name.lower().startswith("x-stainless") for *_, headers in server.calls for name in headers)


@both
def test_a_judge_in_a_batch_is_cached_for_direct_runs_at_the_usual_price(project, server, provider, monkeypatch):
    monkeypatch.setattr(ModelSpec, "is_local", False)
    batch_judge(project, server, provider)
    card = project.evaluate(batch=True)
    assert (card.verdict, sizes(server), server.direct) == ("pass", [10], [])
    assert card.judge_cost.usd == pytest.approx(10 * BATCHED) and card.latency.n == 10
    again = project.evaluate()
    assert (again.judge_cost.cached, again.judge_cost.usd, server.direct) == (10, pytest.approx(10 * DIRECT), [])
    assert not server.holds_text()


@pytest.mark.slow
def test_batch_changes_no_digest_and_lends_no_untimed_reply_to_a_direct_run(project, server):
    cards = []
    for batch in (True, False):
        model = server.spec(batch=batch)
        tiers = {"prime": {"dataset": "cases.csv", "cache": True}}
        project.configure(target={"chat": model}, judge=model | {"model": "judge"}, skills=JUDGED, tiers=tiers)
        cards.append(project.evaluate(batch=batch))
    assert len({(each.run.target_digest, each.run.graders_digest, each.run.config_digest) for each in cards}) == 1
    assert (sizes(server), len(server.direct), cards[1].latency.n) == ([10, 10], 10, 10)


@pytest.mark.parametrize(
    ("schedule", "options", "is_batched"),
    [
        ("0 3 * * *", {"unattended": True}, True),
        ("0 3 * * *", {}, False),
        ("0 3 * * *", {"unattended": True, "batch": False}, False),
        ("0 3 * * *", {"unattended": True, "cases": ["c1"]}, False),
        (None, {"unattended": True}, False),
    ],
)
def test_only_a_scheduled_run_waits_for_batches(project, server, schedule, options, is_batched):
    batch_target(project, server, tiers={"prime": {"dataset": "cases.csv", "schedule": schedule}})
    assert project.evaluate(**options).verdict == "pass"
    assert (bool(server.batches), bool(server.direct)) == (is_batched, not is_batched)


def test_gates_on_latency_and_cost_do_not_pass_thanks_to_a_batch(project, server):
    batch_target(project, server, gates={"max_p95_latency": 60, "max_cost_per_case": 0.015})
    verdicts = {gate.name: gate.verdict for gate in project.evaluate(batch=True).gates}
    assert (verdicts["p95_latency"], verdicts["cost_per_case"]) == ("inconclusive", "fail")


@pytest.mark.slow
@both
def test_what_the_provider_did_not_run_is_unreached_and_only_that_is_sent_again(project, server, provider):
    garbled, too_long = Answer(body={"choices": 1}), Answer("prompt is too long", status=400)
    server.script = except_for(c0=EXPIRED, c1=CANCELLED, c2=MISSING, c3=Answer(status=529), c4=garbled, c5=too_long)
    batch_target(project, server, provider)
    card = project.evaluate(job_id="r", batch=True)
    assert (card.trials.completed, card.trials.unreached, card.trials.crashed) == (4, 5, 1)
    errors = [trial.error for trial in results.read(store_of(project), "r", Trial)]
    assert "expired" in errors[0] and "cancelled" in errors[1] and not server.holds_text()
    server.script = first_word
    assert project.evaluate(job_id="r", batch=True).trials.completed == 9
    assert sizes(server) == [10, 5]


@both
def test_an_expired_batch_of_the_judge_is_inconclusive(project, server, provider):
    server.script = lambda request: EXPIRED
    batch_judge(project, server, provider)
    card = project.evaluate(batch=True)
    assert (card.verdict, card.skills["routing"].ungraded, sizes(server)) == ("inconclusive", 10, [10])


@pytest.mark.slow
@both
def test_errors_of_the_config_and_the_account_are_never_the_targets(project, server, provider):
    batch_target(project, server, provider)
    server.script = lambda request: Answer("no such model", status=404)
    with pytest.raises(BadInput, match="cannot be called as configured"):
        project.evaluate(batch=True)
    server.script = lambda request: Answer("no credit", status=402)
    assert project.evaluate(batch=True).trials.unreached == 10
    server.script = lambda request: Answer("not here", status=400) if "batch" in request.headers else "ops"
    assert project.evaluate(batch=True).trials.unreached == 10
    assert not server.holds_text()


@both
def test_an_unclear_error_among_answers_is_that_cases_own(project, server, provider):
    server.script = except_for(c9=Answer("odd input", status=400))
    batch_target(project, server, provider)
    card = project.evaluate(job_id="r", batch=True)
    assert (card.trials.completed, card.trials.crashed, len(server.direct)) == (9, 1, 1)
    assert spending(project) == (11, round(9 * BATCHED + DIRECT, 9))


def test_a_request_that_must_be_written_another_way_goes_into_a_second_batch(project, server):
    refused = Answer("response_format is not supported", status=400)
    server.script = lambda request: refused if "response_format" in request.body else VERDICT
    batch_judge(project, server)
    assert (project.evaluate(batch=True).verdict, sizes(server)) == ("pass", [10, 10])


@both
def test_a_server_without_a_batch_api_is_refused(project, server, provider):
    server.intercept = lambda method, path: error(404, "Not found")
    batch_target(project, server, provider)
    with pytest.raises(BadInput, match="has no batch API"):
        project.evaluate(job_id="r", batch=True)
    assert spending(project) == (0, 0) and not stored_batches(project)


@both
def test_a_run_that_stopped_waiting_collects_its_batch_however_it_is_resumed(project, server, provider, capsys):
    batch_target(project, server, provider)
    assert leave_waiting(project, server).verdict == "inconclusive"
    assert f"Not collected: {server.batches[0].id}. Resume with --job-id r" in capsys.readouterr().out
    assert "request" not in json.dumps(list(stored_batches(project)[0].values()))
    batch_target(project, server, provider, {"batch": False}, limits={"max_calls": 10})
    assert project.evaluate(job_id="r").verdict == "pass"
    assert (sizes(server), server.direct, spending(project)) == ([10], [], (10, 10 * BATCHED))


@both
def test_a_judges_batch_is_collected_by_a_resume_that_asks_for_none(project, server, provider):
    batch_judge(project, server, provider)
    assert leave_waiting(project, server).verdict == "inconclusive"
    assert (project.evaluate(job_id="r").verdict, sizes(server), server.direct) == ("pass", [10], [])


@pytest.mark.slow
def test_the_time_limit_ends_the_wait_and_leaves_the_batch(project, server):
    batch_target(project, server)
    project.evaluate(batch=True)  # imports the SDK
    server.is_paused = True
    assert project.evaluate(job_id="r", batch=True, max_time=3).trials.unreached == 10
    server.is_paused = False
    assert (project.evaluate(job_id="r").verdict, sizes(server)) == ("pass", [10, 10])


@pytest.mark.slow
def test_batches_are_kept_in_postgres_too(project, server, postgres_url, monkeypatch):
    monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    batch_target(project, server)
    leave_waiting(project, server)
    assert not store_of(project).is_sqlite and project.evaluate(job_id="r").verdict == "pass"
    assert (sizes(server), spending(project), stored_batches(project)) == ([10], (10, 10 * BATCHED), [])


def test_a_batch_that_the_provider_has_lost_is_unreached_once(project, server):
    batch_target(project, server)
    leave_waiting(project, server)
    server.batches[0].is_deleted = True
    assert project.evaluate(job_id="r").trials.unreached == 10
    assert project.evaluate(job_id="r", batch=True).verdict == "pass"


@pytest.mark.slow
@both
def test_a_lost_reply_to_the_submission_leads_to_no_second_batch(project, server, provider):
    async def lose_the_reply(batch):
        for _ in range(3):  # Someone else's batches, of the same size and time.
            items = {f"other-{number}": body for number, body in enumerate(batch.items.values())}
            server.batches.append(type(batch)(f"other_{len(server.batches)}", provider, batch.path, items))
            server.batches[-1].created = batch.created - 0.001
        return error(502, "Bad gateway")

    server.after_create = lose_the_reply
    batch_target(project, server, provider)
    assert project.evaluate(job_id="r", batch=True).verdict == "pass"
    assert [each.is_deleted for each in server.batches[1:]] == [False] * 3
    assert spending(project) == (10, 10 * BATCHED)


@pytest.mark.slow
@both
def test_a_submission_that_never_arrived_is_sent_on_resume_and_counted_once(project, server, provider):
    server.intercept = lambda method, path: error(503, "Down") if method == "POST" and "batches" in path else None
    batch_target(project, server, provider, limits={"retries": 0, "max_calls": 10})
    assert project.evaluate(job_id="r", batch=True).trials.unreached == 10
    server.intercept = lambda method, path: None
    assert project.evaluate(job_id="r", batch=True).verdict == "pass"
    assert (sizes(server), spending(project), server.holds_text()) == ([10], (10, 10 * BATCHED), False)


@pytest.mark.slow
@both
@pytest.mark.parametrize(("place", "page"), [("/(content|results)$", "<html>"), (r"/batch_\d+$", "{}")])
def test_a_proxys_page_loses_no_results(project, server, provider, place, page):
    reply = partial(web.Response, text=page, content_type="application/json")
    server.intercept = lambda method, path: reply() if re.search(place, path) else None
    batch_target(project, server, provider, limits={"retries": 0})
    assert project.evaluate(job_id="r", batch=True).trials.unreached == 10
    server.intercept = lambda method, path: None
    assert (project.evaluate(job_id="r").verdict, sizes(server)) == ("pass", [10])


def test_the_wait_outlasts_an_outage(project, server):
    polls = iter(range(100))
    server.intercept = lambda method, path: error(503, "Down") if "batches/" in path and next(polls) < 8 else None
    batch_target(project, server, limits={"retries": 1})
    assert (project.evaluate(batch=True).verdict, sizes(server)) == ("pass", [10])


@pytest.mark.slow
@both
def test_a_run_that_dies_while_it_stores_results_pays_and_counts_nothing_twice(project, server, provider, monkeypatch):
    def half_then_die(store, eval_run_id, kind):
        write = real(store, eval_run_id, kind)

        def partly(rows, *spent):
            write([row for row in rows if row.trial == 0], *spent)
            if any(row.trial for row in rows):
                raise OSError("the disk is full")

        return partly

    server.script = lambda request: f"answer {request.number}"
    batch_target(project, server, provider)
    real = results.writer
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk"):
        patch.setattr(results, "writer", half_then_die)
        project.evaluate(job_id="r", batch=True, trials=2)
    project.evaluate(job_id="r", trials=2)
    assert len({trial.output for trial in results.read(store_of(project), "r", Trial)}) == 20
    assert (sizes(server), spending(project), server.holds_text()) == ([20], (20, 20 * BATCHED), False)


def test_questions_in_sequence_go_into_batches_in_turn(project, server):
    """The judge is asked about the answer, and if that passes, about the reasoning that the target passed on."""
    project.write("agent.py", "def handle(input):\n    return f'<think>{input}</think>ops'\n")
    graders = [{"type": "judge", "rubric": "It is polite.", "safety": True}]
    batch_judge(project, server, skills={"safe": {"graders": graders, "gate": {"min": 0.8}}})
    card = project.evaluate(batch=True)
    assert (card.skills["safe"].ungraded, sizes(server), server.holds_text()) == (0, [10, 10], False)


def test_max_calls_holds(project, server):
    batch_target(project, server, limits={"max_calls": 6})
    card = project.evaluate(job_id="r", batch=True)
    assert (card.trials.completed, card.trials.unreached, sizes(server), spending(project)[0]) == (6, 4, [6], 6)


@pytest.mark.slow
@both
def test_max_usd_holds_when_later_replies_are_long(project, server, provider):
    project.write("cases.csv", "input,expected\n" + "".join(f"ops {n},ops\n" for n in range(200)))
    server.script = lambda request: Answer("ops", output_tokens=5 if request.number < 3 else 100)
    price = {"input": 0, "output": 2000}
    batch_target(project, server, provider, {"max_tokens": 100, "price": price}, limits={"max_usd": 2})
    card = project.evaluate(job_id="r", batch=True)
    assert 1.9 <= spending(project)[1] <= 2.1 and sizes(server)[0] == 20
    assert card.trials.unreached == 200 - server.billed > 0


def test_a_budget_that_suffices_takes_few_batches(project, server):
    project.write("cases.csv", "input,expected\n" + "".join(f"ops {n},ops\n" for n in range(500)))
    server.script = lambda request: Answer("ops", input_tokens=200, output_tokens=200)
    batch_target(project, server, "anthropic", {"price": {"input": 3, "output": 15}}, limits={"max_usd": 2})
    assert project.evaluate(batch=True).trials.completed == 500
    assert len(server.batches) <= 4


@pytest.mark.parametrize(("limit", "most"), [("max_requests", 4), ("max_bytes", 1200)])
def test_batches_keep_to_the_apis_limits(project, server, monkeypatch, limit, most):
    monkeypatch.setattr(remote.BATCH_APIS["openai"], limit, most)
    uploads = []

    async def note_size(batch):
        uploads.append(len(server.files[batch.input_file][1]))

    server.after_create = note_size
    batch_target(project, server)
    assert project.evaluate(batch=True).trials.completed == sum(sizes(server)) == 10
    assert max(sizes(server) if limit == "max_requests" else uploads) <= most


@pytest.mark.slow
def test_a_full_queue_at_openai_leads_to_smaller_batches(project, server):
    server.queue_limit = 3
    batch_target(project, server, limits={"max_calls": 10})
    assert project.evaluate(job_id="r", batch=True).verdict == "pass"
    assert (sizes(server), spending(project)) == ([10, 5, 2, 2, 2, 2, 2], (10, 10 * BATCHED))
    server.queue_limit = 0
    assert project.evaluate(batch=True).trials.unreached == 10
    assert sizes(server)[7:] == [10, 5, 2, 1] and not server.holds_text()


@pytest.mark.slow
def test_a_baselines_trials_go_in_a_batch_and_a_flips_repeats_do_not(project, server):
    batch_target(project, server)
    project.evaluate(batch=True, baseline_action="record")
    assert (sizes(server), server.direct) == ([10, 40], [])
    server.script = except_for(c0="wrong")
    project.evaluate(batch=True)
    assert sizes(server) == [10, 40, 10] and {request.prompt for request in server.direct} == {"ops request 0"}


@both
def test_erase_cancels_and_deletes_a_batch_that_holds_the_persons_text(project, server, provider):
    project.write("cases.csv", "input,expected\nops for ann@example.com,ops\nit for bob,it\n")
    batch_target(project, server, provider)
    leave_waiting(project, server)
    server.is_paused = True
    erase_person(load_project(project.config), ["ann@example.com"], dry_run=True)
    assert server.holds_text()
    assert not erase_person(load_project(project.config), ["ann@example.com"], dry_run=False).to_retry
    assert (server.holds_text(), stored_batches(project), server.billed) == (False, [], 0)


def test_prune_deletes_the_batch_of_a_run_that_it_removes(project, server):
    batch_target(project, server)
    leave_waiting(project, server)
    assert project.cli("prune").code == 0 and server.holds_text()
    assert project.cli("prune", "--older-than", 0).code == 0
    assert (server.holds_text(), stored_batches(project)) == (False, [])


@pytest.mark.slow
def test_workers_and_fail_fast_leave_a_step_in_one_batch(project, server):
    class Workers:
        def wait_until_ready(self):
            self.steps = []

        def work(self, run, step, deadline):
            self.steps.append(step)

    project.write("cases.csv", "input,expected\n" + "".join(f"ops {n},ops\n" for n in range(40)))
    batch_target(project, server)
    evaluation = Evaluation(Launch(load_project(project.config), "prime", RunOptions(batch=True)), "l", "r", Workers())
    for step in (evaluation.dataset, evaluation.trials, evaluation.grades):
        step()
    assert evaluation.workers.steps == ["grades"]
    assert (project.evaluate(batch=True, fail_fast=True).verdict, sizes(server)) == ("pass", [40, 40])


def test_what_cannot_be_batched_is_refused_before_any_call(project, server):
    chat = server.spec(batch=True)
    refused = {
        "not azure": {"chat": chat | {"provider": "azure"}},
        "an environment": {"chat": chat, "environment": "agent:handle"},
        "plays the user": {"python": "agent:handle", "user": chat},
        "needs `batch: true`": {"python": "agent:handle"},
    }
    for message, target in refused.items():
        project.configure(target=target)
        with pytest.raises(BadInput, match=message):
            project.evaluate(batch=True)
    project.write("chain.jsonl", json.dumps({"input": "a", "expected": "a", "turns": [{"input": "b"}]}))
    batch_target(project, server, tiers={"prime": {"dataset": "chain.jsonl"}})
    with pytest.raises(BadInput, match="cases of one turn"):
        project.evaluate(batch=True)
    assert not server.calls and not server.direct


@pytest.mark.slow
@both
@pytest.mark.parametrize("moment", ["while it waits", "before it has the id"])
def test_a_killed_run_resumes_with_no_second_submission_and_half_the_cost(project, server, provider, moment):
    async def never_reply(batch):
        await asyncio.sleep(600)

    server.is_paused = True
    server.after_create = never_reply if moment == "before it has the id" else None
    batch_judge(project, server, provider)
    running = project.start("run", "--batch", "--job-id", "r", start_new_session=True)
    try:
        wait_for(lambda: server.batches and (server.after_create or server.calls[-1][0] == "GET"))
    finally:
        os.killpg(running.pid, signal.SIGKILL)
        running.communicate()
    assert ("batch_id" in stored_batches(project)[0]) == (moment == "while it waits")
    server.is_paused = False
    assert project.cli("run", "--job-id", "r").code == 0
    assert (sizes(server), server.direct, server.holds_text()) == ([10], [], False)
    assert project.card("r")["judge_cost"]["spent_usd"] == pytest.approx(10 * DIRECT / 2)
    assert spending(project) == (10 + 10, 10 * BATCHED)  # the target's calls count too, and are free


def test_a_text_that_a_filter_cut_off_is_a_crash_in_a_batch_too(project, server):
    filtered = {"choices": [{"message": {"content": "billing"}, "finish_reason": "content_filter"}]}
    server.script = except_for(c1=Answer(body=filtered))
    batch_target(project, server)
    card = project.evaluate(batch=True)
    assert (card.trials.completed, card.trials.crashed, server.direct) == (9, 1, [])
