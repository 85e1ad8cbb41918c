"""The labels in a case's `expected`, by their dotted paths."""

from collections.abc import Collection

from eval_assets.model import Json


def leaves(expected: Json, at: str = "") -> dict[str, Json]:
    """Each label in `expected` by its dotted path, which is empty where `expected` is one label."""
    if not isinstance(expected, dict):
        return {} if expected is None else {at: expected}
    found = {}
    for key, value in expected.items():
        path = f"{at}.{key}" if at else key
        if isinstance(value, dict):
            found.update(leaves(value, path))
        elif value is not None:
            found[path] = value
    return found


def without(expected: Json, paths: Collection[str], at: str = "") -> Json:
    """`expected` with no label at these paths."""
    if not paths or not isinstance(expected, dict):
        return None if at in paths else expected
    kept = {key: without(value, paths, f"{at}.{key}" if at else key) for key, value in expected.items()}
    return {key: value for key, value in kept.items() if value is not None} or None


def overlaid(mapped: Json, stored: Json) -> Json:
    """The labels of both, with the second's where both have one."""
    if isinstance(mapped, dict) and isinstance(stored, dict):
        return mapped | {key: overlaid(mapped.get(key), value) for key, value in stored.items()}
    return mapped if stored is None else stored
