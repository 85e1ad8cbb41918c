"""Graders of JSON: that it is there, that it has a shape, that it equals a label."""

from functools import cached_property
from typing import Any, Literal

from pydantic import Field, JsonValue

from eval_assets.errors import BadInput, Ungraded
from eval_assets.graders.base import Comparing, Grader, Text
from eval_assets.graders.evidence import Decision, Evidence, Missing
from eval_assets.graders.grading import Grading
from eval_assets.graders.names import looks_like
from eval_assets.llm import ModelSpec
from eval_assets.model import Json
from eval_assets.support.equality import difference
from eval_assets.support.json_text import contains_json, parse_json, structured
from eval_assets.support.limits import MAX_CELL_BYTES


class ValidJsonGrader(Grader):
    """The answer is JSON and nothing else. An object, list, number or boolean that the target returned is JSON."""

    type: Literal["valid_json"]

    unused = ("expected",)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        answer = seen.answer
        try:
            _parsed(answer)
        except ValueError as error:
            return Decision(0.0, f"not JSON: {error}", actual=answer)
        return Decision(1.0, "valid JSON", actual=answer)


class ContainsJsonGrader(Grader):
    """A whole JSON object or list stands somewhere in the answer."""

    type: Literal["contains_json"]

    unused = ("expected",)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        answer = seen.answer
        found = contains_json(answer) if isinstance(answer, str) else isinstance(answer, dict | list)
        return Decision(float(found), "holds JSON" if found else "holds no JSON object or list", actual=answer)


class JsonSchemaGrader(Grader):
    """The answer is JSON that a JSON Schema accepts."""

    type: Literal["json_schema"]
    json_schema: Text | dict[str, JsonValue] = Field(alias="schema")
    """The schema, or the path of a JSON file that holds it. Draft 2020-12 unless its `$schema` names another."""

    unused = ("expected",)

    @property
    def checks_fixed_text(self) -> bool:
        return True

    def sources(self, judge: ModelSpec | None) -> Json:
        return self._schema()

    def outside_reference(self) -> str | None:
        return "a schema file" if isinstance(self.json_schema, str) else None

    def check(self, judge: ModelSpec | None) -> None:
        _ = self.validator

    @cached_property
    def validator(self) -> Any:
        from eval_assets.graders.strict_schema import strict_validator

        return strict_validator(self._schema())

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        answer = seen.answer
        try:
            # A field's text may be the very value that the schema describes.
            value = _parsed(structured(answer)) if self.output is None else structured(answer)
        except ValueError as error:
            return _not_json(self, error, None, answer)
        fault = await grading.in_batch(_first_faults, (self.validator, value))
        if fault is None and not self.negate and _has_nothing_described(value, self.validator.schema):
            raise Ungraded(
                "the answer has none of the schema's `properties`, which are optional unless `required` lists them; "
                "list them there, or write `required: []`"
            )
        return Decision(float(fault is None), fault or "fits the schema", actual=answer)

    def _schema(self) -> dict[str, Json]:
        if not isinstance(self.json_schema, str):
            return self.json_schema
        path = self.root / self.json_schema
        try:
            if path.stat().st_size > MAX_CELL_BYTES:
                raise ValueError(f"it is over {MAX_CELL_BYTES:,} bytes")
            schema = parse_json(path.read_bytes())
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot read the schema {self.json_schema}: {error}. Name a JSON file.") from error
        if not isinstance(schema, dict):
            raise BadInput(f"the schema {self.json_schema} is not a JSON object. Name a JSON Schema.")
        return schema


class JsonMatchGrader(Comparing):
    """The answer is the same JSON as the label. The order of keys does not count; letter case and nulls do."""

    type: Literal["json_match"]
    subset: bool = False
    """Let the answer's objects have keys that the label lacks."""

    def check_label(self, label: Json) -> None:
        if self.subset:
            check_subset(label)

    async def decide(self, seen: Evidence, grading: Grading) -> Decision:
        answer, label = structured(seen.answer), structured(seen.label)
        if self.output is None and isinstance(answer, str) and answer != label:
            try:
                answer = parse_json(answer)
            except ValueError as error:
                return _not_json(self, error, label, answer)
        if self.negate:
            check_keys_exist(label, answer)
        fault = difference(answer, label, subset=self.subset)
        return Decision(float(fault is None), fault or "the same JSON", label, answer)


def check_subset(label: Json) -> None:
    """Raise ValueError for a label that every object contains."""
    if structured(label) == {}:
        raise ValueError("the label is an empty object, which `subset` finds in any object. Fill it in, or remove it.")


def check_keys_exist(label: Json, value: Json) -> None:
    """Raise Ungraded if a key of the label seems misspelt. The two would always differ, and `negate` always pass."""
    if isinstance(label, dict) and isinstance(value, dict):
        for key in label:
            if key in value:
                check_keys_exist(label[key], value[key])
            elif meant := next((each for each in value if each not in label and looks_like(key, each)), None):
                raise Ungraded(f"the label has the key '{key}' where the trial has '{meant}'; correct its spelling")


def _not_json(grader: Grader, error: ValueError, label: Json, answer: Json) -> Decision:
    if grader.negate:  # there is no JSON to differ from what is ruled out
        raise Missing(f"not JSON: {error}")
    return Decision(0.0, f"not JSON: {error}", label, answer)


def _parsed(answer: Json) -> Json:
    return parse_json(answer) if isinstance(answer, str) else answer


def _first_faults(items: list[tuple[Any, Json]]) -> list[str | None]:
    from eval_assets.support.json_schemas import first_fault

    return [first_fault(validator, value) for validator, value in items]


def _has_nothing_described(value: Json, schema: dict[str, Json]) -> bool:
    """Whether an object fits only because the schema forgot `required`, as `{}` or an error then does."""
    described = schema.get("properties", {})
    return isinstance(value, dict) and bool(described) and "required" not in schema and not value.keys() & described
