"""Takes the text out of stored cases, trials, grades and scorecards. Each row stays, so that a run still adds up."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from sqlalchemy import Connection, Table, delete, func, select, update

from eval_assets.errors import BadInput
from eval_assets.metrics.labels import CRASH_LABEL, NO_ANSWER_LABEL
from eval_assets.model import Case, Grade, Json, Trial, digest
from eval_assets.store import Store, datasets, results, runs, tables
from eval_assets.store.documents import encode
from eval_assets.store.prune import give_space_back

_runs = tables.runs
_CASES_OF_A_CLASS = 5


@dataclass
class Removal:
    """What is to go. `mark` stands where the text was."""

    store: Store
    mark: str
    cases: dict[str, set[str]] = field(default_factory=dict)
    """By the digest of a dataset, the ids of its cases. Their trials and grades in every run go with them."""
    trials: dict[str, set[str]] = field(default_factory=dict)
    """By run, further cases whose trials and grades go while the case itself stays."""
    keeps_classes: bool = False
    """Whether a label that many cases share, such as `billing`, stays in the scorecard even if all of them go."""

    @cached_property
    def by_run(self) -> dict[str, set[str]]:
        """The ids of the cases whose results go, for each run that has any."""
        found = {
            row.eval_run_id: self.cases.get(row.dataset_digest, set()) | self.trials.get(row.eval_run_id, set())
            for row in self.store.rows(select(_runs.c.eval_run_id, _runs.c.dataset_digest).order_by(_runs.c.created))
        }
        return {eval_run_id: case_ids for eval_run_id, case_ids in found.items() if case_ids}

    def counts(self) -> Counter[str]:
        counts = Counter({"cases": sum(map(len, self.cases.values())), "trials": 0, "grades": 0})
        for eval_run_id, case_ids in self.by_run.items():
            for name, table in (("trials", tables.trials), ("grades", tables.grades)):
                rows = self.store.rows(select(table.c.case_id).filter_by(eval_run_id=eval_run_id))
                counts[name] += sum(row.case_id in case_ids for row in rows)
        return counts

    def apply(self) -> None:
        """The cases go last: if this is cut short, they show the next attempt what is left to do."""
        for eval_run_id, case_ids in self.by_run.items():
            with self._held(eval_run_id):
                self._remove_results(eval_run_id, case_ids)
        for dataset, case_ids in self.cases.items():
            self._remove_cases(dataset, case_ids)

    @contextmanager
    def _held(self, eval_run_id: str) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.store.hold(eval_run_id))
            except BadInput:
                raise BadInput(
                    f"run {eval_run_id} is in progress and holds text that is to go. Try again when it has ended."
                ) from None
            yield

    def _remove_results(self, eval_run_id: str, case_ids: Collection[str]) -> None:
        store = self.store
        trials = results.read(store, eval_run_id, Trial, case_ids=case_ids)
        grades = results.read(store, eval_run_id, Grade)
        values: dict[str, str] = {"document": encode(replace(runs.get(store, eval_run_id), erased=True))}
        if card := store.value(select(_runs.c.scorecard).filter_by(eval_run_id=eval_run_id)):
            values["scorecard"] = _with_labels_hidden(card, self._labels_that_stay(grades, case_ids), self.mark)

        def write(connection: Connection) -> None:
            overwrite_freed_bytes(store, connection)
            for trial in trials:
                _put(connection, tables.trials, eval_run_id, self.without_text(trial))
            for grade in grades:
                if grade.case_id in case_ids:
                    _put(connection, tables.grades, eval_run_id, self.without_text(grade))
            connection.execute(update(_runs).filter_by(eval_run_id=eval_run_id).values(values))

        store.transaction(write)

    def _labels_that_stay(self, grades: Iterable[Grade], case_ids: Collection[str]) -> set[str]:
        cases_by_label: dict[str, set[str]] = {}
        for grade in grades:
            for label in grade.counts or ():
                cases_by_label.setdefault(label, set()).add(grade.case_id)
        return {CRASH_LABEL, NO_ANSWER_LABEL} | {
            label
            for label, cases in cases_by_label.items()
            if cases.difference(case_ids) or (self.keeps_classes and len(cases) >= _CASES_OF_A_CLASS)
        }

    def without_text(self, result: Trial | Grade) -> Trial | Grade:
        if isinstance(result, Grade):
            return replace(result, reason=self.mark, expected=None, actual=None, counts=None, faulty_calls=())
        output, error = (self.mark if result.status == "completed" else None), result.error and self.mark
        bare = replace(result, transcript=None, exchanges=(), state=None, state_changes=None, traceback=None)
        return replace(bare, retried_calls=(), output=output, error=error, erased=True)

    def _case(self, case: Case) -> Case:
        expected = None if case.expected is None else self.mark
        return replace(case, input=self.mark, expected=expected, checks=(), turns=(), erased=True)

    def _remove_cases(self, old: str, case_ids: Collection[str]) -> None:
        """The dataset gets a new digest, since a digest stands for its content: the same file may be read again."""
        store, new = self.store, digest([old, self.mark, sorted(case_ids)])
        cases = datasets.load(store, old)
        documents = {at: encode(self._case(case)) for at, case in enumerate(cases) if case.id in case_ids}

        def write(connection: Connection) -> None:
            overwrite_freed_bytes(store, connection)
            # The new digest is there already if the same cases were stored again and are now removed again.
            connection.execute(delete(tables.cases).filter_by(dataset_digest=new))
            connection.execute(delete(tables.datasets).filter_by(digest=new))
            for position, document in documents.items():
                row = update(tables.cases).filter_by(dataset_digest=old, position=position)
                connection.execute(row.values(document=document))
            connection.execute(update(tables.datasets).filter_by(digest=old).values(digest=new))
            connection.execute(update(tables.cases).filter_by(dataset_digest=old).values(dataset_digest=new))
            for table, columns in (
                (_runs, ("dataset_digest", "document", "scorecard")),
                (tables.partitions, ("dataset_digest", "document")),
                (tables.steps, ("document",)),
            ):
                renamed = {name: func.replace(table.c[name], old, new) for name in columns}
                connection.execute(update(table).where(table.c[columns[0]].contains(old)).values(renamed))

        store.transaction(write)
        datasets.load.cache_clear()


def overwrite_freed_bytes(store: Store, connection: Connection) -> None:
    if store.is_sqlite:
        connection.exec_driver_sql("PRAGMA secure_delete=ON")


def overwrite_free_space(store: Store) -> bool:
    """SQLite leaves old copies of rows in its pages and its log. Returns whether none is left."""
    if not store.is_sqlite:
        give_space_back(store)
        return True
    with closing(store.engine.raw_connection()) as connection:
        connection.executescript("VACUUM")
        is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy


def datasets_of_other_projects(store: Store) -> set[str]:
    return {row.dataset_digest for row in store.rows(select(_runs.c.dataset_digest).where(~store.lists_run))}


def _put(connection: Connection, table: Table, eval_run_id: str, result: Trial | Grade) -> None:
    _, *key = table.primary_key
    row = update(table).filter_by(eval_run_id=eval_run_id, **{each.name: getattr(result, each.name) for each in key})
    connection.execute(row.values(document=encode(result)))


def _with_labels_hidden(scorecard: str, kept: Collection[str], mark: str) -> str:
    """The tables by label may quote an output. Their figures stay, under a numbered mark."""
    card, new_names = json.loads(scorecard), dict[str, str]()

    def renamed(table: Mapping[str, Json]) -> dict[str, Json]:
        for label in table:
            if label not in kept:
                new_names.setdefault(label, f"{mark} {len(new_names) + 1}")
        return {new_names.get(label, label): each for label, each in table.items()}

    for skill in card["skills"].values():
        for labels in filter(None, (grader.get("labels") for grader in skill.get("graders", {}).values())):
            labels["by_label"] = renamed(labels["by_label"])
            if confusion := labels.get("confusion"):
                labels["confusion"] = {label: renamed(row) for label, row in renamed(confusion).items()}
    return json.dumps(card)
