"""The figures that the authors of three public benchmarks published, reached through the command."""

import gzip
import json
from collections import defaultdict

import pytest

pytestmark = pytest.mark.slow


def rows_of(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def skills_of(project, cases, outputs, skills):
    project.write("cases.jsonl", "\n".join(map(json.dumps, cases)))
    project.write(
        "outputs.json", json.dumps({str(case["id"]): each for case, each in zip(cases, outputs, strict=True)})
    )
    project.write(
        "agent.py",
        """
        import json, pathlib
        OUTPUTS = json.loads(pathlib.Path(__file__).with_name("outputs.json").read_text())
        def handle(input, ctx):
            return OUTPUTS[ctx.case_id]
        """,
    )
    for skill in skills.values():
        skill["gate"] = {"min": 0.01}
    project.configure(skills=skills, tiers={"prime": {"dataset": "cases.jsonl"}})
    result = project.cli("run")
    assert result.code == 0, result.text
    return project.card()["skills"]


def test_gsm8k(project, public_data):
    rows = rows_of(public_data / "gsm8k/solutions.jsonl.gz")
    cases = [{"id": row["id"], "input": row["question"], "expected": row["answer"]} for row in rows]
    skills = {"sums": {"graders": [{"type": "match", "extract": "number"}]}}
    sums = skills_of(project, cases, [row["solution"] for row in rows], skills)["sums"]
    assert (sums["passed"], sums["failed"]) == (742, 1319 - 742)


def test_big_bench_hard(project, public_data):
    rows = rows_of(public_data / "bbh/replies.jsonl.gz")
    published = json.loads((public_data / "bbh/expected.json").read_text())["accuracy_percent"]
    cases = [{"id": row["id"], "input": row["question"], "expected": {row["task"]: row["target"]}} for row in rows]
    skills = {
        task: {"graders": [{"type": "match", "expected": task, "extract": "number" if "count" in task else "choice"}]}
        for task in published
    }
    found = skills_of(project, cases, [row["reply"] for row in rows], skills)
    assert {task: 100 * found[task]["score"]["value"] for task in published} == pytest.approx(published)


def test_trec_eval(project, public_data):
    def lines(name):
        return [line.split() for line in (public_data / "trec" / name).read_text().splitlines()]

    grades, scores = defaultdict(dict), defaultdict(dict)
    for topic, _, document, grade in lines("qrels.txt"):
        grades[topic][document] = int(grade)
    for topic, _, document, _, score, _ in lines("run.txt"):
        scores[topic][document] = float(score)
    whole = {"map": "map", "recip_rank": "mrr", "ndcg": "ndcg", "set_P": "precision", "set_recall": "recall"}
    at_k = {"P": "precision", "recall": "recall", "ndcg_cut": "ndcg", "map_cut": "map", "success": "hit"}
    skills, published = {}, {}
    for name, topic, value in lines("expected.txt"):
        stem, _, k = name.rpartition("_")
        if topic == "all" and (name in whole or (stem in at_k and k.isdecimal())):
            options = {"measure": whole[name]} if name in whole else {"measure": at_k[stem], "k": int(k)}
            skills[name], published[name] = {"metric": "mean", "graders": [{"type": "retrieval", **options}]}, value
    cases = [{"id": topic, "input": f"topic {topic}", "expected": grades[topic]} for topic in grades]
    found = skills_of(project, cases, [scores[topic] for topic in grades], skills)
    assert len(published) == 44
    assert {name: f"{found[name]['score']['value']:.4f}" for name in published} == published
