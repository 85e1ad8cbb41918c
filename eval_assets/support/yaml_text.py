"""Reads and writes YAML so that a value is what it looks like: `no`, `007` and `12:30` are text."""

import re
from collections.abc import Iterator

import yaml

from eval_assets.model import Json
from eval_assets.support.limits import MAX_CELL_BYTES, MAX_DEPTH
from eval_assets.support.numerals import spelled_float

# YAML 1.1 would read `no` as false, `007` as 7 and `12:30` as 750. Only what JSON would read as a value is one here.
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})")
_DECIMAL = re.compile(r"-?((0|[1-9]\d*)\.\d+|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_CUT_BY_COMMENT = re.compile(r" #\w")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def unquoted_value(text: str) -> Json:
    """What a scalar without quotes stands for."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return spelled_float(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text.lower(), text)


class LocatedMapping(dict[str, Json]):
    line: int


class YamlError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def documents(text: str, *, refuse_cut_values: bool = False) -> Iterator[Json]:
    """Each document of the text. Its mappings are LocatedMappings. Raises YamlError.

    With `refuse_cut_values`, an unquoted `order #1182` is refused, since YAML would drop the number as a comment.
    """
    try:
        builder = _Builder(text, refuse_cut_values)
        for event in builder.events:
            if isinstance(event, yaml.NodeEvent):
                yield builder.value(event, 0)
    except yaml.MarkedYAMLError as error:
        cure = "Indent with spaces, and quote a value that holds any of : { } [ ] #."
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        written = "".join(text.split("\n")[line - 1 : line])
        if written.startswith("```"):
            cure = "Remove the lines that start with ```, which are a Markdown code fence."
        raise YamlError(line, f"this is not valid YAML ({error.problem}). {cure}") from None
    except yaml.YAMLError:
        raise YamlError(1, "the file holds a control character, which YAML forbids. Remove it.") from None


class _Builder:
    """Builds values from the parser's events, which lets it stop at the limits before any harm is done."""

    def __init__(self, text: str, refuse_cut_values: bool) -> None:
        self.events = yaml.parse(text, _Loader)
        self._lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text) if refuse_cut_values else []
        self._anchors: dict[str, tuple[Json, int]] = {}
        self._size = 0
        """The characters built so far, with each alias counted in full."""
        self._max_size = 20 * len(text) + MAX_CELL_BYTES

    def value(self, event: yaml.NodeEvent, depth: int) -> Json:
        line, before = event.start_mark.line + 1 if event.start_mark else 1, self._size
        if depth > MAX_DEPTH:
            raise YamlError(line, f"lists and mappings are nested more than {MAX_DEPTH} deep. Flatten them.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlError(line, "a value that starts with * names an anchor, and there is none. Quote it.")
            value, size = self._anchors[event.anchor]
            self._size += size
            if self._size > self._max_size:
                raise YamlError(line, "its aliases make the file many times larger. Use fewer.")
            return value
        tag = getattr(event, "tag", None)
        if tag and not tag.startswith("tag:yaml.org,2002:"):
            raise YamlError(line, "a value that starts with ! is read as a tag. Quote it.")
        self._size += 8
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(each, depth + 1) for each in self._children()]
        else:
            value = self._mapping(line, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _children(self) -> Iterator[yaml.NodeEvent]:
        while isinstance(event := next(self.events), yaml.NodeEvent):
            yield event

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Json:
        self._size += len(event.value)
        if len(event.value) > MAX_CELL_BYTES:
            raise YamlError(line, f"a value is longer than {MAX_CELL_BYTES >> 20} MB. Shorten it.")
        if event.style or (event.tag or "").endswith(":str"):
            return event.value
        end = event.end_mark
        if end and end.line < len(self._lines) and _CUT_BY_COMMENT.match(self._lines[end.line], end.column):
            raise YamlError(line, "YAML drops what follows ' #'. Quote the value, or put a space after a comment's #.")
        value = unquoted_value(event.value)
        return event.value if value in (float("inf"), float("-inf")) else value

    def _mapping(self, line: int, depth: int) -> LocatedMapping:
        mapping, merged = LocatedMapping(), []
        mapping.line = line
        for key in self._children():
            at = key.start_mark.line + 1 if key.start_mark else line
            if not isinstance(key, yaml.ScalarEvent):
                raise YamlError(at, 'a value that starts with { needs quotes, as in "{{ name }}".')
            value = self.value(next(self._children()), depth + 1)
            if key.value == "<<" and not key.style:
                merged += value if isinstance(value, list) else [value]
            elif mapping.setdefault(key.value, value) != value:
                raise YamlError(at, f"the key '{key.value[:60]}' appears twice with different values. Keep one.")
        for other in merged:
            if not isinstance(other, dict):
                raise YamlError(line, "<< takes a mapping, or a list of them.")
            mapping.update({key: value for key, value in other.items() if key not in mapping})
        return mapping


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None if unquoted_value(text) == text else "'"
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, '"' if re.search("[\x85\u2028\u2029]", text) else style
        )


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)
_Dumper.add_multi_representer(float, lambda dumper, value: dumper.represent_float(float(value)))


def dump(value: Json) -> str:
    """YAML that `documents` reads back as the same value."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
