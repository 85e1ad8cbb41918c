"""A loaded config: its tiers, its sections and where its state lives."""

import os
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from eval_assets import cases
from eval_assets.config.document import Document, Key, Override, read_document
from eval_assets.config.schema import File, TierSpec
from eval_assets.config.tier import Tier, resolve_tier
from eval_assets.errors import BadInput, suggest
from eval_assets.model import Json, pick
from eval_assets.privacy.policy import RedactionPolicy
from eval_assets.privacy.secrets import declare, declare_env_files
from eval_assets.production import sampling
from eval_assets.production.source import Production
from eval_assets.support.equality import listed
from eval_assets.support.home import home_of
from eval_assets.support.spec import NOT_IMPORTED

if TYPE_CHECKING:
    from eval_assets.store import Store

_RESERVED_TIERS = ("production", "judge", "labels")
_ONLINE = ("monitor", "shadow", "experiment", "failure_patterns")


@dataclass(frozen=True)
class Project:
    path: Path
    file: File
    tiers: dict[str, Tier]
    unset: dict[Key, str]
    """Sections left out of `file` because they name a variable that is not set, each with the error for its user.

    A pull request's run must not need the password of the production database.
    """
    production_as_written: Json = None
    """The `production` section before it was checked. It is there even if the section is among the `unset`."""
    overridden: dict[Key, Override] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def home(self) -> Path:
        return home_of(self.path)

    @cached_property
    def store(self) -> "Store":
        from eval_assets.store import open_project_store

        return open_project_store(self.path, self.file.name)

    def find(self, given: Path) -> Path:
        """A file that a command names: from the working folder or, if it is not there, from the config's."""
        if any("\ud800" <= letter <= "\udfff" for letter in str(given)):  # how Python holds bytes that are not UTF-8
            raise BadInput(f"the name {str(given)!a} is not UTF-8, so it cannot be recorded. Rename the file.")
        return self.root / given if not given.exists() and (self.root / given).exists() else given.absolute()

    def last_full_day(self, now: datetime | None = None) -> date:
        """Yesterday, in the project's time zone."""
        zone = ZoneInfo(self.file.timezone)
        return (now.astimezone(zone) if now else datetime.now(zone)).date() - timedelta(days=1)

    def tier(self, name: str) -> Tier:
        if name not in self.tiers:
            raise BadInput(f"{self.path.name} has no tier '{name}'. {suggest(name, self.tiers)}")
        return self.tiers[name]

    def variable_replacing_target(self, tier: str) -> str | None:
        """An environment variable that replaces the code, the model or a file that the config names for the target."""
        section = ("tiers", tier, "target") if self.file.tiers[tier].target else ("target",)
        for key, override in self.overridden.items():
            if key[: len(section)] == section:
                setting = ".".join(part for part in key[len(section) :] if isinstance(part, str))
                if self.tiers[tier].target.is_replaced_by(setting, override.text, override.default):
                    return override.variable
        return None

    def has(self, section: str) -> bool:
        """Whether an optional section is written, even if it cannot be used in this environment."""
        return getattr(self.file, section) is not None or (section,) in self.unset

    def section(self, name: str) -> Any:
        """An optional section that the caller cannot do without."""
        if not (value := getattr(self.file, name)):
            raise BadInput(self.unset.get((name,), f"{self.path.name} has no `{name}:` section. Add one."))
        return value

    @property
    def production(self) -> Production:
        production: Production = self.section("production")
        return production

    @property
    def redaction_policy(self) -> RedactionPolicy:
        """It is known even where production's password is not, since a frozen day can be run there."""
        production = self.file.production
        return production.policy if production else RedactionPolicy.of(self.production_as_written or {})


def load_project(path: Path) -> Project:
    """Read and check the config. No user code is imported and nothing is called."""
    path = Path(os.path.normpath(path.absolute()))
    declare_env_files(path.parent)
    document = read_document(path)
    production = document.data.get("production")
    _refuse_unfinished_import(document)
    unset = _set_aside_unset(document)
    written = {*document.data, *(key[0] for key in unset)}
    if "production" in document.data and written.isdisjoint(("target", "skills", "tiers")):
        document.data["tiers"] = {}  # it only watches production
    try:
        file = File.parse(document.data, path.parent)
    except ValidationError as error:
        raise BadInput(document.explain(error)) from None
    if file.alerts:
        declare("alerts.webhook", file.alerts.webhook)
    project = Project(path, file, {}, unset, production, document.overridden)
    for section in _ONLINE:
        if project.has(section) and not project.has("production"):
            raise BadInput(document.problem((section,), "this needs a `production:` section that says where to read."))
    for name, spec in file.tiers.items():
        try:
            project.tiers[name] = _tier(project, name, spec)
        except BadInput as error:
            raise BadInput(_located(document, name, str(error))) from None
    return project


