"""Redacts what a target and the graders say about the cases of a run that may touch production's data."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from eval_assets.model import Case, Grade, Json, Trace, Trial
from eval_assets.privacy.name_model import name_model
from eval_assets.privacy.private_answers import text_of_case
from eval_assets.privacy.real_rows import RealRows
from eval_assets.privacy.redaction import Redactor, text_of
from eval_assets.privacy.secrets import known
from eval_assets.privacy.spelling import ClearedText, texts_and_keys_in


@dataclass(frozen=True, kw_only=True)
class RunRedaction:
    """What the case or the config holds already stays as it is, so that graders can still match it."""

    redactor: Redactor
    cases: Mapping[str, Case]
    """By id, the cases whose results are redacted. Those of other cases stay as they are."""
    config: Json
    known_people: Collection[str]
    """The hashes of the people whose rows have been stored, by which their ids are recognised in any answer."""
    grade_unredacted: Callable[[Case, Trial, Trace | None], dict[str, bool]]
    """Gives `Trial.passed_unredacted`."""

    def __post_init__(self) -> None:
        name_model()  # if it cannot be had, the run is refused before any call

    def trials(self, trials: Sequence[Trial], real_rows: RealRows) -> list[Trial]:
        """`real_rows` has what the target was sent in place of the cases."""
        due = {at: trial for at, trial in enumerate(trials) if trial.case_id in self.cases}
        cleared = {at: self._cleared(trial.case_id, _secrets_in(trial)) for at, trial in due.items()}
        self.redactor.read_ahead(map(text_of, due.values()), cleared.values())
        return [
            self._trial(trial, cleared[at], real_rows) if at in due else self._other_trial(trial, real_rows)
            for at, trial in enumerate(trials)
        ]

    def _trial(self, trial: Trial, cleared: ClearedText, real_rows: RealRows) -> Trial:
        row = real_rows.behind(trial.case_id, text_of(trial), cleared, is_error=trial.status != "completed")
        redacted = self.redactor.trial(trial, cleared, row, self.known_people)
        if text_of(redacted) == text_of(trial):
            return redacted
        passed = self.grade_unredacted(self.cases[trial.case_id], trial, real_rows.by_case.get(trial.case_id))
        return replace(redacted, passed_unredacted=passed)

    def _other_trial(self, trial: Trial, real_rows: RealRows) -> Trial:
        """A case that is not from production may be left unreached with the error of one that is."""
        if trial.status != "unreached" or not trial.error:
            return trial
        return replace(trial, error=self.refusal(trial.error, real_rows.by_case.values()))

    def grades(self, grades: Sequence[Grade], trials: Mapping[tuple[str, int], Trial]) -> list[Grade]:
        """`trials` are those that were graded, by case id and number."""
        graded = {(grade.case_id, grade.trial) for grade in grades if grade.case_id in self.cases}
        cleared = {key: self._cleared(key[0], text_of(trials[key])) for key in graded}
        pairs = [(grade, cleared.get((grade.case_id, grade.trial))) for grade in grades]
        self.redactor.read_ahead([grade.reason for grade, own in pairs if own], [own for _, own in pairs if own])
        return [self.redactor.grade(grade, own) if own else grade for grade, own in pairs]

    def reply(self, reply: Json) -> Json:
        """A model's reply about any of the cases."""
        return self.redactor.beyond(reply, self._all_cases)

    def refusal(self, message: str, real_rows: Iterable[Trace]) -> str:
        """The reason why no trial can run."""
        return self.redactor.refusal(message, self._all_cases, real_rows, self.known_people)

    def _cleared(self, case_id: str, more: Json) -> ClearedText:
        return ClearedText([text_of_case(self.cases[case_id]), more], also=self._config)

    @cached_property
    def _config(self) -> ClearedText:
        return ClearedText(self.config, also=self.redactor.not_personal)

    @cached_property
    def _all_cases(self) -> ClearedText:
        return ClearedText([*map(text_of_case, self.cases.values())], also=self._config)


def _secrets_in(trial: Trial) -> list[str]:
    """The secrets, and the marks that stand for them in errors. Neither needs a pseudonym.

    The store hides a secret itself, in a way that lets a grader which looks for a leaked key still see it.
    """
    secrets, text = known(), "\n".join(texts_and_keys_in(text_of(trial)))
    return [*(secret.value for secret in secrets.found_in(text)), *secrets.marks_in(text)]
