"""Replaces personal data with pseudonyms that are consistent and well-formed (docs/personal-data.md)."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING

from eval_assets.model import Case, Exchange, Grade, Json, Message, Trace, Trial
from eval_assets.model.results import StateChange
from eval_assets.privacy.name_model import name_model
from eval_assets.privacy.people import ids_of
from eval_assets.privacy.policy import RedactionPolicy
from eval_assets.privacy.spelling import ClearedText, bare, texts_and_keys_in

if TYPE_CHECKING:
    from eval_assets.privacy.row_redaction import RowRedaction

_HASH_OR_NUMBERED_TAG = re.compile(r"[0-9a-f]{7,64}|(?:[a-z]+[-/]?)?\d{1,8}(?:\.\d{1,4}){0,3}(?:-[a-z]*\.?\d+)?", re.I)
"""A version of this form is left as it is, since an approval needs it and it could be mistaken for an id."""


class Redactor:
    """Gives a value the same pseudonym for as long as the key stays. Redact only once: pseudonyms look real.

    The name model is loaded at the first use. `on_row` is called with each trace and its redacted input.
    `enabled` is short for a `policy` with no other options.
    """

    def __init__(
        self,
        key: bytes,
        enabled: bool = True,
        *,
        policy: RedactionPolicy | None = None,
        on_row: Callable[[Trace, Json], None] = lambda trace, input: None,
    ) -> None:
        self._key = key
        self.policy = policy or RedactionPolicy(enabled)
        self.not_personal = ClearedText(self.policy.not_personal)
        self._on_row = on_row

    def redact(self, value: Json, personal: Sequence[str] = ()) -> Json:
        """Redact `value` as one row: whatever is found in one part of it, or listed in `personal`, is replaced in
        all parts."""
        if not self.policy.enabled:
            return value
        row = self._row()
        row.search(value)
        row.choose_pseudonyms(personal)
        return row.replaced(value)

    def tenant(self, name: str, personal: Sequence[str] = ()) -> str:
        """A tenant's name as its cases have it."""
        trace = Trace(id="", time=None, tenant=name, personal=tuple(personal))
        return str(self._row_of(trace, whole=False).replaced(name)) if self.policy.enabled else name

    def trace(self, trace: Trace) -> Trace:
        """The trace with every field redacted but its id and source, which lead back to the row."""
        if not self.policy.enabled:
            self._on_row(trace, trace.input)
            return trace
        row = self._row_of(trace, whole=True)
        self._on_row(trace, input := row.replaced(trace.input))
        return replace(
            trace,
            input=input,
            output=row.replaced(trace.output),
            expected=row.replaced(trace.expected),
            error=row.replaced(trace.error),
            tenant=row.replaced(trace.tenant),
            user=trace.user and row.pseudonyms.user(trace.user),
            transcript=_replaced_transcript(row, trace.transcript),
            personal=(),
            extra={name: row.replaced(value) for name, value in trace.extra.items()},
        )

    def for_case(self, trace: Trace) -> tuple[Trace, tuple[str, ...]]:
        """Only what a case keeps of a trace, redacted, and the kinds of value that were replaced in its input."""
        if not self.policy.enabled:
            self._on_row(trace, trace.input)
            return trace, ()
        row = self._row_of(trace, whole=False)
        input, kinds = row.replaced(trace.input), tuple(sorted(row.kinds_replaced))
        self._on_row(trace, input)
        expected, tenant = row.replaced(trace.expected), row.replaced(trace.tenant)
        return Trace(id=trace.id, time=trace.time, input=input, expected=expected, tenant=tenant), kinds

    def stored_case(self, case: Case, rows: Sequence[Trace]) -> Case:
        """Redact a case that was stored under another policy. `rows` are those with its id, if any are left.

        They tell which values are personal, and which are pseudonyms already.
        """
        if self.policy.enabled:
            row = self._row()
            for trace in rows:
                self._learn(row, trace, whole=False)
            row.search([case.input, case.expected, case.tenant])
            row.choose_pseudonyms()
            case = replace(case, input=row.replaced(case.input))
            kinds = tuple(sorted({*case.replaced, *row.kinds_replaced}))
            case = replace(case, expected=row.replaced(case.expected), tenant=row.replaced(case.tenant), replaced=kinds)
        for trace in rows:
            self._on_row(replace(trace, source=case.source), case.input)
        return case

    def trial(
        self, trial: Trial, cleared: ClearedText, real_row: Trace | None = None, known_people: Collection[str] = ()
    ) -> Trial:
        """Redact what a target said and did. `cleared` holds its case, and `real_row` is what it was sent, if that
        was not the case. The ids of `known_people`, who are given by their hashes, are replaced too."""
        row = self._row_of(real_row, whole=False) if real_row else self._row()
        row.cleared = cleared
        row.search(_apart_from_transcript(trial))
        _search_transcript(row, trial.transcript, with_model=True)
        row.recognise(texts_and_keys_in(text_of(trial)))
        ids = ids_of(self._key, known_people, text_of(trial))
        row.choose_pseudonyms(each for each in ids if not cleared.has(bare(each)))
        output, error, traceback, state, exchanges, changes, retried, version = row.replaced(
            _apart_from_transcript(trial)
        )
        transcript = _replaced_transcript(row, trial.transcript)
        # Logprobs go by position in the last reply, which a pseudonym of another length shifts.
        is_shifted = transcript and trial.transcript and len(transcript[-1].text) != len(trial.transcript[-1].text)
        return replace(
            trial,
            output=output,
            error=error,
            traceback=traceback,
            state=state,
            version=version or trial.version,
            exchanges=tuple(Exchange(input=asked, output=said) for asked, said in exchanges),
            state_changes=trial.state_changes
            and tuple(StateChange(path=path, before=before, after=after) for path, before, after in changes),
            transcript=transcript,
            retried_calls=tuple(
                replace(call, arguments=arguments) for call, arguments in zip(trial.retried_calls, retried, strict=True)
            ),
            token_logprobs=() if is_shifted else trial.token_logprobs,
        )

    def grade(self, grade: Grade, cleared: ClearedText) -> Grade:
        """Redact what a grader said. `cleared` holds the case and the trial that it was given."""
        said = [grade.reason, grade.expected, grade.actual, grade.counts]
        reason, expected, actual, counts = self.beyond(said, cleared)
        return replace(grade, reason=reason, expected=expected, actual=actual, counts=counts)

    def refusal(
        self, message: str, cleared: ClearedText, rows: Iterable[Trace], known_people: Collection[str] = ()
    ) -> str:
        """Redact the reason why a run was refused, which may quote what a service said about any of the `rows`."""
        said = message.casefold()
        declared = {value for row in rows for value in row.personal if value.casefold() in said}
        trial = Trial(case_id="", trial=0, status="crashed", error=message)
        quoted = Trace(id="", time=None, personal=tuple(sorted(declared)))
        return self.trial(trial, cleared, quoted, known_people).error or ""

    def beyond(self, value: Json, cleared: ClearedText) -> Json:
        """Redact the personal data in `value` that does not come from the cleared text."""
        new = (text for text in texts_and_keys_in(value) if text not in cleared.text)
        if next(new, None) is None:
            return value
        row = self._row()
        row.cleared = cleared
        row.search(value)
        row.choose_pseudonyms()
        return row.replaced(value)

    def read_ahead(self, values: Iterable[Json], cleared: Iterable[ClearedText] | None = None) -> None:
        """Let the model read these values together. It remembers them, and a row at a time takes it twice as long.

        `cleared` has the cleared text for each value.
        """
        sentences: list[str] = []
        for value, own in zip(
            values if self.policy.enabled else (), cleared or repeat(self.not_personal), strict=False
        ):
            row = self._row()
            row.cleared = own
            row.search(value)
            sentences += row.sentences_for_model()
        if sentences:
            name_model().name_words(sentences)

    def _row_of(self, trace: Trace, *, whole: bool) -> "RowRedaction":
        self._learn(row := self._row(), trace, whole=whole)
        return row

    def _learn(self, row: "RowRedaction", trace: Trace, *, whole: bool) -> None:
        """The model reads the `whole` trace, or else only what a case keeps of it."""
        if _is_one_word(trace.tenant):
            row.cleared = ClearedText(trace.tenant, also=self.not_personal)
        row.search([trace.input, trace.tenant])
        row.search([trace.output, trace.error, trace.extra], with_model=whole)
        row.search(trace.user, with_model=False)
        _search_transcript(row, trace.transcript, with_model=whole)
        row.choose_pseudonyms(declared_personal(trace))
        # A label that someone gave to the redacted case holds pseudonyms. Searching it last lets them stay unchanged.
        row.search(trace.expected)
        row.choose_pseudonyms()

    def _row(self) -> "RowRedaction":
        from eval_assets.privacy.row_redaction import RowRedaction  # brings phonenumbers and stdnum

        return RowRedaction(self._key, name_model(), self.not_personal)