def _refuse_unfinished_import(document: Document) -> None:
    """`import` marks what it could not carry over, so that no check is dropped without someone deciding so."""
    problems = []
    for key in (key for key in document.lines if key[-1:] == (NOT_IMPORTED,)):
        marked = pick(document.data, ".".join(map(str, key)))
        places = [(*key, index) for index in range(len(marked))] if isinstance(marked, list) else [key[:-1] or key]
        problems += [document.problem(place, str(text)) for place, text in zip(places, listed(marked), strict=True)]
    if problems:
        cure = (
            f"The project is refused until each `{NOT_IMPORTED}` is replaced or removed. To remove a grader, also take "
            "its name out of the cases' `checks`."
        )
        raise BadInput("\n".join(["these parts were not imported:", *problems, cure]))


def _located(document: Document, tier: str, problem: str) -> str:
    """A tier's problem with a skill or a gate points at the top-level key, unless the tier overrides it."""
    path, _, message = problem.partition(": ")
    key = tuple(path.split("."))
    if key in document.lines and ("tiers", tier, *key[:2]) not in document.lines:
        return document.problem(key, f"in the tier '{tier}', {message}")
    return document.problem(("tiers", tier), problem)


def _set_aside_unset(document: Document) -> dict[Key, str]:
    unset: dict[Key, str] = {}
    for key, variable in document.unset.items():
        problem = document.problem(
            key, f"the environment variable {variable} is not set. Set it, or write ${{{variable}:-default}}."
        )
        if key[0] in ("target", "production", "shadow", "alerts", "matrix"):
            section = key[:1]
        elif key[0] == "tiers" and key[2:3] == ("target",):
            section = key[:3]
        else:
            raise BadInput(problem)
        unset.setdefault(section, problem)
        parent: Any = reduce(lambda data, part: data[part], section[:-1], document.data)  # type: ignore[index]
        parent.pop(section[-1], None)
    return unset


def _tier(project: Project, name: str, spec: TierSpec) -> Tier:
    file = project.file
    if name in _RESERVED_TIERS or "-" in name:
        raise BadInput(f"a tier's name holds no hyphen and is none of {', '.join(_RESERVED_TIERS)}. Rename it.")
    target = (
        spec.target or project.unset.get(("tiers", name, "target")) or file.target or project.unset.get(("target",))
    )
    if target is None:
        raise BadInput("there is no target. Add one, such as `target: {python: agent:handle}`.")
    for skill, override in spec.skills.items():
        if override is None and skill not in file.skills:
            raise BadInput(f"there is no skill '{skill}' to remove. {suggest(skill, file.skills)}")
    if spec.from_production and not project.has("production"):
        raise BadInput("`from_production` needs a `production:` section that says where to read.")
    tier = resolve_tier(file, name, spec, target)
    tier.rules.check(trials=tier.spec.trials, variants=tier.variant_families)
    _check_latency_gate(tier)
    _check_expectation_names(spec)
    if spec.from_production and file.production:
        _check_labels(tier, file.production)
    return tier


def _check_expectation_names(spec: TierSpec) -> None:
    for each in spec.expectations:
        if each.name in (*cases.CHECKS, *sampling.CHECKS, "rows_readable"):
            raise BadInput(f"the expectation '{each.name}' has the name of a built-in check. Rename it.")


def _check_latency_gate(tier: Tier) -> None:
    """Refuse a ceiling that no trial lives to reach, as when it was meant in milliseconds."""
    ceiling, target = tier.rules.gates.max_p95_latency, tier.target_or_problem
    # A recorded file brings latencies of its own, which no timeout has cut off.
    if ceiling is not None and ceiling > tier.limits.timeout and not isinstance(target, str) and not target.recorded:
        raise BadInput(
            f"gates.max_p95_latency: the ceiling is {ceiling:g} seconds, and limits.timeout ends a trial after "
            f"{tier.limits.timeout:g}, so this gate cannot fail. Give the ceiling in seconds, or raise the timeout."
        )


def _check_labels(tier: Tier, production: Production) -> None:
    """Refuse a gate that would be inconclusive every night."""
    if tier.spec.label_queue:
        return
    mapped = production.label_paths()

    def can_get(path: str | None) -> bool:
        if path is None or None in mapped:
            return bool(mapped)
        return any(f"{path}.".startswith(f"{each}.") or f"{each}.".startswith(f"{path}.") for each in mapped)

    for name, skill in tier.rules.skills.items():
        gating = [grader for grader in skill.graders if grader.gates]
        weighed = skill.weight > 0 and tier.rules.gates.min_score is not None
        if (skill.gate or weighed) and gating and not any(not g.needs_label or can_get(g.expected) for g in gating):
            label = ".".join(filter(None, ("expected", gating[0].expected)))
            raise BadInput(
                f"the skill '{name}' counts toward a gate, but production.columns maps nothing to `{label}`, so it can "
                f"never be measured here. Map a correction or outcome column to it, remove the skill from this tier "
                f"with `skills: {{{name}: null}}`, or set `label_queue: true` if you will label cases with `label`."
            )
