"""Works out which labels the labellers agree on. Those make up the gold set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

from eval_assets.judge.labels import Item, Label
from eval_assets.model import Json
from eval_assets.support.equality import normalised


def by_item(given: Iterable[Label]) -> dict[str, list[Label]]:
    grouped = defaultdict(list)
    for label in given:
        grouped[label.item.id].append(label)
    return dict(grouped)


def spelling(value: Json) -> str:
    """A label's value as a text that is the same for two labels that mean the same."""
    return ", ".join(sorted(map(spelling, value))) if isinstance(value, list) else normalised(value)


def agreed(values: Sequence[Json]) -> Json:
    """What the values say together, or None if they contradict each other. Objects may each give other fields."""
    if all(isinstance(value, dict) and value for value in values):
        parts = defaultdict(list)
        for key, part in (pair for value in values for pair in value.items() if pair[1] is not None):
            parts[key].append(part)
        merged = {key: agreed(each) for key, each in parts.items()}
        return None if None in merged.values() else merged
    return values[0] if len(set(map(spelling, values))) == 1 else None


def undisputed(given: Iterable[Label]) -> list[tuple[Item, Json]]:
    """Each item on which its labellers agree, with their value. The order is that of the ids, and so is random."""
    found = ((each[0].item, agreed([one.value for one in each])) for _, each in sorted(by_item(given).items()))
    return [(item, value) for item, value in found if value is not None]


def expected_answers(given: Iterable[Label]) -> dict[str, Json]:
    """The expected answers that no labeller disputes, by the id of the production row."""
    rows = defaultdict(list)
    for item, value in undisputed(given):
        rows[item.about].append((item, value))
    found = {}
    for source, parts in rows.items():
        paths = {item.path for item, _ in parts}
        if all(paths.issuperset(item.requires) for item, _ in parts):
            found[source] = agreed([_nested(item.path, value) for item, value in parts])
    return {source: expected for source, expected in found.items() if expected is not None}


def _nested(path: str | None, value: Json) -> Json:
    return reduce(lambda inner, key: {key: inner}, reversed(path.split(".")) if path else (), value)
