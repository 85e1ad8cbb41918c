"""The provider fails, hangs, drops connections or limits the rate."""

import random
from dataclasses import replace

import pytest
from helpers.model_server import Answer


@pytest.mark.parametrize("fault", [Answer(status=500), Answer(reset=True)], ids=["500", "reset"])
@pytest.mark.slow
def test_one_call_in_twenty_fails(scene, fault):
    failing = {twenty + random.Random(twenty).randrange(20) for twenty in range(0, 80, 20)}
    scene.trouble = lambda request: fault if request.number in failing else None
    assert scene.project.cli("--job-id", "j").code == 0
    card = scene.counted_once()
    answered = [request for request in scene.server.requests if request.number not in failing]
    assert sum(request.body["model"] != "judge" for request in answered) == scene.planned
    assert card["latency"]["waited"] > 0


@pytest.mark.slow
def test_a_hung_target_crashes_and_a_hung_judge_is_asked_again_on_resume(scene):
    scene.configure(timeout=3)
    hung = Answer(delay=600)
    scene.trouble = lambda request: hung if request.number in (0, 1) or "request 7\n" in request.prompt else None
    assert scene.project.cli("--job-id", "j").code in (0, 3)
    card = scene.project.card("j")
    assert (card["trials"]["crashed"], card["skills"]["tone"]["ungraded"]) == (2, 2)
    scene.trouble = lambda request: None
    scene.project.cli("--job-id", "j")
    scene.counted_once(crashed=2)
    assert scene.calls() == scene.planned


@pytest.mark.slow
def test_a_provider_that_goes_down_gives_no_verdict_until_the_resume(scene):
    scene.configure(retries=0)
    scene.trouble = lambda request: Answer(status=503) if request.number >= 10 else None
    assert scene.project.cli("--job-id", "j").code == 3
    trials = scene.project.card("j")["trials"]
    assert (trials["completed"], trials["crashed"], trials["unreached"]) == (10, 0, 50)
    scene.trouble, before = lambda request: None, scene.calls()
    assert scene.project.cli("--job-id", "j").code == 0
    scene.counted_once()
    assert scene.calls() - before == 50


@pytest.mark.slow
def test_waiting_out_a_rate_limit_is_reported_apart_from_latency(scene):
    """Were the wait a part of the latency, it would also use up the time-out."""
    scene.configure(timeout=1.9)
    limited = Answer(status=429, headers={"Retry-After": "2"})
    scene.trouble = lambda request: limited if request.number < 3 else replace(scene.answer(request), delay=0.1)
    assert scene.project.cli("--job-id", "j").code == 0
    latency = scene.counted_once()["latency"]
    assert 0.1 <= latency["p50"] <= latency["p99"] < 1.9
    assert latency["waited"] >= 6
