"""Makes sure that a recorded row which has a case's id also answers that case's input."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from eval_assets.model import Case, Json, as_text
from eval_assets.tables.cells import parse_cell


def input_column(rows: Iterable[tuple[Case, Mapping[str, Json]]], unused: Sequence[str]) -> str | None:
    """The unmapped column that holds the inputs: one that equals most cases' inputs, or else one named `question`."""
    agreeing, total, are_texts = Counter[str](), 0, True
    for case, row in rows:
        total += 1
        are_texts &= isinstance(case.input, str)
        agreeing.update(name for name in unused if row.get(name) and same_input(row[name], case.input))
    if agreeing and 2 * (best := agreeing.most_common(1)[0])[1] > total:
        return best[0]
    return next((name for name in unused if are_texts and name.strip().lower() == "question"), None)


def inputs_of_turn(case: Case, outputs: Sequence[Json]) -> list[Json]:
    """What a row may give as its input, for the turn that follows these outputs."""
    if not outputs:
        return [case.input]
    from eval_assets.support import templates

    script = case.turns[len(outputs) - 1].input
    inputs = [case.input, script]  # some files repeat a chain's first input in each of its rows
    with suppress(Exception):  # a script that cannot be filled in crashes the trial, which says why
        inputs.append(templates.turn(script)({"last": outputs[-1], "outputs": list(outputs)}))
    return inputs


def same_input(recorded: Json, given: Json, *, in_parts: bool = False) -> bool:
    """Whether two inputs differ only in how a file spells them. With `in_parts`, `recorded` may lack fields."""
    if recorded == given:
        return True
    recorded, given = parse_cell(recorded), parse_cell(given)
    if isinstance(recorded, dict) and isinstance(given, dict):
        keys = recorded.keys() if in_parts else recorded.keys() | given.keys()
        return all(same_input(recorded.get(key), given.get(key), in_parts=in_parts) for key in keys)
    if isinstance(recorded, list) and isinstance(given, list):
        return len(recorded) == len(given) and all(map(same_input, recorded, given))
    one, other = as_text(recorded), as_text(given)
    if isinstance(recorded, bool) or isinstance(given, bool):
        return one.lower() == other.lower()
    if isinstance(recorded, int | float) or isinstance(given, int | float):
        with suppress(ArithmeticError):
            return Decimal(one) == Decimal(other)
    return one.split() == other.split()
