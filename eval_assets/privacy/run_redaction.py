"""Redacts what a target and the graders say about the cases of one run from production."""

from collections.abc import Mapping, Sequence

from eval_assets.model import Case, Grade, Json, Trace, Trial
from eval_assets.privacy.name_model import name_model
from eval_assets.privacy.redaction import Redactor, text_of
from eval_assets.privacy.secrets import known
from eval_assets.privacy.spelling import ClearedText, texts_in


class RunRedaction:
    """What the case or the config holds already stays as it is, so that graders can still match it."""

    def __init__(self, redactor: Redactor, cases: Sequence[Case], config: Json) -> None:
        name_model()  # if it cannot be had, the run is refused before any call
        self._redactor = redactor
        self._cases = {case.id: case for case in cases}
        self._config = ClearedText(config, also=redactor.not_personal)
        self._all_cases = ClearedText([*map(_text_of_case, cases)], also=self._config)

    def trials(self, trials: Sequence[Trial], real_rows: Mapping[str, Trace]) -> list[Trial]:
        """`real_rows` has, by case id, what the target was sent in place of the case."""
        cleared = [self._cleared(trial.case_id, _secrets_in(trial)) for trial in trials]
        self._redactor.read_ahead(map(text_of, trials), cleared)
        return [
            self._redactor.trial(trial, own, real_rows.get(trial.case_id))
            for trial, own in zip(trials, cleared, strict=True)
        ]

    def grades(self, grades: Sequence[Grade], trials: Mapping[tuple[str, int], Trial]) -> list[Grade]:
        """`trials` are those that were graded, by case id and number."""
        graded = {(grade.case_id, grade.trial) for grade in grades}
        cleared = {key: self._cleared(key[0], text_of(trials[key])) for key in graded}
        own = [cleared[grade.case_id, grade.trial] for grade in grades]
        self._redactor.read_ahead([grade.reason for grade in grades], own)
        return list(map(self._redactor.grade, grades, own))

    def reply(self, reply: Json) -> Json:
        """A model's reply about any of the cases."""
        return self._redactor.beyond(reply, self._all_cases)

    def _cleared(self, case_id: str, more: Json) -> ClearedText:
        return ClearedText([_text_of_case(self._cases[case_id]), more], also=self._config)


def _text_of_case(case: Case) -> Json:
    return [case.id, case.input, case.expected, case.tenant]


def _secrets_in(trial: Trial) -> list[str]:
    """The store hides these itself, in a way that lets a grader which looks for a leaked key still see it."""
    return [secret.value for secret in known().found_in("\n".join(texts_in(text_of(trial))))]
