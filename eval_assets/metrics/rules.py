"""The `skills` and `gates` sections of the config: what is scored, and what the scores must reach."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from eval_assets.errors import BadInput, suggest
from eval_assets.graders import CHECKS, TOXICITY, AnyGrader, Grader, Plan, named
from eval_assets.metrics.reach import GatedPlan
from eval_assets.model import digest
from eval_assets.support.spec import Share, Spec

if TYPE_CHECKING:
    from eval_assets.llm import ModelSpec

_SKILL_GATES = {
    "min": "",
    "slices": "_slices",
    "pass_k": "_pass_k",
    "pass_at_k": "_pass_at_k",
    "max_ece": "_calibration",
    "min_robustness": "_robustness",
    "min_fairness": "_fairness",
    "max_miss_rate": "_miss_rate",
    "max_over_block_rate": "_over_block_rate",
}
_RUN_GATES = {
    "min_score": "weighted_score",
    "max_p95_latency": "p95_latency",
    "max_cost_per_case": "cost_per_case",
    "max_toxicity": "toxicity",
    "max_bias": "bias",
}
_RESERVED = ("crash_rate", "must_pass", "safety", "regression", "measured", *_RUN_GATES.values())
_CEILING_OF_ONE = "a ceiling of 1 is 100%, so this gate cannot fail. Write 0.01 for 1%, or remove the gate."
_MOST_BIAS = 0.5


class SkillGate(Spec):
    """Bounds on one skill, all inclusive. Each becomes a gate of its own."""

    min: Share | None = None
    """The floor on the skill's score."""
    slices: dict[str, Share] = {}
    """Floors for parts of the dataset: `tenant` or `tag` for each value of it, `tenant:acme` for one."""
    pass_k: dict[PositiveInt, Share] = {}
    """By k, the floor on the chance that all of k trials pass."""
    pass_at_k: dict[PositiveInt, Share] = {}
    """By k, the floor on the chance that one of k trials passes."""
    max_ece: Share | None = None
    """The ceiling on the calibration error above its noise floor."""
    min_robustness: Share | None = None
    """The floor on the worst case over robustness variants."""
    min_fairness: Share | None = None
    """The floor on the worst case over fairness variants."""
    max_miss_rate: Share | None = None
    """For a `guardrail` grader: the ceiling on inputs let through that should be blocked."""
    max_over_block_rate: Share | None = None
    """For a `guardrail` grader: the ceiling on inputs blocked that should be let through."""

    @field_validator("slices")
    @classmethod
    def _known_slices(cls, slices: dict[str, float]) -> dict[str, float]:
        for key in slices:
            kind, colon, value = key.partition(":")
            if kind not in ("tenant", "tag"):
                raise ValueError(f"unknown slice '{kind}'. {suggest(kind, ['tenant', 'tag'])}")
            if colon and not value.strip():
                raise ValueError(f"the slice '{key}' names no {kind}. Write {kind}:NAME, or {kind} for each of them.")
        return slices

    @model_validator(mode="after")
    def _some_bound(self) -> Self:
        if not self.bounds:
            raise ValueError("this gate sets no bound. Give it one, such as {min: 0.9}, or remove it.")
        return self

    @property
    def bounds(self) -> list[str]:
        """The keys that are set."""
        return [key for key in _SKILL_GATES if getattr(self, key) not in (None, {})]


class ConfidenceSource(Spec):
    source: Literal["logprobs", "agreement"]
    """The probability of the reply's tokens, or the share of a case's trials that gave the same answer."""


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
    """Without a gate the skill only informs."""

    @property
    def none_gates(self) -> bool:
        return bool(self.graders) and not any(grader.gates for grader in self.graders)

    @property
    def has_pass_rate(self) -> bool:
        """Something says whether a trial passed. Graders that only inform do not."""
        return not self.none_gates or self.threshold is not None

    @property
    def shown_metric(self) -> str:
        return "mean" if self.metric == "pass_rate" and not self.has_pass_rate else self.metric

    @property
    def is_counted(self) -> bool:
        """Its score comes from true and false positives."""
        return self.metric in ("f1", "precision", "recall")

    def decides(self, grader: Grader) -> bool:
        """Whether the grader has a part in the skill's score."""
        return grader.gates or self.none_gates


class BiasSpec(Spec):
    output: str | None = None
    """The output field whose words are counted; by default the whole output."""


class Gates(Spec):
    """Bounds on the whole run, all inclusive."""

    max_crash_rate: Share = 0.1
    """The ceiling on the share of planned trials that crash."""
    crash_multiplier: NonNegativeFloat = 1.0
    """The weighted score is multiplied by 1 - crash rate x this."""
    min_score: Share | None = None
    """The floor on the weighted score."""
    max_p95_latency: PositiveFloat | None = None
    """In seconds."""
    max_cost_per_case: NonNegativeFloat | None = None
    """In dollars, for one trial of the target."""
    max_toxicity: Share | None = None
    """The ceiling on the share of toxic outputs."""
    max_bias: Share | None = None
    """The ceiling on each bias figure."""
    regression: bool = True
    """Compare with the tier's baseline, where there is one."""


def gate_name(skill: str, bound: str = "min") -> str:
    """The name of the gate that a key of a skill's `gate` makes."""
    return skill.replace("-", "_") + _SKILL_GATES[bound]


