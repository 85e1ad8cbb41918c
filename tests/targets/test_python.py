import pytest
from helpers.model_server import Answer, ModelServer

from eval_assets.errors import BadInput
from eval_assets.model import Case, Usage

kinds = pytest.mark.parametrize("kind", ["def", "async def"])


@kinds
def test_the_context_names_the_trial_and_hides_the_label(project, kind):
    config = project.agent(
        f"{kind} handle(text, ctx): return [ctx.eval_run_id, ctx.case_id, ctx.trial, ctx.tenant, repr(ctx)]"
    )
    trial = project.run(config, Case(id="a", input="x", expected="the label", tenant="acme"), trials=2)[1]
    assert trial.output[:4] == ["run", "a", 1, "acme"]
    assert "the label" not in trial.output[4]
    assert (trial.transcript, trial.usage, trial.spent_usd, project.caller.calls) == (None, Usage(), None, 2)


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("def handle(text, limit=3): return limit", 3),
        ("def handle(text, *, ctx): return ctx.case_id", "c0"),
        ("def handle(text, run): return run.case_id", "c0"),
        ("class A:\n async def __call__(self, text): return text\nhandle = A()", "hello"),
    ],
)
def test_signatures(project, source, output):
    assert project.one(project.agent(source)).output == output


@pytest.mark.parametrize("source", ["def handle(): pass", "def handle(a, b, c): pass", "def other(a): pass", "import"])
def test_a_function_that_cannot_be_called_is_refused(project, source):
    with pytest.raises(BadInput, match="agent"):
        project.one(project.agent(source))


@pytest.mark.parametrize("config", [{}, {"python": "a:b", "recorded": "x"}, {"recorded": "x", "environment": "a:b"}])
def test_a_target_is_of_one_kind(project, config):
    with pytest.raises(ValueError, match=r"exactly one|environment"):
        project.target(config)


def test_each_trial_has_its_own_input(project):
    config = project.agent("def handle(input): input['seen'].append(1); return input")
    assert [trial.output for trial in project.run(config, {"seen": []}, trials=3)] == [{"seen": [1]}] * 3


def test_common_types_become_json(project):
    config = project.agent("""
        import dataclasses, datetime, decimal, numpy, pydantic
        class Model(pydantic.BaseModel):
            day: datetime.date
        Point = dataclasses.make_dataclass("Point", ["x"])
        def handle(_):
            return Model(day="2026-01-02"), Point({"b", "a"}), numpy.int64(1), numpy.bool_(1), decimal.Decimal("1.5")
    """)
    assert project.one(config).output == [{"day": "2026-01-02"}, {"x": ["a", "b"]}, 1, True, 1.5]


