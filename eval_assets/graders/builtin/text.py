"""Graders that compare an answer's text in code."""

import json
import re
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from eval_assets.errors import Ungraded
from eval_assets.graders import forbidden
from eval_assets.graders.base import Comparing, ComparingText, Grader
from eval_assets.graders.evidence import Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.mentions import AnswerText, digit_runs
from eval_assets.graders.resaved_labels import change_of_identifier, is_from_table, resaving_doubt
from eval_assets.graders.typos import ParsedText, change_of_meaning
from eval_assets.graders.units import units_differ_by_case
from eval_assets.graders.without_citations import asks_for_a_citation, without_citations
from eval_assets.model import Json, as_text
from eval_assets.support import dates, patterns
from eval_assets.support.equality import accepted, difference, is_resaved_date, listed, plain_characters, prose, visible
from eval_assets.support.json_text import python_list, structured
from eval_assets.support.numerals import CURRENCY_SIGNS, as_written

_MEANT_AS_PATTERN = re.compile(
    r"\\b\w.*\\b|\\[dsw][+*{]|\w\.[*+]\w|\A\(\?i\)|\A\^.+\$\Z|\A\(?\w[\w ]*(\|\w[\w ]*)+\)?\Z"
    r"|\A\*?\w[\w -]*\w\*\Z"
)
_MEANT_AS_TEMPLATE = re.compile(r"\{\s*(?:input|expected|output)\b(?!\s*:)")
_VALUE_IN_PROSE = re.compile(rf"{dates.ISO.pattern}|(?<![\w.,:/-])-?[0-9]+(?:[.:][0-9]+)*(?= *(?:\Z|\n|[.,;)](?!\d)))")
"""A date, or a number that has no unit after it."""
_MOST_VALUES = 50
"""How many of a long answer's numbers are tried, to explain why a label was not found."""
_INVISIBLE_HINT = "; the answer holds an invisible character, such as a soft hyphen or a zero-width space"


