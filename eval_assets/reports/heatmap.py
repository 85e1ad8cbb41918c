"""The confusion matrix as SVG, for two labels or for hundreds."""

from collections import Counter

from eval_assets.reports.plots import svg, tag
from eval_assets.support.wording import clipped

MAX_LABELS = 200
"""Past this, only the expected labels with the most mistakes get a row."""

_WIDTH = 920
_STRAYS = 4
_OTHER = "(any other)"


def heatmap(confusion: dict[str, dict[str, int]]) -> str:
    """Rows are expected labels and columns given ones. A square's shade is its share of the row."""
    mistakes = Counter({label: sum(row.values()) - row.get(label, 0) for label, row in confusion.items()})
    rows = sorted(label for label, _ in mistakes.most_common(MAX_LABELS))
    strays = Counter[str]()
    for label in rows:
        strays.update(confusion[label])
    for label in rows:
        del strays[label]
    # A model that answers in free text gives a new label each time.
    columns = [*rows, *(label for label, _ in strays.most_common(_STRAYS))]
    place = {label: at for at, label in enumerate(columns)}
    columns += [_OTHER] if len(strays) > _STRAYS else []
    size = min(max(_WIDTH / len(columns), 5), 34)
    font, roomy = min(size, 12), size >= 20
    margin = 28 + font * 0.62 * min(max(map(len, columns)), 24)
    width, height = margin + size * len(columns), margin + size * len(rows)
    parts = [
        tag("text", "tick", "given", x=margin, y=11),
        tag("text", "tick end", "expected", x=-margin, y=11, transform="rotate(-90)"),
        tag("rect", "ground", x=margin, y=margin, width=width - margin, height=height - margin),
    ]
    for at, label in enumerate(columns):
        middle, name = margin + size * (at + 0.5) + font / 3, clipped(label, 24)
        parts.append(tag("text", "", name, tip=label, x=5 - margin, y=middle, font_size=font, transform="rotate(-90)"))
        if at < len(rows):
            parts.append(tag("text", "end", name, tip=label, x=margin - 5, y=middle, font_size=font))
        if at and (roomy or at % 5 == 0):
            edge = margin + size * at
            parts.append(tag("line", "seam", x1=edge, y1=margin, x2=edge, y2=height))
            parts.append(tag("line", "seam", x1=margin, y1=edge, x2=width, y2=edge))
    for row, label in enumerate(rows):
        counts = Counter[int]()
        for given, n in confusion[label].items():
            counts[place.get(given, len(columns) - 1)] += n
        total = counts.total()
        for column, n in (+counts).items():
            x, y, shade = margin + size * column, margin + size * row, f"{0.22 + 0.5 * n / total:.2f}"
            kind, tip = "right" if row == column else "wrong", f"{label} as {columns[column]}: {n:,} of {total:,}"
            parts.append(tag("rect", kind, tip=tip, x=x, y=y, width=size, height=size, fill_opacity=shade))
            if roomy:
                small = min(font, 1.6 * size / len(str(n)))
                parts.append(tag("text", "middle count", str(n), x=x + size / 2, y=y + size / 2 + 4, font_size=small))
    return svg(width + 2, height + 2, "confusion matrix", parts)