@pytest.mark.parametrize(
    ("value", "output"),
    [
        ("[Pair(1, Pair(2, 3))]", [{"x": 1, "y": {"x": 2, "y": 3}}]),
        ("Model(pairs=[Pair(1, 2)])", {"pairs": [{"x": 1, "y": 2}]}),
        ("SimpleNamespace(a=deque([1]), b=range(2), c={'k': 1}.values())", {"a": [1], "b": [0, 1], "c": [1]}),
        ("pd.Series({'a': 1.5, 'b': None})", {"a": 1.5, "b": None}),
        ("pd.Series([3, 4])", [3, 4]),
        ("pd.Series([3, 4], index=['a', 'a'])", [["a", 3], ["a", 4]]),
        ("pd.DataFrame({'n': [2**60 + 1], 'x': [0.5]})", [{"n": 2**60 + 1, "x": 0.5}]),
        ("pd.DataFrame({'k': ['a'], 'n': [1]}).groupby('k').sum()", [{"k": "a", "n": 1}]),
        ("[pd.NA, pd.NaT, pd.Timestamp('2026-01-02')]", [None, None, "2026-01-02T00:00:00"]),
        ("np.array(['2026-01-02'], 'datetime64[ns]')", ["2026-01-02T00:00:00"]),
        ("np.array([(1, 2.5)], [('n', int), ('x', float)])", [{"n": 1, "x": 2.5}]),
        ("[Decimal('1234567890123456789'), Decimal('12.50')]", [1234567890123456789, 12.5]),
        ("Decimal('12345678901234567.89')", "12345678901234567.89"),
        ("[timedelta(seconds=90), pd.Timedelta('90s'), np.timedelta64(90 * 10**9, 'ns')]", ["PT1M30S"] * 3),
        ("[float('nan'), np.float32('nan'), Decimal('NaN'), -np.inf]", [None, None, None, "-Infinity"]),
        (
            "{date(2026, 1, 2): 1, (1, 2): 2, np.int64(3): 3, None: 4}",
            {"2026-01-02": 1, "[1, 2]": 2, "3": 3, "null": 4},
        ),
        ("{1: 'a', '1': 'b'}", [[1, "a"], ["1", "b"]]),
        ("[Fraction(1, 3), 'é'.encode(), ip_address('10.0.0.1')]", ["1/3", "é", "10.0.0.1"]),
    ],
)
def test_an_output_keeps_its_names_and_digits(project, value, output):
    config = project.agent(f"""
        from collections import deque, namedtuple
        from datetime import date, timedelta
        from decimal import Decimal
        from fractions import Fraction
        from ipaddress import ip_address
        from types import SimpleNamespace
        import numpy as np, pandas as pd, pydantic
        Pair = namedtuple("Pair", "x y")
        class Model(pydantic.BaseModel):
            pairs: list[Pair]
        def handle(_): return {value}
    """)
    trial = project.one(config)
    assert (trial.output, trial.error) == (output, None)


@kinds
@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return None", "no output"),
        ("return float('nan')", "no output"),
        ("return object()", "not JSON"),
        ("return '\\ud800'", "not JSON"),
        ("return 'é' * 9 * 2**20", "16 MiB"),
        ("return eval('[' * 101 + ']' * 101)", "100 levels"),
        ("raise ValueError('no')", "ValueError: no (agent.py line 2)"),
        ("raise TimeoutError('its own')", "its own"),
        ("sys.exit(0)", "SystemExit"),
        ("raise asyncio.CancelledError", "CancelledError"),
    ],
)
def test_crashes(project, kind, body, error):
    trial = project.one(project.agent(f"import asyncio, sys\n{kind} handle(_): {body}"))
    assert (trial.status, trial.output, trial.latency) == ("crashed", None, None)
    assert error in trial.error


@pytest.mark.parametrize(
    "source",
    [
        "import threading\ndef handle(text): return text == 'ok' or threading.Event().wait()",
        "import asyncio\nasync def handle(text):\n if text == 'ok': return True\n"
        " try: await asyncio.sleep(99)\n except BaseException: await asyncio.sleep(99)",
    ],
)
def test_a_function_that_never_returns_holds_up_nothing(project, source):
    trials = project.run(project.agent(source), "hang", "ok", concurrency=1, timeout=0.3)
    assert [(trial.status, trial.error) for trial in trials] == [
        ("crashed", "timed out after 0.3 s"),
        ("completed", None),
    ]


def test_functions_that_wait_run_at_once(project):
    config = project.agent(
        "import threading\nall_here = threading.Barrier(20)\ndef handle(_): return all_here.wait(20)"
    )
    assert sorted(trial.output for trial in project.run(config, *"x" * 20)) == list(range(20))


def test_reports_add_up_and_survive_a_crash(project):
    config = project.agent("""
        def handle(text, ctx):
            ctx.report({"prompt_tokens": 10, "completion_tokens": 1}, usd=0.25, version="abc")
            ctx.report({"input_tokens": 5, "cache_read_input_tokens": 15, "output_tokens": 2}, usd=0.5)
            ctx.report(usd=1, transcript=[{"role": "user", "content": text}])
            raise ValueError
    """)
    trial = project.one(config)
    assert (trial.status, trial.version, trial.transcript[0].text) == ("crashed", "abc", "hello")
    assert trial.usage == Usage(input_tokens=30, output_tokens=3, usd=1.75)
    assert trial.spent_usd == project.caller.spent_usd == 1.75


