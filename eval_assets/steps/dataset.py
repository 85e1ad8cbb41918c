"""Builds a tier's dataset, from a file or from production, and stores it by digest."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

from eval_assets import cases as case_files
from eval_assets.cases import expectations
from eval_assets.cases.team_expectations import check_expectations
from eval_assets.config import Project
from eval_assets.errors import BadInput
from eval_assets.judge import label_store
from eval_assets.model import Case, Finding, Json, Run, Trace, digest
from eval_assets.model.media import Media
from eval_assets.production import stored_cases
from eval_assets.production.sampling import Sampling
from eval_assets.production.traffic import ErasedMeanwhile, Traffic, sampled_dataset
from eval_assets.regression.outcomes import deciding_graders
from eval_assets.steps.launch import Launch
from eval_assets.steps.selection import select
from eval_assets.store import Store, datasets, media, people
from eval_assets.store.cache import StoreCache
from eval_assets.store.datasets import DatasetVersion
from eval_assets.tables.rows import NO_OPTIONS


def build_dataset(launch: Launch) -> DatasetVersion:
    return select(launch, _whole_dataset(launch))


def _whole_dataset(launch: Launch) -> DatasetVersion:
    with expectations.same_process():
        if launch.dataset:
            return _with_expectations(launch, _from_file(launch, launch.dataset), launch.tier.columns)
        assert launch.tier.spec.from_production
        production = launch.project.file.production  # None where its password is not set, which a frozen day allows
        sampled = _from_production(launch, launch.tier.spec.from_production)
        return _with_expectations(launch, sampled, production.mapped if production else {})


def traffic_of(project: Project, store: Store) -> Traffic:
    with store.apart_from_erasures():
        return Traffic(project.production, store, project.file.timezone, people.last_erasure(store))


def real_rows(launch: Launch, run: Run, cases: Sequence[Case]) -> dict[str, Trace]:
    """By case id, the unredacted rows that these cases of a run were drawn from."""
    assert launch.tier.spec.from_production
    traffic, labels = traffic_of(launch.project, launch.store), label_store.expected_by_source(launch.store)
    day = date.fromisoformat(run.partition) if run.partition else launch.project.last_full_day()
    return stored_cases.real_rows(traffic, cases, day, launch.tier.spec.from_production.days, labels)


def _from_file(launch: Launch, path: Path) -> DatasetVersion:
    tier = launch.tier
    readers = {
        f"skills.{name}.graders[{index}]": grader
        for name, skill in tier.rules.skills.items()
        for index, grader in enumerate(skill.graders)
        if grader.needs_label or grader.assumes_label
    }
    paths = {who: grader.expected for who, grader in readers.items()}
    sets = {grader.expected: grader.none_labels for grader in readers.values() if grader.none_labels is not None}
    is_own_file = tier.dataset is not None and path.resolve() == tier.dataset.resolve()
    options = tier.file_options if is_own_file else NO_OPTIONS
    files: dict[Media, Path] = {}
    cases = case_files.read_cases(path, tier.columns, labels=list(paths.values()), options=options, media=files)
    media.save(launch.store, files)
    choices = tier.spec.multiple_choice
    cases = choices.labelled(cases) if choices else cases
    asked = cases + (tier.spec.variants.of(cases) if tier.spec.variants else [])
    asked = choices.prompted(asked, tier.columns, tier.file_options) if choices else asked
    version = DatasetVersion(digest=datasets.save(launch.store, asked), name=path.name)

    findings = _remembered(
        launch.store,
        ["findings", version.digest, tier.spec.min_cases, paths, [*sets.items()]],
        lambda: case_files.validate(cases, min_cases=tier.spec.min_cases, labels=paths, should_not=sets),
    )
    return replace(version, findings=tuple(_in_file(finding, path) for finding in findings))


def _with_expectations(launch: Launch, version: DatasetVersion, columns: dict[str, str]) -> DatasetVersion:
    """Add the findings of the tier's own expectations. They are not frozen with a day, so an edit applies to it too."""
    if not (items := launch.tier.spec.expectations):
        return version

    def check() -> list[Finding]:
        cases = [case for case in datasets.load(launch.store, version.digest) if not case.variant]
        return check_expectations(cases, items, columns)

    key = ["expectations", version.digest, [each.model_dump(mode="json") for each in items], columns]
    return replace(version, findings=(*version.findings, *_remembered(launch.store, key, check)))


def _remembered(store: Store, inputs: Json, check: Callable[[], list[Finding]]) -> list[Finding]:
    """The findings for these inputs. An unchanged dataset must not pay for importing Great Expectations again."""
    cache, key = StoreCache(store), digest(inputs)
    if (found := cache.get_many([key]).get(key)) is None:
        found = [asdict(finding) for finding in check()]
        cache.update({key: found})
    return [Finding(**finding) for finding in found]


