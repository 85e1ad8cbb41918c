"""What the reports say about the comparison with a baseline."""

from eval_assets.metrics.rates import score_name
from eval_assets.model.scorecard import Flip, Regression, Scorecard, cases_by_change
from eval_assets.support.table import Cell, Table, TableRow, Tone, table
from eval_assets.support.wording import count, number

_FLIP_TONES: dict[str, Tone] = {
    "broken": "fail",
    "unconfirmed": "inconclusive",
    "flaky": "inconclusive",
    "fixed": "pass",
}
"""Every kind of change, in the order in which reports list them."""


def one_line_summary(regression: Regression) -> str:
    cases = cases_by_change(regression.flips)
    flips = "".join(f", {cases[change]:,} {change}" for change in _FLIP_TONES if cases[change])
    text = f"run {regression.baseline}: {count(regression.compared, 'case')} compared{flips}."
    return " ".join([text, *regression.left_out])


def changes(regression: Regression) -> Table:
    """Each skill's score before and after."""
    rows = [
        (
            name,
            score_name(each.metric),
            each.before,
            each.after,
            each.difference,
            "" if each.p_drop is None else f"{each.p_drop:.2g}",
        )
        for name, each in regression.skills.items()
    ]
    columns = ["skill", "metric", "before", "after", "change", "p of a drop"]
    return table(f"Against the baseline, run {regression.baseline}", columns, rows, " ".join(regression.left_out))


def flips(regression: Regression) -> Table:
    rows: list[TableRow] = [
        (Cell(flip.change, _FLIP_TONES[flip.change]), flip.case_id, flip.skill, *_before_and_after(flip))
        for flip in sorted(regression.flips, key=lambda flip: list(_FLIP_TONES).index(flip.change))
    ]
    return table("Cases that changed", ["change", "case", "skill", "before", "after"], rows)


def power(card: Scorecard) -> Table:
    drops = list(dict.fromkeys(drop for each in card.power.values() for drop in each.cases_needed))
    rows: list[TableRow] = [
        (
            name,
            f"{each.n:,}",
            Cell("too few cases", "muted") if each.smallest_drop is None else number(each.smallest_drop),
            number(each.one_case),
            *(count(each.cases_needed[drop], "case") if drop in each.cases_needed else "" for drop in drops),
        )
        for name, each in card.power.items()
    ]
    columns = ["skill", "n", "smallest broad drop", "one broken case", *(f"to see {drop}" for drop in drops)]
    note = (
        "A broad drop is spread over the cases, and one of this size is seen four times in five. "
        "A steady case that breaks outright is confirmed by repeats, whatever the size of the dataset."
    )
    if card.sensitivity:
        note = f"{card.sensitivity} {note}"
    if not all(each.variance_measured for each in card.power.values()):
        note += " With one trial a case and no baseline, these figures assume the most noise there can be."
    return table("What the regression gate can detect", columns, rows, note if rows else "")


def _before_and_after(flip: Flip) -> list[str]:
    """The case's scores if it was its score that flipped, and otherwise its passes."""
    sides = (flip.before, flip.after)
    if flip.scores is None:
        return [f"{passes} of {trials} passed" for passes, trials in sides]
    name = score_name(flip.metric)
    return [f"{name} {number(score)} n={trials}" for score, (_, trials) in zip(flip.scores, sides, strict=True)]
