"""The second job: runs the pull request's target by the base branch's rules. It never calls GitHub."""

import os
import shutil
import subprocess
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TypeAlias

from eval_assets.config import Project, Tier, load_project
from eval_assets.erasure.removal import Removal
from eval_assets.errors import EXIT_BAD_INPUT, EXIT_CODES, PROBLEM_FILE, BadInput
from eval_assets.github.changes import Changes, compare, content_of
from eval_assets.github.handover import RESULT_FILE, Ran, Request, Result, Shared
from eval_assets.github.holds import (
    changes_of_graders_files,
    changes_of_setting,
    credit_for_earlier_fixes,
    failing_as_in_baseline,
    is_baseline_of,
    other_deployments,
    undone_fixes,
)
from eval_assets.github.shared_store import scratch_store
from eval_assets.model import Trial
from eval_assets.model.scorecard import Scorecard
from eval_assets.privacy.secrets import scrub
from eval_assets.reports import Report
from eval_assets.reports.cases import Casebook
from eval_assets.reports.changes import case_changes
from eval_assets.reports.files import write
from eval_assets.reports.html import page_of
from eval_assets.reports.markdown import CASES, changed_cases, trouble
from eval_assets.reports.stored import stored_run
from eval_assets.steps.approval import kind_of, relevant_digest
from eval_assets.store import Store, media, results, runs
from eval_assets.support.wording import clipped, one_line

Launcher: TypeAlias = Callable[[list[str], Path, Path, bool], int]
"""Takes the arguments, the folder, the state's home and whether to hide errors. Gives the exit code."""

_PROBLEM = "problem.txt"
_MOST_CASES_ON_BASE = 2000
"""The system limits the length of a command."""
_START = "import sys; sys.path.insert(0, sys.argv.pop(1)); from eval_assets.cli import main; main()"


@dataclass(frozen=True)
class Checkouts:
    """The folders `base`, `start` and `head` in `top`. Each has eval.sh in `folder`, and from there the `config`."""

    top: Path
    folder: Path = Path()
    config: Path = Path("evals.yaml")
    head: Path | None = None
    """The head's checkout, if it is not in `top`."""

    def root(self, side: str) -> Path:
        return self.head if self.head and side == "head" else self.top / side

    def path(self, side: str, name: Path | str = "") -> Path:
        return self.root(side) / self.folder / name

    def project(self, side: str) -> Project:
        return load_project(self.path(side, self.config))

    def loadable_projects(self) -> Iterator[Project]:
        for side in ("base", "head"):
            with suppress(BadInput):
                yield self.project(side)


def scratch_variables(home: Path) -> dict[str, str]:
    """The environment variables with which a launcher keeps a run's state, and its reason for stopping, in `home`."""
    return {"EVALS_HOME": str(home), "DAGSTER_HOME": str(home / "dagster"), PROBLEM_FILE: str(home / _PROBLEM)}


