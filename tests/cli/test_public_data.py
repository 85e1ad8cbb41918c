"""Public data, read as it is published, through the whole command, against figures worked out elsewhere."""

import csv
import json

import pytest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

CLASSIFIER = """
import csv
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB

with open({train!r}, encoding="utf-8", newline="") as file:
    rows = list(csv.DictReader(file))
words = TfidfVectorizer()
counts = words.fit_transform([row["text"] for row in rows])
model = MultinomialNB(alpha=0.05).fit(counts, [row["intent"] for row in rows])

async def handle(input):
    return {{"intent": model.predict(words.transform([input]))[0]}}
"""


def run(project, dataset, *flags):
    result = project.cli(dataset, "--out", "out", *flags)
    assert result.code == 0, result.text
    lines = (project.root / "out/trials.jsonl").read_text(encoding="utf-8").splitlines()
    return json.loads((project.root / "out/scorecard.json").read_text()), [json.loads(line) for line in lines]


@pytest.mark.slow
def test_clinc150_gives_scikit_learns_accuracy_and_f1(project, public_data):
    project.write("agent.py", CLASSIFIER.format(train=str(public_data / "clinc150/train.csv")))
    grader = {"type": "classification", "output": "intent", "expected": "intent"}
    project.configure(
        columns={"input": "text", "expected.intent": "intent"},
        skills={"accuracy": {"graders": [grader], "gate": {"min": 0}}, "f1": {"graders": [grader], "metric": "f1"}},
    )
    card, lines = run(project, public_data / "clinc150/test.csv")
    truth, given = ([line[side]["intent"] for line in lines] for side in ("expected", "output"))
    assert len(lines) == card["skills"]["accuracy"]["score"]["n"] == 5500
    assert 0.6 < accuracy_score(truth, given) < 0.95
    assert card["skills"]["accuracy"]["score"]["value"] == pytest.approx(accuracy_score(truth, given), abs=1e-12)
    assert card["skills"]["f1"]["score"]["value"] == pytest.approx(f1_score(truth, given, average="macro"), abs=1e-12)


@pytest.mark.slow
def test_nlupp_has_several_intents_a_row(project, public_data):
    project.write(
        "agent.py", "async def handle(input): return [w for w in ('why', 'how', 'spa', 'room') if w in input]"
    )
    project.configure(
        columns={"input": "text", "expected": "intents"},
        skills={
            "intents": {"graders": [{"type": "set_match", "missing": "empty"}], "metric": "f1", "gate": {"min": 0}}
        },
    )
    card, lines = run(project, public_data / "nlupp/hotels.jsonl")
    truth, given = [line["expected"] or [] for line in lines], [line["output"] for line in lines]
    sets = MultiLabelBinarizer().fit(truth + given)
    score = card["skills"]["intents"]["score"]
    assert score["n"] == len(lines) == len((public_data / "nlupp/hotels.jsonl").read_text().splitlines())
    assert score["value"] == pytest.approx(f1_score(sets.transform(truth), sets.transform(given), average="micro"))


@pytest.mark.slow
def test_a_published_calibration_error(project, public_data):
    answers, model = public_data / "llm_confidence/sat_en.csv", "Meta-Llama-3.1-70B-Instruct"
    with answers.open(newline="") as file:
        ids = [row["question_id"] for row in csv.DictReader(file) if row["llm"] == model]
    with (public_data / "llm_confidence/published_table1.csv").open(newline="") as file:
        (published,) = (row for row in csv.DictReader(file) if (row["qset"], row["llm"]) == ("SAT", "Llama-70B"))
    project.write("cases.csv", "id,input\n" + "".join(f"{each},question {each}\n" for each in ids))
    columns = {"case_id": "question_id", "output.correct": "correct", "output.sure": "stated_confidence"}
    project.configure(
        target={"recorded": {"file": str(answers), "columns": columns, "where": {"llm": model}}},
        skills={
            "sat": {
                "graders": [{"type": "match", "output": "correct", "value": 1}],
                "confidence": "sure",
                "gate": {"min": 0},
            }
        },
    )
    calibration = run(project, "cases.csv")[0]["skills"]["sat"]["calibration"]
    assert calibration["n"] == int(published["num_tot"])
    assert calibration["ece"] == pytest.approx(float(published["ece"]), abs=1e-9)


@pytest.mark.slow
def test_tau_benchs_published_pass_k_and_a_path_grader(project, public_data):
    project.write("cases.csv", "id,input\n" + "".join(f"{task},task {task}\n" for task in range(50)))
    columns = {"case_id": "task_id", "output": "reward", "transcript": "traj"}
    project.configure(
        target={"recorded": {"file": str(public_data / "taubench/gpt-4o-airline.json.gz"), "columns": columns}},
        skills={
            "task": {"graders": [{"type": "match", "value": 1}], "gate": {"min": 0}},
            "brief": {"graders": [{"type": "steps", "max": 5}]},
        },
    )
    skills = run(project, "cases.csv", "--trials", "4")[0]["skills"]
    assert skills["task"]["pass_k"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    with (public_data / "taubench/trials.csv").open(newline="") as file:
        assert skills["brief"]["passed"] == sum(int(row["tool_calls"]) <= 5 for row in csv.DictReader(file))
