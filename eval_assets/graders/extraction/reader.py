"""How a reader finds the final answer in a reply, whether that is a number or an option."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from eval_assets.graders.abstentions import ABSTENTION

Span: TypeAlias = tuple[int, int]

_IS = r"(?:is|was|would be|should be|must be|will be|seems to be|might be|could be|may be)"
_ANNOUNCEMENT = re.compile(
    r"(?P<boxed>\\(?:boxed|fbox)\s*\{)|^####(?= *[-$€£]?[\d.,]+ *$)|<answer>|^A:|\bfinal answer\b(?: is\b)?|"
    r"(?<!wrong )(?<!incorrect )(?<!\bif the )(?<!\bsuppose the )"
    rf"\b(?:answer|(?:correct|right|best) (?:option|choice))"
    rf"(?:(?: (?:to|for) [^.\n:]{{1,60}}?| here| therefore)? {_IS}\b|[\"' ]*[:=])|"
    r"\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b|答案(?:是|为|:|：)",
    re.IGNORECASE | re.MULTILINE,
)
_AS_AN_EXAMPLE = r"\b(?:for example|for instance|e\.g\.|in (?:the|this) form(?:at)?)\W*"
_NOT_ITS_OWN = re.compile(
    r"\b(?:(?<!\bI )(?<!\bwe )(?<!I'd )(?<!I would )(?<!\bcan )(?<!\bto )(?:says?|claims?|thinks?|believes?)|"
    rf"said|claimed|thought|believed|doubt|whether|not true)(?: that)? the (?:\w+ )?\Z|{_AS_AN_EXAMPLE}\Z",
    re.IGNORECASE,
)
"""The words before an announcement that only quotes or questions it, as in "you said the answer is 12"."""
_NULL_ANSWER = re.compile(r"""answer["'] *: *(?:null|None|""|'')""", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\bapprox)(?<!\be\.g)(?<!\bRs)(?<!\bMr)(?<!\bMrs)(?<!\bDr)[.!?][\"')]*(?=\s|\Z)|[\n。]")
_LEAD_IN = re.compile(r"(?:[\s:]|\\\[|\$\$)*")
_NEXT_QUESTION = re.compile(r"\n *\n(?:Q|Question|Problem):")
_BARE_ANSWER = re.compile(r"(\W*+(?:[A-Z](?:[.):].*)?|\d[\d.,]*+)) *\n\s*+(?:Q|Question|Problem):")
"""A letter or a number, as follows a prompt that ends in `Answer:`, and then a next question."""
_CORRECTION = re.compile(
    r"\b(?:wait|actually|correction|oops|I meant?|(?<=[?.…] )no(?=,)|on second thought|I was wrong|my mistake|"
    r"scratch that|(?:that|this)(?: is|'s| was) (?:wrong|incorrect|not right)|"
    r"(?:but|however,|yet) (?:I|we) (?:get|got|calculate|make it))\b",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\W+(?:(?:wait|actually|oops|no|sorry)\W+)*(?:scratch that|(?:that|this)(?: is|'s| was) (?:wrong|incorrect))\W*\Z",
    re.IGNORECASE,
)
_OTHERWISE = re.compile(
    r"\W{0,20}(?:or\b|alternatively|otherwise|"
    r"(?:but |though )?(?:it |that )?(?:could|might|may) (?:also |just as well )?be"
    r"|maybe|perhaps|possibly)",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(
    r"(?:\b(?:or|otherwise|alternatively|maybe|perhaps|possibly|probably)|\b(?:could|might|may) (?:also )?be)"
    r"(?: (?:else|even|about|around|option|it is|it's))*(?:\W|\\boxed)*\Z",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r"(?:\b(?:not|nor|neither|never|unlikely to|rather than|instead of|rul(?:e[sd]?|ing) out|"
    r"(?:wrong|incorrect) (?:answer|option|choice)(?: is)?:?|eliminat\w+|(?:would|d|I) avoid|except(?: for)?|"
    r"(?:anything|everything|all|any \w+) but|other than|apart from|excluding)|n't|"
    r"(?:\bI doubt|(?:n't|\bnot) (?:think|believe|true))(?: that)? (?:the answer is|it is|it's))"
    rf"(?: be| option| choice| (?:likely|going|expected) to)*[\s(\[$€£]*\Z|{_AS_AN_EXAMPLE}(?:answer\W*)?\Z",
    re.IGNORECASE,
)
_CALLED_WRONG = re.compile(
    r"[)\]]?(?:(?: +[a-z]{2,20}){1,3},? but(?: it)?)? +(?:is|are|would be) +"
    r"(?:(?:the |an? )?(?:wrong|incorrect)|too (?:small|large|big|low|high|few|many)\b)|"
    r"[)\]]?(?:(?: +[a-z]{2,20}){1,3},? but(?: it)?)? +(?:is|are|would)(?: not|n't)(?: be)? "
    r"(?:(?:the )?(?:correct|right)|the answer)|"
    r"[)\]]?(?: +[a-z]{2,20}){1,3},? but (?:wrong|incorrect)\b",
    re.IGNORECASE,
)
# Marks of emphasis, GSM8K's calculator notes and LaTeX's wrappers.
_MARKUP = re.compile(r"\*\*|__|`|<<[^<>\n]{0,100}>>|\\(?:text|math)[a-z]*\{|\\[()]|\\(?=[$%])")
_SIGN_OFF = re.compile(
    r"(?:^|(?<=[.!(\[])) *(?:sources?|references?|citations?) *:"
    r"(?: *(?:\n *(?:[-*•\[]|\d+[.)]).*)+|(?:(?!answer\b)[^\n)\]])*)|\bhave an? \w+ (?:day|evening|weekend)\b|"
    r"\A\w+ question[.!,]",
    re.IGNORECASE | re.MULTILINE,
)
"""A list of sources, a farewell, or praise of the question."""
_END_OF_ABSTENTION = re.compile(
    rf"{_SENTENCE_END.pattern}|[;:—]| - | (?=(?:but|however|so|(?:al)?though)\b)|(?P<comma>, )|\Z"
)
_ON_NO_TOPIC = re.compile(
    r"(?: with| to| for)?(?: *\Z| (?:it|that|this|one|any\w*|\w+ (?:answer|question)|whether|if)\b)"
)
_GOES_ON_TO_ANSWER = re.compile(r"\b(?:but|however|so|therefore|thus|guess|think|probably|likely)\b|=", re.IGNORECASE)
_PLAIN_SIGNS = str.maketrans("−–‑’\u00a0\u202f\u2009\r（）", "---'    ()")
_NEARBY = 80
"""Two answers that stand within this many characters of each other are offered together."""


class NoAnswer(Exception):
    """The reply gives no answer, or hedges between several."""


class Extracted(NamedTuple):
    """An answer in its plain spelling, and where it stands in the reply."""

    value: str
    start: int
    end: int


class _Abstention(NamedTuple):
    end: int
    is_total: bool
    """Whether it gives up on the whole question, and is not a mere doubt or about one topic."""


def hedge(answers: Sequence[str]) -> NoAnswer:
    return NoAnswer(f"the answer hedges between {' and '.join(list(dict.fromkeys(answers))[:4])}")


def blank(found: re.Match[str]) -> str:
    """Spaces in place of a match, so that all else keeps its position."""
    return " " * len(found[0])


class Reader:
    """Takes the answer that a reply announces last ("the answer is ...") or, if it announces none, its conclusion.

    A subclass says what an answer looks like. `text` is the reply with its markup blanked out, so that a position in
    one is the same position in the other.
    """

    noun: str

    def __init__(self, reply: str) -> None:
        self.reply = reply
        self.text = _SIGN_OFF.sub(blank, _MARKUP.sub(blank, reply.translate(_PLAIN_SIGNS)))
        # A base model runs on after its answer, and makes up a next question.
        first = _ANNOUNCEMENT.search(self.text)
        if first and (more := _NEXT_QUESTION.search(self.text, first.end())):
            self.text = self.text[: more.start()]
        if bare := _BARE_ANSWER.match(self.text):
            self.text = bare[1]

    def mentions(self, start: int, end: int) -> list[Extracted]:
        """All that could be an answer in this part of the text, in order."""
        raise NotImplementedError

    def announced(self, start: int, end: int) -> Extracted | None:
        """The answer in the words that follow an announcement."""
        raise NotImplementedError

    def concluded(self, start: int) -> Extracted | None:
        """The answer of the text from `start` on, in which nothing is announced."""
        raise NotImplementedError

    def joins(self, between: str) -> bool:
        """Whether these words between two mentions offer both."""
        return len(between) < _NEARBY and _ALTERNATIVE.search(between) is not None

    def answer(self) -> Extracted:
        """Raises NoAnswer."""
        if _NULL_ANSWER.search(self.text):
            raise NoAnswer("the answer's field is empty")
        abstention = self._blank_abstentions()
        announced = self._announced_answers()
        if not (chosen := next(announced, None)):
            if not (chosen := self._alone_on_first_line() or self.concluded(0)):
                raise NoAnswer("the answer abstains" if abstention else f"the answer has no {self.noun}")
            if abstention and not self._stands_despite(abstention, chosen):
                raise NoAnswer("the answer abstains")
        elif (earlier := next(announced, None)) and self._offers_both(earlier, chosen):
            raise hedge([earlier.value, chosen.value])
        elif correction := _CORRECTION.search(self.text, chosen.end, chosen.end + 2 * _NEARBY):
            chosen = self._corrected(chosen, correction.start())
        self._refuse_hedge(chosen)
        return chosen

    def is_an_answer(self, start: int, end: int) -> bool:
        """Whether the abstention in this part of the text is itself an answer that can be given."""
        return False

    def announces_an_answer(self) -> bool:
        return next(self._announced_answers(), None) is not None

    def is_announced(self, position: int) -> bool:
        """Whether words such as "the answer is" stand directly before this position."""
        cues = _ANNOUNCEMENT.finditer(self.text, max(0, position - _NEARBY), position)
        return any(not self.text[cue.end() : position].strip(" :\n\"'") for cue in cues)

    def candidates(self, start: int, end: int) -> list[Extracted]:
        """The mentions that the reply does not itself reject, as it does 5 in "not 5, but 6"."""
        return [
            each
            for each in self.mentions(start, end)
            if not _REJECTED.search(self.text, max(start, each.start - 40), each.start)
            and not _CALLED_WRONG.match(self.text, each.end)
        ]

    def sentences(self, start: int) -> list[Span]:
        ends = [found.end() for found in _SENTENCE_END.finditer(self.text, start)]
        return list(zip([start, *ends], [*ends, len(self.text)], strict=True))

    def _blank_abstentions(self) -> _Abstention | None:
        """Blank out each clause such as "I can't tell whether it is 18", and give the last."""
        last, kept, done = None, [], 0
        while opening := ABSTENTION.search(self.text, done):
            lists_guesses = self.text.startswith((" whether", " if"), opening.end())
            stops = _END_OF_ABSTENTION.finditer(self.text, opening.end())
            start, end = opening.start(), next(each.start() for each in stops if not (each["comma"] and lists_guesses))
            if self.is_an_answer(start, end):
                kept.append(self.text[done:end])
            else:
                kept += [self.text[done:start], " " * (end - start)]
                is_doubt = opening[0].endswith(("sure", "certain"))
                is_total = not is_doubt and _ON_NO_TOPIC.match(self.text, opening.end(), end) is not None
                if not opening[0].lower().startswith("we"):  # "we don't know her age" is a step of a solution
                    last = _Abstention(end, is_total)
            done = end
        self.text = "".join(kept) + self.text[done:]
        return last

    def _stands_despite(self, abstention: _Abstention, chosen: Extracted) -> bool:
        """Whether an answer that is not announced is still meant as one, as in "I'm not sure, but it is 18"."""
        if chosen.start < abstention.end:
            first_sentence = self.text[slice(*self.sentences(0)[0])]
            return not abstention.is_total or first_sentence.strip(" .\n") == self.text[chosen.start : chosen.end]
        is_alone = not re.search(r"\w", self.text[abstention.end : chosen.start] + self.text[chosen.end :])
        return is_alone or _GOES_ON_TO_ANSWER.search(self.text, abstention.end, chosen.start) is not None

    def _announced_answers(self) -> Iterator[Extracted]:
        """From the last to the first."""
        limit = len(self.text)
        for cue in reversed(list(_ANNOUNCEMENT.finditer(self.text))):
            lead_in = _LEAD_IN.match(self.text, cue.end(), limit)
            start = lead_in.end() if lead_in else cue.end()
            end = stop.start() if (stop := _SENTENCE_END.search(self.text, start, limit)) else limit
            limit = cue.start()
            # "A:" may open a whole solution, or the text of option A. It announces only what is short and comes last.
            if cue[0].upper() == "A:" and len(self.text[start : start + 2 * _NEARBY].split(maxsplit=4)) > 4:
                continue
            if _NOT_ITS_OWN.search(self.text, max(0, cue.start() - _NEARBY), cue.start()):
                continue
            if found := self.announced(start, end):
                yield found

    def _alone_on_first_line(self) -> Extracted | None:
        """The answer of a reply that gives it first and explains it afterwards. A column of answers is a hedge."""
        alone = []
        for line in islice(re.finditer(r"\S.*", self.text), 2):
            found = self.mentions(*line.span())
            if len(found) != 1 or re.search(r"\w", line[0].replace(self.text[found[0].start : found[0].end], "", 1)):
                break
            alone.append(found[0])
        if len({each.value for each in alone}) > 1:
            raise hedge([each.value for each in alone])
        return alone[0] if alone and not _CORRECTION.search(self.text) else None

    def _offers_both(self, earlier: Extracted, later: Extracted) -> bool:
        between = self.text[earlier.end : later.start]
        is_revised = _CORRECTION.search(between) or re.search(r"(?i)\b(?:final|no|but then|so)\b|\d", between)
        return earlier.value != later.value and len(between) < _NEARBY and not is_revised

    def _corrected(self, chosen: Extracted, start: int) -> Extracted:
        """The answer after "wait" or "actually", where the reply goes on to correct itself."""
        if _RETRACTION.match(self.text, chosen.end):
            raise NoAnswer(f"the answer takes back {chosen.value}, and gives no other")
        revised = self.concluded(start)
        stands = revised is None or chosen.value in [each.value for each in self.candidates(start, len(self.text))]
        return chosen if stands or revised is None else revised

    def _refuse_hedge(self, chosen: Extracted) -> None:
        sentences = [span for span in self.sentences(0) if self.text[span[0] : span[1]].strip()]
        at = next(index for index, (_, end) in enumerate(sentences) if end > chosen.start)
        start, end = sentences[at]
        is_a_guess = at and all(self.text[stop - 1] == "?" for _, stop in sentences[at - 1 : at + 1])  # "41? 42?"
        if at and (is_a_guess or _OTHERWISE.match(self.text, start)):
            start = sentences[at - 1][0]
        for following in sentences[at + 1 : at + 2]:
            ends_at_a_letter = end - chosen.start == 2 and self.text[chosen.start].isalpha()  # as in "A. Lyon or B"
            goes_on = ends_at_a_letter and " or " in self.text[following[0] : following[1]]
            # "Alternatively, 7 * 6 = 42" is another way to the same answer.
            confirms = [each.value for each in self.candidates(*following)][-1:] == [chosen.value]
            end = following[1] if (goes_on or _OTHERWISE.match(self.text, following[0])) and not confirms else end
        others = [each for each in self.candidates(start, end) if each.value != chosen.value]
        before = [each for each in others if each.end <= chosen.start][-1:]
        after = [each for each in others if each.start >= chosen.end][:1]
        for one, other in [*((each, chosen) for each in before), *((chosen, each) for each in after)]:
            if self.joins(self.text[one.end : other.start]) and not self.are_compatible(one, other):
                raise hedge([one.value, other.value])

    def are_compatible(self, one: Extracted, other: Extracted) -> bool:
        """Whether two joined mentions are no rivals, because they say the same or are about different things."""
        return False