class AcceptedAnswers(Comparing):
    """A grader whose label is one accepted answer, or a list of them."""

    _value_as_written: Json = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_spelling(cls, data: Any, parse: ModelWrapValidatorHandler[Self]) -> Self:
        """An unquoted `value: 3.10` is compared as that text. The field, and so the digest, keeps the number."""
        grader = parse(data)
        if isinstance(data, dict):
            value = data.get("value")
            grader._value_as_written = list(map(as_written, value)) if isinstance(value, list) else as_written(value)
        return grader

    @model_validator(mode="after")
    def _able_to_fail(self) -> Self:
        if self.threshold == 0 and self.gates:
            raise ValueError("every score reaches `threshold: 0`, so the answer would not matter. Raise or remove it.")
        if self.negate and isinstance(self.value, str) and self._may_be_a_list(self.value):
            raise ValueError(
                "`value` looks like a list, but is compared as one text and would never be found. Write a list, as in "
                '[guarantee, promise]. If it is one phrase, put it in a list of one, as in ["Paris, France"].'
            )
        if self.negate and not self.is_exact:
            texts = [each for each in listed(self.value) if isinstance(each, str)]
            if any(_MEANT_AS_PATTERN.search(text) for text in texts):
                raise ValueError(
                    "`value` looks like a regular expression, but is compared as plain text and would never be found. "
                    "Use `type: regex` with `pattern`, or give a list of texts."
                )
            if any(_MEANT_AS_TEMPLATE.search(text) for text in texts):
                raise ValueError(
                    "`value` is not a template, so its {{ }} would never be found. To compare with a text of each "
                    "case, put it in the dataset and name it with `expected:`."
                )
        return self

    @property
    def is_exact(self) -> bool:
        """Whether it compares texts character by character, without normalising them."""
        return False

    def _may_be_a_list(self, text: str) -> bool:
        return structured(text) is text and bool(forbidden.items_of(text))

    def label_of(self, seen: Evidence) -> Json:
        """The label as its author typed it, where YAML or pandas has since changed its form."""
        if self.value is not None and not isinstance(self.extract, str):
            return self.value if self._value_as_written is None else self._value_as_written
        return python_list(seen.label) if is_from_table(seen.case) else seen.label

    def check_absent(self, seen: Evidence, is_found: Callable[[str], bool]) -> Decision | None:
        """Under `negate`, look again before an answer passes, in case the label is not as its author meant it.

        Gives the decision if the answer holds an identifier that a spreadsheet turned into the label. Raises Ungraded
        if the label may be a list, and `is_found` says that one of its items is there.
        """
        if not self.negate:
            return None
        label = self.label_of(seen)
        numbers = {*re.findall(r"(?<![0-9])(?<![0-9][.,])[0-9]{4,}", seen.text), *digit_runs(seen.text)}
        for digits in sorted(each for each in numbers if each[0] == "0" or len(each) > 11)[:_MOST_VALUES]:
            for each in listed(label):
                if len(prose(each)) > 2 and (change := change_of_identifier(digits, each)):
                    return Decision(1.0, f"found, since {change}", label, seen.answer)
        if isinstance(label, str) and self._may_be_a_list(label) and any(map(is_found, forbidden.items_of(label))):
            raise Ungraded(
                "the label may be a list or one phrase, and the answer has a part of it. Write it as a list: "
                '["a", "b"] for two texts, or ["a, b"] for one'
            )
        return None

    def explain_miss(self, seen: Evidence, labels: list[Json]) -> str:
        """What to add to the reason when the answer is none of `labels`, if a reader could not see why.

        Raises Ungraded where a spreadsheet may have made the label out of this very answer, since a fail would then
        be the dataset's fault and not the target's.
        """
        answer = seen.answer
        if isinstance(self.extract, str):  # both sides have been read as a number or a letter
            return ""
        doubts = (resaving_doubt(answer, label) for label in labels if self.value is None)
        if doubt := next(filter(None, doubts), None):
            if is_from_table(seen.case) and not self.is_exact:
                raise Ungraded(doubt)
            return f"; {doubt}"
        return _INVISIBLE_HINT if self.is_exact and visible(seen.text) != seen.text else ""


class AcceptedTexts(AcceptedAnswers, ComparingText):
    """A grader whose accepted answers are texts."""

    def check_label(self, label: Json) -> None:
        super().check_label(label)
        if not self.is_exact and not all(visible(prose(each)).strip() for each in listed(label)):
            raise ValueError(
                "the text to compare with has only invisible characters, which are ignored. Fill it in, or look for "
                "them with `type: regex`."
            )


class MatchGrader(AcceptedAnswers):
    """The answer equals the label, or one of a list of labels."""

    type: Literal["match"]
    normalise: bool = True
    """Ignore letter case, spacing, quotes around the answer and a full stop after it; compare numbers as numbers."""

    is_pass_or_fail = True

    @property
    def is_exact(self) -> bool:
        return not self.normalise

    def right_answers(self, expected: Json) -> list[Json]:
        return [] if (label := self.label(expected)) is None else listed(label)

    def check_label(self, label: Json) -> None:
        if label == []:
            raise ValueError("the list of accepted answers is empty. Add one, or use set_match for an empty set.")

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        answer, label = seen.answer, self.label_of(seen)
        readings = [answer]
        if isinstance(label, dict | list):
            readings.append(structured(python_list(answer)))
        if self.negate and isinstance(several := structured(answer), list):
            readings += several  # a forbidden label is no less there for standing in a list
        if self.normalise:
            equal = any(accepted(each, label) for each in readings)
        else:
            equal = any(not difference(each, one) for each in readings for one in (label, *listed(label)))
        if equal:
            return Decision(1.0, "matches", label, answer)
        if found := self.check_absent(seen, lambda item: accepted(answer, item)):
            return found
        # Values of different shapes can never be equal, so under `negate` they must not count as a pass.
        has_parts = any(isinstance(structured(each), dict) for each in listed(label))
        if isinstance(answer, dict) and not has_parts:
            hint = "; name one of the answer's fields with `output:`"
        elif isinstance(label, dict) and not isinstance(readings[-1], dict):
            hint = "; name one of the label's parts with `expected:`"
        else:
            return Decision(0.0, "does not match" + self.explain_miss(seen, listed(label)), label, answer)
        if self.negate:
            raise Missing(f"the answer and the label cannot be compared{hint}")
        return Decision(0.0, f"does not match{hint}", label, answer)


