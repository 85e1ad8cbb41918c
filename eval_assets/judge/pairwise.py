"""Has the judge say, case by case, which of two stored runs answered better."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from eval_assets.errors import BadInput, Ungraded
from eval_assets.graders import JudgeSpec
from eval_assets.graders.judge_call import FilledRubric
from eval_assets.graders.judged import template_of
from eval_assets.judge.preference import Pick, Preference, prefer
from eval_assets.judge.session import JudgeSession
from eval_assets.metrics.agreement import Side, pairwise_validation
from eval_assets.metrics.rates import wilson
from eval_assets.metrics.significance import paired_difference
from eval_assets.model import Case, Json, Run, Trial, as_text, pick
from eval_assets.model.scorecard import Measure, Part, Validation
from eval_assets.privacy.secrets import scrub
from eval_assets.store import Store, datasets, results, runs
from eval_assets.support.equality import normalised
from eval_assets.support.json_text import structured
from eval_assets.support.limits import MAX_FILE_BYTES
from eval_assets.tables.rows import read_rows

PairWinner = Literal["a", "b", "tie"]

_SIDES: dict[Pick | None, Side | None] = {"a": 1, "b": 2, None: None}
_LEAD = {"a": -1.0, "tie": 0.0, "b": 1.0}


class CaseComparison(Part):
    """Which run gave the better answer to one case."""

    case_id: str
    """The case's id in run A."""
    winner: PairWinner | None
    why: Literal["judged", "same answer", "no answer", "unreached"]
    picks: tuple[Pick | None, Pick | None] = (None, None)
    """The judge's pick with A's answer shown first, then with B's."""
    reasonings: tuple[str, ...] = ()


class PairwiseReport(Part):
    """The comparison of two runs, and the format of `judge pairwise --json`."""

    a: str
    b: str
    better: Pick | None
    """The run whose lead is beyond chance, even if the other wins every pair that has no verdict."""
    counts: dict[str, int]
    """`a`, `b`, `tie` and `no_verdict`, which add up to the pairs."""
    rates: dict[str, Measure]
    lead: Measure
    """B's share of wins less A's."""
    swap_consistency: Measure
    unpaired: tuple[int, int]
    """The cases that only A has, and only B."""
    validation: Validation | None
    calls: int
    spent_usd: float | None
    pairs: list[CaseComparison]


@dataclass(frozen=True, slots=True)
class _RunAnswer:
    case: Case
    reached: bool
    answer: Json
    """None where the target crashed or left the field out."""
    output: Json
    """The whole output, for a rubric that reads it."""


async def judge_pairwise(
    session: JudgeSession,
    store: Store,
    a: str,
    b: str,
    *,
    rubric: str | None = None,
    output: str | None = None,
    reference: bool = False,
    labels: Path | None = None,
) -> PairwiseReport:
    """Compare the stored runs `a` and `b`. The keyword arguments are the options of `judge pairwise`."""
    judge = session.judge
    one, other = runs.get(store, a), runs.get(store, b)
    if one.eval_run_id == other.eval_run_id:
        raise BadInput(f"A and B are both run {one.eval_run_id}. Name two runs.")
    _refuse_own_model(judge, (one, other))
    first, second = _answers(store, one, output), _answers(store, other, output)
    paired = [(each, second[key]) for key, each in first.items() if key in second]
    if not paired:
        raise BadInput(
            f"runs {one.eval_run_id} and {other.eval_run_id} have no case in common. Run both on one dataset."
        )
    if output and all(each.answer is None for pair in paired for each in pair):
        raise BadInput(f"--output {output}: no output of either run has that field. Check its spelling.")
    _check_rubric(rubric, paired)
    preferred = _read_labels(labels, {x.case.id for x, _ in paired}) if labels else None

    async def compare(pair: tuple[_RunAnswer, _RunAnswer]) -> CaseComparison:
        x, y = pair
        if settled := _without_judge(x, y):
            return settled
        try:
            filled = _filled(rubric, x, y)
        except Ungraded as error:
            return _no_verdict(x.case, str(error))
        shown = x.case.expected if reference else None
        found = await prefer(x.case.input, x.answer, y.answer, session.caller, judge, rubric=filled, reference=shown)
        return _judged(x.case, found)

    done = {each.case_id: each for each in await session.map(paired, compare, "judging")}
    pairs = [done.get(x.case.id) or _no_verdict(x.case, "time ran out") for x, _ in paired]
    counts = Counter(pair.winner for pair in pairs)
    leads = [_LEAD[pair.winner] for pair in pairs if pair.winner]
    judged = [pair.winner != "tie" for pair in pairs if pair.why == "judged" and pair.winner]
    checked = None if preferred is None else _validation(pairs, preferred, judge)
    return PairwiseReport(
        a=one.eval_run_id,
        b=other.eval_run_id,
        better=None if checked and checked.status == "failed" else _better(leads, counts[None]),
        counts={"a": counts["a"], "b": counts["b"], "tie": counts["tie"], "no_verdict": counts[None]},
        rates={name: wilson(leads.count(lead), len(leads)) for name, lead in _LEAD.items()},
        lead=paired_difference(leads),
        swap_consistency=wilson(sum(judged), len(judged)),
        unpaired=(len(first) - len(paired), len(second) - len(paired)),
        validation=checked,
        calls=session.caller.calls,
        spent_usd=session.spent_usd,
        pairs=pairs,
    )


