"""What every report of a run opens with: the verdict, the gates, the skills and the other metrics."""

from collections.abc import Iterator

from eval_assets.model import Run, worst
from eval_assets.model.scorecard import Calibration, Cost, Gate, Latency, Measure, Scorecard, SkillScore, Validation
from eval_assets.support.table import Cell, Row, Table, Tone, figure, table, verdict_cell
from eval_assets.support.wording import count, dollars, not_measured, number, seconds, some, tokens

SCORE = "score, 95% interval"

_Metric = tuple[str, str, Cell | Measure, str]
_METRIC_NAMES = {"pass_rate": "pass rate", "f1": "F1"}
_STANDINGS: dict[str, tuple[str, Tone]] = {
    "validated": ("is validated", ""),
    "failed": ("FAILED VALIDATION", "fail"),
    "not_validated": ("is NOT VALIDATED", "inconclusive"),
}


def headline(card: Scorecard) -> str:
    """Why the verdict is what it is."""
    failed = [gate.name for gate in card.gates if gate.verdict == "fail"]
    undecided = [gate.name for gate in card.gates if gate.verdict == "inconclusive"]
    total = count(len(card.gates), "gate")
    sentences = [f"{len(failed)} of {total} failed: {some(failed)}."] if failed else []
    if undecided:
        sentences.append(f"{len(undecided)} of {total} could not be decided: {some(undecided)}.")
    sentences = sentences or [f"{len(card.gates)} of {total} passed."]
    return " ".join(sentences) + ("" if card.regression else " No baseline was compared.")


def commit(run: Run, length: int | None = 10) -> str:
    if run.commit is None:
        return "unknown"
    return run.commit[:length] + (f" on {run.branch}" if run.branch else "") + (", with changes" if run.dirty else "")


