"""Tells broken cases from flaky ones, and a broad drop from chance.

Everything is worked out twice, with each trial that is unmeasured or not yet run as a fail, then as a pass. What the
two readings agree on is settled; where they differ, repeats are due, or the verdict is inconclusive.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from eval_assets.scorecard import Flip, Outcomes
from eval_assets.scoring.pairing import Pair, pairs
from eval_assets.scoring.rates import tally
from eval_assets.scoring.significance import discoveries, drop_p, fisher

FLIP_LEVEL = 0.01
"""Shared by all the flips in one direction, in all skills."""

DROP_LEVEL = 0.016
"""Shared evenly by the skills. A large dataset uses all of it, and the flips must fit beside it within 2%."""

REPEATS = 8
"""The fewest repeats that confirm a flip."""

_MOST_REPEATS = 40


@dataclass(frozen=True, slots=True)
class Flipped:
    pair: Pair
    down: bool
    needs: int
    """The repeats with which it could be confirmed even if no other flip is."""
    holds: bool


class Reading:
    """The comparison with every unknown trial taken as a pass, or as a fail."""

    def __init__(self, skills: dict[str, list[Pair]], as_pass: bool) -> None:
        self.flips: dict[tuple[str, str], Flipped] = {}
        self.p_drop: dict[str, float] = {}
        selected: dict[bool, list[tuple[str, Pair]]] = {True: [], False: []}
        for skill, cases in skills.items():
            passes = {letters: _passes(letters, as_pass) for letters in {pair.planned for pair in cases}}
            self.p_drop[skill] = drop_p((*pair.usual, passes[pair.planned], len(pair.planned)) for pair in cases)
            for pair in cases:
                (before, trials), twice_now = pair.before, 2 * passes[pair.planned]
                if 5 * before >= 4 * trials and twice_now <= len(pair.planned):
                    selected[True].append((skill, pair))
                elif 5 * before <= trials and twice_now >= len(pair.planned):
                    selected[False].append((skill, pair))
        for down, flips in selected.items():
            self._confirm(flips, down, favoured=down != as_pass)
        self.dropped = [skill for skill, p in self.p_drop.items() if p <= DROP_LEVEL / len(skills)]
        self.broke = [skill for skill in skills if len(self.cases(skill, True)) > len(self.cases(skill, False))]

    @property
    def red(self) -> bool:
        return bool(self.dropped or self.broke)

    def cases(self, skill: str, down: bool) -> list[str]:
        """The broken cases of a skill, or the fixed ones."""
        return [case for (name, case), flip in self.flips.items() if name == skill and flip.holds and flip.down == down]

    def _confirm(self, flips: list[tuple[str, Pair]], down: bool, favoured: bool) -> None:
        """The trials that selected a case say nothing more about it, so only its repeats are tested."""
        tests = []
        for _, pair in flips:
            old, trials = _old_results(pair.before, down), pair.before[1]
            needs = _repeats_needed(old, trials, len(flips))
            repeats = pair.repeats[:needs]
            size = needs if favoured else max(REPEATS, len(repeats))
            seen = tally(repeats)
            exceptions = _old_results(seen, down) + (0 if favoured else size - seen[1])
            tests.append((needs, fisher(old, trials, exceptions, size), exceptions))
        found = discoveries([p for _, p, _ in tests], FLIP_LEVEL)
        for (skill, pair), (needs, _, exceptions), holds in zip(flips, tests, found, strict=True):
            # A baseline can be too short to confirm anything. That does not clear a flip that no repeat contradicts.
            self.flips[skill, pair.case_id] = Flipped(pair, down, needs, holds or (favoured and not exceptions))


class Comparison:
    def __init__(self, now: Outcomes, baseline: Outcomes) -> None:
        self.gated = list(now.results) if now.gated is None else now.gated
        self.paired = pairs(now, baseline)
        self.covered = {skill: cases for skill, cases in self.paired.items() if skill in self.gated}
        self.worst, self.best = Reading(self.covered, as_pass=False), Reading(self.covered, as_pass=True)

    def flips(self) -> Iterator[tuple[Flip, Flipped]]:
        """The cases whose measured trials flipped, each with the reading that needs the most repeats."""
        for (skill, case), one in self.worst.flips.items():
            other = self.best.flips.get((skill, case))
            if other is None:
                continue
            change: Literal["broken", "fixed", "flaky", "unconfirmed"] = "unconfirmed"
            if one.holds == other.holds:
                change = "flaky" if not one.holds else "broken" if one.down else "fixed"
            flipped = max(one, other, key=lambda each: each.needs)
            before, after = one.pair.before, tally(one.pair.repeats[: flipped.needs])
            p = fisher(_old_results(before, one.down), before[1], _old_results(after, one.down), after[1])
            shown = after if after[1] else tally(one.pair.planned)
            flip = Flip(skill=skill, case_id=case, change=change, before=before, after=shown, p=p if after[1] else None)
            yield flip, flipped


def _passes(letters: str, as_pass: bool) -> int:
    passes, measured = tally(letters)
    return passes + (len(letters) - measured) * as_pass


def _old_results(counts: tuple[int, int], down: bool) -> int:
    """The trials that went the way that the case went before it flipped."""
    return counts[0] if down else counts[1] - counts[0]


@functools.lru_cache(maxsize=1024)
def _repeats_needed(old: int, trials: int, flips: int) -> int:
    most = min(_MOST_REPEATS, REPEATS * trials)
    return next((size for size in range(REPEATS, most) if fisher(old, trials, 0, size) <= FLIP_LEVEL / flips), most)
