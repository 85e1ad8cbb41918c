"""Graders that compare an answer's text in code."""

import re
from typing import TYPE_CHECKING, Literal

from eval_assets import patterns
from eval_assets.graders.base import Comparing, ComparingText, Decision, Evidence, Grader
from eval_assets.graders.values import accepted, difference, fold, listed, normalised, number, prose, structured
from eval_assets.model import Json, as_text

if TYPE_CHECKING:
    from eval_assets.graders.grading import Grading

# A hyphen is a sign only where it joins nothing: -5, but not A-5 or 3-5.
_NUMERAL = re.compile(r"(?:(?<![\w.])-)?(?:\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)", re.ASCII)
_NEGATION = re.compile(r"\b(?:no|not|never|cannot)\b|n't\b")


class Match(Comparing):
    """The answer equals the label, or one of a list of labels."""

    type: Literal["match"]
    normalise: bool = True
    """Ignore letter case, spacing, quotes around the answer and a full stop after it; compare numbers as numbers."""

    def check_label(self, label: Json) -> None:
        if label == []:
            raise ValueError("the list of accepted answers is empty. Add one, or use set_match for an empty set.")

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        answer, label = seen.answer, seen.label
        readings = (answer, structured(answer)) if isinstance(label, dict | list) else (answer,)
        if self.normalise:
            equal = any(accepted(each, label) for each in readings)
        else:
            equal = any(not difference(each, one) for each in readings for one in (label, *listed(label)))
        reason = "matches" if equal else "does not match"
        if not equal and isinstance(answer, dict) and isinstance(label, str):
            reason += "; name one of the answer's fields with `output:`"
        elif not equal and isinstance(label, dict) and not isinstance(readings[-1], dict):
            reason += "; name one of the label's parts with `expected:`"
        return Decision(float(equal), reason, label, answer)


class Includes(ComparingText):
    """The answer contains the label, or one of a list of labels. A number is never found inside another number."""

    type: Literal["includes"]
    all: bool = False
    """Require every text of a list. The score is the share found."""
    whole_words: bool = False
    """Do not find `no` in `know`."""
    normalise: bool = True
    """Ignore letter case and spacing, and compare numbers as numbers."""

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        text, wanted = self._spelled(seen.text), [prose(each) for each in listed(seen.label)]
        absent = [each for each in wanted if not self._occurs(self._spelled(each), text)]
        share = 1 - len(absent) / len(wanted)
        score = share if self.all else float(share > 0)
        present = [each for each in wanted if each not in absent]
        reason = f"includes {as_text(present)}" if score == 1 else f"lacks {as_text(absent)}"
        return Decision(score, reason, seen.label, seen.answer)

    def _spelled(self, text: str) -> str:
        return _NUMERAL.sub(_plain_numeral, fold(text)) if self.normalise else text

    def _occurs(self, part: str, text: str) -> bool:
        if part not in text:
            return False
        before, after = (r"(?<!\w)", r"(?![\w+#])") if self.whole_words else ("", "")
        if part[0].isdecimal():
            before += r"(?<!\d)(?<!\d[.,])(?<!(?<![\w.])[-.])"
        elif re.match(r"-\d", part):
            before += r"(?<![\w.])"
        if part[-1].isdecimal():
            after += r"(?![.,]?\d)"
        return not (before or after) or re.search(before + re.escape(part) + after, text) is not None


class FuzzyMatch(ComparingText):
    """The answer is the label but for typing slips, punctuation and word order. Numbers and `not` must agree."""

    type: Literal["fuzzy_match"]

    default_threshold = 0.85

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        from rapidfuzz.fuzz import ratio, token_sort_ratio

        words, essentials = _words_and_essentials(seen.text)
        scores = [
            max(ratio(words, other), token_sort_ratio(words, other)) / 100
            for other, other_essentials in map(_words_and_essentials, listed(seen.label))
            if essentials == other_essentials
        ]
        reason = f"{max(scores):.2f} alike" if scores else "a number or a negation differs"
        return Decision(max(scores, default=0.0), reason, seen.label, seen.answer)


class Regex(Grader):
    """A regular expression occurs in the answer."""

    type: Literal["regex"]
    pattern: patterns.Pattern
    """In Python's syntax. Anchor it with ^ and $ to cover the whole answer; start it with (?i) to ignore case."""

    unused = ("expected",)

    async def decide(self, seen: Evidence, grading: "Grading") -> Decision:
        found = await patterns.found(self.pattern, seen.text)
        return Decision(float(found), f"the pattern is {'' if found else 'not '}found", self.pattern, seen.answer)


def _plain_numeral(numeral: re.Match[str]) -> str:
    text = numeral[0]
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", text):
        text = text.replace(",", "")
    return number(text) or text


def _words_and_essentials(value: Json) -> tuple[str, list[str]]:
    text = _NUMERAL.sub(_plain_numeral, normalised(value))
    words = (word.lstrip("\"'(¿¡").rstrip("\"'),;:.!?") or word for word in text.split())
    return " ".join(words), _NUMERAL.findall(text) + ["not"] * len(_NEGATION.findall(text))
