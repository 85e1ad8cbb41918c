"""Removes labels from a case's `expected`, and merges the labels of two sources."""

from collections.abc import Collection

from eval_assets.model import Json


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
