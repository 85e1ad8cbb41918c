"""The lines of `trials.jsonl`."""

import re
from collections.abc import Iterator

from pydantic_core import to_json

from eval_assets.model import Case, Grade, Json, Trial
from eval_assets.model.outcomes import (
    UNREACHED,
)
from eval_assets.reports.cases import Casebook

# JSON allows these raw, but `str.splitlines` breaks at some and terminals act on others.
_RAW = re.compile("[\x7f-\x9f\u2028\u2029]")


def lines(book: Casebook, *, extra: bool) -> Iterator[str]:
    """A line for each planned trial, or for each trial past the plan."""
    planned = book.outcomes.planned
    for case in book.read_ahead(book.cases.values()):
        for trial, grades in book.trials[case.id]:
            if (trial.trial >= planned) == extra:
                text = to_json(_row(book, case, trial, grades)).decode()
                yield (text if text.isascii() else _RAW.sub(lambda found: f"\\u{ord(found[0]):04x}", text)) + "\n"


def _row(book: Casebook, case: Case, trial: Trial, grades: list[Grade]) -> dict[str, Json]:
    by_skill = {skill: cases[case.id] for skill, cases in book.outcomes.results.items() if case.id in cases}
    skills = {skill: each[trial.trial] if trial.trial < len(each) else UNREACHED for skill, each in by_skill.items()}
    row = {
        "eval_run_id": book.card.eval_run_id,
        "case_id": case.id,
        "trial": trial.trial,
        "variant": case.variant,
        "stratum": case.stratum,
        "status": trial.status,
        "input": case.input,
        "output": trial.output,
        "expected": case.expected,
        "error": trial.error,
        "skills": None if case.variant else skills,
        "grades": [_grade(grade) for grade in grades],
        "tenant": case.tenant,
        "tags": case.tags,
        "must_pass": case.must_pass,
        "source": case.source,
        "latency": trial.latency,
        "waited": trial.waited,
        "usage": trial.usage,
        "spent_usd": trial.spent_usd,
        "cached": trial.cached,
    }
    rare = {
        "first_token": trial.first_token,
        "source_id": case.source_id,
        "turns": case.turns or None,
        "confidence": trial.confidence,
        "version": trial.version,
        "transcript": trial.transcript,
        "retried_calls": trial.retried_calls or None,
        "exchanges": trial.exchanges or None,
        "state": trial.state,
        "state_changes": trial.state_changes,
        "traceback": trial.traceback,
    }
    return row | {name: value for name, value in rare.items() if value is not None}


def _grade(grade: Grade) -> dict[str, Json]:
    row = {
        "skill": grade.skill,
        "grader": grade.grader,
        "turn": grade.turn,
        "status": grade.status,
        "score": grade.score,
        "expected": grade.expected,
        "actual": grade.actual,
        "reason": grade.reason,
    }
    return row | {"usage": grade.usage, "cached": grade.cached} if grade.usage else row
