"""A scorecard as a notebook displays it."""

from html import escape

from eval_assets.model.scorecard import Scorecard
from eval_assets.reports import summary
from eval_assets.support.table import Table


def scorecard_html(card: Scorecard) -> str:
    """Plain tables, which take the notebook's own style. The classes keep it from reading dollars as mathematics."""
    title = f"<p><b>{card.verdict.upper()}</b> {escape(f'Run {card.eval_run_id}: {summary.headline(card)}')}</p>"
    notes = [f"<p>{escape(note.text)}</p>" for note in (*summary.judge_notes(card), *summary.warnings(card))]
    tables = map(_table, (summary.skills(card), summary.gates(card), summary.metrics(card)))
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join([title, *notes, *tables])}</div>'


def _table(table: Table) -> str:
    def row(tag: str, texts: list[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in texts) + "</tr>"

    body = "".join(row("td", [cell.text for cell in cells]) for cells in table.rows)
    return f"<table><thead>{row('th', list(table.columns))}</thead><tbody>{body}</tbody></table>"
