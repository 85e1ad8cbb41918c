"""Reads a promptfoo config, and the files of tests that it names."""

import csv
import glob
import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.model import Json, as_text, pick
from eval_assets.support import yaml_text
from eval_assets.support.equality import listed
from eval_assets.support.json_text import structured
from eval_assets.support.limits import MAX_CELL_BYTES, MAX_DEPTH, MAX_FILE_BYTES
from eval_assets.tables.delimited import HEADER_LINES
from eval_assets.tables.files import blocks
from eval_assets.tables.rows import FileOptions, read_rows

FILE = "file://"
MAX_CASES = 100_000
_MAX_REFERENCES = 1_000_000
_CODE = re.compile(r"\.(?:[cm]?[jt]s|py|rb|go|sh)(?::[\w.]+)?$")
_ASSERTION_IN_CELL = re.compile(r"((?:not-)?[a-z][a-z0-9-]*)(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_OLD_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_TYPE = re.compile(
    r"(?:not-)?(?:i?contains(?:-\w+)?|is-(?:json|html|xml|sql|refusal|valid-[\w-]+)|equals|regex|starts-with|javascript|"
    r"python|ruby|webhook|similar|levenshtein|latency|cost|llm-rubric|search-rubric|agent-rubric|g-eval|factuality|"
    r"model-graded-\w+|answer-relevance|context-\w+|conversation-relevance|classifier|moderation|guardrails|rouge-\w|"
    r"bleu|gleu|meteor|perplexity(?:-score)?|pi|finish-reason|word-count|numeric-match|tool-call-f1|skill-used|"
    r"trace-[\w-]+|trajectory)"
)


class Unsupported(Exception):
    """Some part of the config has no counterpart here. The message says why, and what to do."""


