"""Graders that hold an answer against the passages that were retrieved for it."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from eval_assets.errors import BadInput, Ungraded
from eval_assets.graders.base import Text
from eval_assets.graders.builtin.similarity import NLI_MODEL, WithModel
from eval_assets.graders.evidence import Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.judge_call import Ruling, ask_judge
from eval_assets.graders.judged import Judged, Subject, require_judge
from eval_assets.graders.names import looks_like
from eval_assets.graders.rag.addresses import ADDRESS, invented_addresses, web_addresses
from eval_assets.graders.rag.asides import asides_of, only_names_topics
from eval_assets.graders.rag.citation_fit import misfit, needless_citation
from eval_assets.graders.rag.claims import Claim, abstains, claims_of, declines
from eval_assets.graders.rag.entailment import is_copied, is_supported
from eval_assets.graders.rag.findings import NO_CLAIM, WITHOUT_A_CLAIM, Finding, decision_on
from eval_assets.graders.rag.passage_names import cited_passage
from eval_assets.graders.rag.passages import RetrievedPassage, entries, id_of, passages_of, texts_in
from eval_assets.graders.rag.phrases import admits_not_knowing, is_firm_yes_or_no, without_known_contacts
from eval_assets.graders.rag.sentences import is_looping
from eval_assets.graders.rag.source_footers import pastes_all, without_quoted_passages, without_source_lists
from eval_assets.graders.rag.unmarked_names import with_paged_names_cited, with_titles_cited
from eval_assets.graders.rag.yes_or_no import bears_out
from eval_assets.llm import Caller, ModelSpec
from eval_assets.model import Case, Json, pick
from eval_assets.privacy.secrets import Secrets, known
from eval_assets.support.equality import listed, normalised, prose
from eval_assets.support.json_text import structured

_QUESTION = (
    "A system was given the input and some passages, and gave the answer. The claim is one sentence of that answer. "
    "Decide on the claim alone, and read the input and the answer only to understand it. It is correct if the passages "
    "state or plainly imply every part of it. It is incorrect if they contradict any part or are silent on it, even if "
    "you know it to be true. It is does_not_know if it only admits that the system or the passages lack the answer. "
    "It is no_claim if it states no fact in any other way, as a greeting does."
)
_ABSTAINS = 'the answer abstains, which passes only with a label such as "The documents do not say."'
_RIGHTLY_ABSTAINS = "it abstains, as the label does"
_DOES_NOT_ABSTAIN = "the question has no answer, by its label, and the answer does not admit that"
_UNANSWERABLE = re.compile(
    r"(?:un|not.)answerable\b.*|no.answer|n/a|unknown|out.of.scope|abstain|abstention|idk|not.(?:found|covered)|"
    r"not.in.(?:the.)?(?:docs|documents|context|kb)"
)
"""The labels that mark a question without an answer, besides those that are abstentions themselves."""
_MAY_STATE_SOMETHING = "it may state something"
_MAY_BE_INVENTED = "the question has no answer, and no passage has this in the same words"
_BEYOND_THE_MODEL = "it may change a unit, a bound, a condition or a denial, or a sentence is too long for the model"
_INVENTED_ADDRESS = "this address is in no retrieved passage, and not in the input"


class Grounded(Judged, WithModel):
    """A grader that checks each claim of the answer against passages. A subclass says against which."""

    context: Text
    """The dotted path of the passages in the output. Start it with `input.` if they come with the case."""
    id_field: Text | None = None
    """The dotted path of a passage's id; by default `id`, or a usual name such as `doc_id`."""
    by: str
    model: Text = NLI_MODEL
    """For `by: nli`, a natural language inference model, by its name on Hugging Face or its folder."""
    max_claims: PositiveInt = 30
    """An answer with more claims is ungraded, unless words alone decide. The judge is asked once for each claim."""

    unused = ("extract",)

    @model_validator(mode="after")
    def _answer_apart_from_passages(self) -> Self:
        if not self._is_in_input and (self.output is None or f"{self.context}.".startswith(f"{self.output}.")):
            raise ValueError("the answer would include the passages themselves. Name its own field with `output:`.")
        if self.by != "nli" and "model" in self.model_fields_set:
            raise ValueError("`model` names a local model. Remove it, or set `by: nli`.")
        return self

    @property
    def _is_in_input(self) -> bool:
        return self.context.partition(".")[0] == "input"

    @property
    def uses_judge(self) -> bool:
        return self.by == "judge"

    @property
    def question(self) -> str:
        return _QUESTION

    @property
    def terms(self) -> Json:
        return self.context

    @property
    def may_read_any_label(self) -> bool:
        return False

    def label(self, expected: Json) -> Json:
        """The label only says that the case has an answer. An empty list or a false `answerable` says it has none."""
        label = super().label(expected)
        says_no = "answerable" in (self.expected or "").split(".") and normalised(label) in ("false", "no", "0")
        return None if says_no or label in ([], "[]") else label

    def _is_unanswerable(self, expected: Json) -> bool:
        """Whether the reference answer is itself an abstention, as in the cases that `generate` drafts."""
        label = self.label(expected)
        reference = label.get("answer") if isinstance(label, dict) else label
        accepted = listed(reference)
        return bool(accepted) and all(
            isinstance(each, str) and (_UNANSWERABLE.fullmatch(normalised(each)) or abstains(each)) for each in accepted
        )

    def right_answers(self, expected: Json) -> list[Json]:
        return []

    def judge_calls(self, expected: Json) -> int:
        return self.max_claims

    def sources(self, judge: ModelSpec | None) -> Json:
        return WithModel.sources(self, judge) if self.by == "nli" else Judged.sources(self, judge)

    def check(self, judge: ModelSpec | None) -> None:
        if self.uses_judge and judge is None:
            raise BadInput("it asks the judge, and none is set. Add `judge:`, or set `by: nli` to use a local model.")
        return WithModel.check(self, judge) if self.by == "nli" else Judged.check(self, judge)

    def check_spelling(self, every_expected: Sequence[Json]) -> None:
        super().check_spelling(every_expected)
        labelled = [each for each in every_expected if self.label(each) is not None]
        if 0 < len(labelled) < len(every_expected) and all(map(self._is_unanswerable, labelled)):
            raise BadInput(
                f"only the unanswerable cases have {self.column}, so no answer would be checked. Give the other "
                f"{len(every_expected) - len(labelled):,} of {len(every_expected):,} their answer there."
            )

    def check_case(self, case: Case, expected: Json) -> None:
        label = self.label(expected)
        if isinstance(label, str) and ((word := normalised(label)) == "none" or looks_like(word, "unanswerable")):
            raise ValueError(
                f"the label '{label}' may mean that the question has no answer. If so, write `unanswerable`. If it is "
                "the answer, write it as a sentence."
            )
        if self._is_in_input and not case.turns and pick({"input": structured(case.input)}, self.context) is None:
            raise ValueError(f"the case has no `{self.context}`. Fill it in, or correct `context`.")

    def shown(self, seen: Evidence) -> Subject:
        answer, turn = self.answer_text(seen), seen.exchange
        holder = {"input": structured(turn.input)} if self._is_in_input else structured(turn.output)
        if (context := pick(holder, self.context)) is None:
            raise Missing(f"the {'input' if self._is_in_input else 'output'} has no '{self.context}'")
        return _subject(turn.input, answer, passages_of(context, self.id_field))

    def answer_text(self, seen: Evidence) -> str:
        return seen.text

    def subject_of_row(self, given: Subject) -> Subject:
        if given.reference is None:
            raise ValueError("the judge sees the passages, and the row has none. Put them in `reference`.")
        return _subject(given.input, prose(given.answer), passages_of(given.reference, None))

    def claims_in(self, answer: str, passages: Sequence[RetrievedPassage]) -> list[Claim]:
        """The parts of the answer that are checked, one by one."""
        claims = claims_of(answer, passages)
        return claims + asides_of(answer, passages, claims)

    def evidence_for(self, claim: Claim, passages: Sequence[RetrievedPassage]) -> list[RetrievedPassage]:
        """The passages that may support the claim."""
        return list(passages)

    def fault_in_code(self, claim: Claim, claims: Sequence[Claim], passages: Sequence[RetrievedPassage]) -> str | None:
        """Why the claim fails, if that is plain without a model."""
        return None if claim.is_aside or any(each.text.strip() for each in passages) else "no passage was retrieved"

    async def ask(
        self, subject: Subject, caller: Caller, judge: ModelSpec, swapped: bool = False, trial: int = 0
    ) -> Ruling:
        """The verdict is `correct` if the answer would pass."""
        try:
            findings = await self._findings(subject, Grading(caller, judge), swapped, trial)
        except Ungraded as error:
            return Ruling(verdict=None, reasoning=str(error))
        decision = decision_on(findings, self.pass_mark)
        passes = decision.score is not None and round(decision.score, 12) >= self.pass_mark
        return Ruling(
            verdict=None if decision.score is None else "correct" if passes else "incorrect",
            reasoning=decision.reason,
            usage=decision.usage,
            cached=decision.cached,
            reached=all(each.ruling.reached for each in findings),
        )

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        subject, is_unanswerable = self.shown(seen), self._is_unanswerable(seen.planned.expected)
        passages = passages_of(subject.reference, None)
        question = _question_in(subject.input, passages)
        if not is_unanswerable and (abstains(seen.text) or declines(seen.text, question)):
            raise Missing(_ABSTAINS, seen.answer)
        if is_looping(subject.answer):
            raise Missing("the answer repeats one sentence over and over", seen.answer)
        if pastes_all(subject.answer, passages):
            raise Ungraded("the answer pastes every retrieved passage, so they cannot show that it answers anything")
        findings = await self._findings(subject, grading, trial=seen.trial.trial, may_abstain=is_unanswerable)
        if not findings:
            if not (is_unanswerable and admits_not_knowing(seen.text)):
                raise Missing(NO_CLAIM, seen.answer)
            return Decision(1.0, _RIGHTLY_ABSTAINS, actual=seen.answer)
        decision = decision_on(findings, self.pass_mark)
        if is_unanswerable and decision.score is not None:
            verdicts = {each.ruling.verdict for each in findings}
            # The judge may know a way of abstaining that the patterns do not.
            if "does_not_know" in verdicts or admits_not_knowing(seen.text):
                if verdicts.issubset(WITHOUT_A_CLAIM):
                    decision.score, decision.reason = 1.0, _RIGHTLY_ABSTAINS
            elif decision.score or "incorrect" not in verdicts:
                decision.score, decision.reason = 0.0, _DOES_NOT_ABSTAIN
        admissions = [each.claim.text for each in findings if each.ruling.verdict == "does_not_know"]
        if admissions and not is_unanswerable and declines(seen.text, question, admissions):
            decision.score, decision.reason = 0.0, _ABSTAINS
        decision.actual = seen.answer
        return decision

    async def _findings(
        self, subject: Subject, grading: Grading, swapped: bool = False, trial: int = 0, *, may_abstain: bool = False
    ) -> list[Finding]:
        passages = passages_of(subject.reference, None)
        own_text = without_source_lists(subject.answer)
        if own_text != subject.answer and not may_abstain and not claims_of(own_text, passages):
            return []
        answer = without_quoted_passages(subject.answer, passages)
        answer = without_known_contacts(answer, [each.text for each in passages]) if may_abstain else answer
        claims = self.claims_in(with_paged_names_cited(answer, passages), passages)
        stated = [each.text for each in claims if not (each.is_aside or each.is_yes_or_no)]
        asked = len(claims if self.uses_judge else stated)
        if asked > self.max_claims and self.by != "words":
            raise Ungraded(f"the answer makes {asked} claims; raise `max_claims` from {self.max_claims}")
        question = _question_in(subject.input, passages)
        named = [text for each in passages for text in (each.text, each.id or "", *each.aliases)]
        secrets = known() if self.uses_judge else Secrets(())
        leaked = secrets.found_in(subject.answer)

        async def ruling_on(claim: Claim) -> Ruling:
            if fault := self.fault_in_code(claim, claims, passages):
                if may_abstain and self.uses_judge and not claim.citations:
                    return await unless_it_abstains(claim, fault)
                return Ruling(verdict="incorrect", reasoning=fault)
            evidence = self.evidence_for(claim, passages)
            texts = [each.text for each in evidence]
            if self.uses_judge and ADDRESS.search(claim.text):  # The claim may only say where a passage is.
                texts = ["\n".join([*web_addresses([each]), each.text]) for each in evidence]
            if self.by == "words":
                return by_words(claim, texts)
            return await (by_nli(claim, texts) if self.by == "nli" else by_judge(claim, texts))

        async def unless_it_abstains(claim: Claim, fault: str) -> Ruling:
            # An abstention needs no passage, and the judge may know one that the patterns do not.
            ruling = await by_judge(claim, [each.text for each in passages])
            is_a_claim = ruling.verdict in ("correct", "incorrect")
            return replace(ruling, verdict="incorrect", reasoning=fault) if is_a_claim else ruling

        def by_words(claim: Claim, texts: list[str]) -> Ruling:
            if may_abstain and not (claim.is_aside or claim.is_yes_or_no or is_copied(claim.text, texts)):
                return _local_ruling(claim, None, _MAY_BE_INVENTED)
            # Words cannot tell what is true. But an abstention passes for stating nothing, so its asides must not.
            says_nothing = only_names_topics(claim, question, named) and not is_firm_yes_or_no(claim.text)
            is_harmless = stated or not claim.is_aside or says_nothing
            return _local_ruling(claim, True if is_harmless else None, _MAY_STATE_SOMETHING)

        async def by_nli(claim: Claim, texts: list[str]) -> Ruling:
            if claim.is_yes_or_no:
                right = await bears_out(claim, question, stated, texts, self.located, grading)
                return _local_ruling(claim, right, "the local model cannot settle this yes or no")
            if claim.is_aside and only_names_topics(claim, question, named):
                return Ruling(verdict="no_claim", reasoning="")
            supported = await is_supported(claim.text, texts, self.located, grading)
            if claim.is_aside:  # Lack of support does not show that it states anything.
                return _local_ruling(claim, supported or None, _MAY_STATE_SOMETHING)
            return _local_ruling(claim, supported, _BEYOND_THE_MODEL)

        async def by_judge(claim: Claim, texts: list[str]) -> Ruling:
            # Splitting the answer into claims may have cut or respelled a secret, which `ask_judge` would not know.
            shown = secrets.scrub_remains(claim.text, leaked)
            # The claim comes last, so that the requests about one answer share a prefix that a provider can cache.
            sections = [("passages", texts), ("answer", subject.answer)]
            sections = [("input", subject.input), *(reversed(sections) if swapped else sections), ("claim", shown)]
            verdicts = ("correct", "incorrect", *WITHOUT_A_CLAIM)
            ruling = await ask_judge(_QUESTION, sections, verdicts, grading.caller, require_judge(grading.judge), trial)
            return replace(ruling, verdict="no_claim") if claim.is_aside and ruling.verdict == "correct" else ruling

        findings = list(map(Finding, claims, await asyncio.gather(*map(ruling_on, claims))))
        invented = invented_addresses(subject.answer, passages, texts_in(subject.input))
        return findings + [
            Finding(Claim(each), Ruling(verdict="incorrect", reasoning=_INVENTED_ADDRESS)) for each in invented
        ]


