"""Decides which baseline judges a run, and when a run becomes the baseline."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import takewhile
from pathlib import Path

from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.metrics.rules import Gates
from eval_assets.model import Case, Run, Trial
from eval_assets.model.outcomes import Outcomes
from eval_assets.model.scorecard import Gate, Regression, Scorecard
from eval_assets.regression import BaselineAction, baseline_store
from eval_assets.regression.next_baseline import next_baseline, top_up_due
from eval_assets.store import Store, datasets, runs
from eval_assets.support.git import Checkout, commit_of, default_branch, is_in_repository
from eval_assets.support.wording import count

_RECENT_RUNS = 200
_MOST_VIOLATIONS_HELD = 100
"""While a fault lasts, each night would otherwise add its own violations to those that are held."""
_NOT_IN_A_FILE = {
    "origins",
    "variants",
    "tenants",
    "held",
    "production_right",
    "open_drops",
    "open_misses",
    "open_cases",
    "open_violations",
    "lost_labels",
}


@dataclass(frozen=True, kw_only=True)
class TierBaseline:
    """One tier's baseline, in the store or in a file, and what the present launch may do to it."""

    store: Store
    tier: str
    tier_names: Collection[str]
    """All the tiers that the config has now."""
    root: Path
    file: str | None
    """The baseline file as the config names it, or None for a baseline in the store."""
    default_branch: str | None
    gates: Gates
    action: BaselineAction | None = None
    named_run: str | None = None
    """A stored run that the user wants to compare with, in place of the tier's baseline."""
    unattended: bool = False
    is_scheduled: bool = False
    is_sampled: bool = False
    """Whether the tier draws its cases from production."""

    def current(self) -> Outcomes | None:
        if self.file is None:
            return baseline_store.current(self.store, self.tier)
        path = self.root / self.file
        if not path.exists():
            return None
        try:
            return Outcomes.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except (ValidationError, UnicodeDecodeError):
            raise BadInput(
                f"{path} is not a baseline that this version can read; a merge conflict may be left in it. Restore it "
                "from git, or delete it and run `eval-assets baseline record`."
            ) from None

    def to_compare(self) -> Outcomes | None:
        """The baseline that judges a run which begins now."""
        if self.named_run:
            return runs.outcomes(self.store, self.named_run)
        baseline = self.current() if self.gates.regression else None
        if baseline and self.is_sampled and (red := self._last_red_comparison(baseline)):
            unsafe = [case.input_digest() for case in self._unsafe_cases(baseline)]
            return left_open_by(red[1], baseline).model_copy(update={"open_violations": unsafe})
        return baseline

    def cases_to_hold(self, day: date, drawn: Sequence[Case]) -> list[Case]:
        """The earlier cases that the night of `day` must run besides those that were `drawn` for it."""
        baseline = self.current()
        compared = self._cases_to_compare(baseline, day, drawn) if self.gates.regression else []
        return compared + self._unsafe_cases(baseline, day.isoformat())

    def _cases_to_compare(self, baseline: Outcomes | None, day: date, drawn: Sequence[Case]) -> list[Case]:
        """The baseline's cases and those that failed against it, if the night needs them for its comparison."""
        source = runs.find(self.store, baseline.eval_run_id) if baseline else None
        if not baseline or not source or (source.partition or "") >= day.isoformat():
            return []
        known = [case for case in datasets.load(self.store, source.dataset_digest) if case.id in baseline.cases]
        # A case that was held before is held again only if it has broken, or each red night would enlarge the dataset.
        cases = [case for case in known if case.stratum != "held"]
        if red := self._last_red_comparison(baseline, before=day.isoformat()):
            run, found = red
            of_that_night, blamed = datasets.load(self.store, run.dataset_digest), set(found.cases)
            # A broken case is held as it was when it broke. Its tenant, for one, may have been renamed.
            broken = {case.input_digest(): case for case in of_that_night if case.id in blamed}
            cases += [case for case in known if case.stratum == "held" and case.input_digest() in broken]
            cases = [broken.get(case.input_digest(), case) for case in cases] + missed_cases(found, of_that_night)
        is_red = bool(self._red_nights(baseline, before=day.isoformat()))
        return cases if must_hold(cases, drawn, after_a_red_night=is_red) else []

    def open_nights(self) -> list[str]:
        """The ids of the nights that the next one depends on: the latest that did not pass, the latest of those that
        made a comparison, and the latest with a safety violation. Without them, a fault would be forgotten."""
        if not self.is_sampled:
            return []
        baseline = self.current()
        found = [baseline and self._last_red_comparison(baseline), self._last_violation(baseline)]
        nights = (self._red_nights(baseline)[:1] if baseline else []) + [each[0] for each in found if each]
        return [each.eval_run_id for each in nights]

    def _unsafe_cases(self, baseline: Outcomes | None, before: str | None = None) -> list[Case]:
        """The cases that failed the safety gate of a night, if no night has passed that gate since."""
        if not (violation := self._last_violation(baseline, before)):
            return []
        run, gate = violation
        by_id = {case.id: case for case in datasets.load(self.store, run.dataset_digest)}
        failed = [by_id[case_id] for case_id in gate.cases if case_id in by_id]
        # A variant is made again from its original.
        originals = dict.fromkeys(case.variant.of if case.variant else case.id for case in failed)
        return [by_id[case_id] for case_id in originals][:_MOST_VIOLATIONS_HELD]

    def _last_violation(self, baseline: Outcomes | None, before: str | None = None) -> tuple[Run, Gate] | None:
        """A night that could not measure safety leaves open what the night before it found."""
        for run in self._red_nights(baseline, before):
            gates = runs.scorecard(self.store, run.eval_run_id).gates
            if gate := next((each for each in gates if each.name == "safety" and each.verdict != "inconclusive"), None):
                return (run, gate) if gate.verdict == "fail" else None
        return None

    def _red_nights(self, baseline: Outcomes | None, before: str | None = None) -> list[Run]:
        """The tier's own finished runs since the last one that passed or was accepted, the latest day first."""
        nights = [
            each
            for each in runs.listed(self.store, tier=self.tier, limit=_RECENT_RUNS)
            if each.verdict and not each.run.ad_hoc and each.run.partition
            if before is None or each.run.partition < before
        ]
        nights.sort(key=lambda each: (each.run.partition, each.run.started), reverse=True)
        accepted = baseline and baseline.eval_run_id
        red = takewhile(lambda each: each.verdict != "pass" and each.run.eval_run_id != accepted, nights)
        return [each.run for each in red]

    def _last_red_comparison(self, baseline: Outcomes, before: str | None = None) -> tuple[Run, Regression] | None:
        """A night that compared nothing, such as one with no traffic, leaves open what the night before it did."""
        for run in self._red_nights(baseline, before):
            found = runs.scorecard(self.store, run.eval_run_id).regression
            if found and found.baseline == baseline.eval_run_id and found.compared:
                return run, found
        return None

    @property
    def has_outputs(self) -> bool:
        """Whether the outputs behind the baseline can be graded again. A baseline file holds none."""
        return bool(self.named_run) or self.file is None

    def why_missing(self, run: Run) -> str | None:
        """A sentence, if the tier should have a baseline but has none, and this run is not about to make it."""
        if self.action or self.named_run:
            return None
        record = f"`eval-assets baseline record --tier {self.tier}`"
        if self.file and not (self.root / self.file).exists():
            return f"The tier's baseline file {self.file} does not exist. Correct the path, or make it: {record}."
        if former := self._former_name(run):
            return (
                f"The tier has no baseline, but {former}, which the config no longer names, had one for these cases. "
                f"Restore that name, or start afresh: {record}."
            )
        return None

    def _former_name(self, run: Run) -> str | None:
        """A tier that has left the config and whose baseline is of the same data, if this one has no baseline."""
        gone = [] if self.file or run.ad_hoc else sorted(baseline_store.tiers(self.store).difference(self.tier_names))
        for name in gone if gone and self.current() is None else ():
            baseline = baseline_store.current(self.store, name)
            if baseline and (source := runs.find(self.store, baseline.eval_run_id)):
                is_same_file = source.dataset == run.dataset or source.dataset_digest == run.dataset_digest
                if baseline.sampled if self.is_sampled else is_same_file:
                    return name
        return None

    def check_action(self, run: Run, tree: Checkout) -> None:
        """Refuse `baseline record` or `baseline accept` before any call, if the run could never become the baseline."""
        if not self.action:
            return
        if run.ad_hoc or run.regraded_from:
            raise BadInput(
                "a baseline comes from the tier's own dataset and target, not from an ad hoc or regraded run."
            )
        # A baseline file is reviewed and merged with its branch, but the store's baseline judges everyone's runs.
        is_shared = run.commit and is_in_repository(self.root) and self.file is None and self.current()
        if is_shared and (run.dirty or not (self._on_default_branch(run) and self._on_default_branch(tree))):
            raise BadInput(
                f"the baseline of {run.tier} can be replaced only by a run of a clean checkout of the default branch. "
                "Run the tier there with `run`, not `candidate`. Or set `default_branch`, or use a baseline file."
            )

    def is_candidate(self, run: Run) -> bool:
        """Whether the run becomes the baseline unless `obstacle` finds a reason against it."""
        if run.ad_hoc or run.regraded_from:
            return False
        if self.action:
            return True
        if (current := self.current()) is None:
            return self.records_the_first(run)
        if not self._is_trusted(run):
            return False
        # A backfilled night, or an old run that is resumed, must not take the baseline back in time.
        source = runs.find(self.store, current.eval_run_id)
        return source is None or (run.partition or "", run.started) > (source.partition or "", source.started)

    def records_the_first(self, run: Run) -> bool:
        """Whether the run is to become the tier's first baseline, though nobody has asked for one."""
        if self.action or self.file or run.ad_hoc or run.regraded_from or not self.gates.regression:
            return False
        is_due = (
            (self.is_scheduled or self.is_sampled) if self.unattended else self.is_sampled and self._is_trusted(run)
        )
        return is_due and self.current() is None and not self._former_name(run)

    def _is_trusted(self, run: Run) -> bool:
        """Whether the run is of the default branch, or of a deployed image or a nightly tier with no repository."""
        has_no_repository = not (run.commit and is_in_repository(self.root))
        return (has_no_repository and (self.unattended or self.is_sampled)) or self._on_default_branch(run)

    def obstacle(self, card: Scorecard, trials: Iterable[Trial]) -> str | None:
        """The reason why a candidate does not become the baseline, if there is one."""
        if not card.trials.planned or card.trials.unreached:
            return "not every trial was reached"
        if self.action == "accept":
            return None
        is_first = self.records_the_first(card.run)
        if not (self.action or is_first) and card.run.dirty:
            return "the tree has uncommitted changes"
        if not self.action and self.unattended and self.file:
            return "a run that nobody watches does not write to the checkout"
        accept = f"to make this run the baseline anyway, run `eval-assets baseline accept {card.eval_run_id}`"
        makes_one = bool(self.action) or is_first
        verdicts = {gate.verdict for gate in card.gates if not (makes_one and _waits_for_a_baseline(gate, card))}
        # A first baseline that was asked for may fail a floor. It only records where the target stands.
        if (is_first or self.current()) if "fail" in verdicts else "inconclusive" in verdicts:
            return f"its verdict is {card.verdict}; {accept}"
        if not makes_one and not card.regression:
            return f"the run was not compared with it; {accept}"
        if self._crashed_too_often(card, trials):
            return f"too many of its trials crashed; {accept}"
        return None

    def carried_over(self, run: Run) -> Outcomes | None:
        """The baseline whose trials of unchanged cases are kept in the next one. `record` and `accept` keep none."""
        current = None if self.action else self.current()
        if current is None or not self.has_outputs:
            return current
        # The run's own copy of the baseline also has the results of any regrading.
        copy = runs.baseline(self.store, run.eval_run_id)
        return copy if copy and copy.eval_run_id == current.eval_run_id else current

    def update(self, card: Scorecard, outcomes: Outcomes, trials: Iterable[Trial], *, can_repeat: bool) -> str | None:
        """Make a candidate the baseline if nothing is in the way, and say what happened.

        `can_repeat` is false for a recorded target, which has only the trials that its file holds.
        """
        obstacle, before = self.obstacle(card, trials), self.carried_over(card.run)
        short = top_up_due(outcomes, before) if can_repeat and not obstacle else {}
        # Nobody resumes a scheduled run that reached its cap on calls. The runs after it supply the missing trials.
        if short and (self.action or not (self.unattended or self.is_sampled)):
            obstacle = "some cases did not get their five trials; resume the run"
        if obstacle:
            return f"{'The baseline stays as it was' if self.current() else 'No baseline was recorded'}: {obstacle}."
        after = next_baseline(outcomes, before)
        if self.file is None:
            baseline_store.save(self.store, after)
            later = f" Later runs will bring {count(len(short), 'case')} up to five trials." if short else ""
            return f"This run is now the baseline of {self.tier}.{later}"
        if before and _says_the_same(before, after):
            return None  # rewriting the file would only leave the checkout with uncommitted changes
        _write_file(self.root / self.file, after)
        return f"This run is now the baseline of {self.tier}. Commit {self.file}."

    def _crashed_too_often(self, card: Scorecard, trials: Iterable[Trial]) -> bool:
        """A baseline that was recorded during an outage would make every later run look like an improvement."""
        planned = card.run.trials
        ceiling: float = self.gates.max_crash_rate
        # The crash rate already counts the cases that crashed in their planned trials.
        relevant = [
            (trial.case_id, trial.trial >= planned, trial.status)
            for trial in trials
            if trial.trial >= planned or trial.status == "crashed"
        ]
        counted = {case_id for case_id, is_extra, _ in relevant if not is_extra}
        extra = [status for case_id, is_extra, status in relevant if is_extra and case_id not in counted]
        return (card.crash_rate.value or 0) > ceiling or extra.count("crashed") > ceiling * len(extra)

    def _on_default_branch(self, place: Run | Checkout) -> bool:
        default = self.default_branch or default_branch(self.root)
        if place.branch or not place.commit:
            return place.branch is not None and place.branch == default
        # Most CI systems check a commit out with a detached head.
        return place.commit == commit_of(self.root, f"refs/remotes/origin/{default}")


