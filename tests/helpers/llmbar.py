"""LLMBar's published counts, and the same counts from verdicts."""

import json

from eval_assets.metrics.agreement import winner


def published(public_data):
    counts = json.loads((public_data / "llmbar/published.json").read_text())
    names = ("correct_False", "correct_True", "correct_both", "equal")
    return {key: [int(each[name].split()[0]) for name in names] for key, each in counts.items()}


def counts(rows):
    """From (label, verdict, verdict when swapped). LLMBar takes two unreadable replies for equal ones."""
    return [
        sum(original == label for label, original, _ in rows),
        sum(swapped == label for label, _, swapped in rows),
        sum(winner(original, swapped) == label for label, original, swapped in rows),
        sum(original == swapped for _, original, swapped in rows),
    ]
