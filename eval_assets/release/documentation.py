"""Tells the files that only people read from those that the system under test may read."""

import re
from collections.abc import Callable, Iterable, Iterator

from eval_assets.model import Json
from eval_assets.support.named_files import matcher, paths_in
from eval_assets.support.source_files import project_modules
from eval_assets.targets import Target

_DOCUMENT = re.compile(r"\.(md|mdx|markdown|rst|adoc)$|(^|/)docs?/.*\.(txt|html|pdf|png|jpe?g|gif|svg)$", re.IGNORECASE)
PROMPT = re.compile(r"(^|[/_.-])(prompts?|instructions?|templates?)[/_.-]|(^|/)(system|skill)\.\w+$", re.IGNORECASE)


def documentation_test(target: Target, relevant_files: Iterable[str]) -> Callable[[str], bool]:
    """A test for a document that is not named like a prompt, and that neither the target nor `relevant_files` names.

    It can take a file that the system does read for documentation. That only pools more attempts, but it is no ground
    for skipping a run.
    """
    paths = [*_texts(target.model_dump(mode="json")), *(each for each in relevant_files if not each.startswith("!"))]
    is_named = matcher([*paths, *paths_in_code(target)])
    return lambda file: bool(_DOCUMENT.search(file)) and not (PROMPT.search(file) or is_named(file))


def paths_in_code(target: Target) -> list[str]:
    if not (python := target.python):
        return []
    modules = project_modules(python.function.partition(":")[0], python.root)
    return [path for module in modules.values() for path in paths_in(module)]


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