def through_eval_sh(arguments: list[str], folder: Path, home: Path, hidden: bool) -> int:
    """The head's eval.sh installs the head's dependencies, but the eval-assets that it starts is this one.

    The run's own report stays out of the log, since it quotes the outputs of promoted cases too.
    """
    # The eval.sh that started this process may have put the default branch's code on the path.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with TemporaryDirectory() as harness, TemporaryFile() as errors:
        Path(harness, "eval_assets").symlink_to(Path(__file__).parents[1])
        done = subprocess.run(
            ["bash", "./eval.sh", "python", "-P", "-c", _START, harness, *arguments],
            cwd=folder,
            env=environment | scratch_variables(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        errors.seek(max(errors.seek(0, os.SEEK_END) - 100_000, 0))
        if not hidden:
            print(scrub(errors.read().decode(errors="replace")), end="", file=sys.stderr)
        return done.returncode


def evaluate(
    request: Request, checkouts: Checkouts, shared: Shared, out: Path, launcher: Launcher = through_eval_sh
) -> None:
    """Leave the result and the report files in `out`."""

    def save(result: Result) -> None:
        write(out / RESULT_FILE, [scrub(result.model_dump_json()).replace(f"{checkouts.top}/", "")])

    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        try:
            store = scratch_store(Path(home), shared, checkouts.loadable_projects())
            job = _Job(request, checkouts, store, Path(home), launcher, shared)
            for result in job.results(out):
                save(result)
        except BadInput as error:
            save(Result(head=request.head, judged=Ran(problem=str(error), is_bad_input=True)))


@dataclass(frozen=True)
class _Job:
    request: Request
    checkouts: Checkouts
    store: Store
    home: Path
    launcher: Launcher
    shared: Shared

    def results(self, out: Path) -> Iterator[Result]:
        """The result so far, after each run: one that only informs must not cost the verdict by timing out."""
        request, head = self.request, self.checkouts.project("head")
        tier, dataset = head.tier(request.tier), self._dataset(head)
        # All of this is read before any of the pull request's code can touch the checkouts.
        start = self._start()
        base, holds = self._base(tier, start)
        changes = self._changes(start or base, head)
        may_skip = request.may_skip and not (holds or changes.sentences)
        if base and start and may_skip and self._is_same_system(base, start, head):
            yield Result(head=request.head, judged=None)
            return
        judge = base if base and not request.accepted_by else head
        notes = list(_notes(judge.tier(tier.name), tier, dataset))
        judged = self._run(judge, head, dataset, out)
        if judged.card and (tier.target.remote or tier.target.recorded):
            versions = (trial.version for trial in results.read(self.store, judged.card.eval_run_id, Trial))
            folders = [self.checkouts.path(side, self.checkouts.config).parent for side in ("head", "base", "start")]
            holds += other_deployments(versions, head, tier.target, [*filter(Path.is_dir, folders)])
        if judged.card and judged.card.verdict == "pass" and not (request.accepted_by or dataset):
            holds += self._hidden_by_an_old_baseline(judged.card, judge, start)
        result = Result(
            head=request.head,
            judged=judged,
            by_base=judge is base,
            changes=changes.sentences,
            weaker=changes.weaker,
            holds=holds,
            notes=notes,
        )
        yield result
        if changes.in_tier and result.by_base and not dataset:
            yield result.model_copy(update={"own": self._run(head, head, None, out / "own", changes.fresh)})

    def _hidden_by_an_old_baseline(self, card: Scorecard, rules: Project, start: Project | None) -> Iterator[str]:
        """A baseline that lacks the base branch's later fixes would let a pull request use them or undo them."""
        baseline = runs.baseline(self.store, card.eval_run_id)
        if not baseline or (start and is_baseline_of(baseline, start)):
            return
        yield from credit_for_earlier_fixes(card)
        tier = rules.tier(card.run.tier)
        failing = failing_as_in_baseline(runs.outcomes(self.store, card.eval_run_id), baseline)
        # Only code that runs from a checkout can be asked how it did before the pull request.
        if start and failing and tier.dataset and (tier.target.python or tier.target.chat):
            eval_run_id, ids = f"{card.eval_run_id}-base", sorted({case for _, case in failing})[:_MOST_CASES_ON_BASE]
            arguments = ["run", "--config", str(rules.path), "--tier", tier.name, "--job-id", eval_run_id]
            arguments += ["--target-from", str(start.path), *(f"--case={case}" for case in ids)]
            self.launcher(arguments, self.checkouts.path("start"), self.home, True)
            with suppress(BadInput):  # The base branch may not run any more, and then has no fix to undo.
                yield from undone_fixes(failing, runs.scorecard(self.store, eval_run_id))

    def _base(self, tier: Tier, start: Project | None) -> tuple[Project | None, list[str]]:
        """The base's project if it can judge, and what the pull request changes that its rules cannot make up for."""
        try:
            base = self.checkouts.project("base")
            was = kind_of(base.tier(tier.name))
        except BadInput as error:
            why = error if self.checkouts.path("base", self.checkouts.config).exists() else "it has no config."
            return None, [f"The base branch cannot judge {tier.name}, so the pull request's own rules did: {why}"]
        holds = []
        if was != (now := kind_of(tier)):
            holds.append(f"The target is {now} where the base branch's is {was}, so it may not run this code.")
        if self._is_edited(self.checkouts.folder / "eval.sh"):
            holds.append("The pull request changes eval.sh, which starts the run.")
        base_tier, start_tier = base.tier(tier.name), None
        with suppress(BadInput):
            start_tier = start.tier(tier.name) if start else None
        return base, [
            *holds,
            *changes_of_setting(tier, base_tier, start_tier),
            *changes_of_graders_files(tier, base_tier),
        ]

    def _start(self) -> Project | None:
        """The project where the pull request left the base branch, if it had a usable config there."""
        with suppress(BadInput):
            return self.checkouts.project("start")
        return None

    def _changes(self, start: Project | None, head: Project) -> Changes:
        changes = compare(start, head, self.request.tier) if start else Changes()
        for name in ("run-eval", f"run-eval-{self.request.project}"):
            if self._is_edited(workflow := Path(f".github/workflows/{name}.yml")):
                changes.sentences.append(f"{workflow} changed, which takes effect once it is merged.")
        return changes

    def _is_same_system(self, base: Project, start: Project, head: Project) -> bool:
        """Whether the head has the same relevant files as where it left the base branch, which says what they are."""
        try:
            # The config, and what the target is known to read, count whatever the patterns say.
            known = [(content_of(each.path), each.tier(self.request.tier).target.digest()) for each in (start, head)]
        except BadInput:
            return False
        before, now = (relevant_digest(base, each.root, "HEAD") for each in (start, head))
        return now is not None and now == before and known[0] == known[1]

    def _is_edited(self, path: Path) -> bool:
        now, *earlier = (content_of(self.checkouts.root(side) / path) for side in ("head", "start", "base"))
        return now not in earlier

    def _dataset(self, head: Project) -> Path | None:
        if (name := self.request.dataset) is None:
            return None
        top = self.checkouts.root("head").resolve()
        for path in ((folder / name).resolve() for folder in (head.root, top)):
            if path.is_file() and path.is_relative_to(top) and ".git" not in path.relative_to(top).parts:
                return path
        raise BadInput(
            f"--dataset {name} is not a file in the pull request. Write its path from the config's folder or from "
            "the top of the repository; a link must not lead outside it."
        )

    def _run(
        self, rules: Project, head: Project, dataset: Path | None, out: Path, ids: Collection[str] | None = None
    ) -> Ran:
        tier = rules.tier(self.request.tier)
        private = bool(tier.spec.from_production) and not dataset
        if private and (unset := rules.unset.get(("production",))):
            return Ran(problem=unset, is_bad_input=True)
        # Never the same twice: a webhook target finds its answers by this id.
        eval_run_id = f"pr{self.request.number}-{uuid.uuid4().hex[:12]}"
        folder = self.home / eval_run_id
        arguments = ["run", *([str(dataset)] if dataset else []), "--config", str(rules.path), "--tier", tier.name]
        arguments += ["--job-id", eval_run_id, "--out", str(folder)]
        arguments += [] if rules is head else ["--target-from", str(head.path)]
        (self.home / _PROBLEM).unlink(missing_ok=True)
        code = self.launcher(arguments, self.checkouts.path("head"), self.home, private)
        try:
            card = runs.scorecard(self.store, eval_run_id)
        except BadInput:
            return _stopped(code, None if private else self.home / _PROBLEM)
        if code != EXIT_CODES[card.verdict]:
            return _stopped(code, None if private else self.home / _PROBLEM)
        out.mkdir(parents=True, exist_ok=True)
        book = Casebook(self._with_changes(stored_run(self.store, eval_run_id)))
        ran = _ran(book, ids)
        shutil.copyfile(folder / "junit.xml", out / "junit.xml")
        if not private:
            write(out / "report.html", [self._public_page(book)])
        return ran

    def _public_page(self, book: Casebook) -> str:
        """The page for anyone who can read the repository: with the baseline's outputs, and none that is withheld."""
        eval_run_id = book.card.eval_run_id
        withheld = [case for case in book.read_ahead(book.cases.values()) if book.why_withheld(case)]
        promoted = {case.id for case in withheld if book.from_production(case)}
        others = {case.id for case in withheld} - promoted
        for mark, ids in (("[from production]", promoted), ("[personal data]", others)):
            Removal(self.store, mark, trials={eval_run_id: ids}, keeps_classes=True).apply()
        report = self._with_changes(stored_run(self.store, eval_run_id))
        return page_of(replace(report, read_media=partial(media.read, self.store)))

    def _with_changes(self, report: Report) -> Report:
        """This job's store has the baseline's results but not its outputs, which came with `shared`."""
        baseline, regression = report.baseline, report.card.regression
        if not (baseline and regression):
            return report
        outputs = self.shared.outputs if baseline.origins else {}  # a baseline file has no origins, and no outputs
        changes = case_changes(report.results, report.outcomes, baseline, regression.flips, lambda _: outputs)
        return replace(report, changes=changes)


def _notes(rules: Tier, head: Tier, dataset: Path | None) -> Iterator[str]:
    if kind_of(head) == "recorded":
        yield "The outputs are read from a file, so the pull request's code did not run."
    elif head.target.remote:
        yield "The target is a service, so the verdict is on whatever is deployed there."
    if rules.spec.from_production and not dataset:
        yield "The cases come from production, so the HTML report is not uploaded and the run's output is not logged."


def _stopped(code: int, problem_file: Path | None) -> Ran:
    """A run that gave no verdict. There is no `problem_file` where the reason could quote production."""
    problem = f"The run ended with exit code {code} and no verdict. See the job's log, or run the tier with ./eval.sh."
    if problem_file and problem_file.is_file():
        problem = clipped(one_line(problem_file.read_text(encoding="utf-8", errors="replace")), 2000)
    return Ran(problem=problem, is_bad_input=code == EXIT_BAD_INPUT)


def _ran(book: Casebook, ids: Collection[str] | None) -> Ran:
    """With `ids`, on those cases alone."""
    troubled = [book.cases[each] for each in book.troubled() if each in book.cases and (ids is None or each in ids)]
    return Ran(
        card=_without_values(book.card),
        troubles=[trouble(book, case) for case in troubled[:CASES]],
        troubled=len(troubled),
        changed=changed_cases(book) if ids is None else [],
        statuses=dict(Counter(book.status(case) for case in book.cases.values() if case.id in (ids or ()))),
    )


def _without_values(card: Scorecard) -> Scorecard:
    """The tables by label and by slice are keyed by what cases and outputs say, and the comment shows neither."""
    skills = {}
    for name, skill in card.skills.items():
        graders = {key: grader.model_copy(update={"labels": None}) for key, grader in skill.graders.items()}
        skills[name] = skill.model_copy(update={"graders": graders, "slices": {}})
    return card.model_copy(update={"skills": skills})
