"""What a pull request changes in the way that it, and every later one, is judged. Runs none of its code."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from eval_assets.cases import read_cases
from eval_assets.config import Project, Tier
from eval_assets.errors import BadInput
from eval_assets.graders import named
from eval_assets.model import Case, Json, as_text, digest
from eval_assets.support.source_files import file_digest
from eval_assets.support.wording import count, some
from eval_assets.targets import Target

_KINDS = ("python", "chat", "http", "webhook", "recorded")


@dataclass
class Changes:
    sentences: list[str] = field(default_factory=list)
    """On all tiers. They give numbers, names and case ids, but no text from the config or from a case."""
    in_tier: bool = False
    """Whether the tier that is being run has other cases or rules."""
    fresh: set[str] = field(default_factory=set)
    """The ids of that tier's new and changed cases."""


def compare(old: Project, new: Project, tier: str) -> Changes:
    changes, tiers_by_sentence = Changes(), defaultdict(list)
    for name, before in old.tiers.items():
        if (after := new.tiers.get(name)) is None:
            tiers_by_sentence["the tier is removed."].append(name)
            continue
        said, fresh, target = list(_settings(before, after)), set[str](), list[str]()
        try:
            said += _sources(before, after)
            about_cases, fresh = _cases(before, after)
            said += about_cases
            target += _target(before, after)
        except BadInput as error:
            said.append(f"it cannot be compared: {error}")
        if name == tier:
            changes.in_tier, changes.fresh = bool(said), fresh
        for sentence in (*said, *target):
            tiers_by_sentence[sentence].append(name)
    for sentence, names in sorted(tiers_by_sentence.items(), key=lambda each: tier not in each[1]):
        changes.sentences.append(f"{', '.join(names)}: {sentence}")
    before_source, after_source = (each.file.production and each.file.production.model_dump() for each in (old, new))
    if before_source != after_source:
        changes.sentences.append("production: the source or its columns changed.")
    return changes


def kind_of(tier: Tier) -> str:
    return next(kind for kind in _KINDS if getattr(tier.target, kind))


def content_of(path: Path | None) -> str | None:
    return file_digest(path) if path and path.is_file() else None


def _settings(before: Tier, after: Tier) -> Iterator[str]:
    def rules(tier: Tier) -> Json:
        skills = {
            name: skill.model_dump(mode="json")
            | {"graders": {key: grader.model_dump(mode="json") for key, grader in named(skill.graders).items()}}
            for name, skill in tier.rules.skills.items()
        }
        sections = {name: getattr(tier.rules, name) for name in ("gates", "judge", "toxicity", "bias")}
        own = tier.spec.model_dump(mode="json", exclude={"target", "skills", "gates", "limits", "schedule"})
        dumped = {name: each and each.model_dump(mode="json") for name, each in sections.items()}
        return own | dumped | {"skills": skills, "columns": tier.columns, "limits": tier.limits.model_dump(mode="json")}

    return _differences("", rules(before), rules(after))


def _differences(path: str, old: Json, new: Json) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{path}.{key}".lstrip("."), old.get(key), new.get(key))
    elif old is None or new is None:
        yield f"{path} is {'added' if old is None else 'removed'}."
    elif isinstance(old, int | float) and isinstance(new, int | float):
        yield f"{path} goes from {as_text(old)} to {as_text(new)}."
    else:  # text can come from a secret
        yield f"{path} changed."


def _sources(before: Tier, after: Tier) -> Iterator[str]:
    for name, skill in before.rules.skills.items():
        now = named(after.rules.skills[name].graders) if name in after.rules.skills else {}
        for key, grader in named(skill.graders).items():
            same_options = key in now and grader.model_dump() == now[key].model_dump()
            if same_options and grader.digest(before.rules.judge) != now[key].digest(before.rules.judge):
                yield f"the code or the files of the grader {name}/{key} changed."
    old, new = (content_of(tier.root / tier.spec.baseline if tier.spec.baseline else None) for tier in (before, after))
    if old != new:
        yield f"the baseline file {'is added' if old is None else 'is removed' if new is None else 'changed'}."


def _target(before: Tier, after: Tier) -> Iterator[str]:
    old, new = before.target_or_problem, after.target_or_problem
    if not (isinstance(old, Target) and isinstance(new, Target)):
        return
    if old.describe() != new.describe():
        yield f"the target goes from {old.describe()} to {new.describe()}."
    for part, what in (("recorded", "recorded outputs"), ("environment", "environment"), ("user", "simulated user")):
        was, now = getattr(old, part), getattr(new, part)
        if was and was.digest() != (now and now.digest()):
            yield f"the target's {what} changed, and every run uses the new version."


def _cases(before: Tier, after: Tier) -> tuple[list[str], set[str]]:
    old, new = (read_cases(tier.dataset, tier.columns) if tier.dataset else [] for tier in (before, after))
    # Ids may come from the content, so a case is followed by what it asks before it is followed by its id.
    _, old, new = _pair(old, new, lambda case: (case.content_digest(), case.must_pass, case.tenant, *sorted(case.tags)))
    remarked, old, new = _pair(old, new, Case.content_digest)
    relabelled, old, new = _pair(old, new, lambda case: digest(case.input))
    reworded, removed, added = _pair(old, new, lambda case: case.id)
    kinds = {
        "removed": removed,
        "with other labels or checks": relabelled,
        "with another input": reworded,
        "with another must_pass, tenant or tags": remarked,
        "added": added,
    }
    sentences = [
        f"{count(len(cases), 'case')} {what}: {some([case.id for case in cases], 10)}."
        for what, cases in kinds.items()
        if cases
    ]
    return sentences, {case.id for case in (*relabelled, *reworded, *added)}


def _pair(
    old: list[Case], new: list[Case], key: Callable[[Case], Hashable]
) -> tuple[list[Case], list[Case], list[Case]]:
    """The new cases that match an old one, each used once; then the old and the new cases that are left."""
    waiting = defaultdict(list)
    for case in reversed(old):
        waiting[key(case)].append(case)
    paired, unpaired, taken = [], [], set()
    for case in new:
        if matches := waiting.get(key(case)):
            taken.add(matches.pop().id)
            paired.append(case)
        else:
            unpaired.append(case)
    return paired, [case for case in old if case.id not in taken], unpaired