class IncludesGrader(AcceptedTexts):
    """The answer contains the label, or one of a list of labels, and not inside another number, unit or grade."""

    type: Literal["includes"]
    all: bool = False
    """Require every text of a list. The score is the share found. With `negate` it needs a `threshold`."""
    whole_words: bool = False
    """Do not find `refund` in `refunded`."""
    normalise: bool = True
    """Ignore letter case, spacing and invisible characters, and compare numbers as numbers."""

    @property
    def checks_fixed_text(self) -> bool:
        return self.value is not None and not self.all

    @model_validator(mode="after")
    def _says_how_many_are_forbidden(self) -> Self:
        if self.negate and self.all and self.threshold is None and (self.value is None or len(listed(self.value)) > 1):
            raise ValueError(
                "with `negate` and `all`, an answer that has only some of the texts would pass. To forbid each of "
                "them, remove `all`. To forbid only all of them together, add `threshold: 1`."
            )
        return self

    @property
    def is_exact(self) -> bool:
        return not self.normalise

    def right_answers(self, expected: Json) -> list[Json]:
        if (label := self.label(expected)) is None:
            return []
        return [prose(label)] if self.all else listed(label)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        label = self.label_of(seen)
        wanted = [prose(each) for each in listed(label)]
        texts = [seen.text, *forbidden.field_texts(seen.answer, " ".join(wanted))] if self.negate else [seen.conclusion]
        text = "\n".join(texts)
        reads_citations = self.negate or self.value is not None or asks_for_a_citation(self.expected or "", wanted)
        said = text if reads_citations else without_citations(text)
        answer = self._searchable(said)
        absent = [each for each in wanted if not (answer.mentions(each) or self._has_date(said, each))]
        if absent == wanted and (found := self.check_absent(seen, answer.mentions)):
            return found
        share = 1 - len(absent) / len(wanted)
        score = share if self.all else float(share > 0)
        if score == 1:
            reason = f"includes {as_text([each for each in wanted if each not in absent])}"
        else:
            if said != text:
                self._check_citations(text, absent)
            reason = (
                f"lacks {as_text(absent)}{self.explain_miss(seen, absent) or self._explain_miss_in_prose(seen, absent)}"
            )
            if any(answer.mentions(each, even_negated=True) for each in absent):
                reason += "; it is there only after a negation"
            if not self.negate and text != seen.text:
                reason += "; fields such as `reasoning` or `context` are read only if `output:` names them"
        return Decision(score, reason, label, seen.answer)

    def _searchable(self, text: str) -> AnswerText:
        return AnswerText(text, exact=not self.normalise, whole_words=self.whole_words, forbidden=self.negate)

    def _check_citations(self, text: str, absent: list[str]) -> None:
        """Words in brackets may be the answer, or the source that is required. A number there is only a marker."""
        whole = self._searchable(text)
        cited = [each for each in absent if not each.isdecimal() and whole.mentions(each)]
        if cited and (cited == absent or not self.all):
            raise Ungraded(
                f"the answer has {as_text(cited)} only in a citation; to require that citation, write the label with "
                "its brackets, or name its column `source`"
            )

    def _has_date(self, text: str, label: str) -> bool:
        if not (self.normalise and dates.ISO.search(text) and dates.date_readings(label.strip().lower())):
            return False
        return any(is_resaved_date(date, label) for date in set(dates.ISO.findall(text)))

    def _explain_miss_in_prose(self, seen: Evidence, labels: list[str]) -> str:
        """Like `explain_miss`, for the numbers and dates inside a longer answer."""
        text = re.sub(rf"[{CURRENCY_SIGNS}] ?", "x", plain_characters(seen.text))  # an amount is not a bare number
        values = _VALUE_IN_PROSE.findall(text)[:_MOST_VALUES] if self.value is None else []
        for value in values:
            for doubt in filter(None, (resaving_doubt(value, label) for label in labels)):
                if self.normalise and dates.iso_date(value):
                    raise Ungraded(doubt)
                return f"; {doubt}"
        return ""