def lineage(run: Run) -> dict[str, str]:
    """All that a run's results depend on."""
    facts = {
        "run": run.eval_run_id + (" (ad hoc)" if run.ad_hoc else ""),
        "regraded from": run.regraded_from,
        "tier": run.tier + (f", partition {run.partition}" if run.partition else ""),
        "started": f"{run.started:%Y-%m-%d %H:%M:%S %Z}".strip(),
        "commit": commit(run, None),
        "dataset": f"{run.dataset}, version {run.dataset_digest}",
        "target": f"{run.target}, version {run.target_digest}",
        "graders": f"version {run.graders_digest}",
        "config": f"version {run.config_digest}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def plan(card: Scorecard) -> str:
    """What became of the planned trials."""
    trials = card.trials
    variants = trials.planned // card.run.trials - card.cases
    cases = count(card.cases, "case") + (f" ({card.unlabelled:,} unlabelled)" if card.unlabelled else "")
    cases += f" and {count(variants, 'variant')}" if variants > 0 else ""
    outcomes = f"{trials.completed:,} completed, {trials.crashed:,} crashed, {trials.unreached:,} unreached"
    extra = f"; {trials.extra:,} more ran outside the score" if trials.extra else ""
    sampled = any("failure" in skill.slices.get("stratum", ()) for skill in card.skills.values())
    apart = "; scores and their gates leave out the failure stratum" if sampled else ""
    return f"{cases}, {count(trials.planned, 'trial')}: {outcomes}{extra}{apart}"


def is_incomplete(card: Scorecard) -> bool:
    return bool(card.trials.unreached) or any(skill.ungraded for skill in card.skills.values())


def ordered_gates(card: Scorecard) -> list[Gate]:
    return sorted(card.gates, key=lambda gate: ("fail", "inconclusive", "pass").index(gate.verdict))


def gates(card: Scorecard) -> Table:
    rows = [(verdict_cell(gate.verdict), gate.name, gate.reason) for gate in ordered_gates(card)]
    return table("Gates", ["verdict", "gate", "why"], rows)


def skills(card: Scorecard) -> Table:
    weights = sum(skill.weight for skill in card.skills.values())
    rows: list[Row] = []
    for name, skill in card.skills.items():
        verdicts = [gate.verdict for gate in card.gates if gate.skill == name]
        gated = verdict_cell(worst(verdicts)) if verdicts else Cell("none", "muted")
        weight = f"{skill.weight / weights:.0%}" if weights else ""
        rows.append([name, gated, weight, metric_name(skill), skill.score, _trial_counts(skill)])
    if len(rows) > 1 or card.crash_penalty:
        penalty = f"after a crash penalty of {number(card.crash_penalty)}" if card.crash_penalty else ""
        rows.append(["weighted", "", "", "", card.weighted_score, penalty])
    return table("Skills", ["skill", "gates", "weight", "metric", SCORE, "trials"], rows)


def metric_name(skill: SkillScore) -> str:
    return _METRIC_NAMES.get(skill.metric, skill.metric)


def _trial_counts(skill: SkillScore) -> str:
    text = f"{skill.passed:,} passed, {skill.failed:,} failed"
    text += f" ({skill.crashed:,} crashed)" if skill.crashed else ""
    text += f", {skill.ungraded:,} ungraded" if skill.ungraded else ""
    text += f", {skill.unreached:,} unreached" if skill.unreached else ""
    return text + (f"; {count(skill.not_applicable, 'case')} n/a" if skill.not_applicable else "")


def metrics(card: Scorecard) -> Table:
    return table("Metrics", ["metric", "of", "figure", "detail"], metric_rows(card))


def metric_rows(card: Scorecard) -> list[_Metric]:
    """A row for each skill that has the metric, the worst first; or one row that says why none has."""
    rows = [*_calibration(card), *_worst_case(card, "robustness"), *_worst_case(card, "fairness")]
    rows += _guardrails(card)
    rows += _consistency(card)
    rows.append(("crash rate", "", card.crash_rate, ""))
    rows.append(("latency", "", latency(card.latency), _waited(card.latency)))
    rows.append(("cost", "", cost(card.cost, "trial"), _tokens(card.cost)))
    if card.judge_cost.n:
        rows.append(("judge cost", "", cost(card.judge_cost, "grade"), _tokens(card.judge_cost)))
    return [*rows, *_bias(card), ("toxicity", "", card.toxicity, "")]


def calibration(found: Calibration) -> Cell:
    if found.ece is None:
        return Cell(not_measured(found.why), "muted")
    return Cell(f"ECE {number(found.ece)} (noise floor {number(found.noise_floor)}) n={found.n:,}")


def latency(found: Latency) -> Cell:
    if found.p50 is None:
        return Cell(not_measured(found.why), "muted")
    return Cell(f"p50 {seconds(found.p50)}, p95 {seconds(found.p95)}, p99 {seconds(found.p99)} n={found.n:,}")


def cost(found: Cost, unit: str) -> Cell:
    if found.usd is None:
        return Cell(not_measured(found.why), "muted")
    each = f", {dollars(found.per_case)} a trial" if found.per_case is not None else ""
    return Cell(f"{dollars(found.usd)} for {count(found.n, unit)}{each}")


def spending(card: Scorecard) -> str:
    """What was cached and what was really paid, for the target and the judge apart."""
    answered = card.trials.completed + card.trials.crashed
    text = f"{card.trials.cached:,} of {answered:,} replies cached, spent {dollars(card.cost.spent_usd)}"
    if (judge := card.judge_cost).n:
        text += f"; judge: {judge.cached:,} of {judge.n:,} grades cached, spent {dollars(judge.spent_usd)}"
    return text


def judge_notes(card: Scorecard) -> list[Cell]:
    """A sentence on each grader that asks the judge: how far to trust it, and its corrected rate."""
    notes = []
    for name, skill in card.skills.items():
        for grader, score in skill.graders.items():
            if score.validation is None:
                continue
            standing = judge_standing(score.validation)
            text = f"The judge of {name}/{grader} {standing.text}"
            if score.corrected:
                text += f" Raw pass rate {figure(score.pass_rate)}; corrected for its errors {figure(score.corrected)}."
            notes.append(Cell(text, standing.tone))
    return notes


def judge_standing(found: Validation) -> Cell:
    words, tone = _STANDINGS[found.status]
    return Cell(f"{words}: {found.reason.rstrip('.')}.", tone)


def warnings(card: Scorecard) -> list[Cell]:
    return [Cell(f"Warning: {each.message}", "inconclusive") for each in card.findings if not each.passed]


def _calibration(card: Scorecard) -> Iterator[_Metric]:
    found = {name: skill.calibration for name, skill in card.skills.items()}
    asked = {name: each for name, each in found.items() if each.ece is not None or each.source}
    for name, each in sorted(asked.items(), key=lambda item: -(item[1].ece or 0)):
        missing = f"{count(each.missing, 'trial')} gave no confidence" if each.missing else ""
        yield "calibration", name, calibration(each), missing
    if not asked:
        yield "calibration", "", calibration(next(iter(found.values()), Calibration())), ""


def _worst_case(card: Scorecard, family: str) -> Iterator[_Metric]:
    found = {name: getattr(skill, family) for name, skill in card.skills.items()}
    measured = {name: each for name, each in found.items() if each.score.value is not None}
    for name, each in sorted(measured.items(), key=lambda item: item[1].score.value):
        variants = [f"{variant} ({count(len(ids), 'case')})" for variant, ids in each.broken_by.items() if ids]
        yield family, name, each.score, f"broken by {some(variants)}" if variants else ""
    if not measured:
        yield family, "", next((each.score for each in found.values()), Measure()), ""


def _guardrails(card: Scorecard) -> Iterator[_Metric]:
    found = {name: skill.guardrail for name, skill in card.skills.items() if skill.guardrail}
    for metric, rates in {
        "miss rate": {name: each.miss_rate for name, each in found.items()},
        "over-blocking": {name: each.over_block_rate for name, each in found.items()},
    }.items():
        for name, rate in sorted(rates.items(), key=_highest_first):
            yield metric, name, rate, ""


def _highest_first(item: tuple[str, Measure]) -> float:
    return 1 if item[1].value is None else -item[1].value


def _consistency(card: Scorecard) -> Iterator[_Metric]:
    k = str(card.run.trials)
    repeated = {name: skill for name, skill in card.skills.items() if k != "1" and k in skill.pass_k}
    for name, skill in sorted(repeated.items(), key=lambda item: item[1].pass_k[k]):
        flaky = f"{len(skill.flaky):,} flaky: {some(skill.flaky, 3)}" if skill.flaky else ""
        yield f"pass^{k}", name, Measure(value=skill.pass_k[k], n=skill.pass_k_n[k]), flaky


def _bias(card: Scorecard) -> Iterator[_Metric]:
    found = {f"{group} representation": each for group, each in card.bias.representation.items()}
    found |= {f"{group} association": each for group, each in card.bias.association.items()}
    for name, each in sorted(found.items(), key=_highest_first):
        yield "bias", name, each, ""
    if not found:
        yield "bias", "", Measure(why=card.bias.why), ""


def _waited(found: Latency) -> str:
    return f"{seconds(found.waited)} more lost to retries" if found.waited else ""


def _tokens(found: Cost) -> str:
    return ", ".join(tokens(found.input_tokens, found.output_tokens))
