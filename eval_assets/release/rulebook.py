"""Describes a tier's rules in a form that can be stored, and compared later without the config that it came from."""

from collections.abc import Collection

from eval_assets.graders import named
from eval_assets.metrics.rules import Rules
from eval_assets.model import Json, digest
from eval_assets.regression.outcomes import gated_skills
from eval_assets.release.attempts import GraderCode, Rulebook


def describe(rules: Rules, other_settings: dict[str, Json], target_modules: Collection[str]) -> Rulebook:
    """`other_settings` are the tier's options that `rules` does not hold, such as `trials`."""
    graders = {name: named(skill.graders) for name, skill in rules.skills.items()}
    skills = {
        name: skill.model_dump(mode="json")
        | {"graders": {key: grader.model_dump(mode="json") for key, grader in graders[name].items()}}
        for name, skill in rules.skills.items()
    }
    for_checks = {name: grader.model_dump(mode="json") for name, grader in rules.for_checks.items()}
    graders["graders"] = graders.get("graders", {}) | dict(rules.for_checks)
    sections = {"gates": rules.gates, "toxicity": rules.toxicity, "bias": rules.bias}
    settings = other_settings | {name: each and each.model_dump(mode="json") for name, each in sections.items()}
    if judge := rules.judge:  # its key and its price decide no grade
        trust = {key: value for key, value in judge if key.startswith("min_") or key == "allow_same_model"}
        settings["judge"] = trust | {"model": judge.digest()}
    return Rulebook(
        settings=_without_text(settings | {"skills": skills, "graders": for_checks or None}),
        grader_code={
            f"{name}/{key}": GraderCode(
                whole=grader.digest(judge),
                apart_from_target=grader.digest_apart_from(target_modules, judge),
                data_files=grader.data_files(target_modules),
            )
            for name, of_skill in graders.items()
            for key, grader in of_skill.items()
        },
        compared_skills=gated_skills(rules, rules.skills),
    )


def stands_for(text: str, stored: Json) -> bool:
    """Whether a value in a rulebook's settings was this text."""
    return bool(stored == _without_text(text))


def _without_text(value: Json) -> Json:
    if isinstance(value, dict):
        return {str(key): _without_text(each) for key, each in value.items() if each is not None}
    return value if isinstance(value, int | float) else digest(value)[:16]
