"""Writes docs/config.md from the config's JSON Schema: ./eval.sh python scripts/config_reference.py"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from eval_assets.config.json_schema import VARIABLE, json_schema
from eval_assets.model import Json

PAGE = Path(__file__).parents[1] / "docs" / "config.md"

_OPENING = """\
# Config reference

<!-- Written by scripts/config_reference.py from the fields' docstrings. Edit those, then run it. -->

Every key of `evals.yaml`. An unknown key is refused, with the nearest valid one. Paths and modules resolve from the
config's folder. A boolean is false unless a default is given. A text, number or boolean can be `${VARIABLE}` or
`${VARIABLE:-default}`.

`eval-assets schema` prints the same as a JSON Schema. Editors that use yaml-language-server complete and check the
config once it starts with the line that `init` writes:

```yaml
# yaml-language-server: $schema=evals.schema.json
target: {python: "${AGENT:-agent:handle}"}
```
"""
_WORDS = {"string": "text", "integer": "integer", "boolean": "boolean"}
_ANY_SCALAR = "text or boolean or integer"
_SHARED_SECTIONS = {"target.user": "A model", "judge.price": "A price", "toxicity.extract": "A pattern to extract"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class Reference:
    def __init__(self) -> None:
        self.top = json_schema()
        self.sections = self.top["$defs"]
        self.graders = {
            name: section["properties"]["type"]["anyOf"][0]["const"]
            for name in _names_in(self.sections["Skill"]["properties"]["graders"])
            if (section := self.sections[name])
        }
        self.paths: dict[str, str] = {}
        queue = [("", self.top)]
        for parent, section in queue:  # breadth first, so that a section is named by its shortest path
            for key, option in section["properties"].items():
                for name in _names_in(option):
                    if name not in self.paths | self.graders and "properties" in self.sections[name]:
                        each = ".NAME" if option.get("type") == "object" else "[]" if "items" in option else ""
                        self.paths[name] = f"{parent}{key}{each}"
                        queue.append((f"{self.paths[name]}.", self.sections[name]))

    def page(self) -> str:
        order = list(self.top["properties"])
        model = self.sections["ModelSpec"]["properties"]
        keys = [set(self.sections[name]["properties"]) for name in self.graders]
        first = self.sections[next(iter(self.graders))]
        common = {key: option for key, option in first["properties"].items() if all(key in each for each in keys)}
        parts = [_OPENING, "## Top level\n", self.keys(self.top)]
        for name, path in sorted(self.paths.items(), key=lambda each: order.index(re.split(r"\W", each[1])[0])):
            section, shared, also = self.sections[name], {}, ""
            if name != "ModelSpec" and model.keys() <= section["properties"].keys():
                shared, also = model, f"It also takes the keys of {self.link('ModelSpec')}."
            elif common.keys() <= section["properties"].keys():
                shared, also = common, "It also takes the keys of [every grader](#graders)."
            heading = f"## {self.title(name, path)}\n"
            parts += [heading, _paragraph(section.get("description", ""), also), self.keys(section, shared)]
        kind = {"enum": ["TYPE"], "description": "One of the types below. [graders.md](graders.md) has examples."}
        value = first["properties"]["value"]
        value = value | {"description": f"{value['description']} Only for a type that compares with a label."}
        every = {"properties": common | {"type": kind, "value": value}, "required": ["type"]}
        parts += ["## Graders\n", self.keys(every)]
        for name, kind_name in self.graders.items():
            section = self.sections[name]
            said = section["properties"].get("value", {}).get("description")
            shared = {*common, *["value"] * (said == first["properties"]["value"]["description"])}
            parts += [f"### `type: {kind_name}`\n", _paragraph(section["description"]), self.keys(section, shared)]
        return "\n".join(filter(None, parts))

    def keys(self, section: Json, left_out: Json = ()) -> str:
        """A list item for each key: its name, its values and default, and its meaning."""
        items = []
        for key, option in section["properties"].items():
            if key not in left_out:
                about = "; ".join(filter(None, [self.values(option), _default(key, section)]))
                items.append(f"- `{key}` ({about}): {' '.join(option.get('description', '').split())}\n")
        return "".join(items)

    def title(self, name: str, path: str) -> str:
        """A section is named by its path, unless it is used in many places."""
        return _SHARED_SECTIONS.get(path, f"`{path}`")

    def link(self, name: str) -> str:
        title = self.title(name, self.paths[name])
        anchor = re.sub(r"[^\w-]", "", title.lower().replace(" ", "-"))
        return f"[{title[0].lower()}{title[1:]}](#{anchor})"

    def values(self, node: Json) -> str:
        if "anyOf" in node:
            forms = [self.values(each) for each in node["anyOf"] if each not in (VARIABLE, {"type": "null"})]
            forms = [
                "a list of such" if form.removeprefix("list of ") in set(forms) - {form} else form for form in forms
            ]
            forms.sort(key="a list of such".__eq__)
            return (
                " or ".join(dict.fromkeys(forms))
                .replace(_ANY_SCALAR + " or number", "value")
                .replace(_ANY_SCALAR, "value")
            )
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            return "[grader](#graders)" if name in self.graders else self.link(name) if name in self.paths else "JSON"
        if "enum" in node or "const" in node:
            return ", ".join(f"`{each}`" for each in node.get("enum") or [node["const"]])
        if node.get("type") == "array":
            return f"list of {self.values(node['items'])}" if node.get("items") else "list"
        if node.get("type") == "object":
            inner = next(iter(node.get("patternProperties", {}).values()), node.get("additionalProperties"))
            return f"mapping to {self.values(inner)}" if isinstance(inner, dict) else "mapping"
        if "minimum" in node and "maximum" in node:
            return f"{node['minimum']:g} to {node['maximum']:g}"
        bounds = ", ".join(f"{sign}{node[key]:g}" for key, sign in _BOUNDS.items() if key in node)
        return f"{_WORDS.get(node.get('type'), node.get('type', 'JSON'))} {bounds}".strip()


def _names_in(node: Json) -> Iterator[str]:
    yield from (name for name in re.findall(r'"#/\$defs/(\w+)"', json.dumps(node)) if name != "Variable")


def _default(key: str, section: Json) -> str:
    option = section["properties"][key]
    default = option.get("default")
    if key in section.get("required", ()):
        return "required"
    if (
        default is None
        or default is False
        or default in ([], {}, "")
        or ("$ref" in option and isinstance(default, dict))
    ):
        return ""
    text = (
        f"{default:g}" if isinstance(default, float) else default if isinstance(default, str) else json.dumps(default)
    )
    return f"default `{text}`"


def _paragraph(*texts: str) -> str:
    return f"{text}\n" if (text := " ".join(" ".join(texts).split())) else ""


if __name__ == "__main__":
    PAGE.write_text(Reference().page(), encoding="utf-8")
