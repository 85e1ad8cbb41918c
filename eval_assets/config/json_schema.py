"""The JSON Schema of evals.yaml, for editors and for the config reference."""

import ast
import inspect
from copy import deepcopy
from functools import cache
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from eval_assets.config.schema import File
from eval_assets.model import Json
from eval_assets.support.spec import Spec

VARIABLE = {"$ref": "#/$defs/Variable"}

_ONE_OR_MANY = {"Production": ("files", "personal"), "Variants": ("robustness", "fairness")}
"""Lists for which the loader also takes a single item."""


def json_schema() -> dict[str, Json]:
    """What pydantic derives, widened by what the loader does before it validates."""
    schema = File.model_json_schema(schema_generator=_WithDocstrings)
    sections = schema["$defs"]
    for section, keys in _ONE_OR_MANY.items():
        for key in keys:
            option = sections[section]["properties"][key]
            forms = option.pop("anyOf", None) or [{"type": option.pop("type"), "items": option.pop("items")}]
            option["anyOf"] = forms + [deepcopy(form["items"]) for form in forms if "items" in form]
    sections["ToxicityGraderSection"] = deepcopy(sections["ToxicityGrader"]) | {"required": []}
    schema["properties"]["toxicity"]["anyOf"][0]["$ref"] += "Section"
    judge_model = sections["JudgeSpec"]["properties"]["model"]  # an empty one means no judge
    judge_model["type"] = ["string", "null"]
    del judge_model["minLength"]
    for node in (schema, *sections.values()):
        _widen(node)
    sections["Variable"] = {"type": "string", "pattern": r"\$\{[A-Za-z_]\w*(:-[^}]*)?\}"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "evals.yaml", **schema}


class _WithDocstrings(GenerateJsonSchema):
    """Pydantic's `use_attribute_docstrings` does the same, but at import, where it costs every run 0.2 s."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        section, model = super().model_schema(schema), schema["cls"]
        texts = {name: text for base in reversed(model.__mro__) for name, text in _docstrings(base).items()}
        for name, field in model.model_fields.items():
            if texts.get(name) and (option := section["properties"].get(field.alias or name)) is not None:
                option["description"] = texts[name]
        return section


@cache
def _docstrings(model: type) -> dict[str, str | None]:
    """By each field that the class itself declares, the text under it."""
    if not issubclass(model, Spec):
        return {}
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    texts = {}
    for line, after in pairwise([*definition.body, ast.Pass()]):
        if isinstance(line, ast.AnnAssign):
            texts[ast.unparse(line.target)] = ast.get_docstring(ast.Module([after], []))
    return texts


def _widen(node: dict[str, Json]) -> None:
    """Let `${VARIABLE}` stand for each single value in the node."""
    node.pop("title", None)
    node.pop("discriminator", None)
    if "oneOf" in node:  # a grader whose type is a variable fits several
        node["anyOf"] = node.pop("oneOf")
    if "patternProperties" in node:
        node["additionalProperties"] = False
    inner = [*node.get("properties", {}).values(), *node.get("patternProperties", {}).values(), *node.get("anyOf", ())]
    for each in (*inner, *node.get("prefixItems", ()), node.get("items"), node.get("additionalProperties")):
        if isinstance(each, dict):
            _widen(each)
    if node.get("type") in ("boolean", "integer", "number") or node.keys() & {"enum", "const", "pattern", "maxLength"}:
        strict = {key: node.pop(key) for key in list(node) if key not in ("description", "default")}
        node["anyOf"] = [strict, VARIABLE]
