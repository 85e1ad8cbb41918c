"""The results of a run that is too large to hold in memory. They stay in the store, and are read in chunks."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from eval_assets.model import Case, Grade, ReadableResults, Run, Trial
from eval_assets.model.results import GradedTrial, check_plan, join
from eval_assets.store import datasets, results
from eval_assets.store.connection import Store
from eval_assets.support.chunks import chunks

MOST_TRIALS_IN_MEMORY = 25_000
"""A run with up to this many planned trials is read once and held, which is quicker than reading it for each report."""


def open_results(store: Store, run: Run) -> ReadableResults:
    """The results of a run, to be used at once: those of a large run are not a copy, and change with the store."""
    cases = datasets.load(store, run.dataset_digest)
    is_large = len(cases) * run.trials > MOST_TRIALS_IN_MEMORY
    return LargeResults(store, run, cases) if is_large else results.load(store, run)


def stored_trials(store: Store, eval_run_id: str) -> Iterator[Trial]:
    """A run's trials, of which only a chunk is in memory at a time."""
    case_ids = dict.fromkeys(case_id for case_id, _, _ in results.trial_statuses(store, eval_run_id))
    for chunk in chunks(case_ids, results.CASES_AT_ONCE):
        yield from results.read(store, eval_run_id, Trial, case_ids=chunk)


class LargeResults:
    """Holds the cases, and the trials and grades of one chunk of them."""

    def __init__(self, store: Store, run: Run, cases: list[Case]) -> None:
        stored = results.trial_statuses(store, run.eval_run_id)
        check_plan(cases, ((case_id, number) for case_id, number, _ in stored))
        self._store, self.run, self.cases = store, run, cases
        self.by_case = _ByCase(store, run, cases)

    @property
    def trials(self) -> Iterator[Trial]:
        return stored_trials(self._store, self.run.eval_run_id)

    def read_ahead(self, cases: Iterable[Case]) -> Iterator[Case]:
        for chunk in chunks(cases, results.CASES_AT_ONCE):
            self.by_case.expect({case.id for case in chunk})
            yield from chunk


class _ByCase(Mapping[str, list[GradedTrial]]):
    """Reads all the expected cases when the first of them is looked up, and any other case by itself."""

    def __init__(self, store: Store, run: Run, cases: list[Case]) -> None:
        self._store, self._run, self._cases = store, run, cases
        self.expect(())

    def expect(self, case_ids: Collection[str]) -> None:
        self._expected = case_ids
        self._held: dict[str, list[GradedTrial]] = {}

    def __getitem__(self, case_id: str) -> list[GradedTrial]:
        if case_id not in self._expected:
            return self._read([case_id])[case_id]
        self._held = self._held or self._read(self._expected)
        return self._held[case_id]

    def __iter__(self) -> Iterator[str]:
        return (case.id for case in self._cases)

    def __len__(self) -> int:
        return len(self._cases)

    def _read(self, case_ids: Collection[str]) -> dict[str, list[GradedTrial]]:
        trials = results.read(self._store, self._run.eval_run_id, Trial, case_ids=case_ids)
        grades = results.read(self._store, self._run.eval_run_id, Grade, case_ids=case_ids)
        return join(case_ids, self._run.trials, trials, grades)
