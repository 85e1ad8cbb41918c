"""Which baseline judges a run, and when a run becomes the baseline."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from eval_assets.errors import BadInput
from eval_assets.model import Case, Run
from eval_assets.reports import Report
from eval_assets.runner.git import Checkout, commit_of, default_branch
from eval_assets.runner.launch import Launch
from eval_assets.scorecard import Gate, Outcomes, Scorecard
from eval_assets.scoring.next_baseline import next_baseline
from eval_assets.store import baselines, runs


def current(launch: Launch) -> Outcomes | None:
    path = _file(launch)
    if path is None:
        return baselines.current(launch.store, launch.tier_name)
    if not path.exists():
        return None
    try:
        return Outcomes.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        raise BadInput(
            f"{path} is not a baseline that this version can read; a merge conflict may be left in it. Restore it "
            "from git, or delete it and run `eval-assets baseline record`."
        ) from None


def to_compare(launch: Launch) -> Outcomes | None:
    if launch.options.baseline:
        return runs.outcomes(launch.store, launch.options.baseline)
    return current(launch) if launch.tier.rules.gates.regression else None


def has_outputs(launch: Launch) -> bool:
    """Whether the outputs behind the baseline can be graded again. A baseline file holds none."""
    return bool(launch.options.baseline) or _file(launch) is None


def missing_file(launch: Launch) -> str | None:
    """The baseline file that the tier names, if it does not exist and this run is not about to make it."""
    path = _file(launch)
    is_missing = path and not path.exists() and not (launch.options.keep or launch.options.baseline)
    return launch.tier.spec.baseline if is_missing else None


def is_about_other_cases(launch: Launch, cases: Sequence[Case], baseline: Outcomes) -> bool:
    """Whether the run was given a dataset of its own, about which the tier's baseline says nothing."""
    own, given = launch.tier.dataset, launch.options.dataset
    if launch.options.baseline or not given or (own and given.resolve() == own.resolve()):
        return False
    known = {*baseline.cases.values(), *baseline.inputs.values()}
    return not any(case.content_digest() in known or case.input_digest() in known for case in cases)


def check_request(launch: Launch, run: Run, tree: Checkout) -> None:
    """Refuse `baseline record` or `baseline accept` before it spends, where the run could never be kept."""
    if not launch.options.keep:
        return
    if run.ad_hoc or run.regraded_from:
        raise BadInput("a baseline comes from the tier's own dataset and target, not from an ad hoc or regraded run.")
    # A file is reviewed and merged with its branch. The store's baseline judges everyone's runs.
    if run.commit and not _file(launch) and current(launch):
        places: tuple[Run, Checkout] = (run, tree)
        if run.dirty or not all(_on_default_branch(launch, each) for each in places):
            raise BadInput(
                f"the baseline of {run.tier} can be replaced only by a run of a clean checkout of the default branch. "
                "Commit or switch branch, set `default_branch`, or keep the baseline in a file."
            )


def is_candidate(launch: Launch, run: Run) -> bool:
    """Whether the run is of the kind that becomes the baseline, if there is no obstacle."""
    if run.ad_hoc or run.regraded_from:
        return False
    if launch.options.keep:
        return True
    deployed = run.commit is None and launch.options.unattended  # an image, which has no repository
    if not (deployed or _on_default_branch(launch, run)) or (kept := current(launch)) is None:
        return False
    # A backfilled night, or an old run that is resumed, must not take the baseline back in time.
    source = runs.find(launch.store, kept.eval_run_id)
    return source is None or (run.partition or "", run.started) > (source.partition or "", source.started)


def obstacle(launch: Launch, report: Report) -> str | None:
    """Why a candidate does not become the baseline."""
    card, how = report.card, launch.options.keep
    if not card.trials.planned or card.trials.unreached:
        return "not every trial was reached"
    if how == "accept":
        return None
    if not how and card.run.dirty:
        return "the tree has uncommitted changes"
    if not how and launch.options.unattended and _file(launch):
        return "a run that nobody watches does not write to the checkout"
    accept = f"`eval-assets baseline accept {card.eval_run_id}` keeps it all the same"
    verdicts = {gate.verdict for gate in card.gates if not (how and _waits_for_a_baseline(gate, card))}
    if current(launch) if "fail" in verdicts else "inconclusive" in verdicts:
        return f"its verdict is {card.verdict}; {accept}"
    if not how and not card.regression:
        return f"the run was not compared with it; {accept}"
    # Nothing can regress from an outage. A case that crashed in the plan already is the crash-rate gate's matter.
    trials, planned = report.results.trials, card.run.trials
    known = {trial.case_id for trial in trials if trial.trial < planned and trial.status == "crashed"}
    extra = [trial.status for trial in trials if trial.trial >= planned and trial.case_id not in known]
    ceiling = launch.tier.rules.gates.max_crash_rate
    if (card.crash_rate.value or 0) > ceiling or extra.count("crashed") > ceiling * len(extra):
        return f"too many of its trials crashed; {accept}"
    return None


def _waits_for_a_baseline(gate: Gate, card: Scorecard) -> bool:
    """Whether the gate is undecided for want of a comparable baseline, which `baseline record` is there to make."""
    found = card.regression
    is_undecided = gate.name == "regression" and gate.verdict == "inconclusive"
    return is_undecided and (found is None or bool(found.not_compared) or not found.compared)


def carried_over(launch: Launch, run: Run) -> Outcomes | None:
    """The baseline whose trials of unchanged cases stay. An explicit request starts afresh."""
    kept = None if launch.options.keep else current(launch)
    compared_with = runs.baseline(launch.store, run.eval_run_id) if kept and has_outputs(launch) else None
    # The run's own copy has the results of any regrading.
    return compared_with if kept and compared_with and compared_with.eval_run_id == kept.eval_run_id else kept


def keep(launch: Launch, run: Run, outcomes: Outcomes) -> bool:
    """Make the run the baseline, and say whether that changed anything."""
    before = carried_over(launch, run)
    after = next_baseline(outcomes, before)
    path = _file(launch)
    if path is None:
        baselines.save(launch.store, after)
        return True
    content = {"cases", "results", "scores"}
    if (
        before
        and before.model_dump(include=content) == after.model_dump(include=content)
        and (before.skills == after.skills or before.skills_apart_from_target == after.skills_apart_from_target)
    ):
        return False  # rewriting the file would only dirty the checkout
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(json.dumps(after.model_dump(exclude={"origins"}), indent=1, sort_keys=True) + "\n")
    draft.replace(path)
    return True


def _file(launch: Launch) -> Path | None:
    return launch.project.root / launch.tier.spec.baseline if launch.tier.spec.baseline else None


def _on_default_branch(launch: Launch, place: Run | Checkout) -> bool:
    root = launch.project.root
    default = launch.project.file.default_branch or default_branch(root)
    if place.branch or not place.commit:
        return place.branch is not None and place.branch == default
    return place.commit == commit_of(root, f"refs/remotes/origin/{default}")  # most CI systems detach the head
