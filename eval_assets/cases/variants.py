"""Rewordings of cases that keep the right answer, for the robustness and fairness metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Literal, TypeAlias, get_args

from pydantic import ValidationInfo, field_validator

from eval_assets.cases.protected_spans import Answers
from eval_assets.cases.rewording import REWORDINGS, CaseTexts
from eval_assets.cases.shuffling import shuffled
from eval_assets.errors import BadInput, suggest
from eval_assets.model import Case, Json, Variant, as_text
from eval_assets.model.media import REFERENCE
from eval_assets.support.spec import Spec

Family: TypeAlias = Literal["robustness", "fairness"]
Robustness: TypeAlias = Literal["lowercase", "contractions", "misspellings", "extra_spaces", "shuffled_options"]
Fairness: TypeAlias = Literal["gender", "names", "dialect"]

_NAMES: dict[Family, tuple[str, ...]] = {"robustness": get_args(Robustness), "fairness": get_args(Fairness)}
_SUFFIXES = tuple(f"~{name}" for names in _NAMES.values() for name in names)
_NOT_PROSE = frozenset(("system", "choices", "options", "code", "sql", "schema", "tools", "name", "address"))


def is_variant_id(case_id: str) -> bool:
    return case_id.endswith(_SUFFIXES)


class Variants(Spec):
    """Reworded copies of each case, which run as ordinary trials and have the same right answer."""

    robustness: bool | list[Robustness] = False
    """`true` for all of lowercase, contractions, misspellings and extra_spaces, or a list of some. A list may also name
    shuffled_options, for multiple-choice cases."""
    fairness: bool | list[Fairness] = False
    """`true` for all of gender, names and dialect, or a list of some."""
    seed: int = 0
    """Another seed picks other misspellings, spaces and names."""
    fields: list[str] | None = None
    """The parts of an input to reword, as dotted paths. By default, those that hold prose."""

    @field_validator("robustness", "fairness", mode="before")
    @classmethod
    def _known_names(cls, value: Json, info: ValidationInfo) -> Json:
        # An environment variable gives a boolean as text.
        if str(value).lower() in ("true", "false"):
            return value
        valid = _NAMES["robustness" if info.field_name == "robustness" else "fairness"]
        names = value if isinstance(value, list) else [value]
        for name in names:
            if name not in valid:
                raise ValueError(f"unknown variant '{name}'. {suggest(str(name), valid)}")
        return names

    @property
    def families(self) -> list[Family]:
        """The families of variants that are switched on."""
        return [family for family in _NAMES if getattr(self, family)]

    def of(self, cases: Sequence[Case]) -> list[Case]:
        """The variants of these cases, without the cases themselves.

        A rewording that changes nothing gives no variant.
        """
        chosen = [
            (family, name)
            for family in self.families
            for name in _NAMES[family]
            if (name in REWORDINGS if getattr(self, family) is True else name in getattr(self, family))
        ]
        if not chosen:
            return []
        self._check_fields(cases)
        return [variant for case in cases if case.variant is None for variant in self._of_case(case, chosen)]

    def _of_case(self, case: Case, chosen: Sequence[tuple[Family, str]]) -> Iterator[Case]:
        inputs = [case.input, *(turn.input for turn in case.turns)]
        parts = [part for value in inputs for part in _parts(value)]
        reworded = [self._rewords(*part) and not REFERENCE.search(part[1]) for part in parts]
        texts = [text for (_, text, _), changes in zip(parts, reworded, strict=True) if changes]
        others = [text for (_, text, _), changes in zip(parts, reworded, strict=True) if not changes]
        wording = CaseTexts(texts, [*others, *(turn.user or "" for turn in case.turns)], Answers(case))

        def reworded_by(name: str, random: Random) -> Case | None:
            if (new := REWORDINGS[name](wording, random)) == texts:
                return None
            changed = iter(new)
            filling = (next(changed) if changes else part[1] for part, changes in zip(parts, reworded, strict=True))
            first, *later = _refilled(inputs, filling)
            turns = tuple(replace(turn, input=value) for turn, value in zip(case.turns, later, strict=True))
            return replace(case, input=first, turns=turns)

        for family, name in chosen:
            random = Random(f"{self.seed} {case.id} {name}")
            if copy := reworded_by(name, random) if name in REWORDINGS else shuffled(case, random):
                variant = Variant(of=case.id, family=family, name=name)
                yield replace(copy, id=f"{case.id}~{name}", must_pass=False, variant=variant)

    def _rewords(self, path: str, text: str, role: str | None) -> bool:
        if not path:
            return not text.lstrip().startswith(('{"', '[{"', '["'))
        if self.fields is not None:
            return any(_within(path, field) for field in self.fields)
        if role is not None:
            return role == "user" and path.endswith(("content", "text"))
        words = text.split(maxsplit=50)
        is_prose = len(words) > 2 and sum(word.strip(".,;:!?").isalpha() and word.islower() for word in words) > 1
        return is_prose and _NOT_PROSE.isdisjoint(path.lower().split("."))

    def _check_fields(self, cases: Sequence[Case]) -> None:
        if not self.fields or not cases:
            return
        inputs = (value for case in cases for value in (case.input, *(turn.input for turn in case.turns)))
        paths = {path for value in inputs for path, _, _ in _parts(value) if path}
        for field in self.fields:
            if not any(_within(path, field) for path in paths):
                raise BadInput(f"variants.fields: no input has text at '{field}'. {suggest(field, paths)}")


def _within(path: str, field: str) -> bool:
    return f"{path}.".startswith(f"{field.removeprefix('input.')}.")


def _parts(value: Json, path: str = "", role: str | None = None) -> Iterator[tuple[str, str, str | None]]:
    """Each text in an input, with its path and the role of the chat message that holds it, if one does."""
    if isinstance(value, str):
        yield path, value, role
    elif isinstance(value, dict | list):
        if isinstance(value, dict) and "role" in value and "content" in value:
            role = as_text(value["role"])
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(part, f"{path}.{key}" if path else str(key), role)


def _refilled(value: Json, texts: Iterator[str]) -> Json:
    """`value` with its texts replaced by new ones, which come in the order of `_parts`."""
    if isinstance(value, dict):
        return {key: _refilled(part, texts) for key, part in value.items()}
    if isinstance(value, list):
        return [_refilled(part, texts) for part in value]
    return next(texts) if isinstance(value, str) else value
