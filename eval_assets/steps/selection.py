"""A partial run: picks some of a dataset's cases, and narrows the rules and the baseline to what those can measure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from eval_assets.config import RunOptions
from eval_assets.errors import BadInput, suggest
from eval_assets.metrics.coverage import SkillCoverage
from eval_assets.metrics.rules import Rules, Skill
from eval_assets.model import Case, Run, Selection
from eval_assets.model.outcomes import Outcomes
from eval_assets.steps.launch import Launch
from eval_assets.store import Store, datasets, runs
from eval_assets.store.datasets import DatasetVersion
from eval_assets.support.wording import some


def select(launch: Launch, whole: DatasetVersion) -> DatasetVersion:
    """The part of the dataset that the launch's options ask for, stored as a dataset of its own."""
    options, store = launch.options, launch.store
    if not options.is_partial or any(each.blocking and not each.passed for each in whole.findings):
        return whole  # a dataset that is refused is refused for its own fault
    cases = datasets.load(store, whole.digest)
    originals = [case for case in cases if case.variant is None]
    previous = _newest_whole_run(launch, whole)
    chosen = _with_tags(_with_ids(cases, options.cases, whole.name), options.tags, cases, whole.name)
    if options.failed:
        chosen = _not_passed(launch, chosen, previous)
    if not chosen:
        raise BadInput(f"no case of {whole.name} fits all of: {_describe(options)}. Leave one of them out.")
    ids = set(list(dict.fromkeys(map(_original_id, chosen)))[: options.limit])
    # A variant is scored against its original, so the original runs too.
    wanted = ids | {case.id for case in chosen if _original_id(case) in ids}
    selection = Selection(
        description=_describe(options),
        whole_cases=len(originals),
        whole_digest=whole.digest,
        previous_run=previous.eval_run_id if previous else None,
        only_failed=options.failed,
    )
    digest = datasets.save(store, [case for case in cases if case.id in wanted])
    return replace(whole, digest=digest, selection=selection)


def cases_to_check(store: Store, digest: str, selection: Selection | None) -> list[Case]:
    """The whole dataset, even for a partial run. A few cases cannot show that a label's name or a gate is a slip."""
    return datasets.load(store, selection.whole_digest if selection else digest)


def for_part(rules: Rules, baseline: Outcomes | None, cases: Sequence[Case]) -> tuple[Rules, Outcomes | None]:
    """The rules and the baseline, narrowed to what these cases can measure."""
    narrowed = _rules_for_part(rules, cases)
    return narrowed, baseline and baseline_for_part(baseline, cases, rules.skills.keys() - narrowed.skills)


def _rules_for_part(rules: Rules, cases: Sequence[Case]) -> Rules:
    """The rules without the skills that have none of these cases, and the bounds that these cases cannot measure."""
    coverage: dict[str, SkillCoverage] = {}
    for case in cases:
        for planned in rules.plan.planned_grades(case):
            coverage.setdefault(planned.skill, SkillCoverage()).add(case, planned, rules.scored[planned.skill])
    skills = {
        name: _measurable(name, skill, coverage[name]) for name, skill in rules.skills.items() if name in coverage
    }
    return replace(rules, skills=skills)


def baseline_for_part(baseline: Outcomes, cases: Sequence[Case], skills_left_out: Collection[str]) -> Outcomes | None:
    """What the baseline holds of these cases, so that the others do not count as removed. None if it has none."""
    ids = {case.id for case in cases}
    digests = {digest for case in cases for digest in (case.content_digest(), case.input_digest())}
    kept = {
        case
        for case, content in baseline.cases.items()
        if case in ids or not digests.isdisjoint([content, baseline.inputs.get(case), *baseline.tidied.get(case, ())])
    }
    return baseline.only(kept, without_skills=skills_left_out) if kept else None


def _measurable(name: str, skill: Skill, coverage: SkillCoverage) -> Skill:
    if skill.gate is None:
        return skill
    limits: dict[str, object] = {}
    for gate in skill.configured_gates(name):
        # Each entry of a mapping, such as one tenant's floor, is a bound of its own.
        bounds = [{key: each} for key, each in gate.limit.items()] if isinstance(gate.limit, dict) else [gate.limit]
        kept = [bound for bound in bounds if not any(gate.metric.dataset_problems(coverage, gate.key, bound))]
        if isinstance(gate.limit, dict):
            limits[gate.key] = {key: each for bound in kept for key, each in bound.items()}
        elif not kept:
            limits[gate.key] = None
    return skill.model_copy(update={"gate": skill.gate.model_copy(update=limits)})


def _with_ids(cases: Sequence[Case], ids: Sequence[str] | None, dataset: str) -> list[Case]:
    """The id of an original also stands for its variants."""
    wanted, known = set(ids or ()), {case.id for case in cases}
    for unknown in (each for each in ids or () if each not in known):
        names = [case.id for case in cases if case.variant is None or "~" in unknown]
        raise BadInput(f"--case: {dataset} has no case '{unknown}'. {suggest(unknown, names)}")
    return [case for case in cases if not wanted or case.id in wanted or _original_id(case) in wanted]


def _with_tags(cases: list[Case], tags: Sequence[str] | None, whole: Sequence[Case], dataset: str) -> list[Case]:
    if not tags:
        return cases
    known = {tag for case in whole for tag in case.tags}
    for unknown in (each for each in tags if each not in known):
        raise BadInput(f"--tag: no case of {dataset} has the tag '{unknown}'. {suggest(unknown, known)}")
    tagged = {case.id for case in whole if not set(tags).isdisjoint(case.tags)}
    return [case for case in cases if _original_id(case) in tagged]


def _not_passed(launch: Launch, cases: list[Case], run: Run | None) -> list[Case]:
    """A case whose id has changed, as an id made from its content does with its label, is found by its input."""
    if run is None:
        raise BadInput(f"--failed: {launch.tier_name} has no finished run of all these cases yet. Run it whole first.")
    outcomes = runs.outcomes(launch.store, run.eval_run_id)
    ids = outcomes.not_passed()
    if not ids:
        raise BadInput(f"--failed: every case passed in run {run.eval_run_id}, so there is nothing to run again.")
    ids |= {_original_id(case) for case in cases if case.id in ids}
    gone = ids - {case.id for case in cases}
    if inputs := {outcomes.inputs[each] for each in gone if each in outcomes.inputs}:
        ids |= {case.id for case in cases if case.id not in outcomes.cases and case.input_digest() in inputs}
    return [case for case in cases if _original_id(case) in ids]


def _newest_whole_run(launch: Launch, whole: DatasetVersion) -> Run | None:
    """Partial runs are passed over, so that `--failed` keeps taking the same cases while they are being fixed."""
    day = launch.day and launch.day.isoformat()
    for run in runs.finished(launch.store, launch.tier_name):
        is_own = not run.ad_hoc or (launch.has_other_dataset and run.target == launch.tier.target.describe())
        if is_own and run.selection is None and (run.dataset, run.partition) == (whole.name, day):
            return run
    return None


def _original_id(case: Case) -> str:
    return case.variant.of if case.variant else case.id


def _describe(options: RunOptions) -> str:
    def flags() -> Iterator[str]:
        if options.cases:
            yield f"--case {some(options.cases, 3)}"
        if options.tags:
            yield f"--tag {some(options.tags, 3)}"
        if options.failed:
            yield "--failed"
        if options.limit:
            yield f"--limit {options.limit}"

    return " ".join(flags())
