"""A stored run as flat pandas DataFrames."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from eval_assets.metrics.compare import figures_of
from eval_assets.model import Case, Json, Trial, leaves
from eval_assets.model.scorecard import Scorecard
from eval_assets.reports.cases import Casebook
from eval_assets.reports.notebook import scorecard_html
from eval_assets.reports.report import Report
from eval_assets.support.json_text import structured

if TYPE_CHECKING:
    from pandas import DataFrame

_OF_A_TRIAL = {"eval_run_id": "string", "case_id": "string", "trial": "int64", "in_score": "bool"}
_TRIAL_TYPES = _OF_A_TRIAL | {
    **dict.fromkeys(["status", "error", "tenant", "tags", "stratum", "variant", "variant_of", "source"], "string"),
    **dict.fromkeys(["extra", "must_pass", "cached"], "bool"),
    **dict.fromkeys(["latency", "usd", "spent_usd", "confidence"], "float64"),
    **dict.fromkeys(["input_tokens", "output_tokens", "tool_calls"], "Int64"),
}
_GRADE_TYPES = _OF_A_TRIAL | {
    **dict.fromkeys(["skill", "grader", "status", "reason"], "string"),
    **{"turn": "int64", "passed": "boolean", "score": "float64", "usd": "float64"},
    **dict.fromkeys(["expected", "actual"], "object"),
}
_SCORE_TYPES = {
    **dict.fromkeys(["eval_run_id", "skill", "metric"], "string"),
    **dict.fromkeys(["value", "low", "high"], "float64"),
    **{"n": "int64", "unit": "string", "higher_is_better": "bool", "why": "string"},
}


class StoredRun:
    """What `eval_assets.results` gives. Whatever was not measured is a missing value, never a zero or a fail."""

    def __init__(self, report: Report) -> None:
        self.scorecard: Scorecard = report.card
        self._book = Casebook(report)

    @cached_property
    def trials(self) -> "DataFrame":
        """A row for each trial, with a column for each field of its input, label and output, and for each skill."""
        outcomes = self._book.outcomes
        passed = {f"passed.{skill}": "boolean" for skill in outcomes.results}
        rows = (
            self._trial(case, trial) for case in self._book.cases.values() for trial, _ in self._book.trials[case.id]
        )
        return _frame(rows, _TRIAL_TYPES | passed)

    @cached_property
    def grades(self) -> "DataFrame":
        """A row for each grader's decision on each trial."""
        return _frame(self._grades(), _GRADE_TYPES)

    @cached_property
    def scores(self) -> "DataFrame":
        """A row for each figure of the scorecard. Those of the whole run have no skill."""
        rows = (
            {"eval_run_id": self.scorecard.eval_run_id, "skill": skill, "metric": metric}
            | figure.measure.model_dump()
            | {"unit": figure.unit, "higher_is_better": figure.higher_is_better}
            for (skill, metric), figure in figures_of(self.scorecard).items()
        )
        return _frame(rows, _SCORE_TYPES)

    def __bool__(self) -> bool:
        """True only for a pass, as a scorecard is."""
        return bool(self.scorecard)

    def __repr__(self) -> str:
        kind = "partial run" if self.scorecard.run.selection else "run"
        return f"<{kind} {self.scorecard.eval_run_id}: {self.scorecard.verdict}; see .trials, .grades and .scores>"

    def _repr_html_(self) -> str:
        return scorecard_html(self.scorecard)

    def _identity(self, case: Case, trial: Trial) -> dict[str, Json]:
        in_score = trial.trial < self._book.outcomes.planned and case.variant is None and not case.is_set_apart
        return {
            "eval_run_id": self.scorecard.eval_run_id,
            "case_id": case.id,
            "trial": trial.trial,
            "in_score": in_score,
        }

    def _trial(self, case: Case, trial: Trial) -> dict[str, Json]:
        outcomes, steps = self._book.outcomes, trial.transcript
        row = self._identity(case, trial) | {"status": trial.status}
        row |= leaves(case.input, "input") | leaves(case.expected, "expected") | leaves(trial.output, "output")
        if isinstance(written := structured(trial.output), dict):  # a model's JSON text keeps its own column too
            row |= leaves(written, "output")
        for skill, cases in ((outcomes.variants or {}) if case.variant else outcomes.results).items():
            if trial.trial < len(own := cases.get(case.id, ())):
                row[f"passed.{skill}"] = _PASSED.get(own[trial.trial])
        return row | {
            "error": trial.error,
            "latency": trial.latency,
            "usd": trial.usage.usd,
            "spent_usd": trial.spent_usd,
            "input_tokens": trial.usage.input_tokens,
            "output_tokens": trial.usage.output_tokens,
            "tool_calls": None if steps is None else sum(len(message.tool_calls) for message in steps),
            "confidence": trial.confidence,
            "cached": trial.cached,
            "extra": trial.trial >= outcomes.planned,
            "tenant": case.tenant,
            "tags": ", ".join(case.tags),
            "must_pass": case.must_pass,
            "stratum": case.stratum,
            "variant": case.variant and case.variant.name,
            "variant_of": case.variant and case.variant.of,
            "source": case.source,
        }

    def _grades(self) -> Iterator[dict[str, Json]]:
        for case in self._book.cases.values():
            for trial, grades in self._book.trials[case.id]:
                for grade in grades:
                    yield self._identity(case, trial) | {
                        "skill": grade.skill,
                        "grader": grade.grader,
                        "turn": grade.turn,
                        "status": grade.status,
                        "passed": _PASSED.get(grade.status),
                        "score": grade.score,
                        "expected": grade.expected,
                        "actual": grade.actual,
                        "reason": grade.reason,
                        "usd": grade.usage and grade.usage.usd,
                    }


_PASSED = {"passed": True, "failed": False, "crashed": False}


def _frame(rows: Iterable[dict[str, Json]], types: dict[str, str]) -> "DataFrame":
    """The columns in `types` are there, with those types, even if no row has a value for them."""
    import pandas as pd

    frame = pd.DataFrame(list(rows), dtype=object)
    frame = frame.reindex(columns=list(dict.fromkeys([*frame.columns, *types])))
    own = [column for column in frame.columns if column not in types]
    frame[own] = frame[own].convert_dtypes()
    return frame.astype(types)