def _in_file(finding: Finding, path: Path) -> Finding:
    return finding if path.name in finding.message else replace(finding, message=f"{path.name}: {finding.message}")


def _from_production(launch: Launch, spec: Sampling) -> DatasetVersion:
    project, store, day = launch.project, launch.store, launch.day or launch.project.last_full_day()
    # A sample that is taken before the day is over is frozen under another name. Otherwise that night's run would
    # reuse it, and miss the rest of the day.
    name = launch.tier_name if day <= project.last_full_day() else f"{launch.tier_name}, day not over"
    freeze_as = None if launch.options.provisional else name
    if not launch.options.provisional:
        from eval_assets.steps.erasing import expire_old_text  # slow to import

        expire_old_text(project)
    # Looked up first, so that a frozen day can be run again where production's password is not set.
    if freeze_as and (frozen := datasets.frozen(store, freeze_as, day.isoformat())):
        if usable := _brought_up_to_date(launch, frozen, day):
            return frozen if usable == frozen else datasets.refreeze(store, freeze_as, day.isoformat(), usable)
        datasets.thaw(store, freeze_as, day.isoformat())
    while True:
        with suppress(ErasedMeanwhile):  # the next sample leaves that person out
            return sampled_dataset(
                traffic_of(project, store),
                spec,
                day,
                labels=label_store.expected_by_source(store),
                graders=deciding_graders(launch.tier.rules),
                to_hold=lambda drawn: _cases_to_hold(launch, spec, day, drawn),
                variants=launch.tier.spec.variants,
                freeze_as=freeze_as,
            )


def _cases_to_hold(launch: Launch, spec: Sampling, day: date, drawn: Sequence[Case]) -> list[Case]:
    """The earlier cases that the night must run besides those that were `drawn` for it.

    A new case may have failed only because the source left a field of its input empty. It is read again, so that
    mending the source ends the failure. The baseline's cases stay as they are, or they could not be compared.
    With `real_values`, a case whose row is gone could never run again, so it is let go.
    """
    cases = _usable_today(launch, day, launch.baseline.cases_to_hold(day, drawn))
    if not cases:
        return cases
    baseline = launch.baseline.current()
    ids, known = (baseline.cases, set(baseline.inputs.values())) if baseline else ({}, set())
    new = [case for case in cases if case.id not in ids and case.input_digest() not in known]
    traffic, labels = traffic_of(launch.project, launch.store), label_store.expected_by_source(launch.store)
    completed = stored_cases.completed(traffic, new, day, spec.days, labels)
    cases = [completed.get(case.id, case) for case in cases]
    if not (launch.tier.spec.real_values and launch.project.redaction_policy.enabled):
        return cases
    rows = stored_cases.real_rows(traffic, cases, day, spec.days, labels)
    return [case for case in cases if case.id in rows]


def _brought_up_to_date(launch: Launch, frozen: DatasetVersion, day: date) -> DatasetVersion | None:
    """A frozen day under today's redaction policy, and without its erased cases. None if no case is left."""
    policy, cases = launch.project.redaction_policy.digest(), datasets.load(launch.store, frozen.digest)
    if frozen.policy == policy and not any(case.erased for case in cases):
        return frozen
    originals = [case for case in cases if not case.variant]
    if not (kept := _usable_today(launch, day, originals)):
        return None
    before, after = ([(case.input, case.expected, case.tenant) for case in each] for each in (originals, kept))
    if before == after:
        return replace(frozen, policy=policy)
    variants = launch.tier.spec.variants.of(kept) if launch.tier.spec.variants else []
    left_out = f", less {len(before) - len(after):,} erased or no longer there" if len(after) < len(before) else ""
    saved = datasets.save(launch.store, kept + variants)
    return replace(frozen, digest=saved, name=frozen.name + left_out, policy=policy)


def _usable_today(launch: Launch, day: date, stored: Sequence[Case]) -> list[Case]:
    """The stored cases that have not been erased, under today's redaction policy."""
    cases, policy = [case for case in stored if not case.erased], launch.project.redaction_policy.digest()
    if all(case.policy == policy for case in cases):
        return cases
    assert launch.tier.spec.from_production
    try:
        traffic, labels = traffic_of(launch.project, launch.store), label_store.expected_by_source(launch.store)
        return stored_cases.redacted_again(traffic, cases, day, launch.tier.spec.from_production.days, labels)
    except BadInput as error:
        problem = f"the cases of {day} were stored under other rules of redaction, and must be redacted again"
        raise BadInput(f"{problem}: {error}") from None
