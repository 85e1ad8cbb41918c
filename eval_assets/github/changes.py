"""What a pull request changes in the way that it, and every later one, is judged. Runs none of its code."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput
from eval_assets.release.changes import Change, case_changes, rule_changes
from eval_assets.steps.approval import rulebook_of
from eval_assets.support.source_files import file_digest
from eval_assets.targets import Target


@dataclass
class Changes:
    sentences: list[str] = field(default_factory=list)
    """On all tiers. They give numbers, names and case ids, but no text from the config or from a case."""
    weaker: list[str] = field(default_factory=list)
    """Those of the sentences that could let a worse system pass."""
    in_tier: bool = False
    """Whether the tier that is being run has other cases or rules."""
    fresh: set[str] = field(default_factory=set)
    """The ids of that tier's new and changed cases."""


def compare(old: Project, new: Project, tier: str) -> Changes:
    changes, tiers_by_change = Changes(), defaultdict(list)
    for name, before in old.tiers.items():
        found, fresh = _of_tier(before, new.tiers.get(name))
        if name == tier:
            changes.in_tier, changes.fresh = any(not each.is_of_target for each in found), fresh
        for change in found:
            tiers_by_change[change].append(name)
    for change, names in sorted(tiers_by_change.items(), key=lambda each: tier not in each[1]):
        changes.sentences.append(sentence := f"{', '.join(names)}: {change.sentence}")
        if change.is_weaker:
            changes.weaker.append(sentence)
    before_source, after_source = (each.file.production and each.file.production.model_dump() for each in (old, new))
    if before_source != after_source:
        changes.sentences.append("production: the source or its columns changed.")
    return changes


def content_of(path: Path | None) -> str | None:
    return file_digest(path) if path and path.is_file() else None


def _of_tier(before: Tier, after: Tier | None) -> tuple[list[Change], set[str]]:
    """The changes, and the ids of the new and changed cases."""
    if after is None:
        return [Change("the tier is removed.", is_weaker=True)], set()
    found: list[Change] = []
    try:
        rules = rulebook_of(before)
        found += [*rule_changes(rules, rulebook_of(after)), *_baseline_file(before, after)]
        cases = case_changes(*(tier.cases() for tier in (before, after)))
        return [*found, *cases.changes(rules), *_system_under_test(before, after)], cases.fresh
    except BadInput as error:
        return [*found, Change(f"it cannot be compared: {error}", is_weaker=False)], set()


def _baseline_file(before: Tier, after: Tier) -> Iterator[Change]:
    old, new = (content_of(tier.root / tier.spec.baseline if tier.spec.baseline else None) for tier in (before, after))
    if old != new:
        what = "is added" if old is None else "is removed" if new is None else "changed"
        yield Change(f"the baseline file {what}.", is_weaker=new is None)


def _system_under_test(before: Tier, after: Tier) -> Iterator[Change]:
    old, new = before.target_or_problem, after.target_or_problem
    if not (isinstance(old, Target) and isinstance(new, Target)):
        return
    if old.describe() != new.describe():
        yield Change(f"the target goes from {old.describe()} to {new.describe()}.", is_weaker=False, is_of_target=True)
    if old.recorded and old.recorded.digest() != (new.recorded and new.recorded.digest()):
        yield Change("the target's recorded outputs changed.", is_weaker=False, is_of_target=True)
