"""Compares JSON from today's code with JSON that an earlier release gave."""

from pytest import approx


def differences(pinned, actual, path=""):
    """A line for each pinned value that is missing or changed. Objects may gain keys, and `format` may rise."""
    if isinstance(pinned, dict) and isinstance(actual, dict):
        found = []
        for key, value in pinned.items():
            if key not in actual:
                found.append(f"{path}/{key} is missing")
            elif not (key == "format" and not path and actual[key] >= value):
                found += differences(value, actual[key], f"{path}/{key}")
        return found
    if isinstance(pinned, list) and isinstance(actual, list) and len(pinned) == len(actual):
        return [line for n, value in enumerate(pinned) for line in differences(value, actual[n], f"{path}/{n}")]
    # The last digits of a computed figure depend on the platform and on the order of a sum.
    wanted = approx(pinned, rel=1e-9, abs=1e-9) if isinstance(pinned, float) else pinned
    same = actual == wanted and isinstance(actual, bool) == isinstance(pinned, bool)
    return [] if same else [f"{path} was {pinned!r} and is now {actual!r}"]
