import json
from collections import Counter
from math import comb

import pytest

from eval_assets.errors import BadInput
from eval_assets.model import Case, Turn, Usage, Variant


def recorded(project, text, name="out.csv", **options):
    project.write(name, text)
    return {"recorded": {"file": name, **options}}


def test_rows_by_case_and_trial(project):
    text = "Case ID;Trial;output.team;error;latency;usd\nc0;2;007;false;0.5;0.25\nc0;1;;boom;NA;\nc1;1;;;;\n"
    broken, good, empty, missing = project.run(recorded(project, text), "a", "b", trials=2)
    assert (good.output, good.latency, good.usage, good.spent_usd) == ({"team": "007"}, 0.5, Usage(usd=0.25), 0)
    assert [trial.status for trial in (broken, empty, missing)] == ["crashed", "crashed", "unreached"]
    assert (broken.error, project.caller.calls, project.caller.spent_usd) == ("boom", 0, 0)


def test_rows_by_input_and_where(project):
    text = "llm,question,answer\nbig,hi,1\nsmall,hi,2\nsmall,bye,3\n"
    config = recorded(project, text, columns={"input": "question", "output": "answer"}, where={"llm": "small"})
    trials = project.run(config, "bye", "hi")
    assert [(trial.output, trial.latency, trial.transcript) for trial in trials] == [
        ("3", None, None),
        ("2", None, None),
    ]


def test_a_file_that_is_its_own_dataset_may_repeat_an_input(project):
    cases = [Case(id=str(line), input="hi", source=f"out.csv line {line}") for line in (3, 2)]
    assert [trial.output for trial in project.run(recorded(project, "input,output\nhi,a\nhi,b\n"), *cases)] == [
        "b",
        "a",
    ]


def test_the_trials_of_another_run(project):
    rows = [
        {"case_id": "c0", "trial": 0, "status": "unreached", "error": "down"},
        {"case_id": "c1", "trial": 0, "output": False, "usage": {"input_tokens": 2, "usd": 1}, "state": {"a": 1}},
    ]
    down, good = project.run(recorded(project, "\n".join(map(json.dumps, rows)), "trials.jsonl"), "a", "b")
    assert down.status == "unreached"
    assert (good.output, good.usage, good.state) == (False, Usage(input_tokens=2, usd=1), {"a": 1})


def test_a_chain(project):
    config = recorded(project, "id,turn,output\na,0,first\na,1,second\n")
    trial = project.one(config, Case(id="a", input="x", turns=(Turn(input="y"),)))
    assert [exchange.output for exchange in trial.exchanges] == ["first", "second"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,output\n", {}, "no rows"),
        ("id,answer\nc0,a\n", {}, "no column 'output'"),
        ("id,output\nzz,a\n", {}, "no row of out.csv belongs"),
        ("id,output\nc0,a\nc0,b\n", {}, "line 2 and out.csv line 3"),
        ("id,output,trial\nc0,a,first\n", {}, "line 2: trial"),
        ("id;output;latency\nc0;a;1,5\n", {}, "line 2: latency"),
        ("id,answer\nc0,a\n", {"columns": {"output": "answr"}}, "Did you mean 'answer'"),
        ("id,output,llm\nc0,a,GPT-4o\n", {"where": {"llm": "gpt-4o"}}, "Did you mean 'GPT-4o'"),
    ],
)
def test_mistakes_are_refused(project, text, options, message):
    with pytest.raises(BadInput, match=message):
        project.one(recorded(project, text, **options))


CHAIN = Case(id="c0", input="hi", turns=(Turn(input="Why {{ last }}?"),))
MAIL = Case(id="c0", input={"subject": "hi", "size": 2.5, "urgent": True, "cc": None})


