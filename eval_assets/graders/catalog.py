"""Every type of grader. To register a new one, import its class and add it to `_EveryGrader`."""

import functools
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_args

from pydantic import BeforeValidator, Field, TypeAdapter

from eval_assets.errors import suggest
from eval_assets.graders.base import Grader
from eval_assets.graders.builtin.agent_path import StepsGrader, ToolOrderGrader, ToolsGrader
from eval_assets.graders.builtin.classification import ClassificationGrader, SetMatchGrader
from eval_assets.graders.builtin.fields import FieldsGrader
from eval_assets.graders.builtin.final_state import FileGrader, SqlGrader, StateGrader
from eval_assets.graders.builtin.grounding import CitationsGrader, FaithfulnessGrader
from eval_assets.graders.builtin.guardrail import GuardrailGrader
from eval_assets.graders.builtin.json_output import (
    ContainsJsonGrader,
    JsonMatchGrader,
    JsonSchemaGrader,
    ValidJsonGrader,
)
from eval_assets.graders.builtin.judge import JudgeGrader
from eval_assets.graders.builtin.latency_and_cost import CostGrader, LatencyGrader
from eval_assets.graders.builtin.python_function import PythonGrader
from eval_assets.graders.builtin.retrieval import RetrievalGrader
from eval_assets.graders.builtin.similarity import (
    BleuGrader,
    CosineGrader,
    EntailsGrader,
    EvaluateGrader,
    LevenshteinGrader,
    RougeLGrader,
    TokenF1Grader,
)
from eval_assets.graders.builtin.text import FuzzyMatchGrader, IncludesGrader, MatchGrader, RegexGrader
from eval_assets.graders.builtin.tool_arguments import ToolArgumentsGrader
from eval_assets.graders.builtin.toxicity import ToxicityGrader
from eval_assets.graders.builtin.untouched import UntouchedGrader
from eval_assets.model import Json

_EveryGrader: TypeAlias = (
    MatchGrader
    | IncludesGrader
    | FuzzyMatchGrader
    | RegexGrader
    | ValidJsonGrader
    | ContainsJsonGrader
    | JsonSchemaGrader
    | JsonMatchGrader
    | SetMatchGrader
    | FieldsGrader
    | ClassificationGrader
    | GuardrailGrader
    | LatencyGrader
    | CostGrader
    | PythonGrader
    | BleuGrader
    | RougeLGrader
    | TokenF1Grader
    | EvaluateGrader
    | LevenshteinGrader
    | CosineGrader
    | EntailsGrader
    | ToxicityGrader
    | JudgeGrader
    | RetrievalGrader
    | FaithfulnessGrader
    | CitationsGrader
    | SqlGrader
    | FileGrader
    | StateGrader
    | ToolsGrader
    | ToolArgumentsGrader
    | ToolOrderGrader
    | StepsGrader
    | UntouchedGrader
)

TYPES: dict[str, type[Grader]] = {
    get_args(each.model_fields["type"].annotation)[0]: each for each in get_args(_EveryGrader)
}

_NAMES_IN_OTHER_TOOLS = {
    **dict.fromkeys(("exact", "exact_match", "equals", "equal", "matches"), "match"),
    **dict.fromkeys(("contains", "icontains", "contains_any", "icontains_any", "substring"), "includes"),
    **dict.fromkeys(("contains_all", "icontains_all"), "includes, all: true"),
    **dict.fromkeys(("is_json", "json"), "valid_json"),
    **dict.fromkeys(("json_equal", "json_equals"), "json_match"),
    **dict.fromkeys(("llm", "rubric", "llm_rubric", "model_graded"), "judge"),
    **{name: f"retrieval, measure: {name}" for name in ("recall", "precision", "ndcg", "mrr", "map")},
    **dict.fromkeys(("groundedness", "hallucination", "context_faithfulness"), "faithfulness"),
    "context_recall": "retrieval",
    "hit_rate": "retrieval, measure: hit",
    "factuality": "judge, kind: factuality",
    "fuzzy": "fuzzy_match",
    "similar": "cosine, threshold: 0.75",
    "starts_with": 'regex, pattern: "^..."',
}
"""What other tools call a check, and the type and options that check no less here."""
_TYPING_SLIP = 0.8
"""How near a name must be to a type's to be taken for it. A type that only looks alike may be a weaker check."""


def _known_type(data: Any) -> Any:
    if isinstance(data, Grader):
        return data
    if not isinstance(data, dict) or "type" not in data:
        raise ValueError(f"a grader needs a `type`, as in {{type: match}}. {suggest('', TYPES)}")
    if (name := str(data["type"])) not in TYPES:
        raise ValueError(f"unknown grader type '{name}'. {_suggestion(name)}")
    return data


def _suggestion(name: str) -> str:
    spelt = name.lower().replace("-", "_").replace(" ", "_")
    plain = spelt.removeprefix("not_")
    meant = _NAMES_IN_OTHER_TOOLS.get(plain, plain if plain in TYPES else None)
    if meant is None or (plain != spelt and "all: true" in meant):
        return suggest(spelt, TYPES, nearness=_TYPING_SLIP)
    meant += ", negate: true" if plain != spelt else ""
    shown = f"{{type: {meant}}}" if "," in meant else f"'{meant}'"
    return f"Did you mean {shown}? {suggest('', TYPES)}"


AnyGrader: TypeAlias = Annotated[_EveryGrader, Field(discriminator="type"), BeforeValidator(_known_type)]


def parse_grader(data: Json, root: Path) -> Grader:
    """One grader as it is written in the config. Raises ValidationError."""
    return _adapter().validate_python(data, context={"root": root})


@functools.cache
def _adapter() -> TypeAdapter[Grader]:
    return TypeAdapter(AnyGrader)


def counting_labels(grader: Grader) -> Grader:
    """A plain `match` as a `classification`, which also counts labels. Any other grader stays as it is."""
    if not (isinstance(grader, MatchGrader) and grader.gates and grader.normalise and not grader.negate):
        return grader
    options = grader.model_dump(exclude_unset=True, exclude={"normalise"})
    return parse_grader(options | {"type": "classification"}, grader.root)
