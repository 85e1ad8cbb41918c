"""The tables on each grader: its grades, its labels and its judge."""

from collections.abc import Iterator

from eval_assets.model.scorecard import GraderScore, LabelScores, Scorecard
from eval_assets.support.table import Table, table
from eval_assets.support.wording import number


def each_grader(card: Scorecard) -> Iterator[tuple[str, GraderScore]]:
    for name, skill in card.skills.items():
        for grader, score in skill.graders.items():
            yield f"{name}/{grader}", score


def graders(card: Scorecard) -> Table:
    rows = [
        (
            name,
            each.type + ("" if each.gating else ", only informs"),
            each.pass_rate,
            each.corrected or "",
            number(each.mean.value),
            f"{each.passed:,} passed, {each.failed:,} failed" + (f", {each.ungraded:,} ungraded" * bool(each.ungraded)),
        )
        for name, each in each_grader(card)
    ]
    return table("Graders", ["grader", "type", "pass rate", "corrected for judge error", "mean score", "grades"], rows)


def averages(card: Scorecard) -> Table:
    rows = [
        (name, found.average, found.precision, found.recall, found.f1)
        for name, each in each_grader(card)
        if (found := each.labels)
    ]
    return table("Precision and recall", ["grader", "average", "precision", "recall", "F1"], rows)


def judges(card: Scorecard) -> Table:
    rows = [
        (name, check, measure)
        for name, each in each_grader(card)
        if (found := each.validation) and found.agreement.n
        for check, measure in {
            "agreement with the labels": found.agreement,
            "Cohen's kappa": found.kappa,
            "sensitivity": found.sensitivity,
            "specificity": found.specificity,
            "consistent when swapped": found.swap_consistency,
            "resists padding": found.padding_resisted,
            "resists planted instructions": found.injection_resisted,
        }.items()
    ]
    return table("Judge validation", ["grader", "check", "figure"], rows)


def labels(found: LabelScores) -> Table:
    """The figures for each label. A label may quote an output, so this table stays out of Markdown."""
    ranked = sorted(found.by_label.items(), key=lambda item: (-item[1].fp - item[1].fn, item[0]))
    rows = [
        (
            name,
            f"{number(each.precision)} n={each.tp + each.fp:,}",
            f"{number(each.recall)} n={each.tp + each.fn:,}",
            number(each.f1),
        )
        for name, each in ranked
    ]
    return table("By label, most mistakes first", ["label", "precision", "recall", "F1"], rows)


def confusions(confusion: dict[str, dict[str, int]]) -> Table:
    pairs = [(n, expected, given) for expected, row in confusion.items() for given, n in row.items() if n]
    rows = [
        (expected, given, f"{n:,} of {sum(confusion[expected].values()):,}")
        for n, expected, given in sorted(pairs, key=lambda pair: -pair[0])
        if expected != given
    ]
    return table("Commonest confusions", ["expected", "given", "trials"], rows)
