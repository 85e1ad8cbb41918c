"""What there is to label: answers that the judge grades, and production cases that lack an expected answer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from eval_assets.config import Project, Tier
from eval_assets.graders import Grader, Judged
from eval_assets.graders.base import label_at
from eval_assets.judge import label_store
from eval_assets.judge.judged_graders import Question, question_named, questions
from eval_assets.judge.label_store import Item, Label
from eval_assets.model import Case, Json, Run, Trial, digest
from eval_assets.store import Store, datasets, results, runs
from eval_assets.tables.cells import parse_cell

Which = Literal["mine", "new", "disputed"]
"""What this labeller has not labelled, what nobody has, or what the labellers differ on."""

_MOST_KNOWN = 200


@dataclass(frozen=True)
class Labelling:
    """The items of one run, of a tier's newest, or of each tier's newest and of all that others have labelled."""

    project: Project
    store: Store
    tier: str | None = None
    run: str | None = None
    only: str | None = None
    """`verdicts`, `expected`, or a judge grader."""
    _known: dict[str | None, list[str]] = field(default_factory=dict)

    @cached_property
    def questions(self) -> list[Question]:
        return questions(self.project)

    @cached_property
    def given(self) -> list[Label]:
        """The labels of the items that `only` selects, without those for a question that is no longer asked."""
        return [label for label in label_store.load(self.store) if self._selects(label.item)]

    def name_of(self, item: Item) -> str:
        """As the config names it now: a grader may have been renamed since the item was made."""
        return next((each.name for each in self.questions if each.about == item.about), item.name)

    def queue(self, labeller: str, which: Which = "mine") -> list[Item]:
        """In an order that is the same for all and owes nothing to the judge, whose errors are to be measured."""
        labelled = label_store.by_item(self.given)
        items = {} if self.tier or self.run else {key: each[0].item for key, each in labelled.items()}
        for run in self._runs:
            tier, cases = self.project.tier(run.tier), datasets.load(self.store, run.dataset_digest)
            originals = [case for case in cases if not case.variant]
            found = [*self._verdicts(tier, run, originals), *_expected(tier, originals, labelled)]
            items.update((item.id, item) for item in found if self._selects(item))

        def is_due(item: Item) -> bool:
            given = labelled.get(item.id, [])
            if which == "disputed":
                return bool(given) and label_store.agreed([each.value for each in given]) is None
            return not any(which == "new" or each.labeller == labeller for each in given)

        def place(item: Item) -> tuple[int, str, str]:
            return (0, item.name, item.id) if item.kind == "verdict" else (1, digest(item.about), item.name)

        return sorted(filter(is_due, items.values()), key=place)

    def known(self, path: str | None) -> list[str]:
        """The labels that recur at `path` in the tiers' newest datasets, commonest first. None of free text."""
        if path not in self._known:
            found = (label_at(case.expected, path) for case in self._cases)
            seen = Counter(each for each in found if isinstance(each, str) and len(each) <= 60 and each.strip())
            classes = any(grader.type == "classification" for grader in self._graders(path))
            recur = len(seen) <= _MOST_KNOWN and (classes or 2 * len(seen) <= seen.total())
            self._known[path] = sorted(seen, key=lambda each: (-seen[each], each)) if recur else []
        return self._known[path]

    def value(self, item: Item, typed: Json) -> Json:
        """The expected answer that a cell or a typed line stands for. Raises ValueError if a grader cannot use it."""
        try:
            value = parse_cell(typed.strip() if isinstance(typed, str) else typed, strict=True)
        except ValueError as error:
            raise ValueError(f"the label {error}.") from None
        graders = self._graders(item.path)
        if isinstance(value, str) and "=" in value and any(grader.type == "fields" for grader in graders):
            pairs = [part.partition("=") for part in value.split(";") if part.strip()]
            if not all(name.strip() and each.strip() for name, _, each in pairs):
                raise ValueError("each field needs a name and a value, as in `total=12.50; city=Leeds`.")
            value = {name.strip(): each.strip() for name, _, each in pairs}
        for grader in graders:
            grader.check_label(value)
        if not isinstance(value, str):
            return value
        return next(
            (each for each in self.known(item.path) if label_store.spelling(each) == label_store.spelling(value)), value
        )

    def _selects(self, item: Item) -> bool:
        return self.only in (None, "expected") if item.kind == "expected" else item.about in self._asked

    @cached_property
    def _asked(self) -> dict[str, Question]:
        if self.only in (None, "verdicts"):
            return {each.about: each for each in reversed(self.questions)}
        chosen = [] if self.only == "expected" else [question_named(self.questions, self.only)]
        return {each.about: each for each in chosen}

    def _newest(self, tiers: Sequence[str]) -> list[Run]:
        return [each.run for name in tiers for each in runs.listed(self.store, tier=name, limit=1)]

    @cached_property
    def _runs(self) -> list[Run]:
        if self.run:
            return [runs.get(self.store, self.run)]
        return self._newest([self.project.tier(self.tier).name] if self.tier else list(self.project.tiers))

    @cached_property
    def _cases(self) -> list[Case]:
        digests = {run.dataset_digest for run in self._newest(list(self.project.tiers))}
        return [case for each in sorted(digests) for case in datasets.load(self.store, each) if not case.variant]

    def _graders(self, path: str | None) -> list[Grader]:
        sampled = [tier for tier in self.project.tiers.values() if tier.spec.from_production]
        return [grader for tier in sampled for grader in _by_path(tier).get(path, [])]

    def _verdicts(self, tier: Tier, run: Run, originals: Sequence[Case]) -> Iterator[Item]:
        judged = [grader for grader in tier.graders if isinstance(grader, Judged) and grader.uses_judge]
        asked = {id(each): self._asked[key] for each in judged if (key := each.question_digest()) in self._asked}
        cases = {case.id: case for case in originals}
        for trial in results.read(self.store, run.eval_run_id, Trial) if asked else ():
            if trial.status == "completed" and (case := cases.get(trial.case_id)):
                for planned in tier.rules.plan.planned_grades(case):
                    question = asked.get(id(planned.grader))
                    if question and (subject := question.grader.subject(planned, case, trial)):
                        yield question.item(subject, f"run {run.eval_run_id}, case {case.id}")


def _by_path(tier: Tier) -> dict[str | None, list[Grader]]:
    found = defaultdict(list)
    for grader in tier.graders:
        if grader.needs_label or grader.assumes_label:
            found[grader.expected].append(grader)
    return found


def _expected(tier: Tier, cases: Sequence[Case], labelled: dict[str, list[Label]]) -> Iterator[Item]:
    graders = _by_path(tier)
    assumed = tuple(path for path, each in graders.items() if any(grader.assumes_label for grader in each))
    for case in cases:
        if case.source_id is None or case.stratum is None:
            continue
        for path in graders:
            key, name = f"x-{digest([case.source_id, path])[:16]}", ".".join(filter(None, ("expected", path)))
            if key in labelled:
                yield labelled[key][0].item
            elif case.expected is None or (path not in assumed and label_at(case.expected, path) is None):
                yield Item(
                    id=key,
                    kind="expected",
                    name=name,
                    about=case.source_id,
                    question=f"What is the right {path or 'answer'} for this input?",
                    source=case.source,
                    input=case.input,
                    path=path,
                    requires=assumed if case.expected is None else (),
                )