class FuzzyMatchGrader(AcceptedTexts):
    """The answer equals the label, apart from typing slips, punctuation and word order that keep the meaning."""

    type: Literal["fuzzy_match"]

    default_threshold = 0.85

    def right_answers(self, expected: Json) -> list[Json]:
        return [] if (label := self.label(expected)) is None else listed(label)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        label = self.label_of(seen)
        answer = ParsedText.of(seen.text)
        score, reason = max(self._likeness(seen, answer, prose(each)) for each in listed(label))
        if score < self.pass_mark:
            if found := self.check_absent(seen, lambda item: accepted(seen.text, item)):
                return found
            reason += self.explain_miss(seen, listed(label))
        return Decision(score, reason, label, seen.answer)

    def _likeness(self, seen: Evidence, answer: ParsedText, label: str) -> tuple[float, str]:
        from rapidfuzz.fuzz import ratio, token_sort_ratio

        if accepted(seen.text, label) and not units_differ_by_case(label, seen.text):
            return 1.0, "1.00 alike"
        wanted = ParsedText.of(label)
        lenient = self.pass_mark if self.pass_mark < self.default_threshold else None
        change = "a unit differs" if units_differ_by_case(label, seen.text) else None
        if change := change or change_of_meaning(answer, wanted, lenient):
            return 0.0, change
        score = max(ratio(answer.text, wanted.text), token_sort_ratio(answer.text, wanted.text)) / 100
        return score, f"{score:.2f} alike"


class RegexGrader(Grader):
    """A regular expression occurs in the answer."""

    type: Literal["regex"]
    pattern: patterns.Pattern
    """In Python's syntax. Anchor it with ^ and $ to cover the whole answer; start it with (?i) to ignore case."""
    exact: Literal[True] | None = None
    """Search the whole answer just as it is written, an object as compact JSON. No field is left out, and under
    `negate` no other spelling is tried."""

    unused = ("expected",)
    is_pass_or_fail = True

    @property
    def checks_fixed_text(self) -> bool:
        return True

    @model_validator(mode="after")
    def _able_to_fail(self) -> Self:
        if self.negate and not self.exact:
            forbidden.check_pattern(self.pattern)
        return self

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        if self.exact:
            answer = seen.answer
            written = (
                answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
            )
            found = await patterns.found(self.pattern, written)
            return Decision(float(found), f"the pattern is {'' if found else 'not '}found", self.pattern, answer)
        is_about_json = '"' in self.pattern or "\\{" in self.pattern
        text = seen.text if self.negate or is_about_json else seen.conclusion
        search = (
            forbidden.pattern_found(self.pattern, seen.answer) if self.negate else patterns.found(self.pattern, text)
        )
        found, hint = await search, ""
        if not found and visible(text) != text and await patterns.found(self.pattern, visible(text)):
            # The pattern is found only once invisible characters are taken out. That fails either way: a soft hyphen
            # must not hide a forbidden word, and a required format may be there to keep such characters out.
            found, hint = self.negate, _INVISIBLE_HINT
        reason = f"the pattern is {'' if found else 'not '}found{hint}"
        return Decision(float(found), reason, self.pattern, seen.answer)
