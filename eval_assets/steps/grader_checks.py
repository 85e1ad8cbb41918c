"""Refuses graders that could never fail on this tier's target, such as one that forbids a tool which does not exist."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eval_assets.config import Tier
from eval_assets.errors import BadInput
from eval_assets.graders import CHECKS, Grader, named
from eval_assets.graders.target_facts import TargetFacts
from eval_assets.model import Case
from eval_assets.support.event_loop import run_async

_CASES_TO_SET_UP = 20
"""A user's own environment may give each case other tools. A name is looked for in this many."""


def check_graders(tier: Tier, cases: Sequence[Case]) -> None:
    """Raise BadInput for a fault of a grader or a label that can be seen without knowing the target."""
    has_every_skill = None not in tier.spec.skills.values()
    tier.rules.plan.check(cases, tier.rules.judge, has_every_skill=has_every_skill)
    for place, skill_name, grader, _ in _graders(tier, cases):
        skill = tier.rules.scored[skill_name]
        # Under a mean or a skill's own threshold, the grader's score counts and its threshold does not.
        decides = grader.gates and skill.metric == "pass_rate" and skill.threshold is None
        if grader.threshold == 0 and (decides or grader.safety):
            raise BadInput(
                f"{place}: every score reaches `threshold: 0`, so the answer makes no difference. Raise the threshold, "
                "or set `gating: false` to only see the score."
            )


def check_graders_against_target(tier: Tier, cases: Sequence[Case]) -> list[str]:
    """Raise BadInput for a grader that names what the target lacks. Returns warnings."""
    facts, warnings = _facts(tier), []
    environment = tier.target.environment
    set_up: set[str] = set()
    for place, _, grader, own_case in _graders(tier, cases):
        # The tools of a user's own environment, and of an MCP server, are known only once it has been set up.
        if environment and (environment.function or environment.mcp) and grader.names_tools:
            for case in [own_case] if own_case else cases[:_CASES_TO_SET_UP]:
                if facts.tools and not _fault(grader, facts):
                    break
                if case.id not in set_up:
                    set_up.add(case.id)
                    if not (tools := run_async(environment.arguments_by_tool_for(case, tier.limits.timeout))):
                        break  # it has no tools, or the trials will say why it cannot be set up
                    facts = replace(facts, tools={**(facts.tools or {}), **tools})
        if fault := _fault(grader, facts):
            raise BadInput(f"{place}: {fault}")
        warnings += [f"{place}: {warning}" for warning in facts.warnings]
        facts.warnings.clear()
    return warnings


def uses_judge(tier: Tier, cases: Sequence[Case]) -> bool:
    """Whether a skill or a case's own check asks the judge."""
    return any(grader.uses_judge for _, _, grader, _ in _graders(tier, cases))


def _fault(grader: Grader, facts: TargetFacts) -> str | None:
    try:
        grader.check_target(facts)
    except BadInput as error:
        return str(error)
    return None


def _graders(tier: Tier, cases: Sequence[Case]) -> Iterator[tuple[str, str, Grader, Case | None]]:
    """Each grader once, with its place for messages, its skill, and its case if it is a case's own check."""
    for skill_name, skill in tier.rules.scored.items():
        for name, grader in named(skill.graders).items():
            yield f"skills.{skill_name}, grader '{name}'", skill_name, grader, None
    seen = set()
    for case in cases:
        for planned in tier.rules.plan.planned_checks(case):
            if (written := planned.grader.model_dump_json()) not in seen:
                seen.add(written)
                yield f"{case.source or f'case {case.id}'}, check '{planned.name}'", CHECKS, planned.grader, case


def _facts(tier: Tier) -> TargetFacts:
    target = tier.target
    model, environment = target.model, target.environment
    facts = TargetFacts(
        has_no_other_tools=target.chat is not None,
        timeout=tier.limits.timeout if target.python or target.chat or target.http else None,
        unpriced_model=model.model if model and not model.has_price() else None,
    )
    if environment is None:
        # Other kinds of target report their own final state.
        return replace(facts, state_parts=()) if target.python or target.chat else facts
    if environment.function:
        return replace(facts, has_no_other_tools=False)
    return replace(
        facts,
        has_no_other_tools=facts.has_no_other_tools and not environment.mcp,
        tools=environment.arguments_by_tool(),
        state_parts=environment.state_parts(),
        seed_files=environment.seed_files(),
        seed_database=environment.seed_database(),
    )
