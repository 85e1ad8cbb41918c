import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.model import Case, Exchange, Turn

ECHO = "def handle(input, ctx): return {'said': input, 'turn': ctx.turn, 'items': [each.input for each in ctx.history]}"


def chain(*turns):
    later = tuple(each if isinstance(each, Turn) else Turn(input=each) for each in turns)
    return Case(id="a", input="first", turns=later, source="chains.jsonl line 3")


@pytest.mark.parametrize(
    ("template", "input"),
    [
        ("About {{ last.said | upper }}\n", "About SECOND\n"),
        ("{{ outputs[0].said }} {{ last.items }} {{ last.items | join(', ') }}", 'first ["first"] first'),
        ("{% if last.turn in [1, 2] %}{{ last.turn * 2 + 1 }}{% else %}no{% endif %}", "3"),
        ({"id": "{{ last.id | default('none') }}", "n": 1}, {"id": "none", "n": 1}),
        ("{% raw %}{{ name }}{% endraw %}", "{{ name }}"),
    ],
)
def test_a_scripted_turn(project, template, input):
    trial = project.one(project.agent(ECHO), chain("second", template))
    assert trial.exchanges[2] == Exchange(input=input, output={"said": input, "turn": 2, "items": ["first", "second"]})
    assert (trial.output, trial.transcript, project.caller.calls) == (trial.exchanges[2].output, None, 3)


@pytest.mark.parametrize(
    "template",
    [
        "{{ last.pop() }}",
        "{{ lipsum }}",
        "{{ expected }}",
        "{% for a in last %}{% endfor %}",
        "{% set a = last %}",
        "{% include 'agent.py' %}",
        "{{ 9 ** 9 ** 9 }}",
        "{{ '%999999999s' % 1 }}",
        "{{ last | center(999999999) }}",
        "{{ last | join(last) }}",
        "{{ last | join(d=last) }}",
        "{{ last | join('ab') | join('ab') }}",
        "{{ [last, last] }}",
        "{{ last }}" * 501,
        "{{ last",
    ],
    ids=lambda template: template[:30],
)
def test_a_template_that_could_run_code_or_grow_is_refused(project, template):
    with pytest.raises(BadInput, match=r"chains\.jsonl line 3, turn 2"):
        project.one(project.agent(ECHO), chain(template))


@pytest.mark.parametrize("template", ["{{ last.order }}", "{{ last.__class__ }}", "{{ 'a' * 99999999999 }}"])
def test_a_turn_that_cannot_be_filled_in_is_named(project, template):
    trial = project.one(project.agent(ECHO), chain(template))
    assert (trial.status, len(trial.exchanges), trial.error[:7]) == ("crashed", 1, "turn 2:")


def test_a_crash_names_its_turn_and_the_turns_share_one_environment(project):
    source = "def handle(text, ctx): (ctx.environment.folder / text).touch(exist_ok=False); return text"
    trial = project.one(project.agent(source, environment={"folder": True}), chain("second", "first"))
    assert trial.error.startswith("turn 3: FileExistsError")
    assert (len(trial.exchanges), list(trial.state["files"])) == (2, ["first", "second"])


def test_the_time_out_is_for_the_whole_chain(project):
    config = project.agent("import time\ndef handle(text): time.sleep(0.2); return text")
    assert "timed out" in project.one(config, chain(*"abcd"), timeout=0.5).error


@pytest.mark.parametrize("told", ["said", "said[-2:]"])
def test_a_transcript_may_cover_the_turn_or_the_whole_conversation(project, told):
    source = f"""
        said = []
        def handle(text, ctx):
            said.extend([dict(role="user", content=text), dict(role="assistant", content="ok")])
            ctx.report(transcript={told})
            return "ok"
    """
    trial = project.one(project.agent(source), chain("second"))
    assert [message.text for message in trial.transcript] == ["first", "ok", "second", "ok"]


