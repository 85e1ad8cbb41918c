"""Builds the results of a run, from outputs that the real graders grade or from letters."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

from eval_assets.graders import Grading, parse_grader
from eval_assets.llm import Caller, ModelSpec
from eval_assets.metrics.builtin.bias import BiasSpec
from eval_assets.metrics.rules import Gates, Rules, Skill
from eval_assets.model import Case, Grade, Results, Run, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.steps.scorecard import build_scorecard

CRASH, UNREACHED = object(), object()
MATCH = {"type": "match"}
JUDGE = {"type": "judge", "rubric": "It is polite."}


def rules_of(skills, gates=None, toxicity=None, bias=None, judge="judge-1"):
    root = Path.cwd()
    return Rules(
        skills={name: Skill.parse({"graders": [MATCH], **skill}, root) for name, skill in skills.items()},
        gates=Gates.parse(gates or {}, root),
        judge=ModelSpec.parse({"provider": "openai", "model": judge}, root),
        toxicity=toxicity and parse_grader(toxicity, root),
        bias=None if bias is None else BiasSpec.parse(bias, root),
        root=root,
    )


def run_of(trials=1, eval_run_id="now"):
    digests = dict.fromkeys(["dataset_digest", "target_digest", "graders_digest", "config_digest"], "d")
    started = datetime(2026, 1, 1, tzinfo=UTC)
    return Run(
        eval_run_id=eval_run_id, tier="prime", started=started, dataset="d", target="t", trials=trials, **digests
    )


def case(number, expected="yes", **more):
    return Case(id=f"c{number}", input=f"question {number}", expected=expected, **more)


def graded(rules, cases, outputs, trials=1):
    """`outputs` holds a list for each case: outputs, CRASH, UNREACHED, or Trial fields under the key `trial`."""
    rows, grades = [], []

    async def grade_all():
        async with Caller() as caller, Grading(caller, None) as grading:
            for each, answers in zip(cases, outputs, strict=True):
                for number, output in enumerate(answers):
                    if output is UNREACHED:
                        continue
                    fields = {"status": "crashed"} if output is CRASH else {"status": "completed", "output": output}
                    if isinstance(output, dict) and "trial" in output:
                        fields = {"status": "completed", "output": "yes", **output["trial"]}
                    rows.append(trial := Trial(case_id=each.id, trial=number, **fields))
                    for planned_grade in rules.plan.planned_grades(each):
                        if trial.status == "completed" or planned_grade.grader.safety:
                            grades.append(await grading.grade(planned_grade, each, trial))

    asyncio.run(grade_all())
    return Results(run=run_of(trials), cases=cases, trials=rows, grades=grades)


def lettered(rules, letters, cases=None, trials=None):
    """A text for each case, with a letter a trial; or a list, with a text for each trial and a letter a slot.

    A capital is a slot's letter in a crashed trial.
    """
    cases = cases or [case(number) for number in range(len(letters))]
    rows, grades = [], []
    for each, by_trial in zip(cases, letters, strict=True):
        planned_grades = rules.plan.planned_grades(each)
        for number, text in enumerate(by_trial):
            if text == "n":
                continue
            status = "crashed" if text == "c" or text.isupper() else "completed"
            rows.append(Trial(case_id=each.id, trial=number, status=status))
            for planned_grade, letter in zip(planned_grades, text.lower() * len(planned_grades), strict=False):
                if letter in "pf":
                    where = {
                        "case_id": each.id,
                        "trial": number,
                        "skill": planned_grade.skill,
                        "turn": planned_grade.turn,
                    }
                    status = "passed" if letter == "p" else "failed"
                    grades.append(Grade(**where, grader=planned_grade.name, status=status, score=float(letter == "p")))
    return Results(run=run_of(trials or len(letters[0])), cases=cases, trials=rows, grades=grades)


def card(results, rules, baseline=None, validations=None):
    scorecard, _ = build_scorecard(results, rules, baseline=baseline, validations=validations or {}, findings=[])
    assert {gate.name for gate in scorecard.gates} <= set(rules.gate_names())
    return scorecard


def verdicts(scorecard):
    return {gate.name: gate.verdict for gate in scorecard.gates}


def gate_of(scorecard, name):
    return next(gate for gate in scorecard.gates if gate.name == name)


def letters_of(outcomes):
    """The results as a baseline file spells them: by skill and case, a letter for each trial."""
    return outcomes.model_dump()["results"]


def outcomes_with(letters, planned=1, eval_run_id="now"):
    """`letters` is a text for each case of the skill `s`, or such a list by skill."""
    by_skill = letters if isinstance(letters, dict) else {"s": letters}
    results = {skill: {f"c{number}": each for number, each in enumerate(cases)} for skill, cases in by_skill.items()}
    return Outcomes(
        eval_run_id=eval_run_id,
        tier="prime",
        planned=planned,
        cases={name: f"digest of {name}" for cases in results.values() for name in cases},
        skills={skill: f"graders of {skill}" for skill in results},
        results=results,
    )
