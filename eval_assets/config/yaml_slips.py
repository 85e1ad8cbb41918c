"""Finds values that YAML reads as something other than what their author typed."""

import re
from itertools import pairwise

import yaml

_ESCAPE = re.compile(r"\\(?:([bNLP_]|[aefv](?=[A-Za-z]))|.)", re.DOTALL)
_PATTERN_OPTIONS = ("pattern", "required", "forbidden")
_TEXT_OPTIONS = ("value", "rubric", *_PATTERN_OPTIONS)
_NULL = "tag:yaml.org,2002:null"

SINGLE_QUOTES = "Put the text in single quotes, where a backslash stands for itself."


def scalar_slip(node: yaml.Node, source: str) -> str | None:
    """What is wrong with a single value anywhere in the config, and the cure."""
    if node.tag.startswith("!"):
        return "YAML reads a word that starts with ! as a tag, and drops it. Put the value in quotes."
    if getattr(node, "style", None) == '"':
        for escape in filter(None, _ESCAPE.findall(_typed(node, source))):
            meaning = "a backspace" if escape == "b" else "a special character"
            return f"inside double quotes, YAML turns \\{escape} into {meaning}. {SINGLE_QUOTES}"
    return None


def run_together_key(name: yaml.Node, value: yaml.Node, *, is_header: bool) -> str | None:
    """The key that was meant, where YAML has read a key and its value as one key. The rest may be a secret."""
    meant = re.match(r"([\w-]+)[:= ]" if is_header else r"([A-Za-z][\w-]*)[:=]", name.value)
    return meant[1] if meant and value.value == "" and value.tag == _NULL else None


def empty_rule(key: tuple[str | int, ...], value: yaml.Node) -> str | None:
    """A skill, a gate or a bound that is left with no value, as when the lines under it are commented out."""
    path = key[2:] if key[0] == "tiers" else key
    is_rule = len(path) > 1 and path[0] in ("skills", "gates") and "graders" not in path
    if is_rule and value.value == "" and value.tag == _NULL:
        return "this key has no value, which would remove it. Give it one, delete the line, or write null to remove it."
    return None


def option_slip(option: str, node: yaml.Node, grader: dict[str, object], source: str) -> str | None:
    """What is wrong with the value of a grader's option, and the cure."""
    if option not in _TEXT_OPTIONS:
        return None
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    unquoted = [item for item in items if isinstance(item, yaml.ScalarNode) and not item.style]
    for item in unquoted:
        if re.match(r"[ \t]+#[^\s#]", source[item.end_mark.index : item.end_mark.index + 80]):
            return "YAML drops the text from # on, as a comment. Put the value in quotes, or a space after the #."
        is_exact = grader.get("type") == "includes" and grader.get("normalise") is False
        if is_exact and item.value in ("True", "TRUE", "False", "FALSE"):
            return f"YAML turns {item.value} into {item.value.lower()}. Put it in quotes."
    if option == "value" and node.tag == _NULL:
        return "YAML reads this as no value. To compare with a text such as null, put it in quotes; or remove `value`."
    for one, other in pairwise(unquoted if option == "value" else ()):
        both = source[one.start_mark.index : other.end_mark.index]
        if re.fullmatch(r"\D*(?:\d{1,2},\d{3}|\d{3},0\d\d)(?!\d).*", both):
            return "inside [ ], a comma splits a number such as 1,000 in two. Quote it, or put a space after the comma."
    is_block = getattr(node, "style", None) in ("|", ">")
    if option in _PATTERN_OPTIONS and is_block and node.value.endswith("\n") and not re.match(r"\(\?\w*x", node.value):
        return "YAML keeps the line break at the end, and the pattern would need it too. Start the block with |- or >-."
    return None


def is_tagged_as_text(node: yaml.Node, source: str) -> bool:
    return source.startswith("!!str", node.start_mark.index)


def _typed(node: yaml.Node, source: str) -> str:
    return source[node.start_mark.index : node.end_mark.index]
