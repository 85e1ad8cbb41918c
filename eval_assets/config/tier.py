"""A tier with its defaults and overrides applied."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from eval_assets.cases import read_cases
from eval_assets.config.schema import File, Limits, TierSpec
from eval_assets.errors import BadInput
from eval_assets.graders import Grader, JudgeSpec, counting_labels, without_optional
from eval_assets.metrics.rules import Rules, Skill, SkillGate
from eval_assets.model import Case, digest
from eval_assets.support.spec import Spec
from eval_assets.tables.rows import FileOptions
from eval_assets.targets import Target

S = TypeVar("S", bound=Spec)

_DEFAULTS_BY_NAME: dict[str, dict[str, Any]] = {
    "prime": {"cache": None},
    "release": {"trials": 3, "approval": True, "schedule": "0 4 * * 1"},
}


@dataclass(frozen=True, kw_only=True)
class Tier:
    name: str
    root: Path
    spec: TierSpec
    columns: dict[str, str]
    rules: Rules
    limits: Limits
    target_or_problem: Target | str
    """A target whose environment variable is not set is a problem only for whoever calls it."""
    has_chosen_trials: bool
    """Whether the config or the command line gives the number of trials."""

    @property
    def target(self) -> Target:
        if isinstance(self.target_or_problem, str):
            raise BadInput(self.target_or_problem)
        return self.target_or_problem

    @property
    def dataset(self) -> Path | None:
        return self.root / self.spec.dataset if self.spec.dataset else None

    @property
    def file_options(self) -> FileOptions:
        """What the tier says of its own dataset. None of it holds for another file that a run is given."""
        header = tuple(self.spec.header) if self.spec.header else None
        return FileOptions(header=header, sheet=self.spec.sheet, rows_key=self.spec.rows_key)

    def cases(self) -> list[Case]:
        """The cases in its dataset file, if it has one."""
        return read_cases(self.dataset, self.columns, options=self.file_options) if self.dataset else []

    @property
    def variant_families(self) -> list[str]:
        return [*self.spec.variants.families] if self.spec.variants else []

    @property
    def graders(self) -> list[Grader]:
        in_skills: list[Grader] = [grader for skill in self.rules.skills.values() for grader in skill.graders]
        in_skills += self.rules.for_checks.values()
        return [*in_skills, self.rules.toxicity] if self.rules.toxicity else in_skills

    @property
    def uses_judge(self) -> bool:
        return any(grader.uses_judge for grader in self.graders)

    @property
    def trial_concurrency(self) -> int:
        """The most trials at once. Only a bare model may climb, and only if no verdict depends on its latency.

        Climbing stops when latency has grown with the load, and by then some trials have been slowed.
        """
        target, gates = self.target, self.rules.gates
        is_bare_model = target.chat and not (target.environment or target.chat.function)
        is_timed = gates.model_dump(include={"max_p95_latency", "max_p95_first_token"}, exclude_none=True) or any(
            grader.reads_latency for grader in self.graders
        )
        return self.limits.model_concurrency if is_bare_model and not is_timed else self.limits.concurrency

    def digest(self) -> str:
        """Of all that turns trials into a verdict: graders, weights and gates."""
        skills = {name: skill.model_dump(mode="json", exclude={"graders"}) for name, skill in self.rules.skills.items()}
        bias = self.rules.bias.model_dump(mode="json") if self.rules.bias else None
        if for_checks := self.rules.for_checks:
            skills[""] = {name: [each.weight, each.gates, each.safety] for name, each in for_checks.items()}
        return digest([self.rules.digest(), skills, self.rules.gates.model_dump(mode="json"), bias])


def resolve_tier(file: File, name: str, spec: TierSpec, target: Target | str) -> Tier:
    defaults = {"cache": False, "schedule": "0 3 * * *" if spec.from_production else None}
    defaults |= _DEFAULTS_BY_NAME.get(name, {})
    has_chosen_trials = "trials" in spec.model_fields_set
    spec = _merge(spec.model_copy(update=defaults), spec)
    skills = dict(file.skills)
    for key, override in spec.skills.items():
        if override is None:
            skills.pop(key, None)
        else:
            skills[key] = _merge(skills.get(key, override), override)
    rules = Rules(
        skills={key: _for_metric(skill) for key, skill in _for_judge(skills, file.judge).items()},
        gates=_merge(file.gates, spec.gates),
        for_checks={key: each.model_copy(update={"name": each.name or key}) for key, each in file.graders.items()},
        judge=file.judge,
        toxicity=file.toxicity,
        bias=file.bias,
        root=file.root,
    )
    return Tier(
        name=name,
        root=file.root,
        spec=spec,
        columns=file.columns if spec.columns is None else spec.columns,
        rules=rules,
        limits=_merge(file.limits, spec.limits),
        target_or_problem=target,
        has_chosen_trials=has_chosen_trials,
    )


def _merge(base: S, override: S) -> S:
    """`base` with the keys that the user wrote in `override`."""
    update = {}
    for key in override.model_fields_set:
        old, new = getattr(base, key), getattr(override, key)
        update[key] = _merge(old, new) if isinstance(old, SkillGate) and isinstance(new, SkillGate) else new
    return base.model_copy(update=update)


def _for_judge(skills: dict[str, Skill], judge: JudgeSpec | None) -> dict[str, Skill]:
    """With no judge, optional judge graders go, and so does an ungated skill that had no others."""
    if judge:
        return skills
    kept = {}
    for name, skill in skills.items():
        graders = without_optional(skill.graders)
        if graders or skill.gate or not skill.graders:
            kept[name] = skill.model_copy(update={"graders": graders})
    return kept


def _for_metric(skill: Skill) -> Skill:
    """A metric of labels needs their counts. Where no grader gives any, a plain `match` is a classification."""
    if skill.metric not in ("f1", "precision", "recall") or any(each.average and each.gates for each in skill.graders):
        return skill
    return skill.model_copy(update={"graders": [counting_labels(grader) for grader in skill.graders]})
