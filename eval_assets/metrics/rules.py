"""The `skills` and `gates` sections of the config: what is scored, and what the scores must reach."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar

from pydantic import NonNegativeFloat, SerializerFunctionWrapHandler, model_serializer, model_validator

from eval_assets.errors import BadInput
from eval_assets.graders import CHECKS, TOXICITY, AnyGrader, Grader, Plan, named
from eval_assets.graders.builtin.latency_and_cost import LimitGrader
from eval_assets.metrics.builtin.bias import BiasSpec
from eval_assets.metrics.builtin.calibration import ConfidenceSource
from eval_assets.metrics.coverage import GatedPlan
from eval_assets.metrics.metric import Metric, RunMetric, SkillMetric
from eval_assets.metrics.registry import RUN_METRICS, SKILL_METRICS
from eval_assets.model import digest
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.llm import ModelSpec

M = TypeVar("M", bound=Metric)

_KEYS_OF_THE_FIRST_RELEASE = frozenset(
    """min slices pass_k pass_at_k max_ece min_robustness min_fairness max_miss_rate max_over_block_rate max_crash_rate
    crash_multiplier min_score max_p95_latency max_cost_per_case max_toxicity max_bias regression""".split()  # noqa: SIM905
)
"""Stored digests include these keys even where they are not set. Never add to them."""


@dataclass(frozen=True)
class ConfiguredGate(Generic[M]):
    """A gate that the config sets: the option `key` of the `metric` has the value `limit`."""

    name: str
    metric: M
    key: str
    limit: Any


class _GateSection(Spec):
    @model_serializer(mode="wrap")
    def _without_unset_newer_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A tier's digest is made from this dump. Adding a metric must not change it, or approvals would lapse."""
        fields = type(self).model_fields
        return {
            key: value
            for key, value in dump(self).items()
            if key in _KEYS_OF_THE_FIRST_RELEASE or getattr(self, key) != fields[key].default
        }


def _options_of(metrics: Sequence[Metric]) -> list[type[Spec]]:
    """The metrics' options, as base classes. Pydantic lists the fields of the last base first."""
    return [metric.options for metric in reversed(metrics) if metric.options]


def _gates_set_in(section: Spec, metrics: Sequence[M], skill: str = "") -> list[ConfiguredGate[M]]:
    return [
        ConfiguredGate(_gate_name(skill, name), metric, key, limit)
        for metric in metrics
        for key, name in metric.gate_names.items()
        if (limit := getattr(section, key)) not in (None, {})
    ]


def _gate_name(skill: str, name: str = "") -> str:
    """A gate's name is also that of an asset check, which cannot hold a hyphen."""
    return "_".join(filter(None, [skill.replace("-", "_"), name]))


class SkillGate(_GateSection, *_options_of(SKILL_METRICS)):  # type: ignore[misc]
    """Bounds on one skill, all inclusive. Each becomes a gate of its own."""

    @model_validator(mode="after")
    def _some_bound(self) -> Self:
        if not _gates_set_in(self, SKILL_METRICS):
            raise ValueError("this gate sets no bound. Give it one, such as {min: 0.9}, or remove it.")
        return self


class Gates(_GateSection, *_options_of(RUN_METRICS)):  # type: ignore[misc]
    """Bounds on the whole run, all inclusive."""

    regression: bool = True
    """Compare with the tier's baseline, where there is one."""
    public_keys: list[str] = []
    """The names of keys that a reply may hold."""


