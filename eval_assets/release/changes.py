"""Says how a tier's rules and cases have changed, and which of the changes could let a worse system pass.

A change counts as weaker unless it is known not to be. An option that is added later is then safe from the start.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eval_assets.model import Case, Json, as_text, digest
from eval_assets.release.attempts import Rulebook
from eval_assets.release.rulebook import stands_for
from eval_assets.support.wording import count, some

_Path = tuple[str, ...]

_FLOORS = ("slices", "pass_k", "pass_at_k", "crash_multiplier", "regression")
"""The keys of gates for which more is stricter, besides those that start with `min`."""
_DECIDE_NOTHING = ("dataset", "columns", "min_cases", "label_queue", "approval", "baseline", "limits")
"""The cases and the baseline are compared by their content. A limit leaves trials unreached, which cannot pass."""


class Change(NamedTuple):
    sentence: str
    """It gives numbers, names and case ids, but no text from the config or from a case."""
    is_weaker: bool
    is_of_target: bool = False


def rule_changes(before: Rulebook, after: Rulebook) -> Iterator[Change]:
    changed = list(_differences((), before.settings, after.settings))
    for path, old, new in changed:
        yield Change(_sentence(path, old, new), _is_weaker(path, old, new, before.settings), path[0] == "target")
    # A grader's digest covers its options and its judge too, and those changes are already named.
    named = {f"{path[1]}/{path[3]}" for path, _, _ in changed if path[2:3] == ("graders",) and len(path) > 3}
    if not any(path == ("judge", "model") for path, _, _ in changed):
        for name, was in before.grader_code.items():
            if (now := after.grader_code.get(name, was)).whole != was.whole and name not in named:
                sentence = f"the code or the files of the grader {name} changed."
                yield Change(sentence, now.apart_from_target != was.apart_from_target)
    for name, was in before.grader_code.items():
        files, files_now = was.data_files, after.grader_code.get(name, was).data_files
        if files is not None and files_now is not None and files != files_now:
            edited = sorted(file for file in files | files_now if files.get(file) != files_now.get(file))
            yield Change(f"the data of the grader {name} changed: {some(edited)}.", is_weaker=True)
    touched = {path[1] for path, _, _ in changed if path[0] == "skills"}
    for skill in before.compared_skills:
        if skill not in after.compared_skills and skill not in touched:
            yield Change(f"the regression gate no longer covers the skill {skill}.", is_weaker=True)


def _differences(path: _Path, old: Json, new: Json) -> Iterator[tuple[_Path, Json, Json]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences((*path, key), old.get(key), new.get(key))
    elif old != new:
        yield path, old, new


def _sentence(path: _Path, old: Json, new: Json) -> str:
    name = ".".join(path)
    if old is None or new is None:
        return f"{name} is {'added' if old is None else 'removed'}."
    if isinstance(old, int | float) and isinstance(new, int | float):
        return f"{name} goes from {as_text(old)} to {as_text(new)}."
    return f"{name} changed."


def _is_weaker(path: _Path, old: Json, new: Json, before: Json) -> bool:
    match path:
        case ("gates", "public_keys"):
            return new is not None
        case ("gates", key, *_):
            return _is_looser(key, old, new)
        case ("skills", skill, *rest):
            return _weakens_skill(tuple(rest), old, new, before["skills"].get(skill), before["gates"])
        case ("judge", key) if key.startswith("min_"):
            return _is_looser(key, old, new)
        case ("judge" | "toxicity" | "bias" | "variants",) | ("target", "environment" | "user"):
            return old is not None
        case ("files_in_labels", *_):  # a further one comes with a further case
            return old is not None
        case ("variants", "robustness" | "fairness"):
            return old is not False and new is not True
        case ("trials",):
            return bool(new < old)
        case ("limits", "timeout"):  # a trial that times out has crashed
            return bool(new > old)
        case ("cache",):
            return new is not False
        case (section, *_):
            return section not in _DECIDE_NOTHING
    return True


def _is_looser(key: str, old: Json, new: Json) -> bool:
    """Whether a bound that goes from `old` to `new` lets more through."""
    if old is None or new is None:
        return new is None
    if key.startswith("max_"):
        return bool(new > old)
    return bool(new < old) if key.startswith("min") or key in _FLOORS else True


def _weakens_skill(path: _Path, old: Json, new: Json, skill: Json, gates: Json) -> bool:
    """`path` is from the skill, and `skill` and `gates` are as they were before."""
    has_weighted_gate = "min_score" in gates
    match path:
        case ():  # an easy skill that is added lifts the weighted score
            return new is None or (has_weighted_gate and new["weight"] > 0)
        case ("gate",):
            return new is None
        case ("gate", "slices", name) if old is None or (new is None and ":" in name):
            # A floor for one tenant or tag replaces the floor for all.
            for_all = skill["gate"]["slices"].get(name.partition(":")[0].strip(), 0)
            return bool(new < for_all if old is None else old > for_all)
        case ("gate", key, *_):
            return _is_looser(key, old, new)
        case ("weight",):
            return has_weighted_gate
        case ("threshold",):
            return old is None or new is None or new < old
        case ("graders", _):  # where each grader must pass, one more can only fail more trials
            return new is None or "threshold" in skill or not stands_for("pass_rate", skill["metric"])
        case ("graders", _, "safety"):
            return not new
        case ("graders", grader, "threshold") if old is not None and new is not None:
            return bool(new > old if skill["graders"][grader].get("negate") else new < old)
    return True


@dataclass(frozen=True)
class CaseChanges:
    """The cases that differ between two datasets. All but the removed ones are as they are now."""

    removed: list[Case]
    relabelled: list[Case]
    reworded: list[Case]
    remarked: list[tuple[Case, Case]]
    """Cases with another `must_pass`, tenant or tags, as they were and as they are."""
    added: list[Case]
    erased: list[Case]
    """Cases whose earlier text has been erased from the store, so that it is not known whether they have changed."""

    @property
    def fresh(self) -> set[str]:
        """The ids of the cases that no earlier run has graded as they are now."""
        return {case.id for case in (*self.relabelled, *self.reworded, *self.added)}

    def changes(self, rules: Rulebook | None = None) -> Iterator[Change]:
        """A tag or a tenant matters only to a gate on slices, which the `rules` may show that there is none of."""
        skills: Json = rules.settings["skills"] if rules else {}
        has_slices = rules is None or any(skill.get("gate", {}).get("slices") for skill in skills.values())
        marks_matter = any(
            old.must_pass > new.must_pass or (has_slices and _slices(old) != _slices(new)) for old, new in self.remarked
        )
        kinds = (
            (self.removed, "removed", True),
            (self.relabelled, "with other labels or checks", True),
            (self.reworded, "with another input", True),
            (self.erased, "erased from the earlier run, and so not comparable", True),
            ([new for _, new in self.remarked], "with another must_pass, tenant or tags", marks_matter),
            (self.added, "added", False),
        )
        for cases, what, is_weaker in kinds:
            if cases:
                yield Change(f"{count(len(cases), 'case')} {what}: {some([case.id for case in cases], 10)}.", is_weaker)


def case_changes(before: Sequence[Case], after: Sequence[Case]) -> CaseChanges:
    """Variants are left out, since they follow from the cases and the rules."""
    old, new = ([case for case in cases if case.variant is None] for cases in (before, after))
    # Ids may come from the content, so a case is followed by what it asks before it is followed by its id.
    _, old, new = pair_cases(old, new, lambda case: (case.content_digest(), case.must_pass, _slices(case)))
    remarked, old, new = pair_cases(old, new, Case.content_digest)
    relabelled, old, new = pair_cases(old, new, lambda case: digest(case.input))
    erased, old, new = pair_erased(old, new)
    reworded, removed, added = pair_cases(old, new, lambda case: case.id)
    return CaseChanges(removed, _as_now(relabelled), _as_now(reworded), remarked, added, _as_now(erased))


def _as_now(pairs: Sequence[tuple[Case, Case]]) -> list[Case]:
    return [now for _, now in pairs]


def pair_erased(old: Sequence[Case], new: Sequence[Case]) -> tuple[list[tuple[Case, Case]], list[Case], list[Case]]:
    """Like `pair_cases`, for the old cases that were erased. Only its id still tells which case one was."""
    pairs, unpaired, new = pair_cases([case for case in old if case.erased], new, lambda case: case.id)
    return pairs, [*(case for case in old if not case.erased), *unpaired], new


def _slices(case: Case) -> Hashable:
    return case.tenant, frozenset(case.tags)


def pair_cases(
    old: Sequence[Case], new: Sequence[Case], key: Callable[[Case], Hashable]
) -> tuple[list[tuple[Case, Case]], list[Case], list[Case]]:
    """The old and new cases with the same key, each used once; then the old and the new cases that are left."""
    waiting = defaultdict(list)
    for case in reversed(old):
        waiting[key(case)].append(case)
    pairs, unpaired = [], []
    for case in new:
        if matches := waiting.get(key(case)):
            pairs.append((matches.pop(), case))
        else:
            unpaired.append(case)
    taken = {was.id for was, _ in pairs}
    return pairs, [case for case in old if case.id not in taken], unpaired