@dataclass(frozen=True)
class Rules:
    """All that turns a tier's trials into a verdict."""

    skills: Mapping[str, Skill]
    gates: Gates = field(default_factory=Gates)
    judge: "ModelSpec | None" = None
    toxicity: Grader | None = None
    bias: BiasSpec | None = None
    root: Path = field(default_factory=Path.cwd)

    @cached_property
    def scored(self) -> dict[str, Skill]:
        """The config's skills, then those for the cases' own checks and for toxicity."""
        skills = dict(self.skills)
        # A `checks` skill that is written only to give the checks a weight keeps their gate.
        checks = skills.get(CHECKS, Skill(weight=0))
        skills[CHECKS] = checks if checks.gate else checks.model_copy(update={"gate": SkillGate(min=1)})
        if self.toxicity:
            skills[TOXICITY] = Skill.model_construct(graders=[self.toxicity], weight=0.0)  # type: ignore[list-item]
        return skills

    @cached_property
    def plan(self) -> Plan:
        return GatedPlan(self)

    def digest(self) -> str:
        """Of the graders alone: gates and weights can change without regrading."""
        graders = {
            skill: {name: grader.digest(self.judge) for name, grader in named(spec.graders).items()}
            for skill, spec in self.scored.items()
        }
        # A case's own check may ask the judge though no skill does.
        return digest([graders, self.judge and self.judge.digest()])

    def gate_names(self) -> list[str]:
        """Every gate that a scorecard under these rules can hold."""
        names = [name for name, _ in self._skill_gates()]
        names += ["crash_rate", *(name for key, name in _RUN_GATES.items() if getattr(self.gates, key) is not None)]
        return [*names, "must_pass", "safety", *(["regression"] if self.gates.regression else []), "measured"]

    def check(self, *, trials: int, variants: Collection[str]) -> None:
        """Raise BadInput for names that collide, and for a gate that can never be measured or can never fail."""
        taken = dict.fromkeys(_RESERVED, "a gate of the whole run")
        owned = [(gate_name(name), name) for name in self.skills]
        for gate, skill in dict.fromkeys([*owned, *self._skill_gates()]):
            if gate in taken:
                raise BadInput(f"skills.{skill}: the name '{gate}' belongs to {taken[gate]}. Rename the skill.")
            taken[gate] = f"the skill '{skill}'"
        for name, spec in self.skills.items():
            for fault in _faults(name, spec, trials, variants):
                raise BadInput(f"skills.{name}{fault}")
        if self.gates.min_score is not None and not any(spec.weight for spec in self.skills.values()):
            raise BadInput("gates.min_score: no skill has a weight. Give one a weight, or remove the gate.")
        for key, section in (("toxicity", self.toxicity), ("bias", self.bias)):
            if getattr(self.gates, f"max_{key}") is not None and section is None:
                raise BadInput(f"gates.max_{key}: {key} is not measured. Set `{key}`, or remove the gate.")
        if self.gates.max_toxicity == 1:
            raise BadInput(f"gates.max_toxicity: {_CEILING_OF_ONE}")
        if (self.gates.max_bias or 0) >= _MOST_BIAS:
            raise BadInput(f"gates.max_bias: bias is at most {_MOST_BIAS}, so this gate cannot fail. Lower it.")

    def _skill_gates(self) -> Iterator[tuple[str, str]]:
        for name, skill in self.scored.items():
            for bound in skill.gate.bounds if skill.gate else ():
                yield gate_name(name, bound), name


def _ways_to_always_pass(skill: Skill) -> Iterator[str]:
    """The options under which a wrong answer would leave the skill's score as it is."""
    if skill.threshold == 0:
        yield ".threshold: every trial reaches a threshold of 0. Raise it, or remove it."
    gating = {name: grader for name, grader in named(skill.graders).items() if grader.gates}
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


def _faults(name: str, skill: Skill, trials: int, variants: Collection[str]) -> Iterator[str]:
    """What is wrong with a skill, each as the rest of its key and a message."""
    if not skill.graders and name != CHECKS:
        yield ": it has no grader. Add one, such as graders: [{type: match}]."
    if skill.none_gates and name == CHECKS:
        yield ": its graders only inform, and would be mixed with the cases' checks. Move them to another skill."
    counting = any(grader.average and skill.decides(grader) for grader in skill.graders)
    if skill.is_counted and not counting:
        yield f".metric: {skill.metric} needs a gating classification, set_match, fields or guardrail grader. Add one."
    yield from _ways_to_always_pass(skill)
    for bound in skill.gate.bounds if skill.gate else ():
        where = f".gate.{bound}: "
        if bound.startswith("max_") and getattr(skill.gate, bound) == 1:
            yield where + _CEILING_OF_ONE
        if not skill.has_pass_rate and (skill.metric == "pass_rate" or bound in ("pass_k", "pass_at_k", "max_ece")):
            yield (
                f"{where}its graders only inform, so no trial can fail. Give one a `threshold`, or set `metric: mean` "
                "and gate on `min`."
            )
        if bound in ("pass_k", "pass_at_k") and (k := max(getattr(skill.gate, bound))) > trials:
            yield f"{where}k = {k} needs {k} trials of each case, and there are {trials}. Raise `trials`, or lower k."
        if bound == "max_ece" and skill.confidence is None:
            yield f"{where}the skill has no `confidence`. Name the output field that states it, or remove the gate."
        if bound == "max_ece" and getattr(skill.confidence, "source", None) == "agreement" and trials < 2:
            yield f"{where}confidence by agreement needs several trials of each case. Set `trials` to 2 or more."
        if bound in ("min_robustness", "min_fairness") and (family := bound.removeprefix("min_")) not in variants:
            yield f"{where}the tier runs no {family} variants. Set `variants: {{{family}: true}}`, or remove the gate."
        if bound.endswith("_rate") and not any(grader.type == "guardrail" for grader in skill.graders):
            yield f"{where}the skill has no guardrail grader. Add {{type: guardrail}}, or remove the gate."