class Suite:
    """A promptfoo config with its `$ref`s resolved."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._references = 0
        if _CODE.search(path.name):
            raise BadInput(f"{path.name} is code, which is never run. Save the config that it builds as YAML or JSON.")
        written = _parsed(path)
        if not isinstance(written, dict) or not written.keys() & {"providers", "targets", "tests", "prompts"}:
            raise BadInput(f"{path.name} is not a promptfoo config: it has no prompts, providers or tests.")
        self.config: dict[str, Json] = self._resolved(written, written, 0)
        self.unread: list[str] = []
        """The sources of tests that `tests` could not read, each with the reason."""

    def files(self, reference: str, folder: Path | None = None) -> list[Path]:
        """The files that a path or a glob names, from the config's folder."""
        name, folder = reference.removeprefix(FILE), folder or self.path.parent
        if _CODE.search(name):
            raise Unsupported(f"{name} is code, which is never run")
        if "://" in name:
            raise Unsupported(f"{name.partition('?')[0]} is not a local file. Download it, and import again")
        found = [name] if (folder / name).is_file() else sorted(glob.glob(name, root_dir=folder, recursive=True))  # noqa: PTH207
        if not found:
            raise Unsupported(f"there is no file {name}. Put it in place, and import again")
        if any(part.startswith(".") and part != ".." for each in found for part in Path(each).parts):
            raise Unsupported(f"{name} is hidden, as files of secrets are. Copy it to a plain name, and import again")
        return [folder / each for each in found]

    def content(self, path: Path) -> Json:
        """The value in a JSON or YAML file, or the text of any other."""
        try:
            if path.suffix in (".json", ".yaml", ".yml"):
                value = _parsed(path)
                return self._resolved(value, value, 0)
            return text_of(path).strip()
        except BadInput as error:
            raise Unsupported(str(error).removesuffix(".")) from None

    def loaded(self, value: Json) -> Json:
        """The content of the file, if the value is a reference to one."""
        if not (isinstance(value, str) and value.startswith(FILE)):
            return value
        if len(files := self.files(value)) > 1:
            raise Unsupported(f"{value} names several files where one is needed")
        return self.content(files[0])

    @cached_property
    def default_test(self) -> dict[str, Json]:
        try:
            return self._whole(self.loaded(self.config.get("defaultTest") or {}), self.path.parent)
        except Unsupported as error:
            self.unread.append(f"defaultTest: {error}")
            return {}

    def tests(self) -> Iterator[dict[str, Json]]:
        """Each test, with those of the scenarios. `defaultTest` is not yet applied."""
        yield from self._tests(self.config.get("tests"), self.path.parent, 0)
        for written in listed(self.config.get("scenarios") or []):
            try:
                scenarios = list(map(_mapping, listed(self.loaded(written))))
            except Unsupported as error:
                self.unread.append(f"scenarios: {error}")
                continue
            for scenario in scenarios:
                parts = (self._tests(scenario.get(key) or [{}], self.path.parent, 0) for key in ("config", "tests"))
                yield from (merged(shared, test) for shared, test in product(*parts))

    def combinations(self, variables: dict[str, Json], *, expand: bool) -> list[dict[str, Json]]:
        """One set of variables for each choice from the lists of texts, and from the files that a glob names."""
        choices = []
        for value in variables.values():
            if isinstance(value, str) and value.startswith(FILE):
                choices.append(list(map(self._variable_in, self.files(value))))
            elif expand and isinstance(value, list) and value and isinstance(value[0], str):
                is_file = [isinstance(each, str) and each.startswith(FILE) for each in value]
                choices.append(
                    [self._variable_in(self.files(v)[0]) if f else v for v, f in zip(value, is_file, strict=True)]
                )
            else:
                choices.append([value])
        if prod(map(len, choices)) > MAX_CASES:
            raise BadInput(
                f"{self.path.name}: a test's lists of variables make over {MAX_CASES:,} cases. Shorten them."
            )
        return [dict(zip(variables, each, strict=True)) for each in product(*choices)]

    def _variable_in(self, path: Path) -> Json:
        """promptfoo gives a variable the text of its file, and that of a YAML file as JSON."""
        if path.suffix in (".yaml", ".yml"):
            return json.dumps(self.content(path), ensure_ascii=False, separators=(",", ":"))
        try:
            return text_of(path).strip()
        except BadInput:
            raise Unsupported(f"{path.name} is not a UTF-8 text file of at most 16 MB") from None

    def _tests(self, written: Json, folder: Path, depth: int) -> Iterator[dict[str, Json]]:
        for entry in listed(written or []):
            try:
                if depth > 10:
                    raise Unsupported("files of tests name each other in a circle")
                if isinstance(entry, dict) and "path" in entry:
                    entry = entry["path"]
                if not isinstance(entry, str):
                    yield self._whole(entry, folder)
                    continue
                name, _, sheet = entry.partition("#")
                for path in self.files(name, folder):
                    if path.suffix in (".csv", ".xlsx"):
                        yield from _tests_in_table(path, sheet or None)
                    elif path.suffix == ".jsonl":
                        yield from (self._whole(row, folder) for _, row in read_rows(path, max_bytes=MAX_FILE_BYTES))
                    else:
                        yield from self._tests(self.content(path), path.parent, depth + 1)
            except Unsupported as error:
                self.unread.append(f"tests: {error}")

    def _whole(self, written: Json, folder: Path) -> dict[str, Json]:
        """A test with the variables that it keeps in files."""
        test = _mapping(written)
        variables = test.get("vars") or {}
        if not isinstance(variables, dict):
            files = [path for name in listed(variables) for path in self.files(str(name), folder)]
            variables = {key: value for path in files for key, value in _mapping(self.content(path)).items()}
        for key in ("options", "metadata"):
            _mapping(test.get(key) or {})
        return test | {"vars": variables, "assert": listed(test.get("assert") or [])}

    def _resolved(self, value: Json, root: Json, depth: int) -> Json:
        if depth > MAX_DEPTH or self._references > _MAX_REFERENCES:
            raise BadInput(f"{self.path.name}: its `$ref`s lead in a circle, or make it far too large. Mend them.")
        if isinstance(value, list):
            return [self._resolved(item, root, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(reference := value.get("$ref"), str) and reference.startswith("#/"):
            # One that leads nowhere in the config belongs to a JSON Schema, or is reported as an unknown assertion.
            found = pick(root, reference[2:].replace("/", "."))
            if found is not None and not reference.startswith(("#/$defs", "#/definitions")):
                self._references += len(as_text(found)) // 100 + 1
                rest = {key: part for key, part in value.items() if key != "$ref"}
                return self._resolved(found | rest if isinstance(found, dict) else found, root, depth + 1)
        return {key: self._resolved(part, root, depth + 1) for key, part in value.items()}


def merged(default: dict[str, Json], test: dict[str, Json]) -> dict[str, Json]:
    """A test over its defaults. It has the assertions of both."""
    both = {key: (default.get(key) or {}) | (test.get(key) or {}) for key in ("vars", "options", "metadata")}
    return default | test | both | {"assert": [*default.get("assert", []), *test.get("assert", [])]}


def comma_separated(text: str) -> list[str]:
    """The values of `contains-any: a, "b, c"`. They may also stand on several lines, or be a list in JSON."""
    if isinstance(values := structured(text), list):
        return [as_text(each) for each in values]
    rows = csv.reader(text.replace('\\"', '""').splitlines(keepends=True), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row if cell.strip()]


def text_of(path: Path) -> str:
    return "".join(blocks(path, MAX_CELL_BYTES))


def _parsed(path: Path) -> Json:
    text = text_of(path)
    try:
        return json.loads(text) if path.suffix == ".json" else next(yaml_text.documents(text), None)
    except yaml_text.YamlError as error:
        raise BadInput(f"{path.name} {error}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path.name} is not valid JSON: {error}.") from None


def _mapping(value: Json) -> dict[str, Json]:
    if not isinstance(value, dict):
        raise Unsupported(f"'{as_text(value)[:60]}' stands where a mapping is needed")
    return value


def _tests_in_table(path: Path, sheet: str | None) -> Iterator[dict[str, Json]]:
    top = "".join(next(blocks(path), "").splitlines(keepends=True)[:HEADER_LINES]) if path.suffix == ".csv" else ""
    # The header is the row with the assertions' columns, or else the first, whatever the rows below it look like.
    header = re.findall(r"__expected\d*", top.lower()) or re.findall(r'[^\s",;|][^\t\r",;|]*', top.partition("\n")[0])
    for _, row in read_rows(
        path, [name.strip() for name in header], max_bytes=MAX_FILE_BYTES, options=FileOptions(sheet=sheet)
    ):
        yield _test_in_row(row)


def _test_in_row(row: dict[str, Json]) -> dict[str, Json]:
    test: dict[str, Json] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for column, cell in row.items():
        if re.fullmatch(r"_expected\d*", column, re.IGNORECASE):
            raise Unsupported(f"the column `{column}` would be a variable. For assertions, write `_{column}`")
        if not column.startswith("__"):
            test["vars"][column] = cell or ""
        elif cell is None or column == "__metric":
            continue
        elif column.startswith("__expected"):
            assertion = _assertion_in_cell(cell.strip()) | ({"metric": row["__metric"]} if row.get("__metric") else {})
            for name, setting in row.items():
                if setting and name.rpartition(":")[0] in ("__config:__expected", f"__config:{column}"):
                    assertion[name.rpartition(":")[2]] = yaml_text.unquoted_value(setting)
            test["assert"].append(assertion)
        elif column.startswith("__metadata"):
            key = column.partition(":")[2]
            test["metadata"][key.removesuffix("[]")] = comma_separated(cell) if key.endswith("[]") else cell
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        elif not column.startswith("__config:"):
            test[column[2:]] = yaml_text.unquoted_value(cell) if column == "__threshold" else cell
    return test


def _assertion_in_cell(cell: str) -> dict[str, Json]:
    """`contains: Paris` or `similar(0.8): Hello`. A cell that starts with no type of assertion is to be equalled."""
    if cell.startswith(FILE) and _CODE.search(cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if found := _ASSERTION_IN_CELL.fullmatch(cell):
        kind = _OLD_NAMES.get(found[1], found[1]) if found[3] is not None else found[1]
        if _TYPE.fullmatch(kind):
            threshold = float(found[2]) if found[2] else 0.8 if kind.endswith("similar") else None
            parts = {"type": kind, "value": (found[3] or "").strip() or None, "threshold": threshold}
            return {key: part for key, part in parts.items() if part is not None}
    return {"type": "equals", "value": cell}
