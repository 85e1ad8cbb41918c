"""`report.html`: one file that works offline, and may run or load nothing but its own script and style."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from eval_assets.metrics.builtin.latency import latency_cell
from eval_assets.metrics.builtin.slices import slice_tables
from eval_assets.production.tables import production_tables
from eval_assets.regression import tables as regression_tables
from eval_assets.reports import glossary, grader_tables, heatmap, plots, summary, trends
from eval_assets.reports.cases import TONES, Casebook
from eval_assets.reports.changes import KINDS, MOST_OUTPUTS, OUTPUT_CHANGED, count_by_kind, counted
from eval_assets.reports.listing import MAX_CASES, Listing, case_link, slice_links
from eval_assets.reports.report import Report
from eval_assets.reports.rerun import now_fixed
from eval_assets.support import wording
from eval_assets.support.table import figure, interval_and_n

if TYPE_CHECKING:
    from jinja2 import Environment


def page(report: Report, book: Casebook) -> Iterator[str]:
    card = report.card
    latencies = [
        trial.latency
        for trial in report.results.trials
        if trial.status == "completed" and trial.latency is not None and trial.trial < report.outcomes.planned
    ]
    return render(
        "report.html",
        card=card,
        book=book,
        listing=Listing(book),
        now_fixed=now_fixed(book),
        latency_plot=plots.latencies(latencies, card.latency) if latencies else "",
        key_figures=trends.key_figures(report),
        since=trends.since(report),
        skill_trends=[each for each in trends.skill_trends(report) if each.has_trend],
    )


def page_of(report: Report) -> str:
    return "".join(page(report, Casebook(report)))


def render(template: str, **values: object) -> Iterator[str]:
    return _environment().get_template(template).generate(values)


def asset(name: str) -> str:
    return files("eval_assets.reports").joinpath("templates", name).read_text("utf-8")


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    style, script = asset("plots.css") + asset("page.css"), asset("cases.js")
    environment = Environment(
        loader=FunctionLoader(asset), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["line"] = wording.one_line
    environment.globals.update(
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        tones={"statuses": list(TONES.items()), "changes": list(KINDS.items())},
        change_tones=KINDS,
        output_changed=OUTPUT_CHANGED,
        most_outputs=MOST_OUTPUTS,
        most_cases=MAX_CASES,
        count_by_kind=count_by_kind,
        counted=counted,
        case_link=case_link,
        slice_links=slice_links,
        glossary=glossary,
        grader_tables=grader_tables,
        regression_tables=regression_tables,
        slice_tables=slice_tables,
        production_tables=production_tables,
        latency_cell=latency_cell,
        interval_and_n=interval_and_n,
        heatmap=heatmap,
        plots=plots,
        summary=summary,
        text=wording,
        figure=figure,
    )
    return environment


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
