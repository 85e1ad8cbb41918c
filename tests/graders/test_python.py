import pytest

from eval_assets.errors import BadInput
from eval_assets.graders import parse_grader


@pytest.fixture
def grader(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(source, **options):
        (tmp_path / "my_grader.py").write_text(f"import asyncio, sys, threading\n{source}\n")
        return {"type": "python", "function": "my_grader:f", **options}

    return write


@pytest.mark.parametrize(
    ("returned", "plain", "negated"),
    [
        ("True", "passed", "failed"),
        ("1", "passed", "failed"),
        ("__import__('numpy').bool_(True)", "passed", "failed"),
        ("0", "failed", "passed"),
        ("0.7", "failed", "passed"),
        ("{'score': False, 'reason': 'why'}", "failed", "passed"),
        *[
            (other, "ungraded", "ungraded")
            for other in (
                "float('nan')",
                "float('inf')",
                "-1.5",
                "2",
                "None",
                "'1'",
                "{'reason': 'why'}",
                "{'score': 1, 'passed': False}",
                "1 / 0",
                "sys.exit(0)",
            )
        ],
    ],
)
def test_what_a_function_returns(grade, grader, returned, plain, negated):
    source = f"def f(output, expected): return {returned}"
    assert (grade(grader(source)).status, grade(grader(source, negate=True)).status) == (plain, negated)


def test_an_async_function_gets_its_fields_and_the_context(grade, grader):
    source = "async def f(o, e, ctx): return {'score': 0.7, 'reason': f'{o} {e} {ctx.input} {ctx.state}'}"
    result = grade(grader(source, output="a", expected="b", threshold=0.7), {"a": 1}, {"b": 2}, input=3, state=4)
    assert (result.status, result.score, result.reason) == ("passed", 0.7, "1 2 3 4")


def test_binary_noise_does_not_put_a_score_under_its_threshold(grade, grader):
    assert grade(grader("def f(o, e): return 0.7 + 0.1", threshold=0.8)).status == "passed"
    assert grade(grader("def f(o, e): return 1 / 3", threshold=1 / 3)).status == "passed"


def test_a_third_parameter_with_a_default_is_left_alone(grade, grader):
    assert grade(grader("def f(o, e, score=1): return score")).status == "passed"


def test_a_function_cannot_change_what_others_grade(grade, grader):
    output, expected = [1], [2]
    grade(grader("def f(o, e): o.clear(); e.clear(); return True"), output, expected)
    assert (output, expected) == ([1], [2])


@pytest.mark.parametrize(
    "source", ["def f(o, e): threading.Event().wait(5)", "async def f(o, e): await asyncio.sleep(5)"]
)
def test_a_function_that_hangs_is_ungraded(grade, grader, source):
    result = grade(grader(source), calling={"timeout": 0.05})
    assert (result.status, result.reason) == ("ungraded", "my_grader:f did not return within 0.05 s")


@pytest.mark.parametrize(("source", "message"), [("def f(o): ...", "must take"), ("def g(o, e): ...", "has no 'f'")])
def test_a_function_that_cannot_be_called_is_refused(grade, grader, source, message):
    with pytest.raises(BadInput, match=f"skills.skill, grader 'python': .*{message}"):
        grade(grader(source))


def test_the_digest_follows_the_code(grader, tmp_path):
    digests = {parse_grader(grader(f"def f(o, e): return {n}"), tmp_path).digest(None) for n in (0, 1)}
    assert len(digests) == 2
