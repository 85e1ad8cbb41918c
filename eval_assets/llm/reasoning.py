"""Separates what a model thought from what it answered."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from eval_assets.model import Json
from eval_assets.support.json_text import parse_json

_TAGS = {
    "<think>": "</think>",  # DeepSeek, Qwen, GLM and most other open models
    "<thinking>": "</thinking>",  # Claude and Nova, in the text of a reply
    "<seed:think>": "</seed:think>",
    "[think]": "[/think]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|start_thinking|>": "<|end_thinking|>",  # Command A
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThoughts
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
    "<|channel>thought": "<channel|>",  # Gemma
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<scratchpad>": "</scratchpad>",
}
_ALSO_XML = ("<reasoning>", "<scratchpad>")
"""Inside another element, these tags are part of an XML answer and mark no reasoning."""
_XML_TAG = re.compile(r"<(/?)([A-Za-z_][\w:.-]*+)[^<>]*+>")
_TAG = re.compile("|".join(re.escape(tag) for pair in _TAGS.items() for tag in pair), re.I | re.A)
_OPENING = {closing: opening for opening, closing in _TAGS.items()}
_AROUND_ANSWER = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_(?:RESPONSE|TEXT)|return|end)\|>")
_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details")
_QUOTES = ("``", '""', "''")


def may_hold_reasoning(text: str) -> bool:
    """A quick first test: if it is False, the text holds no reasoning. It works on JSON text too."""
    lowered = text.lower()
    return any(word in lowered for word in ("think", "thought", "reasoning", "scratchpad", "channel|>"))


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer. A text without reasoning comes back unchanged, as the answer.

    A block that is never closed runs to the end. A closing tag with no opening one ends reasoning that began with the
    text, since many chat templates write the opening tag into the prompt.
    """
    if not may_hold_reasoning(text) or not _TAG.search(text) or _as_json(text) is not None:
        return "", text
    thoughts: list[str] = []
    said: list[str] = []
    position, opened, has_spoken, in_code, scanned = 0, None, False, False, 0
    nested = _nested_tags(text)
    for found in _TAG.finditer(text):
        tag, start, end = found[0].lower(), found.start(), found.end()
        if opened:
            if tag == _TAGS[opened]:
                thoughts.append(text[position:start])
                position, scanned, opened = end, end, None
            continue
        has_spoken = has_spoken or bool(text[scanned:start].strip())
        in_code ^= text.count("```", scanned, start) % 2 == 1
        scanned = start
        if text[start - 1 : start] + text[end : end + 1] in _QUOTES:
            continue
        if tag in _TAGS:
            is_mentioned = has_spoken and text[start - 1] == " " and not _begins_block(text, tag, end)
            if in_code or is_mentioned or (tag in _ALSO_XML and start in nested):
                continue
            said.append(text[position:start])
            position, opened = end, tag
        elif _OPENING[tag] not in _ALSO_XML and not (in_code and "```" in text[end : end + 2000]):
            thoughts += [*said, text[position:start]]
            position, scanned, said, has_spoken, in_code = end, end, [], False, False
    if not position:
        return "", text
    (thoughts if opened else said).append(text[position:])
    return _joined(thoughts), _AROUND_ANSWER.sub("", "".join(said)).strip()


def without_reasoning(value: Json) -> Json:
    """An output with all reasoning removed: from its texts, and from any provider's message that it contains."""
    if isinstance(value, str):
        if may_hold_reasoning(value) and (parsed := _as_json(value)) is not None:
            answer = without_reasoning(parsed)
            return value if answer == parsed else json.dumps(answer, ensure_ascii=False)
        return split_reasoning(value)[1]
    if isinstance(value, list):  # A removed block becomes {}, so that a path such as content.1.text still works.
        return [{} if is_reasoning_block(each) else without_reasoning(each) for each in value]
    if isinstance(value, dict):
        left_out = _FIELDS if value.get("role") == "assistant" else ("reasoning_content", "reasoning_details")
        return {key: without_reasoning(each) for key, each in value.items() if key not in left_out}
    return value


def is_reasoning_block(value: Json) -> bool:
    """Whether it is a thinking block of Anthropic's or Mistral's, or a reasoning item of OpenAI's Responses."""
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    return (kind == "thinking" and "thinking" in value) or (kind == "reasoning" and "summary" in value)


def reasoning_in(entry: Mapping[str, Json]) -> str:
    """The reasoning that a provider's message holds apart from its text."""
    if is_reasoning_block(entry):
        return _texts([entry.get("thinking"), entry.get("content") or entry.get("summary")])
    content = entry.get("content")
    blocks = [reasoning_in(each) for each in content if is_reasoning_block(each)] if isinstance(content, list) else []
    # OpenRouter gives the same reasoning in two fields.
    return _joined(blocks) or next(filter(None, (_texts(entry[name]) for name in _FIELDS if entry.get(name))), "")


def _texts(value: Json) -> str:
    if isinstance(value, list):
        return _joined([_texts(each) for each in value])
    if isinstance(value, dict):
        return _texts(value.get("text") or value.get("summary"))
    return value if isinstance(value, str) else ""


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, texts)))


def _begins_block(text: str, opening: str, position: int) -> bool:
    """Whether the tag begins a block: the next tag closes it, or text follows at once, as in a cut-off block."""
    following = _TAG.search(text, position)
    if following and following[0].lower() == _TAGS[opening]:
        return True
    return text[position : position + 1] not in ("", " ", ",", ".")


def _nested_tags(text: str) -> set[int]:
    """The positions of the opening tags that stand inside an element of another name."""
    nested: set[int] = set()
    candidates: list[int] = []
    opened_at: dict[str, int] = {}
    for tag in _XML_TAG.finditer(text):
        if tag[0].lower() in _ALSO_XML:
            candidates.append(tag.start())
        elif not tag[1]:
            opened_at.setdefault(tag[2], tag.start())
        elif (start := opened_at.pop(tag[2], None)) is not None:
            while candidates and candidates[-1] > start:
                nested.add(candidates.pop())
    return nested


def _as_json(text: str) -> Json:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(text)
    return None