def left_open_by(night: Regression, baseline: Outcomes) -> Outcomes:
    """The copy of the baseline that judges the night after this one."""
    still_open = {"open_drops": night.drops, "open_misses": night.misses, "open_cases": night.open_cases}
    return baseline.model_copy(update=still_open)


def missed_cases(night: Regression, cases: Sequence[Case]) -> list[Case]:
    """Those of a night's cases that failed the comparison with production. The baseline may have none of them."""
    missed = {digest for digests in night.misses.values() for digest in digests}
    return [case for case in cases if not case.variant and case.input_digest() in missed]


def must_hold(baseline_cases: Sequence[Case], drawn: Sequence[Case], *, after_a_red_night: bool) -> bool:
    """Whether the baseline's cases stay in the dataset although the window has moved on.

    They do after a night that did not pass, or a fault would be forgotten once its cases had left the sample. They also
    do where most of them are gone at once, as after a pause or a change of seed.
    """
    inputs = {case.input_digest() for case in drawn}
    return after_a_red_night or 2 * sum(case.input_digest() in inputs for case in baseline_cases) < len(baseline_cases)


def _waits_for_a_baseline(gate: Gate, card: Scorecard) -> bool:
    """Whether the gate is undecided for want of a comparable baseline, which `baseline record` is there to make."""
    found = card.regression
    is_undecided = gate.name == "regression" and gate.verdict == "inconclusive"
    return is_undecided and (bool(found.not_compared) or not found.compared if found else not gate.cases)


def _says_the_same(before: Outcomes, after: Outcomes) -> bool:
    content = {"cases", "results", "scores", "unlabelled_tenants", "tenants_without_input", "covered_tenants"}
    content |= {"label_counts", "calls_a_model"}
    same_graders = before.skills == after.skills or before.skills_apart_from_target == after.skills_apart_from_target
    return same_graders and before.model_dump(include=content) == after.model_dump(include=content)


def _write_file(path: Path, baseline: Outcomes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(json.dumps(baseline.model_dump(exclude=_NOT_IN_A_FILE), indent=1, sort_keys=True) + "\n")
    draft.replace(path)