class Skill(Spec):
    """One thing that the target should do well."""

    graders: list[AnyGrader] = []
    """A trial passes when all the gating graders pass."""
    weight: NonNegativeFloat = 1.0
    """Its share of the weighted score, relative to the other skills."""
    metric: Literal["pass_rate", "f1", "precision", "recall", "mean"] = "pass_rate"
    """The skill's score. `mean` is the mean of the gating graders' weighted score, or of all where none gates."""
    threshold: Share | None = None
    """Pass a trial when the gating graders' weighted score reaches this, rather than when each of them passes."""
    confidence: str | ConfidenceSource | None = None
    """The output field that states a confidence (0 to 1, or percent), or another source of one."""
    gate: SkillGate | None = None
    """What the skill must reach. Without a gate it is reported, and cannot fail the run."""

    @property
    def only_informs(self) -> bool:
        """Whether it has graders, and none of them is gating."""
        return bool(self.graders) and not any(grader.gates for grader in self.graders)

    @property
    def only_checks_limits(self) -> bool:
        """Whether its score depends on nothing but the time or the money that a trial took."""
        return all(isinstance(grader, LimitGrader) for grader in self.graders if self.decides(grader))

    @property
    def has_pass_rate(self) -> bool:
        """Whether its trials pass or fail. That takes a gating grader, or a `threshold`."""
        return not self.only_informs or self.threshold is not None

    @property
    def shown_metric(self) -> str:
        """The metric of its score. A skill that has no pass rate falls back on the mean."""
        return "mean" if self.metric == "pass_rate" and not self.has_pass_rate else self.metric

    @property
    def is_counted(self) -> bool:
        """Whether its score comes from counts of true and false positives."""
        return self.metric in ("f1", "precision", "recall")

    def decides(self, grader: Grader) -> bool:
        """Whether the grader has a part in the skill's score."""
        return grader.gates or self.only_informs

    def configured_gates(self, name: str) -> list[ConfiguredGate[SkillMetric]]:
        """The skill's gates, given its own name."""
        return _gates_set_in(self.gate, SKILL_METRICS, name) if self.gate else []


@dataclass(frozen=True)
class Rules:
    """All that turns a tier's trials into a verdict: its skills with their graders, and its gates."""

    skills: Mapping[str, Skill]
    gates: Gates = field(default_factory=Gates)
    judge: "ModelSpec | None" = None
    toxicity: Grader | None = None
    bias: BiasSpec | None = None
    root: Path = field(default_factory=Path.cwd)
    for_checks: Mapping[str, Grader] = field(default_factory=dict)
    """The config's `graders`, which a case's checks may name."""

    @cached_property
    def scored(self) -> dict[str, Skill]:
        """The config's skills, then those for the cases' own checks and for toxicity."""
        skills = dict(self.skills)
        # A `checks` skill that is written only to give the checks a weight keeps their gate.
        checks = skills.get(CHECKS, Skill(weight=0))
        skills[CHECKS] = (
            checks if checks.gate else checks.model_copy(update={"gate": SkillGate.model_validate({"min": 1})})
        )
        if self.toxicity:
            skills[TOXICITY] = Skill.model_construct(graders=[self.toxicity], weight=0.0)  # type: ignore[list-item]
        return skills

    @cached_property
    def plan(self) -> Plan:
        return GatedPlan(self)

    def digest(self) -> str:
        """A digest of the graders alone, since gates and weights can change without regrading."""
        graders = {
            skill: {name: grader.digest(self.judge) for name, grader in named(spec.graders).items()}
            for skill, spec in self.scored.items()
        }
        if self.for_checks:  # under a key that no skill can have
            graders[""] = {name: grader.digest(self.judge) for name, grader in self.for_checks.items()}
        # A case's own check may ask the judge though no skill does.
        return digest([graders, self.judge and self.judge.digest()])

    def run_gates(self) -> list[ConfiguredGate[RunMetric]]:
        """The gates that the `gates` section sets on the metrics of the whole run."""
        return _gates_set_in(self.gates, RUN_METRICS)

    def configured_gates(self) -> list[ConfiguredGate[Any]]:
        """The gates of every skill, then those of the whole run."""
        of_skills = [gate for name, skill in self.scored.items() for gate in skill.configured_gates(name)]
        return [*of_skills, *self.run_gates()]

    def gates_blind_to_answers(self) -> set[str]:
        """The names of the configured gates that only watch something else, such as latency or cost."""
        timed = {name: skill for name, skill in self.scored.items() if name != CHECKS and skill.only_checks_limits}
        blind = [gate for gate in self.configured_gates() if not gate.metric.depends_on_answers]
        blind += [gate for name, skill in timed.items() for gate in skill.configured_gates(name)]
        return {gate.name for gate in blind}

    def gate_names(self) -> list[str]:
        """Every gate that a scorecard under these rules can hold."""
        names = [gate.name for gate in self.configured_gates()]
        return [*names, "must_pass", "safety", *(["regression"] if self.gates.regression else []), "measured"]

    def check(self, *, trials: int, variants: Collection[str]) -> None:
        """Raise BadInput for names that collide, and for a gate that can never be measured or can never fail."""
        self._check_names()
        for name, skill in self.skills.items():
            for problem in _skill_problems(name, skill, trials, variants):
                raise BadInput(f"skills.{name}{problem}")
        for gate in self.run_gates():
            for problem in gate.metric.config_problems(self, gate.key, gate.limit):
                raise BadInput(f"gates.{gate.key}: {problem}")

    def _check_names(self) -> None:
        of_metrics = [name for metric in RUN_METRICS for name in metric.gate_names.values()]
        owners = dict.fromkeys(
            [*of_metrics, "must_pass", "safety", "regression", "measured"], "a gate of the whole run"
        )
        claims = [(_gate_name(name), name) for name in self.skills]
        claims += [(gate.name, name) for name, skill in self.scored.items() for gate in skill.configured_gates(name)]
        for gate_name, skill_name in dict.fromkeys(claims):
            if owner := owners.get(gate_name):
                raise BadInput(f"skills.{skill_name}: the name '{gate_name}' belongs to {owner}. Rename the skill.")
            owners[gate_name] = f"the skill '{skill_name}'"