def test_reported_tokens_are_priced_by_model(project):
    config = project.agent(
        "def handle(_, ctx): ctx.report(input_tokens=1000, output_tokens=0, model='gpt-4o'); return 1"
    )
    assert project.one(config).usage.usd == pytest.approx(0.0025)


@pytest.mark.parametrize("report", ["usd=float('nan')", "input_tokens=-1", "transcript='hi'"])
def test_a_malformed_report_is_a_crash(project, report):
    assert project.one(project.agent(f"def handle(_, ctx): ctx.report({report}); return 1")).status == "crashed"


def test_the_target_may_say_that_its_provider_is_down(project):
    config = project.agent("from eval_assets.errors import Unreached\ndef handle(_): raise Unreached('search is down')")
    trial = project.one(config)
    assert (trial.status, trial.error) == ("unreached", "search is down")


@pytest.mark.parametrize(
    "call",
    [
        "openai.OpenAI(**options).chat.completions.create(**request)",
        "anthropic.Anthropic(**options).messages.create(max_tokens=9, **request)",
    ],
)
@pytest.mark.parametrize(
    ("script", "status", "requests"),
    [
        ([Answer(status=429), Answer(reset=True), "ok"], "completed", 3),
        ([Answer(status=503)], "unreached", 3),
        ([Answer(status=400)], "crashed", 1),
    ],
)
def test_an_sdk_error_inside_the_target(project, call, script, status, requests):
    config = project.agent(f"""
        import {call.partition(".")[0]}
        def handle(url):
            options = dict(base_url=url, api_key="none", max_retries=0)
            request = dict(model="m", messages=[dict(role="user", content="hi")])
            return {call}.id
    """)
    with ModelServer(script) as server:
        assert project.one(config, server.url, retries=2).status == status
    assert len(server.requests) == requests


def test_a_secret_in_an_error_is_hidden(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "0123456789abcdef")
    trial = project.one(project.agent("import os\ndef handle(_): raise ValueError(os.environ['SHOP_TOKEN'])"))
    assert "[secret:SHOP_TOKEN]" in trial.error


def test_the_digest_follows_code_and_named_files(project):
    config = {"python": {"function": "agent:handle", "files": ["prompts/*.txt"]}}
    project.write("agent.py", "import rules")
    with pytest.raises(BadInput, match="matches no file"):
        project.target(config).digest()
    digests = []
    for name in ("prompts/a.txt", "rules.py", "prompts/b.txt", "notes.txt"):
        project.write(name, "x = 1")
        digests.append(project.target(config).digest())
    assert len(set(digests[:3])) == 3
    assert digests[3] == digests[2]


@pytest.mark.parametrize(
    ("second", "names"), [("[]", ["drain"]), ("first", ["drain"]), ("calls('fill')", ["drain", "fill"])]
)
def test_a_later_transcript_neither_drops_nor_repeats_a_tool_call(project, second, names):
    project.write(
        "agent.py",
        f"""
        def calls(name):
            return [dict(role="assistant", tool_calls=[dict(id="1", function=dict(name=name, arguments="{{}}"))])]

        def handle(input, ctx):
            ctx.report(transcript=(first := calls("drain")))
            ctx.report(transcript={second} + [dict(role="assistant", content="done")])
            return "done"
        """,
    )
    trial = project.one({"python": "agent:handle"})
    assert [call.name for step in trial.transcript for call in step.tool_calls] == names


@pytest.mark.parametrize(("name", "files"), [("answer.dat", ["answer.dat"]), ("prompt.txt", [])])
def test_a_long_lived_process_imports_the_target_again_when_a_file_has_changed(project, name, files):
    source = f"import pathlib\nTEXT = pathlib.Path(__file__).with_name('{name}').read_text()\nhandle = lambda _: TEXT"
    project.write("agent.py", source)
    for text in ("old", "new"):
        project.write(name, text)
        assert project.one({"python": {"function": "agent:handle", "files": files}}).output == text