def declared_personal(trace: Trace) -> tuple[str, ...]:
    """The values of the row's `personal` columns, and its user if that is an id which no other text would equal."""
    is_an_id = trace.user and len(trace.user) > 4 and any(map(str.isdigit, trace.user))
    return (*trace.personal, trace.user) if trace.user and is_an_id else trace.personal


def _is_one_word(tenant: str | None) -> bool:
    """Such a tenant is an organisation, though the model may take a brand for a surname. Gates go by its name."""
    return bool(tenant and tenant.isalpha())


def text_of(trial: Trial) -> Json:
    """All that the target said and did."""
    return [_apart_from_transcript(trial), [*map(_parts_of, trial.transcript or ())]]


def _apart_from_transcript(trial: Trial) -> list[Json]:
    exchanges = [[each.input, each.output] for each in trial.exchanges]
    changes = [[each.path, each.before, each.after] for each in trial.state_changes or ()]
    retried = [call.arguments for call in trial.retried_calls]
    version = None if _HASH_OR_NUMBERED_TAG.fullmatch(trial.version or "") else trial.version
    return [trial.output, trial.error, trial.traceback, trial.state, exchanges, changes, retried, version]


def _parts_of(message: Message) -> list[Json]:
    return [message.text, message.reasoning, *(call.arguments for call in message.tool_calls)]


def _search_transcript(row: "RowRedaction", transcript: Sequence[Message] | None, *, with_model: bool) -> None:
    asked = ""
    for message in transcript or ():
        text, *others = _parts_of(message)
        row.search(text, cue=asked, with_model=with_model)  # "What is your passport number?" is the reply's cue
        row.search(others, with_model=with_model)
        asked = text[-60:].rstrip("?. ")


def _replaced_transcript(row: "RowRedaction", transcript: tuple[Message, ...] | None) -> tuple[Message, ...] | None:
    def clean(message: Message) -> Message:
        calls = tuple(replace(call, arguments=row.replaced(call.arguments)) for call in message.tool_calls)
        text, reasoning = row.replaced([message.text, message.reasoning])
        return replace(message, text=text, reasoning=reasoning, tool_calls=calls)

    return transcript and tuple(map(clean, transcript))
