"""Says which tenant, tag or label the cases that count against a run have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from eval_assets.metrics.significance import share_rose_p
from eval_assets.model import Case, as_text, leaves

_CLASS_NAME = re.compile(r"\w[\w./-]*(?: [\w./&-]+){0,2}")
_LONGEST_NAME = 40
_FEWEST_IN_A_CLASS = 3
_LEVEL = 0.05


def shared_slices(cases: Sequence[Case], broken_ids: Collection[str]) -> str | None:
    """A sentence with the most telling slice of each kind, where one holds at least half of the broken cases."""
    originals, broken = [case for case in cases if case.variant is None], set(broken_ids)
    kinds = {
        "tenant": {case.id: {case.tenant} for case in originals if case.tenant is not None},
        "tag": {case.id: set(case.tags) for case in originals},
        "label": _classes(originals),
    }
    clauses = []
    for kind, by_case in kinds.items():
        sizes = Counter(name for names in by_case.values() for name in names)
        hits = Counter(name for case in broken for name in by_case.get(case, ()))
        chances = sorted(
            (share_rose_p(hit, len(broken), sizes[name] - hit, len(originals) - len(broken)), name)
            for name, hit in hits.items()
            if 2 * hit >= len(broken) and sizes[name] < len(originals)
        )
        for p, name in chances[:1]:
            has_them_all = 1 < len(broken) == hits[name] and 2 * sizes[name] <= len(originals)
            if p <= _LEVEL or has_them_all:
                counts = f"{hits[name]:,} of {len(broken):,}, against {sizes[name]:,} of all {len(originals):,}"
                clauses.append(f"the {kind} {name} ({counts})")
    return f"The cases that got worse share {' and '.join(clauses)}." if clauses else None


def _classes(cases: Sequence[Case]) -> dict[str, set[str]]:
    """By case, its labels that are the names of classes. A label that is long or seldom recurs is case text.

    A class has at most three words and at least three cases, in a field with at most one value to four cases.
    """
    by_path: dict[str, dict[str, str]] = defaultdict(dict)
    for case in cases:
        for path, label in leaves(case.expected).items():
            by_path[path][case.id] = as_text(label)
    found: dict[str, set[str]] = defaultdict(set)
    for path, labels in by_path.items():
        sizes = Counter(labels.values())
        for case_id, label in labels.items() if 4 * len(sizes) <= len(labels) else ():
            if sizes[label] >= _FEWEST_IN_A_CLASS and len(label) <= _LONGEST_NAME and _CLASS_NAME.fullmatch(label):
                found[case_id].add(f"{path}={label}" if path else label)
    return found
