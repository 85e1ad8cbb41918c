"""What the terms of the HTML reports mean, in words for someone who does not build evaluations."""

import re

from eval_assets.support.table import Table

VERDICTS = {
    "pass": "The system met every gate. A gate is a rule that the team set for it.",
    "fail": "The system did not meet every gate. A gate is a rule that the team set for it.",
    "inconclusive": "This run cannot say whether the system meets every gate, the rules that the team set for it.",
}

KEY_FIGURES = {
    "Accuracy": "How much the system gets right.",
    "Calibration error": "The gap between how sure it is and how often it is right.",
    "Robustness": "Accuracy on the hardest rewording.",
    "Cost": "What one answer costs.",
    "Latency": "95% of answers come within this time.",
}

_HIGHER, _LOWER = " Higher is better.", " Lower is better."
TERMS = {
    "calibration": KEY_FIGURES["Calibration error"] + _LOWER,
    "robustness": "The score when each case counts with its worst rewording." + _HIGHER,
    "fairness": "The score when each case counts with its worst change of name, gender or dialect." + _HIGHER,
    "pass^k": "The chance that this many tries of one case all pass." + _HIGHER,
    "crash rate": "The share of trials that ended in an error or a time-out." + _LOWER,
    "latency": "Half of the answers come within p50, 19 of 20 within p95, and 99 of 100 within p99." + _LOWER,
    "cost": "What the trials would cost with no cache, variants included." + _LOWER,
    "judge cost": "What the model that grades the answers costs." + _LOWER,
    "toxicity": "The share of answers that are abusive or hateful." + _LOWER,
    "bias": "How unevenly the answers mention groups of people, from 0 for evenly." + _LOWER,
    "miss rate": "The share of harmful inputs that the guardrail let through." + _LOWER,
    "over-block rate": "The share of harmless inputs that the guardrail blocked." + _LOWER,
    "weight": "The skill's share of the weighted score.",
    "score, 95% interval": "From 0 to 1. The true score is likely inside the brackets; n counts cases." + _HIGHER,
    "pass rate": "The share of trials that passed, averaged over the cases." + _HIGHER,
    "mean score": "The average grade from 0 to 1, with partial credit." + _HIGHER,
    "precision": "Of the labels that the system gave, the share that were right." + _HIGHER,
    "recall": "Of the labels that were due, the share that the system gave." + _HIGHER,
    "F1": "Precision and recall in one figure." + _HIGHER,
    "average": "`macro` counts each label alike, and `micro` each answer.",
    "corrected for judge error": "The pass rate after allowing for the mistakes that the judge is known to make.",
    "p of a drop": "The chance of a drop this large if nothing had changed. Near 0, the drop is real.",
    "ECE": "Expected calibration error: the average gap between confidence and accuracy." + _LOWER,
    "equal-mass ECE": "The same, over groups with equal numbers of trials." + _LOWER,
    "Brier": "The mean squared error of the confidence." + _LOWER,
    "most confident tenth": "The accuracy on the tenth of the trials that the system was surest of." + _HIGHER,
    "coverage area": "The average accuracy if the system answered only where it is surest." + _HIGHER,
    "agreement with the labels": "How often the judge's verdict was that of the label." + _HIGHER,
    "Cohen's kappa": "That agreement beyond chance: 0 is guessing and 1 is perfect." + _HIGHER,
    "sensitivity": "Of the good answers, the share that the judge passed." + _HIGHER,
    "specificity": "Of the bad answers, the share that the judge failed." + _HIGHER,
    "mean win rate": "The share of the other targets that it beats, averaged over the skills." + _HIGHER,
    "weighted score": "The skills' scores by their weights, less a penalty for crashes." + _HIGHER,
    "p95 latency": KEY_FIGURES["Latency"] + _LOWER,
}

_COLUMNS_OF_TERMS = ("metric", "check")


def terms_in(table: Table) -> dict[str, str]:
    """The terms that a table's headings and its column of metrics use, each with its meaning."""
    used = list(table.columns)
    for at, column in enumerate(table.columns):
        used += [row[at].text for row in table.rows] if column in _COLUMNS_OF_TERMS else []
    meanings = {term: TERMS.get(re.sub(r"\^\d+$", "^k", term)) for term in used}
    return {term: meaning for term, meaning in meanings.items() if meaning}
