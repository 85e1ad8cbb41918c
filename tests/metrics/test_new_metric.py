"""A new metric takes its own file and a line in the registry. This test adds two to a copy of the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import eval_assets

METRICS = """
from eval_assets.metrics.one_figure import OneFigureRunMetric, OneFigureSkillMetric
from eval_assets.metrics.rates import Figure, wilson
from eval_assets.support.spec import Share, Spec


class RunOptions(Spec):
    max_empty_outputs: Share | None = None


class EmptyOutputs(OneFigureRunMetric):
    name, options, gate_option, higher_is_better = "empty_outputs", RunOptions, "max_empty_outputs", False

    def figure(self, run):
        outputs = [each.trial.output for of_case in run.ledger.with_texts(run.cases) for each in of_case]
        measure = wilson(outputs.count(""), len(outputs))
        return Figure(measure, measure.value, measure.value)


class SkillOptions(Spec):
    min_first_try: Share | None = None


class FirstTry(OneFigureSkillMetric):
    name, options, gate_option, higher_is_better = "first_try", SkillOptions, "min_first_try", True
    depends_on_answers = True

    def figure(self, skill):
        measure = wilson(sum(row.outcomes[0] == "passed" for row in skill.rows), len(skill.rows))
        return Figure(measure, measure.value, measure.value)
"""

SCORE = """
import json
from helpers.runs import card, case, graded, rules_of, verdicts
from eval_assets.metrics.compare import compare
from eval_assets.reports import plotted_numbers, summary

rules = rules_of({"s": {"gate": {"min_first_try": 0.5}}}, {"max_empty_outputs": 0.1})
found = card(graded(rules, [case(n) for n in range(4)], [["yes"], ["yes"], ["yes"], [""]]), rules)
unset = rules_of({"s": {"gate": {"min": 1}}})
print(json.dumps({
    "verdicts": verdicts(found),
    "stored": [found.metrics["empty_outputs"].value, found.skills["s"].metrics["first_try"].value],
    "rows": [row.metric for row in summary.metric_rows(found)],
    "compared": [row.metric for row in compare(found, found)],
    "plotted": plotted_numbers(found),
    "digested when set": [*rules.gates.model_dump(), *rules.skills["s"].gate.model_dump()],
    "digested when unset": [*unset.gates.model_dump(), *unset.skills["s"].gate.model_dump()],
}))
"""


@pytest.mark.slow
def test_a_registered_metric_is_gated_and_reported_and_leaves_digests_alone(tmp_path):
    folder = shutil.copytree(Path(eval_assets.__file__).parent, tmp_path / "eval_assets") / "metrics"
    shutil.copytree(Path(__file__).parents[1] / "helpers", tmp_path / "helpers")
    (folder / "builtin/new.py").write_text(METRICS)
    registry = (
        (folder / "registry.py").read_text().replace("BiasMetric(),", "BiasMetric(), EmptyOutputs(), FirstTry(),")
    )
    (folder / "registry.py").write_text(f"from eval_assets.metrics.builtin.new import *\n{registry}")

    done = subprocess.run([sys.executable, "-c", SCORE], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["verdicts"] == {"s_first_try": "pass", "crash_rate": "pass", "empty_outputs": "fail"}
    assert found["stored"] == [0.25, 0.75]
    assert {"empty outputs", "first try"} <= set(found["rows"]) & set(found["compared"])
    assert found["plotted"].items() >= {"empty outputs": 0.25, "s first try": 0.75}.items()
    assert set(found["digested when set"]) - set(found["digested when unset"]) == {"max_empty_outputs", "min_first_try"}
