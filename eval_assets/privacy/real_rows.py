"""The unredacted rows that a run sends to its target, any of which may turn up in any of its trials."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from eval_assets.model import Json, Trace
from eval_assets.privacy.people import is_distinctive
from eval_assets.privacy.spelling import ClearedText, bare, bare_words


class RealRows:
    """One customer's values reach another's trial through a target's faulty cache, or the error that stopped a run."""

    def __init__(self, by_case: Mapping[str, Trace]) -> None:
        self.by_case = by_case
        self._by_word: dict[str, set[str]] = defaultdict(set)
        """Each value that is declared personal, under its longest word, and under all its words joined."""
        for value in {value for row in by_case.values() for value in row.personal}:
            if words := bare_words(value):
                self._by_word[max(words, key=len)].add(value)
                self._by_word["".join(words)].add(value)

    def behind(self, case_id: str, said: Json, cleared: ClearedText, *, is_error: bool) -> Trace | None:
        """The case's row, which also declares those values of other rows that were `said` about the case.

        In an answer, a value such as `May` or `12` is left alone, since it may stand there by chance.
        """
        own = self.by_case.get(case_id)
        if not self._by_word:
            return own
        text = ClearedText(said)
        candidates = {value for word in set(bare_words(text.text)) for value in self._by_word.get(word, ())}
        quoted = [
            value
            for value in sorted(candidates.difference(own.personal if own else ()))
            if (is_error or is_distinctive(value)) and text.has(bare(value)) and not cleared.has(bare(value))
        ]
        if not quoted:
            return own
        own = own or Trace(id="", time=None)
        return replace(own, personal=(*own.personal, *quoted))
