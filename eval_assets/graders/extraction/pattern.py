"""Finds the answer in a reply by the user's own pattern."""

import re

from eval_assets.errors import Ungraded
from eval_assets.graders.extraction.reader import Extracted, NoAnswer, hedge
from eval_assets.support import patterns
from eval_assets.support.spec import Spec

_OR = re.compile(r"[\s,.()*]*(?:or|alternatively|otherwise)\b[ ,]*(?:maybe |perhaps )?(\S+)", re.IGNORECASE)


class ExtractPattern(Spec):
    """Where the answer stands in a reply."""

    pattern: patterns.Pattern
    """A regular expression. The answer is the first group of its last match or, without groups, that whole match."""

    def last_match(self, reply: str) -> Extracted:
        """Raises NoAnswer if there is no match, or if `or` joins the last one to another answer."""
        try:
            matches = self._matches(reply)[-2:]
        except TimeoutError:
            raise Ungraded(patterns.TOO_SLOW) from None
        if not matches:
            raise NoAnswer("the pattern of `extract` is not found")
        (first, first_end), (last, last_end) = matches[0], matches[-1]
        if first.value != last.value and _OR.match(reply, first_end):
            raise hedge([first.value, last.value])
        if (other := _OR.match(reply, last_end)) and (also := other[1].strip(".,()*")) != last.value:
            raise hedge([last.value, also])
        return last

    def _matches(self, reply: str) -> list[tuple[Extracted, int]]:
        """Each answer that is not blank, with the end of its whole match."""
        found = []
        for match in patterns.compiled(self.pattern).finditer(reply, timeout=patterns.SECONDS):
            group = next((number for number, text in enumerate(match.groups(), 1) if text is not None), 0)
            if text := match[group].strip():
                found.append((Extracted(text, *match.span(group)), match.end()))
        return found