@pytest.mark.parametrize(
    ("cases", "current", "stale"),
    [
        (["a\nb"], 'id,input,output\nc0,"a\r\nb ",x\n', "id,input,output\nc0,a c,x\n"),
        (["a"], "id,trial,input,output\nc0,0,a,x\nc0,1,,x\n", "id,trial,input,output\nc0,0,a,x\nc0,1,b,x\n"),
        (["a"], "id,question,output\nc0,a,x\n", "id,question,output\nc0,b,x\n"),
        (["a", "b", "c"], "id,text,output\nc0,z,x\n", "id,text,output\nc0,a,x\nc1,b,x\nc2,z,x\n"),
        ([MAIL], "id,input.size,input.urgent,output\nc0,2.50,TRUE,x\n", "id,input.subject,output\nc0,bye,x\n"),
        (
            [MAIL],
            'id\tinput\toutput\nc0\t{"urgent": true, "size": 2.5, "subject": "hi"}\tx\n',
            'id\tinput\toutput\nc0\t{"subject": "hi"}\tx\n',
        ),
        (
            [CHAIN],
            "id,turn,input,output\nc0,1,hi,x\nc0,2,Why x?,x\n",
            "id,turn,input,output\nc0,1,hi,x\nc0,2,How x?,x\n",
        ),
        (
            [Case(id="c0~lower", input="hi", variant=Variant(of="c0", family="robustness", name="lower"))],
            "id,input,output\nc0~lower,hi,x\n",
            "id,input,output\nc0~lower,Hi,x\n",
        ),
    ],
)
def test_a_row_must_answer_its_cases_input(project, cases, current, stale):
    assert project.run(recorded(project, current), *cases)[0].output == "x"
    with pytest.raises(BadInput, match="another input"):
        project.run(recorded(project, stale), *cases)
    assert project.run(recorded(project, stale, columns={"input": None}), *cases)[0].output == "x"


def test_tau_bench_gives_its_published_pass_k(project, public_data):
    file = str(public_data / "taubench/gpt-4o-airline.json.gz")
    config = {"recorded": {"file": file, "columns": {"case_id": "task_id", "output": "reward", "transcript": "traj"}}}
    trials = project.run(config, *(Case(id=str(task), input="") for task in range(50)), trials=4)
    passes = Counter(trial.case_id for trial in trials if trial.output == 1)
    pass_k = [round(sum(comb(count, k) for count in passes.values()) / comb(4, k) / 50, 3) for k in (1, 2, 3, 4)]
    assert pass_k == [0.420, 0.273, 0.220, 0.200]
    first_call = next(call for message in trials[0].transcript for call in message.tool_calls)
    assert (first_call.name, list(first_call.arguments)) == ("get_user_details", ["user_id"])


def test_one_models_rows_of_a_shared_file(project, public_data):
    columns = {"case_id": "question_id", "output.correct": "correct", "output.confidence": "stated_confidence"}
    file = str(public_data / "llm_confidence/sat_en.csv")
    config = {"recorded": {"file": file, "columns": columns, "where": {"llm": "Meta-Llama-3.1-70B-Instruct"}}}
    assert project.one(config, Case(id="0", input="")).output == {"correct": "1", "confidence": "1"}


@pytest.mark.parametrize(
    ("column", "bad", "good"),
    [("Status", "TIMEOUT", "ok"), ("status_code", "503", "200"), ("Error Message", "boom", "")],
)
def test_a_failure_in_a_column_of_another_name_is_a_crash(project, column, bad, good):
    text = f"case_id,output,{column}\nc0,Sorry,{bad}\nc1,Hello,{good}\n"
    assert [trial.status for trial in project.run(recorded(project, text), "a", "b")] == ["crashed", "completed"]
    ignored = recorded(project, text, columns={"error": None})
    assert [trial.status for trial in project.run(ignored, "a", "b")] == ["completed", "completed"]


def test_the_datasets_own_labels_are_not_taken_for_outputs(project):
    config = recorded(project, "input,expected\nhi,a\n", columns={"output": "expected"})
    with pytest.raises(BadInput, match="the dataset's own label"):
        project.run(config, Case(id="c", input="hi", source="out.csv line 2"))


def test_a_key_that_only_the_target_knows_is_not_stored_with_its_error(project):
    text = "case_id,output,error\nc0,,401 for sk-proj-" + "Zq81Kw93" * 3 + " with Bearer " + "Tt4Lm7Rb" * 2
    (trial,) = project.run(recorded(project, text), "a")
    assert trial.error == "401 for sk-proj-*** with Bearer ***"