def _ways_to_always_pass(skill: Skill) -> Iterator[str]:
    """The options under which a wrong answer would leave the skill's score as it is."""
    if skill.threshold == 0:
        yield ".threshold: every trial reaches a threshold of 0. Raise it, or remove it."
    gating = {name: grader for name, grader in named(skill.graders).items() if grader.gates}
    of_limits = sum(grader.weight for grader in gating.values() if isinstance(grader, LimitGrader))
    total = sum(grader.weight for grader in gating.values())
    if skill.threshold and of_limits < total and round(of_limits / total, 12) >= skill.threshold:
        yield (
            ".threshold: a trial reaches it on time and cost alone, whatever its answer. Raise it, or move those "
            "graders to a skill of their own."
        )
    weighed = gating
    if skill.threshold is None and skill.metric != "mean":
        weighed = {name: grader for name, grader in gating.items() if skill.is_counted and grader.average}
    for name, grader in weighed.items():
        if not grader.weight and not grader.safety and any(other.weight for other in weighed.values()):
            yield (
                f": the gating grader '{name}' has `weight: 0`, so it cannot change the skill's score. Give it a "
                "weight, or `gating: false` if it should only inform."
            )
    for name, grader in gating.items():
        if skill.is_counted and grader.average and grader.negate:
            yield f".metric: {skill.metric} counts the labels of '{name}' and ignores its `negate`. Remove one of them."


def _skill_problems(name: str, skill: Skill, trials: int, variants: Collection[str]) -> Iterator[str]:
    """What is wrong with a skill. Each message is written to follow `skills.NAME`."""
    if not skill.graders and name != CHECKS:
        yield ": it has no grader. Add one, such as graders: [{type: match}]."
    if skill.only_informs and name == CHECKS:
        yield ": its graders only inform, and would be mixed with the cases' checks. Move them to another skill."
    counting = any(grader.average and skill.decides(grader) for grader in skill.graders)
    if skill.is_counted and not counting:
        yield f".metric: {skill.metric} needs a gating classification, set_match, fields or guardrail grader. Add one."
    yield from _ways_to_always_pass(skill)
    for gate in skill.configured_gates(name):
        if not skill.has_pass_rate and (skill.metric == "pass_rate" or gate.metric.needs_pass_rate):
            yield (
                f".gate.{gate.key}: its graders only inform, so no trial can fail. Give one a `threshold`, or set "
                "`metric: mean` and gate on `min`."
            )
        for problem in gate.metric.config_problems(skill, gate.key, gate.limit, trials, variants):
            yield f".gate.{gate.key}: {problem}"
