"""Finds a row's own key that is indented too far, where it would be ignored, or sent to the target."""

import re
from collections.abc import Sequence

from eval_assets.errors import BadInput
from eval_assets.model import Case, Json

_ROW_KEYS = ("expected", "must_pass", "checks", "turns")
_KEY_ON_LAST_LINE = re.compile(rf"\n *({'|'.join(_ROW_KEYS)}): .*\n?\Z")


def refuse_misplaced_keys(cases: Sequence[Case]) -> None:
    """A key that every row has in the same place is taken to be meant, unless it is `must_pass`."""
    for holder in ("input", "expected"):
        inside = [_row_keys_in(getattr(case, holder)) for case in cases]
        meant = set(_ROW_KEYS).intersection(*inside) - {"must_pass"}
        for case, keys in zip(cases, inside, strict=True):
            for key in keys:
                if key not in meant and getattr(case, key) in (None, False, ()):
                    raise BadInput(
                        f"{case.source}: `{key}` is inside `{holder}`, where it has no effect. Indent it as far as "
                        f"`{holder}` is. If it belongs there, give it another name."
                    )


def _row_keys_in(value: Json) -> list[str]:
    if isinstance(value, dict):
        return [key for key in _ROW_KEYS if key in value]
    return _KEY_ON_LAST_LINE.findall(value[-300:]) if isinstance(value, str) else []