def _check_rubric(rubric: str | None, paired: Sequence[tuple[_RunAnswer, _RunAnswer]]) -> None:
    """Refuse a template that reads what a case lacks, before any call."""
    where = "--rubric"
    try:
        if template := template_of(rubric):
            template.check_spelling([x.case.expected for x, _ in paired])
            for x, _ in paired:
                where = f"--rubric, case {x.case.id}"
                template.check(input=x.case.input, expected=x.case.expected)
    except (BadInput, ValueError) as error:
        raise BadInput(f"{where}: {error}") from None


def _filled(rubric: str | None, x: _RunAnswer, y: _RunAnswer) -> str | tuple[FilledRubric, FilledRubric] | None:
    """A template is filled in once for each answer. Raises Ungraded if an output lacks what it reads."""
    if (template := template_of(rubric)) is None:
        return rubric
    for_x, for_y = (template.values(input=x.case.input, output=z.output, expected=x.case.expected) for z in (x, y))
    return template.fill(for_x), template.fill(for_y)


def _refuse_own_model(judge: JudgeSpec, compared: Sequence[Run]) -> None:
    for run in compared:
        own = any(judge.same_model(judge.model_copy(update={"model": model})) for model in _models_of(run))
        if own and not judge.allow_same_model:
            raise BadInput(
                f"judge: {judge.model} also gave the answers of run {run.eval_run_id}, and models favour their own. "
                "Choose another, or set `allow_same_model: true` under `judge`."
            )


def _models_of(run: Run) -> tuple[str, ...]:
    if run.target_models is not None:
        return run.target_models
    # Runs stored by 0.1.0 lack that field. Their format names a chat target as its provider, a space and its model.
    provider, _, model = run.target.partition(" ")
    return (model,) if provider in ("openai", "anthropic") else ()


def _answers(store: Store, run: Run, output: str | None) -> dict[tuple[str, int], _RunAnswer]:
    """The first trial's answer for each case that counts in a score.

    The key is the case's content and its number among identical cases, so that two runs pair even if ids differ.
    """
    trials = {each.case_id: each for each in results.read(store, run.eval_run_id, Trial) if each.trial == 0}
    found, seen = {}, Counter[str]()
    for case in datasets.load(store, run.dataset_digest):
        if not (case.variant or case.erased) and not case.is_set_apart:
            trial, content = trials.get(case.id), case.content_digest()
            seen[content] += 1
            answer = _answer(trial, output) if trial and trial.status == "completed" else None
            reached = bool(trial and trial.status != "unreached")
            found[content, seen[content]] = _RunAnswer(case, reached, answer, trial.output if trial else None)
    return found


def _answer(trial: Trial, output: str | None) -> Json:
    def part(whole: Json) -> Json:
        return pick(structured(whole), output) if output else whole

    if trial.exchanges and part(trial.output) is not None:
        return [{"input": each.input, "output": part(each.output)} for each in trial.exchanges]
    return part(trial.output)


def _without_judge(x: _RunAnswer, y: _RunAnswer) -> CaseComparison | None:
    if not (x.reached and y.reached):
        return CaseComparison(case_id=x.case.id, winner=None, why="unreached")
    if x.answer is None or y.answer is None:
        winner: PairWinner = "tie" if x.answer is y.answer else "b" if x.answer is None else "a"
        return CaseComparison(case_id=x.case.id, winner=winner, why="no answer")
    return (
        CaseComparison(case_id=x.case.id, winner="tie", why="same answer")
        if as_text(x.answer) == as_text(y.answer)
        else None
    )


def _judged(case: Case, found: Preference) -> CaseComparison:
    reasonings = tuple(map(scrub, found.reasonings))
    return CaseComparison(case_id=case.id, winner=found.winner, why="judged", picks=found.picks, reasonings=reasonings)


def _no_verdict(case: Case, why: str) -> CaseComparison:
    return _judged(case, Preference(picks=(None, None), reasonings=(why, why)))


def _better(leads: Sequence[float], unmeasured: int) -> Pick | None:
    """The run whose lead is beyond chance, even if the other wins every unmeasured pair."""
    if (paired_difference([*leads, *[-1.0] * unmeasured]).low or 0) > 0:
        return "b"
    return "a" if (paired_difference([*leads, *[1.0] * unmeasured]).high or 0) < 0 else None


def _read_labels(path: Path, cases: set[str]) -> dict[str, Side]:
    found: dict[str, Side] = {}
    for place, row in read_rows(path, ("id", "better"), max_bytes=MAX_FILE_BYTES):
        case, better = as_text(row.get("id")).strip(), normalised(row.get("better"))
        if not row.keys() >= {"id", "better"} or better not in ("a", "b", "tie", ""):
            raise BadInput(f"{place}: a row needs a case's `id`, and `better`, which is A, B, tie or blank.")
        if case not in cases:
            raise BadInput(f"{place}: the two runs share no case {case[:60]!r}. Use the ids of run A.")
        side: Side = 1 if better == "a" else 2
        if better in ("a", "b") and found.setdefault(case, side) != side:
            raise BadInput(f"{place}: an earlier row gives case {case[:60]!r} the other label. Keep one.")
    return found


def _validation(pairs: Sequence[CaseComparison], preferred: Mapping[str, Side], judge: JudgeSpec) -> Validation:
    rows = [
        (preferred[pair.case_id], _SIDES[pair.picks[0]], _SIDES[pair.picks[1]])
        for pair in pairs
        if pair.why == "judged" and pair.case_id in preferred
    ]
    return pairwise_validation(rows, min_kappa=judge.min_kappa, min_labels=judge.min_labels)