def test_a_model_plays_the_user_at_its_own_cost(project):
    price = {"input": 1000, "output": 0}
    with ModelServer(["Which order?", "Done."]) as assistant, ModelServer("Number 7") as user:
        config = {"chat": assistant.spec(prompt="Help: {{ input }}", price=price), "user": user.spec(price=price)}
        trial = project.one(config, chain(Turn(user="Your order is 7.", expected="the label")))
    sent = [message["content"] for message in assistant.requests[1].body["messages"]]
    assert sent == ["Help: first", "Which order?", "Number 7"]
    asked = str(user.requests[0].body)
    assert ("Your order is 7." in asked, "Which order?" in asked, "the label" in asked) == (True, True, False)
    assert (trial.usage.usd, trial.spent_usd) == (0.02, pytest.approx(0.03))


@pytest.mark.parametrize(
    "answer", [Answer(status=413), Answer("No.", stop="refusal"), Answer(""), "Sorry, I can't assist with that."]
)
def test_a_user_who_fails_is_not_the_targets_fault(project, answer):
    with ModelServer(answer) as user:
        assert project.one(project.agent(ECHO, user=user.spec()), chain(Turn(user="Go on."))).status == "unreached"


def test_a_user_may_say_that_they_cannot_do_something(project):
    with ModelServer("Sorry, I can't help with that, since I lost the receipt.") as user:
        assert project.one(project.agent(ECHO, user=user.spec()), chain(Turn(user="Go on."))).status == "completed"


def test_the_model_that_plays_the_user_is_sent_no_secret(project, monkeypatch):
    monkeypatch.setenv("WORKSHOP_API_KEY", "made-up-key-0123456789")
    source = "import os\ndef handle(text): return 'See /?k=' + os.environ['WORKSHOP_API_KEY']"
    with ModelServer("Thanks.") as user:
        project.one(project.agent(source, user=user.spec()), chain(Turn(user="Go on.")))
    asked = str(user.requests[0].body)
    assert "[secret:WORKSHOP_API_KEY]" in asked and "0123456789" not in asked


def test_a_played_turn_needs_a_model(project):
    with pytest.raises(BadInput, match=r"target\.user"):
        project.one(project.agent(ECHO), chain(Turn(user="Go on.")))


def over_http(project, *replies):
    with ModelServer([{"output": "Done."} | each for each in replies]) as server:
        return project.one({"http": {"url": server.url}}, chain(*["next"] * (len(replies) - 1)))


EXCHANGE = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Done."}]
ONE_TURN, TWO_TURNS = {"transcript": EXCHANGE}, {"transcript": EXCHANGE * 2}


@pytest.mark.parametrize(
    ("replies", "missing"),
    [
        *[((ONE_TURN, {}), 2), (({}, ONE_TURN), 1), ((ONE_TURN, {"transcript": []}), 2), (({}, {}, TWO_TURNS), 1)],
        *[((ONE_TURN, ONE_TURN), None), (({}, TWO_TURNS), None)],
    ],
)
def test_a_chain_has_a_transcript_only_if_that_covers_every_turn(project, replies, missing):
    trial = over_http(project, *replies)
    if missing:
        assert (trial.transcript, trial.error.startswith(f"turn {missing} has no transcript")) == (None, True)
    else:
        assert (len(trial.transcript), trial.error) == (4, None)


def test_the_final_state_is_that_of_the_last_turn(project):
    told = {"state": {"bob": "exists"}}
    assert [over_http(project, *each).state for each in ((told, {}), ({}, told))] == [None, told["state"]]


@pytest.mark.parametrize(
    ("versions", "version"),
    [(["a", "a"], "a"), (["a", None], None), ([None, "a"], None), (["a", "b", "b"], "a and b")],
)
def test_a_chain_has_the_version_of_all_its_turns(project, versions, version):
    assert over_http(project, *({"version": each} for each in versions)).version == version