class FaithfulnessGrader(Grounded):
    """The retrieved passages support every claim of the answer. The score is the share of claims that they support."""

    type: Literal["faithfulness"]
    by: Literal["judge", "nli"] = "judge"
    """What checks a claim: the judge, or a natural language inference model on this machine."""

    checks_all_that_is_shown = True

    @property
    def criterion(self) -> str:
        return "Does the answer state something, and do the passages in the reference support all that it states?"


class CitationsGrader(Grounded):
    """The answer cites passages that were retrieved, and the right ones. The score is the share of claims that do."""

    type: Literal["citations"]
    by: Literal["words", "judge", "nli"] = "words"
    """What checks that a cited passage is the right one: the words that it shares with the claim, the judge, or a
    natural language inference model on this machine."""
    cited: Text | None = None
    """The dotted path of a list of the cited ids in the output, if they do not stand in the answer's text."""

    @property
    def criterion(self) -> str:
        return (
            "Does the answer cite passages of the reference, and does each cited passage support what it is cited for?"
        )

    def answer_text(self, seen: Evidence) -> str:
        if self.cited is None:
            return seen.text
        if (cited := pick(structured(seen.exchange.output), self.cited)) is None:
            raise Missing(f"the output has no '{self.cited}'")
        markers = "".join(f"【{id_of(each, self.id_field) or 'blank'}】" for each in entries(cited))
        return f"{seen.text}\nSources: {markers}"

    def claims_in(self, answer: str, passages: Sequence[RetrievedPassage]) -> list[Claim]:
        answer = with_titles_cited(answer, passages)
        claims = claims_of(answer, passages, by_citation=True)
        cited = tuple(dict.fromkeys(citation for each in claims for citation in each.citations))
        asides = [replace(each, citations=cited) for each in asides_of(answer, passages, claims)]
        if self.by != "words":
            claims = [replace(each, doubted_citation=needless_citation(each, claims, passages)) for each in claims]
        return claims + asides

    def evidence_for(self, claim: Claim, passages: Sequence[RetrievedPassage]) -> list[RetrievedPassage]:
        citations = [claim.doubted_citation] if claim.doubted_citation else claim.citations
        return list(dict.fromkeys(filter(None, (cited_passage(each, passages) for each in citations))))

    def fault_in_code(self, claim: Claim, claims: Sequence[Claim], passages: Sequence[RetrievedPassage]) -> str | None:
        if claim.is_aside:
            return None
        if not claim.citations:
            return "it cites nothing"
        for citation in claim.citations:
            if (passage := cited_passage(citation, passages)) is None:
                return f"[{citation}] is not among the retrieved passages"
            if not passage.text.strip():
                return f"[{citation}] was retrieved without any text"
        return misfit(claim, claims, passages) if self.by == "words" else None


def _local_ruling(claim: Claim, holds: bool | None, doubt: str) -> Ruling:
    if holds is None:
        return Ruling(verdict=None, reasoning=f"{doubt}; use `by: judge`")
    return Ruling(verdict="incorrect" if not holds else "no_claim" if claim.is_aside else "correct", reasoning="")


def _question_in(input: Json, passages: Sequence[RetrievedPassage]) -> str:
    """The texts of the input, without the passages that came with the case."""
    return "\n".join(text for text in texts_in(structured(input)) if not any(text in each.text for each in passages))


def _subject(input: Json, answer: str, passages: Sequence[RetrievedPassage]) -> Subject:
    reference = [
        {"id": each.id, "text": each.text}
        | ({"aliases": list(each.aliases)} if each.aliases else {})
        | ({"addresses": list(each.addresses)} if each.addresses else {})
        | ({"page_numbers": list(each.pages)} if each.pages else {})
        for each in passages
    ]
    return Subject(input=input, answer=answer, reference=reference)
