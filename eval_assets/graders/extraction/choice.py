"""Finds the option that a reply chooses."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from eval_assets.graders.abstentions import ABSTENTION
from eval_assets.graders.extraction.reader import Extracted, NoAnswer, Reader, Span, hedge
from eval_assets.support.answer_options import LETTERS

_Naming: TypeAlias = tuple[Span, list[Extracted]]
"""A sentence, and the options that it names."""

_LETTER = re.compile(
    r"(?<![\w.])[(\[] *(?P<bracketed>[A-Za-z]) *[)\]]|(?i:\b(?:option|choice|letter) +)(?P<named>[A-Za-z])\b(?!')|"
    r"(?<![\w'&°.-])(?<!N/)(?!(?<=\d\d )[CF]\b)"
    r"(?P<bare>[A-Za-z])(?![\w'&+#]|-\w|\.\w|/A\b(?<=N/A))"
)
_NEXT_WORD = re.compile(r" +(?!(?:is|was|and|or|because|since|as|seems|looks|fits|but|here|though|then)\b)[\w\"']")
_NAMES_A_THING = re.compile(r"\b(?:vitamin|type|plan|grade|point|group|class|block|hepatitis|person) \Z", re.IGNORECASE)
_NO_BEFORE_A_NOUN = re.compile(
    r"no +(?!(?:is|was|and|or|because|since|as|but|i|it|he|she|we|you|they|the|that|this|there|not)\b)[a-z]",
    re.IGNORECASE,
)
_LISTED_WITH = re.compile(r"[\s.)}]*(?:[,;/&]|,? *and)?\s*")
_PHRASE = re.compile(r"[\"']?(.*?)[\"'}$ ]*(?:,|;| because| since|</answer>|\Z)")
_ONE_OR_ANOTHER = re.compile(r" or |/")
_NO_OPTION = re.compile(
    r"(?:\b(?:none|neither) of the (?:above|(?:given |listed )?(?:options|choices|answers))|\A\W*none of these)"
    r"(?: options| choices| answers)?(?= *(?:[.,;:!\n—-]|\Z)| (?:is|are) (?:correct|right))",
    re.IGNORECASE,
)
_ON_THE_OTHERS = re.compile(
    r"\W*(?:why not\b|(?:why |as for )?(?:the )?(?:others|(?:other|remaining) (?:options|choices|answers))\b)",
    re.IGNORECASE,
)
_BULLET = re.compile(r" *[-*•] ")
_CONCLUDES = re.compile(r"\b(?:correct|right|best|so|therefore|thus)\b", re.IGNORECASE)
_SETTLES = re.compile(r"\b(?:hence|it is|it's|(?:must|should|has to) be|leav(?:es|ing)|think|fits)\b", re.IGNORECASE)
_TAKES_UP = re.compile(
    r"\W*(?:(?:next|now|first|then|finally)\W+(?:option|choice)|(?:\w+,? )?(?:let's|let me|let us|consider|check|"
    r"look(?:ing)? at|moving on|what about|how about))\b",
    re.IGNORECASE,
)
"""The opening of a sentence that only turns to an option, as in "Next, option B"."""
_ON_A_MISTAKE = re.compile(
    r"\b(?:mistakenly|wrongly|incorrectly|tempting|distractor|(?:common|frequent) (?:mistake|error|misconception)|"
    r"(?:many|some|most) (?:people|students|might|would|may))\b",
    re.IGNORECASE,
)
_ADVISES_AGAINST = re.compile(
    r"(?:\A|[.!:;,\n]) *(?:you (?:should|must) )?(?:do not|don't|(?<=[dt] )not|never|avoid)(?: [a-z]+){0,4} [(\[]?\Z",
    re.IGNORECASE,
)
"""The words before an option in `Do not use the fridge`."""
_TURNS = re.compile(r"\W*(?:so|therefore|thus|wait|actually|on second thought)\b", re.IGNORECASE)


class ChoiceReader(Reader):
    """The answer is a letter. A reply may also give an option's text. Without lettered options it may be a word."""

    noun = "chosen option"

    def __init__(self, reply: str, options: Sequence[str]) -> None:
        super().__init__(reply)
        self._letters = LETTERS[: len(options)] or LETTERS
        texts = [option.rstrip(".").replace("’", "'") for option in options]
        self._by_text = {
            text.lower(): letter
            for letter, text in zip(LETTERS, texts, strict=False)
            if text and not (len(text) == 1 and text.upper() in self._letters) and texts.count(text) == 1
        }
        self._spelt_as_letters = {
            text for letter, text in zip(LETTERS, texts, strict=False) if len(text) == 1 and text != letter
        }
        """The options whose text is another option's letter, as the language C may be. Prose does not choose those."""
        longest_first = "|".join(map(re.escape, sorted(self._by_text, key=len, reverse=True)))
        self._text_pattern = re.compile(rf"(?<![\w-])(?<!\d[.,])(?:{longest_first})(?!\w|[.,]\d)", re.IGNORECASE)

    def answer(self) -> Extracted:
        chosen = super().answer()
        is_an_option = any(text.startswith(("none", "neither")) for text in self._by_text)
        if _NO_OPTION.search(self.text) and not (is_an_option or self.is_announced(chosen.start)):
            raise NoAnswer("the answer rejects every option")
        return chosen

    def mentions(self, start: int, end: int) -> list[Extracted]:
        texts = [
            Extracted(letter, *found.span())
            for found in (self._text_pattern.finditer(self.text, start, end) if self._by_text else ())
            if (letter := self._by_text.get(found[0].lower()))
            and not (found[0].lower() == "no" and _NO_BEFORE_A_NOUN.match(self.text, found.start()))
        ]
        in_a_text = {position for each in texts for position in range(each.start, each.end)}
        return sorted(
            [*texts, *(each for each in self._letters_in(start, end) if each.start not in in_a_text)],
            key=lambda each: each.start,
        )

    def candidates(self, start: int, end: int) -> list[Extracted]:
        return [
            each
            for each in super().candidates(start, end)
            if not _ADVISES_AGAINST.search(self.text[max(start, each.start - 60) : each.start])
        ]

    def announced(self, start: int, end: int) -> Extracted | None:
        if found := self.candidates(start, end):
            first = found[0]
            is_bare_letter = first.end - first.start == 1 and len(self.text[start : first.start].split()) > 2
            if self._by_text or not is_bare_letter:
                return self._unless_contradicted(first)
        phrase = None if self._by_text or self.mentions(start, end) else _PHRASE.match(self.text, start, end)
        if not (phrase and phrase[1].strip()):
            return None
        if len(several := _ONE_OR_ANOTHER.split(phrase[1])) > 1 and not re.search(r"\d/\d", phrase[1]):
            raise hedge(several)
        return Extracted(phrase[1].strip(), *phrase.span(1))

    def concluded(self, start: int) -> Extracted | None:
        lines = [span for span in self.sentences(start) if self.text[span[0] : span[1]].strip()]
        own = [span for span in lines if not self._reports_a_mistake(*span)]
        named = [(span, found) for span in own if (found := self.candidates(*span))]
        named = self._without_review_of_others(named, lines)
        if not named:
            words = re.fullmatch(r"\s*([^\W\d]+)[.!]?\s*", self.text[start:])  # a reply such as "Yes."
            return Extracted(words[1], *words.span(1)) if words and not self._by_text and not start else None
        opening = [found[0] for span, found in named if not self.text[span[0] : found[0].start].strip()]
        openers = [each for each in opening if self._is_letter(each)]
        # "B. Paris is the capital, and Lyon is not" leads with its answer. A review of each option does not.
        leads = bool(openers) and not self.text[start : openers[0].start].strip()
        if leads and len({each.value for each in openers}) == 1:
            later = [each for _, found in named[1:] for each in found if self._is_letter(each)]
            if not later or later[-1].value == openers[0].value or re.search(r"(?i)\bwrong|incorrect", self.text):
                return self._unless_contradicted(openers[0])
        (begin, end), last = named[-1]
        last = [each for each in last if self._is_letter(each)] or last
        if len({each.value for each in last}) > 1:
            raise hedge([each.value for each in last])
        only_lists = len({each.value for each in openers}) > 1 and not _CONCLUDES.search(self.text, begin, end)
        if only_lists and (last[0] in openers or self._follows_its_letter(last[0], openers[-1])):
            raise hedge([each.value for each in openers])
        if self._breaks_off(named):
            raise NoAnswer("the answer goes through the options, and chooses none")
        return last[0]

    def is_an_answer(self, start: int, end: int) -> bool:
        """As where "Not enough information" is one of the options."""
        if not self._by_text:
            return self.is_announced(start)
        return any(
            ABSTENTION.search(text) and text in self.text[max(0, start - len(text)) : end + len(text)].lower()
            for text in self._by_text
        )

    def joins(self, between: str) -> bool:
        if self._by_text:
            between = self._text_pattern.sub("", between)
        return _LISTED_WITH.fullmatch(between) is not None or super().joins(between)

    def _reports_a_mistake(self, start: int, end: int) -> bool:
        """Whether the sentence tells what others choose, and does not go on to a choice of its own."""
        mistake = _ON_A_MISTAKE.search(self.text, start, end)
        return bool(mistake) and not re.search(r"(?i)\b(?:but|so|correct|right|best)\b", self.text[start:end])

    def _breaks_off(self, named: list[_Naming]) -> bool:
        """Whether the last sentence that names an option is one more step of a review, and settles nothing."""
        (begin, end), last = named[-1]
        if _CONCLUDES.search(self.text, begin, end) or _SETTLES.search(self.text, begin, end):
            return False
        letters = {each.value for _, found in named for each in found if self._is_letter(each)}
        is_alone = not re.search(r"\w", self.text[begin : last[0].start] + self.text[last[-1].end : end])
        return bool(_TAKES_UP.match(self.text, begin, end)) or (len(letters) > 1 and not is_alone)

    def _without_review_of_others(self, named: list[_Naming], lines: list[Span]) -> list[_Naming]:
        """Leave out what follows the choice under a heading such as "Why not the others", or as a list of them."""
        if not named or _TURNS.match(self.text, named[-1][0][0]):
            return named
        headings = (begin for begin, _ in lines if begin > named[0][0][0] and _ON_THE_OTHERS.match(self.text, begin))
        review = next(headings, None) or self._list_under_lone_option(named[0][1][0]) or len(self.text)
        return [each for each in named if each[0][0] < review]

    def _list_under_lone_option(self, first: Extracted) -> int | None:
        """Where the bullets begin, if the reply is one line that gives only an option, and then only bullets."""
        line, _, rest = self.text.partition("\n")
        said = self._text_pattern.sub("", line[first.end :]) if self._by_text else line[first.end :]
        is_alone = first.end <= len(line) and not re.search(r"\w", line[: first.start] + said)
        bullets = [each for each in rest.splitlines() if each.strip()]
        is_review = all(map(_BULLET.match, bullets)) and not _CONCLUDES.search(rest)
        return len(line) + 1 if is_alone and is_review and not _BULLET.match(self.reply) else None

    def _follows_its_letter(self, text: Extracted, letter: Extracted) -> bool:
        return text.value == letter.value and not self.text[letter.end : text.start].strip(" .):")

    def _unless_contradicted(self, letter: Extracted) -> Extracted:
        """Raises NoAnswer for "B. Paris" where Paris is option A."""
        rest = re.compile(r"[.):]? *[(:-] *|[.):] *| +").match(self.text, letter.end)
        text = rest and self._by_text and self._text_pattern.match(self.text, rest.end())
        ends_there = text and re.match(r"\)?\.?[ \t]*(?:\n|\Z)", self.text[text.end() : text.end() + 20])
        if text and ends_there and (other := self._by_text.get(text[0].lower(), letter.value)) != letter.value:
            raise hedge([letter.value, other])
        return letter

    def _is_letter(self, mention: Extracted) -> bool:
        return self.text[mention.start : mention.end].lower() not in self._by_text

    def _letters_in(self, start: int, end: int) -> list[Extracted]:
        letters = []
        for found in _LETTER.finditer(self.text, start, end):
            letter = found["bracketed"] or found["named"] or found["bare"]
            if letter.upper() in self._letters and not (found["bare"] and self._is_a_word(found, start)):
                letters.append(Extracted(letter.upper(), *found.span()))
        return letters

    def _is_a_word(self, found: re.Match[str], start: int) -> bool:
        """Whether a letter on its own is part of the prose: "a dog", "I think", "vitamin C"."""
        letter, goes_on = found[0], _NEXT_WORD.match(self.text, found.end()) is not None
        opens = not self.text[max(start, found.start() - 20) : found.start()].strip(" \n{$\"'")
        if letter.islower():
            return goes_on or not (opens or self.text.endswith(" or ", 0, found.start()))
        if letter.upper() in self._spelt_as_letters and not opens and not self.is_announced(found.start()):
            return True
        if letter == "I" or (letter == "A" and opens):
            return goes_on and not self._is_followed_by_its_text(found)
        return _NAMES_A_THING.search(self.text, max(0, found.start() - 12), found.start()) is not None

    def _is_followed_by_its_text(self, found: re.Match[str]) -> bool:
        text = self._text_pattern.match(self.text, found.end() + 1)
        return bool(text and self._by_text.get(text[0].lower()) == found[0])
