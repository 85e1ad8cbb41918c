"""What the reports say about production's own answers."""

from collections.abc import Mapping

from eval_assets.metrics.rates import wilson
from eval_assets.model.production import AnswerTally, ProductionRecord
from eval_assets.model.scorecard import Measure, Scorecard, SkillScore
from eval_assets.support.table import Cell, Table, TableRow, table

_NONE = Cell("n/a", "muted")


def production_tables(card: Scorecard) -> list[Table]:
    """Production's figures beside the target's, if the run's cases came from production."""
    return answer_tables(card.run.production, card.skills)


def answer_tables(record: ProductionRecord | None, skills: Mapping[str, SkillScore] = {}) -> list[Table]:
    """A table by tenant and one by day. There are none if no row has both an output and a label."""
    whole = AnswerTally.total(record.by_day.values()) if record else AnswerTally()
    if record is None or not whole.labelled:
        return []

    def accuracy(tally: AnswerTally) -> Measure | Cell:
        is_known = tally.labelled and not record.only_corrections
        return wilson(tally.labelled - tally.corrected, tally.labelled) if is_known else _NONE

    def corrected(tally: AnswerTally) -> str | Cell:
        rows = tally.answered if record.only_corrections else tally.labelled
        return f"{tally.corrected / rows:.1%} of {rows:,}" if rows else _NONE

    last_day = record.by_day.get(record.last_day, AnswerTally())
    tenants: list[TableRow] = [
        ("all", *(skill.score for skill in skills.values()), accuracy(whole), corrected(whole), corrected(last_day))
    ]
    for name, tally in record.by_tenant.items():
        scores = [skill.slices.get("tenant", {}).get(name, _NONE) for skill in skills.values()]
        tenants.append((name, *scores, accuracy(tally), corrected(tally), corrected(record.last_day_by_tenant[name])))
    columns = ["tenant", *(f"target: {name}" for name in skills), "production's accuracy", "corrected", "last day"]
    note = "Only corrections are recorded, so they are counted against all answers." if record.only_corrections else ""
    days = [(day, accuracy(tally), corrected(tally)) for day, tally in reversed(record.by_day.items())]
    return [
        table("Production's own answers", columns, tenants, note),
        table("Production's own answers by day", ["day", "accuracy", "corrected"], days),
    ]
