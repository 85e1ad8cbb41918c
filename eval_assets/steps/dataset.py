"""Builds a tier's dataset, from a file or from production, and stores it by digest."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from eval_assets import cases as case_files
from eval_assets.config import Project, Tier
from eval_assets.judge import label_store
from eval_assets.model import Case, Finding, digest
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.sampling import Sampling, sample, window
from eval_assets.steps.launch import Launch
from eval_assets.store import Store, datasets, settings
from eval_assets.store.cache import StoreCache
from eval_assets.store.datasets import DatasetVersion


def build_dataset(launch: Launch) -> DatasetVersion:
    if launch.dataset:
        return _from_file(launch, launch.dataset)
    assert launch.tier.spec.from_production
    return _from_production(launch, launch.tier.spec.from_production)


def redactor_for(project: Project, store: Store) -> Redactor:
    return Redactor(settings.redaction_key(store), enabled=project.production.redact)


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
    cases = case_files.read_cases(path, tier.columns, labels=list(paths.values()))
    version = DatasetVersion(digest=datasets.save(launch.store, _with_variants(tier, cases)), name=path.name)

    # An unchanged dataset must not pay for importing Great Expectations again.
    cache = StoreCache(launch.store)
    key = digest(["findings", version.digest, tier.spec.min_cases, paths, [*sets.items()]])
    if (found := cache.get_many([key]).get(key)) is None:
        findings = case_files.validate(cases, min_cases=tier.spec.min_cases, labels=paths, should_not=sets)
        found = [asdict(finding) for finding in findings]
        cache.update({key: found})
    return replace(version, findings=tuple(_in_file(Finding(**finding), path) for finding in found))


def _in_file(finding: Finding, path: Path) -> Finding:
    return finding if path.name in finding.message else replace(finding, message=f"{path.name}: {finding.message}")


def _from_production(launch: Launch, spec: Sampling) -> DatasetVersion:
    project, store, day = launch.project, launch.store, launch.day or launch.project.last_full_day()
    freeze = not launch.options.provisional
    # What is frozen before the day is over must not keep the rest of the day out of that night's run.
    chain = launch.tier_name if day <= project.last_full_day() else f"{launch.tier_name}, day not over"
    if freeze and (frozen := datasets.frozen(store, chain, day.isoformat())):
        return frozen
    start, end = window(day, spec.days, project.file.timezone)
    skipped: Counter[str] = Counter()
    drawn = sample(
        project.production.read(start, end, skipped),
        spec,
        start=start,
        end=end,
        redactor=redactor_for(project, store),
        labels=label_store.expected_by_source(store),
    )
    version = DatasetVersion(
        digest=datasets.save(store, _with_variants(launch.tier, drawn.cases)),
        name=f"{len(drawn.cases)} of {drawn.rows:,} production rows from the {spec.days} days to {day}",
        findings=(*drawn.findings, _rows_read(drawn.rows, skipped)),
    )
    # An empty window stays open: its rows may only be late.
    return datasets.freeze(store, chain, day.isoformat(), version) if freeze and drawn.cases else version


def _rows_read(rows: int, skipped: Counter[str]) -> Finding:
    reasons = "".join(f"; {count:,} left out: {reason}" for reason, count in skipped.most_common(5))
    return Finding(name="rows_readable", passed=not skipped, blocking=False, message=f"{rows:,} rows read{reasons}.")


def _with_variants(tier: Tier, cases: list[Case]) -> list[Case]:
    return cases + tier.spec.variants.of(cases) if tier.spec.variants else cases
