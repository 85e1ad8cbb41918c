"""Reads evals.yaml into plain data, remembering each key's line so that an error can point at it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from eval_assets.config import yaml_slips
from eval_assets.errors import BadInput
from eval_assets.privacy.secrets import scrub
from eval_assets.support.limits import MAX_CELL_BYTES, MAX_DEPTH
from eval_assets.support.yaml_text import unquoted_value

Key = tuple[str | int, ...]

MAX_VALUES = 200_000
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}\n]*))?\}")
_HIDDEN_OPEN = "\ufdd0"  # noncharacters, which Unicode keeps for a program's own use
_HIDE_BRACES = str.maketrans("{}", "\ufdd0\ufdd1")
_SHOW_BRACES = str.maketrans("\ufdd0\ufdd1", "{}")
_ABSENT = object()


@dataclass(frozen=True)
class Override:
    """A value in which an environment variable has replaced the default."""

    variable: str
    text: str
    default: str
    """The value as it is with the default of each of its variables."""


@dataclass
class Document:
    path: Path
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Key, int] = field(default_factory=dict)
    unset: dict[Key, str] = field(default_factory=dict)
    """The environment variables that values name but that are not set."""
    overridden: dict[Key, Override] = field(default_factory=dict)
    _after_comma: set[Key] = field(default_factory=set)
    """The keys inside { } that have no value, as the rest of an unquoted sentence has."""
    _source: str = ""
    """The text that was parsed."""

    def problem(self, key: Key, message: str) -> str:
        """The message, after the file, line and key that it is about."""
        line = next((self.lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self.lines), None)
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")
        return scrub(f"{self.path.name}{f' line {line}' if line else ''}: {f'{name}: ' if name else ''}{message}")

    def explain(self, error: ValidationError) -> str:
        """Pydantic's complaints in the user's terms, one for each key."""
        problems: dict[Key, str] = {}
        # A value that fits no side of a union draws a complaint from each; our own sentences come first.
        for each in sorted(error.errors(), key=lambda each: each["type"] != "value_error"):
            key: Key = ()
            for part in each["loc"]:
                key += (part,) if (*key, part) in self.lines else ()
            message = each["msg"].removeprefix("Value error, ")
            if each["type"] == "missing":
                message = f"the key '{each['loc'][-1]}' is missing. Add it."
            elif each["type"] in ("model_type", "dict_type", "model_attributes_type"):
                example = ", such as {min: 0.9}" if key[-1:] == ("gate",) else ""
                message = f"this should be a mapping of keys to values{example}."
            elif each["type"] in ("list_type", "tuple_type"):
                message = "this should be a list. Put it in [ ], or start each item's line with a dash."
            elif each["type"] == "float_parsing":
                message = "this should be a plain number, such as 0.85, with no unit, percent sign or comma."
            elif each["type"] == "less_than_equal" and each["ctx"]["le"] == 1:
                message = "this should be a share from 0 to 1. For 85%, write 0.85."
            elif each["type"] == "string_type":
                message = "this should be text. Put it in quotes."
            elif each["type"] == "string_pattern_mismatch" and each["loc"][-1] == "[key]":
                message = "a name starts with a letter and holds only letters, digits, _ and -."
            elif unknown := re.match(r"unknown key '(.*?)'\.", message):
                key += (unknown[1],)
                if key in self._after_comma:
                    message += " Inside { }, a comma ends a value: quote text that holds one, and write 0,8 as 0.8."
            problems.setdefault(key, message)
        deepest = [key for key in problems if not any(other != key and other[: len(key)] == key for other in problems)]
        return "\n".join(self.problem(key, problems[key]) for key in deepest[:10])

    def _build(self, node: yaml.Node, key: Key, loader: yaml.SafeLoader) -> Any:
        self.lines.setdefault(key, node.start_mark.line + 1)
        if len(key) > MAX_DEPTH or len(self.lines) > MAX_VALUES:
            raise BadInput(f"{self.path.name} nests past {MAX_DEPTH} levels or holds over {MAX_VALUES:,} values.")
        if slip := yaml_slips.scalar_slip(node, self._source):
            raise BadInput(self.problem(key, slip))
        if isinstance(node, yaml.SequenceNode):
            items = (self._build(item, (*key, index), loader) for index, item in enumerate(node.value))
            return [item for item in items if item is not _ABSENT]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, loader)
        if _HIDDEN_OPEN in node.value and _VARIABLE.search(text := node.value.translate(_SHOW_BRACES)):
            return self._substitute(text, key)
        is_text = getattr(node, "style", None) or yaml_slips.is_tagged_as_text(node, self._source)
        return node.value if is_text else unquoted_value(node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key, loader: yaml.SafeLoader) -> dict[str, Any]:
        own: set[str] = set()
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise BadInput(self.problem(key, 'a value that starts with { needs quotes, as in "{{ input }}".'))
            is_header = key[-1:] == ("headers",)
            if node.flow_style and (meant := yaml_slips.run_together_key(name, value, is_header=is_header)):
                self.lines[(*key, meant)] = name.start_mark.line + 1
                raise BadInput(self.problem((*key, meant), "put a colon and a space between this key and its value."))
            if name.value in own:
                self.lines[(*key, name.value)] = name.start_mark.line + 1
                raise BadInput(self.problem((*key, name.value), "this key is given twice. Keep one."))
            own.add(name.value)
        merged = yaml.MappingNode(node.tag, list(node.value))  # a copy: an anchor's node is visited again
        loader.flatten_mapping(merged)
        mapping = {}
        for name, value in merged.value:
            self.lines[(*key, name.value)] = name.start_mark.line + 1
            if node.flow_style and value.value == "":
                self._after_comma.add((*key, name.value))
            elif slip := yaml_slips.empty_rule((*key, name.value), value):
                raise BadInput(self.problem((*key, name.value), slip))
            if (built := self._build(value, (*key, name.value), loader)) is not _ABSENT:
                mapping[name.value] = built
        for name, value in merged.value if key[-2:-1] == ("graders",) else ():
            if slip := yaml_slips.option_slip(name.value, value, mapping, self._source):
                raise BadInput(self.problem((*key, name.value), slip))
        # No model means no judge, so that one variable can switch the judge on.
        if key == ("judge",) and "model" in own:
            mapping.setdefault("model", "")
        return mapping

    def _substitute(self, text: str, key: Key) -> Any:
        replacing = []

        def value(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            if escaped:
                return match[0][1:]
            if not os.environ.get(name) and default is None:
                self.unset[key] = name
                return match[0]
            chosen: str = os.environ.get(name) or default
            if default is not None and chosen != default:
                replacing.append(name)
            return chosen

        filled = _VARIABLE.sub(value, text)
        if replacing:
            by_default = _VARIABLE.sub(lambda match: value(match) if match[1] or match[3] is None else match[3], text)
            self.overridden[key] = Override(replacing[0], filled, by_default)
        return filled or _ABSENT


def read_document(path: Path) -> Document:
    document = Document(path)
    try:
        if path.stat().st_size > MAX_CELL_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_CELL_BYTES >> 20} MiB for a config.")
        # YAML would end `{url: ${URL}}` at the first brace, so a variable's braces are parsed as other characters.
        text = _VARIABLE.sub(lambda match: match[0].translate(_HIDE_BRACES), path.read_text(encoding="utf-8-sig"))
        document._source = text
        loader = yaml.SafeLoader(text)
        node = loader.get_single_node()
        data = document._build(node, (), loader) if node else None
    except FileNotFoundError:
        raise BadInput(
            f"there is no {path}. Run `eval-assets init` to start one, or name yours with --config."
        ) from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise BadInput(f"{path.name} nests past {MAX_DEPTH} levels.") from None
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = "Indent with spaces, and quote a value that holds any of : { } [ ] #."
        if "escape" in str(error.problem):
            cure = yaml_slips.SINGLE_QUOTES
        raise BadInput(f"{path.name}{line} is not valid YAML: {error.problem}. {cure}") from None
    except yaml.YAMLError:
        raise BadInput(f"{path.name} holds a control character, which YAML forbids. Save it as plain UTF-8.") from None
    if not isinstance(data, dict):
        raise BadInput(f"{path.name} should be a mapping with the keys target, skills and tiers.")
    document.data = data
    return document
