"""Gives the graders that check what one promptfoo assertion checks.

Assertions on text become patterns. `includes` reads as a person does, and so would not find `5` in `15`, which would
let a `not-contains` pass that promptfoo fails.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.graders.catalog import parse_grader
from eval_assets.graders.forbidden import is_list_of_words
from eval_assets.model import Json
from eval_assets.promptfoo import nunjucks
from eval_assets.promptfoo.nunjucks import js_text
from eval_assets.promptfoo.patterns import from_javascript, literal
from eval_assets.promptfoo.suite import FILE, Suite, Unsupported, comma_separated
from eval_assets.support import yaml_text
from eval_assets.support.equality import listed

_KEYS = {"type", "value", "threshold", "weight", "metric", "provider", "description"}
_CODE = ("javascript", "python", "ruby", "webhook")


@dataclass(frozen=True)
class Assertion:
    """An assertion with its files read and the test's variables filled in."""

    kind: str
    """Its type, without `not-`."""
    negated: bool
    value: Json
    threshold: float | None
    variables: Mapping[str, Json]

    @property
    def text(self) -> str:
        if self.value in (None, "") or isinstance(self.value, dict | list):
            raise Unsupported("its `value` is not a text, or is empty in this test")
        return js_text(self.value)

    @property
    def texts(self) -> list[str]:
        values = comma_separated(self.value) if isinstance(self.value, str) else listed(self.value)
        return [replace(self, value=each).text for each in values or [None]]

    @property
    def limit(self) -> float:
        if self.threshold is None:
            raise Unsupported("it has no `threshold`")
        return self.threshold


@dataclass(frozen=True)
class Translation:
    graders: list[dict[str, Json]]
    """All of them must pass."""
    difference: str | None = None
    """How they may decide otherwise than promptfoo."""


def translate(written: dict[str, Json], variables: Mapping[str, Json], suite: Suite) -> Translation:
    """Raises Unsupported."""
    kind = str(written.get("type", "")).removeprefix("not-")
    if kind in _CODE:
        raise Unsupported("code is not carried over. Use a built-in grader, or `type: python` with a function")
    if kind not in _TRANSLATORS:
        raise Unsupported("no grader here does the same. Use another, or `type: python` with a function")
    if other := sorted(key for key in written.keys() - _KEYS if written[key]):
        hint = ". A grader's `output` picks a field of a JSON answer" if "transform" in other else ""
        raise Unsupported(f"its `{other[0]}` is not carried over{hint}")
    if not all(isinstance(written.get(key, 1), int | float) for key in ("threshold", "weight")):
        raise Unsupported("its `threshold` or `weight` is not a number")

    def filled(value: Json) -> Json:
        if isinstance(value, str):
            return suite.loaded(value) if value.startswith(FILE) else nunjucks.render(value, variables)
        return list(map(filled, value)) if isinstance(value, list) else value

    assertion = Assertion(
        kind, kind != written["type"], filled(written.get("value")), written.get("threshold"), variables
    )
    found = _TRANSLATORS[kind](assertion)
    graders = [grader | {"negate": True} if assertion.negated else grader for grader in found.graders]
    for grader in graders:
        _refuse_unusable(grader)
    return replace(found, graders=graders)


def _refuse_unusable(written: dict[str, Json]) -> None:
    try:
        grader = parse_grader(written, Path())
        if written["type"] == "json_schema":
            grader.check(None)
    except ValidationError as error:
        raise Unsupported(error.errors()[0]["msg"].removeprefix("Value error, ").removesuffix(".")) from None
    except BadInput as error:
        raise Unsupported(str(error).removesuffix(".")) from None


def _pattern(pattern: str) -> Translation:
    return Translation([{"type": "regex", "pattern": pattern, "exact": True}])


def _contains(assertion: Assertion) -> Translation:
    name, _, how_many = assertion.kind.partition("-")
    if assertion.negated and not how_many and is_list_of_words(assertion.text):
        raise Unsupported(f"its `value` looks like a list, but is sought as one phrase. Use `not-{name}-any`")
    texts = list(map(literal, assertion.texts if how_many else [assertion.text]))
    flags = "(?i)" * (name == "icontains")
    if how_many == "all":
        return _pattern(flags + r"(?s)\A" + "".join(f"(?=.*{text})" for text in texts))
    return _pattern(flags + "|".join(texts))


def _equals(assertion: Assertion) -> Translation:
    if isinstance(assertion.value, dict | list):
        same: dict[str, Json] = {"type": "json_match", "value": assertion.value}
        return Translation([same] if assertion.negated else [{"type": "valid_json"}, same])
    if assertion.negated:  # a negated `match` refuses a text that looks like a list
        return _pattern(rf"\A{literal(assertion.text)}\Z")
    return Translation([{"type": "match", "value": assertion.text, "normalise": False}])


