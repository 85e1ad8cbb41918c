"""Several targets on the same cases, side by side."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from eval_assets.metrics.builtin.cost import mean_known_cost
from eval_assets.metrics.compare import mean_win_rates
from eval_assets.model.scorecard import Measure, Scorecard
from eval_assets.reports import plots, summary
from eval_assets.reports.cases import Casebook
from eval_assets.reports.files import remove, write, write_json
from eval_assets.reports.html import render
from eval_assets.reports.matrix_cases import MatrixListing, report_link
from eval_assets.reports.report import Report
from eval_assets.support.table import Cell, Table, TableRow, cell, table, verdict_cell
from eval_assets.support.terminal import draw, paragraph
from eval_assets.support.wording import dollars, seconds

_WIN_RATE = "mean win rate"


def print_matrix(cards: Mapping[str, Scorecard], console: Console) -> None:
    ranking = _ranking(cards)
    draw(console, ranking.only("target", "verdict", _WIN_RATE, "weighted score"))
    draw(console, replace(ranking.only("target", "run", "p95 latency", "cost a trial"), title="Runs", note=""))
    ranked = _ranked(cards)
    for skill in _skills(cards):
        rows = [(name, _score(card, skill)) for name, card, _ in ranked]
        draw(console, table(skill, ["target", "score"], rows), header=False)
    console.line()
    for note in _notes(cards):
        paragraph(console, note.text, note.tone)


def write_matrix(cards: Mapping[str, Scorecard], reports: Mapping[str, Report], folder: Path) -> None:
    """Write `matrix.html` and `matrix.json`. The page expects each target's own reports in `folder / name`.

    `reports` has the cases of each target, unless its run has left the store.
    """
    ranked = _ranked(cards)
    tradeoffs = {
        "cost a trial": _tradeoff(cards, "cost a trial", dollars, lambda card: mean_known_cost(card).value),
        "p95 latency": _tradeoff(cards, "p95 latency", seconds, lambda card: card.latency.p95),
    }
    page = render(
        "matrix.html",
        targets=[(name, report_link(name), card) for name, card, _ in ranked],
        ranking=_ranking(cards).only("verdict", _WIN_RATE, "weighted score", "p95 latency", "cost a trial"),
        beside=_beside(cards),
        notes=_notes(cards),
        tradeoffs=tradeoffs,
        listing=MatrixListing({name: Casebook(reports[name]) for name, _, _ in ranked if name in reports}),
    )
    write(folder / "matrix.html", page)
    targets = {
        name: {"mean_win_rate": rate.model_dump(mode="json"), "scorecard": card.model_dump(mode="json")}
        for name, card, rate in ranked
    }
    write_json(folder / "matrix.json", {"format": 1, "targets": targets})


def clear_matrix(folder: Path) -> None:
    """Remove an older matrix, so that it is not taken for the result of a new one that gets refused."""
    remove(folder / "matrix.html")
    remove(folder / "matrix.json")


def _ranked(cards: Mapping[str, Scorecard]) -> list[tuple[str, Scorecard, Measure]]:
    rows = zip(cards, cards.values(), mean_win_rates(list(cards.values())), strict=True)
    return sorted(rows, key=lambda row: (-(row[2].value or 0), -(row[1].weighted_score.value or 0)))


def _ranking(cards: Mapping[str, Scorecard]) -> Table:
    rows = [
        (
            name,
            card.eval_run_id,
            verdict_cell(card.verdict),
            rate,
            card.weighted_score,
            _amount(card.latency.p95, seconds, card.latency.n),
            _amount(mean_known_cost(card).value, dollars, mean_known_cost(card).n),
        )
        for name, card, rate in _ranked(cards)
    ]
    columns = ["target", "run", "verdict", _WIN_RATE, "weighted score", "p95 latency", "cost a trial"]
    note = "Mean win rate: the share of the other targets that it beats, averaged over n skills. A tie is half."
    return table("Ranking", columns, rows, note)


def _beside(cards: Mapping[str, Scorecard]) -> Table:
    """A column for each target, and a row for each skill and each other metric that some target has."""
    ranked = _ranked(cards)
    figures = [dict(_figures(card)) for _, card, _ in ranked]
    rows: list[TableRow] = [
        (name, *(each.get(name, Cell("not measured", "muted")) for each in figures))
        for name in dict.fromkeys(name for each in figures for name in each)
        if any(name in each and each[name].tone != "muted" for each in figures)
    ]
    return table("Side by side", ["metric", *(name for name, _, _ in ranked)], rows)


def _figures(card: Scorecard) -> Iterator[tuple[str, Cell]]:
    for name, skill in card.skills.items():
        yield f"{name} {summary.metric_name(skill)}", cell(skill.score)
    for row in summary.metric_rows(card):
        yield f"{row.metric} of {row.of}" if row.of else row.metric, cell(row.figure)


def _tradeoff(
    cards: Mapping[str, Scorecard], across: str, unit: Callable[[float], str], of: Callable[[Scorecard], float | None]
) -> tuple[str, list[str]]:
    """A plot of the weighted score against another figure, and the names of the targets that lack either."""
    points, missing = [], []
    for place, (name, card, _) in enumerate(_ranked(cards), 1):
        if (value := of(card)) is None or card.weighted_score.value is None:
            missing.append(name)
        else:
            points.append((str(place), value, card))
    return plots.scatter(across, unit, points) if points else "", missing


def _skills(cards: Mapping[str, Scorecard]) -> list[str]:
    return list(dict.fromkeys(skill for card in cards.values() for skill in card.skills))


def _score(card: Scorecard, skill: str) -> Measure:
    return card.skills[skill].score if skill in card.skills else Measure(why="the run does not have this skill")


def _amount(value: float | None, unit: Callable[[float], str], n: int) -> Cell:
    return Cell("not measured", "muted") if value is None else Cell(f"{unit(value)} n={n:,}")


def _notes(cards: Mapping[str, Scorecard]) -> list[Cell]:
    notes = []
    for name, card in cards.items():
        notes += [replace(note, text=f"{name}: {note.text}") for note in summary.judge_notes(card)]
        if summary.is_incomplete(card):
            notes.append(Cell(f"{name}: some trials were not measured, so its rank may change.", "inconclusive"))
        if card.cost.known_usd is not None:
            notes.append(Cell(f"{name}: {card.cost.why}, so the mean leaves those out.", "muted"))
    if len({card.run.dataset_digest for card in cards.values()}) > 1:
        notes.append(Cell("The runs did not all have the same cases.", "inconclusive"))
    return notes
