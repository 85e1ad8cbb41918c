"""The tables that look behind a scorecard's summary."""

from collections.abc import Iterator

from eval_assets.model.scorecard import GraderScore, LabelScores, Regression, Scorecard
from eval_assets.support.table import Cell, Row, Table, Tone, table
from eval_assets.support.wording import count, number, some

FLIP_TONES: dict[str, Tone] = {
    "broken": "fail",
    "unconfirmed": "inconclusive",
    "flaky": "inconclusive",
    "fixed": "pass",
}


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
    """These may quote outputs, so they stay out of Markdown."""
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


def calibration(card: Scorecard) -> Table:
    rows = [
        (
            name,
            found.source or "",
            f"{found.n:,}",
            f"{number(found.ece)} ({number(found.noise_floor)})",
            f"{number(found.equal_mass_ece)} ({number(found.equal_mass_noise_floor)})",
            number(found.brier),
            found.top_accuracy,
            number(found.coverage_area),
        )
        for name, skill in card.skills.items()
        if (found := skill.calibration).ece is not None
    ]
    columns = ["skill", "source", "n", "ECE", "equal-mass ECE", "Brier", "most confident tenth", "coverage area"]
    return table("Calibration", columns, rows, "In brackets: the error that perfect calibration shows by chance.")


def consistency(card: Scorecard) -> Table:
    rows = [
        (
            name,
            k,
            number(value),
            number(skill.pass_at_k.get(k)),
            f"{skill.pass_k_n[k]:,}",
            some(skill.flaky) * (k == "1"),
        )
        for name, skill in card.skills.items()
        if card.run.trials > 1
        for k, value in skill.pass_k.items()
    ]
    note = "pass^k is the chance that all of k trials pass, pass@k that at least one does."
    return table("Repeated trials", ["skill", "k", "pass^k", "pass@k", "n", "flaky cases"], rows, note)


def slices(card: Scorecard) -> list[Table]:
    """For each of tenant, tag and stratum, a row a value and a column a skill. The weakest come first."""
    tables = []
    for kind in dict.fromkeys(kind for skill in card.skills.values() for kind in skill.slices):
        by_skill = {name: skill.slices[kind] for name, skill in card.skills.items() if skill.slices.get(kind)}
        lowest: dict[str, float] = {}
        for measures in by_skill.values():
            for value, measure in measures.items():
                lowest[value] = min(lowest.get(value, 1), 1 if measure.value is None else measure.value)
        rows: list[Row] = [
            (value or '""', *(measures.get(value, Cell("n/a", "muted")) for measures in by_skill.values()))
            for value in sorted(lowest, key=lambda value: (lowest[value], value))
        ]
        note = "The failure stratum is expected to score low, and no floor applies to it." if kind == "stratum" else ""
        tables.append(table(f"By {kind}", [kind, *by_skill], rows, note))
    return tables


def changes(regression: Regression) -> Table:
    rows = [
        (name, each.before, each.after, each.difference, _p(each.p_drop)) for name, each in regression.skills.items()
    ]
    columns = ["skill", "pass rate before", "after", "change", "p of a drop"]
    return table(f"Against the baseline, run {regression.baseline}", columns, rows, " ".join(regression.left_out))


def flips(regression: Regression) -> Table:
    rows: list[Row] = [
        (Cell(flip.change, FLIP_TONES[flip.change]), flip.case_id, flip.skill, *map(_of, (flip.before, flip.after)))
        for flip in sorted(regression.flips, key=lambda flip: list(FLIP_TONES).index(flip.change))
    ]
    return table("Cases that changed", ["change", "case", "skill", "passed before", "passed after"], rows)


def power(card: Scorecard) -> Table:
    drops = list(dict.fromkeys(drop for each in card.power.values() for drop in each.cases_needed))
    rows: list[Row] = [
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
    if not all(each.variance_measured for each in card.power.values()):
        note += " With one trial a case and no baseline, these figures assume the most noise there can be."
    return table("What the regression gate can detect", columns, rows, note if rows else "")


def _of(pair: tuple[int, int]) -> str:
    return f"{pair[0]} of {pair[1]}"


def _p(p: float | None) -> str:
    return "" if p is None else f"{p:.2g}"