def _word_count(assertion: Assertion) -> Translation:
    bounds = assertion.value if isinstance(assertion.value, dict) else dict.fromkeys(("min", "max"), assertion.value)
    least, most = js_text(bounds.get("min", 0)), js_text(bounds.get("max", ""))
    if not (least + most).isdecimal() or not bounds.keys() & {"min", "max"}:
        raise Unsupported("its `value` is neither a whole number nor `min` and `max`")
    return _pattern(rf"\A\s*+(?:\S++\s*+){{{least},{most}}}\Z")


def _json(assertion: Assertion) -> Translation:
    is_whole = assertion.kind == "is-json"
    if not (schema := assertion.value):
        if is_whole:
            return Translation([{"type": "valid_json"}])
        # promptfoo looks only for objects, and `contains_json` is content with a list.
        an_object = [] if assertion.negated else _pattern(r'\{\s*["}]').graders
        return Translation([{"type": "contains_json"}, *an_object])
    if isinstance(schema, str):
        try:
            schema = next(yaml_text.documents(schema), None)
        except yaml_text.YamlError:
            schema = None
    if not isinstance(schema, dict) or assertion.negated:
        raise Unsupported("its `value` is not a JSON Schema, or the schema is negated")
    fits: dict[str, Json] = {"type": "json_schema", "schema": schema}
    if is_whole:  # `json_schema` alone would accept JSON in a code fence
        return Translation([{"type": "valid_json"}, fits])
    return Translation([fits], "stricter: the JSON must be the whole answer, with or without a code fence.")


def _rubric(assertion: Assertion) -> Translation:
    points = [replace(assertion, value=each).text for each in listed(assertion.value)]
    rubric = "\n".join(points).strip()
    if nunjucks.is_template(rubric):
        rubric = f"{{% raw %}}{rubric}{{% endraw %}}"
    scored = assertion.threshold is not None or assertion.kind == "g-eval"
    difference = "the judge gets this tool's instructions, so a borderline answer may be decided otherwise."
    return Translation(
        [{"type": "judge", "rubric": rubric}],
        "the judge says yes or no and gives no score, so the threshold is not used." if scored else difference,
    )


def _factuality(assertion: Assertion) -> Translation:
    return Translation(
        [{"type": "judge", "kind": "factuality", "value": assertion.text}],
        "an answer must give the reference's facts. promptfoo also passes one that gives only some of them.",
    )


def _faithfulness(assertion: Assertion) -> Translation:
    if not assertion.variables.get("context") or assertion.negated:
        raise Unsupported("it is negated, or the test has no `context`. Write a `faithfulness` grader")
    return Translation(
        [{"type": "faithfulness", "context": "input.context", "threshold": assertion.threshold or 1}],
        "each sentence is one claim, so the supported share may be higher or lower. Without a threshold, which never "
        "fails in promptfoo, every claim must be supported.",
    )


def _similarity(grader: str, default: float, difference: str) -> Callable[[Assertion], Translation]:
    def translator(assertion: Assertion) -> Translation:
        texts = [replace(assertion, value=each).text for each in listed(assertion.value)]
        threshold = default if assertion.threshold is None else assertion.threshold
        return Translation([{"type": grader, "value": texts, "threshold": threshold}], difference)

    return translator


_TRANSLATORS: dict[str, Callable[[Assertion], Translation]] = {
    **{name + how_many: _contains for name in ("contains", "icontains") for how_many in ("", "-any", "-all")},
    "equals": _equals,
    "starts-with": lambda assertion: _pattern(rf"\A{literal(assertion.text)}"),
    "regex": lambda assertion: _pattern(from_javascript(assertion.text)),
    "word-count": _word_count,
    "is-json": _json,
    "contains-json": _json,
    "latency": lambda assertion: Translation([{"type": "latency", "max": assertion.limit / 1000}]),
    "cost": lambda assertion: Translation([{"type": "cost", "max": assertion.limit}]),
    **dict.fromkeys(("llm-rubric", "model-graded-closedqa", "g-eval"), _rubric),
    **dict.fromkeys(("factuality", "model-graded-factuality"), _factuality),
    "context-faithfulness": _faithfulness,
    "similar": _similarity(
        "cosine",
        0.75,
        "a local model makes the embeddings (it needs the `models` extra), so the same threshold may be weaker or "
        "stricter. Check it on a few answers.",
    ),
    "bleu": _similarity("bleu", 0.5, "sacreBLEU splits words in its own way, so scores may be higher or lower."),
}
