"""What there is to label: answers that the judge grades, and production cases that lack an expected answer."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from eval_assets.graders import Grader, as_judged
from eval_assets.graders.base import label_at
from eval_assets.judge import consensus, label_store
from eval_assets.judge.case_review import item_for
from eval_assets.judge.judged_graders import Question, question_named, questions_of
from eval_assets.judge.labels import Item, Label
from eval_assets.metrics.rules import Rules
from eval_assets.model import Case, Json, Run, Trial, digest
from eval_assets.store import Store, datasets, results, runs
from eval_assets.tables.cells import parse_cell

QueueKind = Literal["mine", "new", "disputed"]
"""Which items to queue: those that this labeller has not labelled, that nobody has, or that labellers differ on."""

_MOST_KNOWN = 200


@dataclass(frozen=True)
class Labelling:
    """The items to label, and the labels given so far.

    Items come from `run`, or else from the newest run of `tier`. With neither, they come from each tier's newest run,
    and the items that others have labelled are added.
    """

    rules_by_tier: Mapping[str, Rules]
    production_tiers: Collection[str]
    """The tiers that sample production. Their graders say which expected answers there are to give."""
    store: Store
    tier: str | None = None
    run: Run | None = None
    only: str | None = None
    """`verdicts`, `expected`, or a judge grader."""
    to_review: Sequence[Case] | None = None
    """A dataset's cases. They are then the only items."""
    _known: dict[str | None, list[str]] = field(default_factory=dict)

    @cached_property
    def questions(self) -> list[Question]:
        return questions_of(self.rules_by_tier)

    @cached_property
    def given(self) -> list[Label]:
        """The labels of the items that `only` selects, without those for a question that is no longer asked."""
        return [label for label in label_store.load(self.store) if self._selects(label.item)]

    def name_of(self, item: Item) -> str:
        """The item's name in today's config. A grader may have been renamed since the item was made."""
        return next((each.name for each in self.questions if each.about == item.about), item.name)

    def queue(self, labeller: str, which: QueueKind = "mine") -> list[Item]:
        """The items for a labeller. The order is the same for everyone, and does not depend on the judge's verdicts."""
        labelled = consensus.by_item(self.given)
        items = dict(self._cases_to_review)
        if not (self.tier or self.run or self.to_review is not None):
            items = {key: each[0].item for key, each in labelled.items() if each[0].item.kind != "case"}
        for run in self._runs if self.to_review is None else ():
            rules, cases = self.rules_by_tier[run.tier], datasets.load(self.store, run.dataset_digest)
            originals = [case for case in cases if not (case.variant or case.erased)]
            found = [*self._verdict_items(rules, run, originals), *_expected_items(rules, originals, labelled)]
            items.update((item.id, item) for item in found if self._selects(item))

        def is_due(item: Item) -> bool:
            given = labelled.get(item.id, [])
            if which == "disputed":
                return bool(given) and consensus.agreed([each.value for each in given]) is None
            return not any(which == "new" or each.labeller == labeller for each in given)

        def place(item: Item) -> tuple[int, str, str]:
            return (0, item.name, item.id) if item.kind == "verdict" else (1, digest(item.about), item.name)

        return sorted(filter(is_due, items.values()), key=place)

    def known(self, path: str | None) -> list[str]:
        """The labels at `path` in the tiers' newest datasets, commonest first. Empty if they look like free text."""
        if path not in self._known:
            found = (label_at(case.expected, path) for case in self._cases)
            seen = Counter(each for each in found if isinstance(each, str) and len(each) <= 60 and each.strip())
            classes = any(grader.has_confusion_matrix for grader in self._graders(path))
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
        for grader in graders:
            value = grader.label_from_text(value) if isinstance(value, str) else value
        for grader in graders:
            grader.check_label(value)
        if not isinstance(value, str):
            return value
        return next(
            (each for each in self.known(item.path) if consensus.spelling(each) == consensus.spelling(value)), value
        )

    @cached_property
    def _cases_to_review(self) -> dict[str, Item]:
        return {item.id: item for item in map(item_for, self.to_review or ())}

    def _selects(self, item: Item) -> bool:
        if self.to_review is not None:
            return item.id in self._cases_to_review
        if item.kind == "case":
            return self.only is None
        return self.only in (None, "expected") if item.kind == "expected" else item.about in self._asked

    @cached_property
    def _asked(self) -> dict[str, Question]:
        """The questions that `only` selects, by their `about`."""
        if self.only in (None, "verdicts"):
            return {each.about: each for each in reversed(self.questions)}
        chosen = [] if self.only == "expected" else [question_named(self.questions, self.only)]
        return {each.about: each for each in chosen}

    def _newest(self, tiers: Sequence[str]) -> list[Run]:
        return [each.run for name in tiers for each in runs.listed(self.store, tier=name, limit=1)]

    @cached_property
    def _runs(self) -> list[Run]:
        if self.run:
            return [self.run]
        return self._newest([self.tier] if self.tier else list(self.rules_by_tier))

    @cached_property
    def _cases(self) -> list[Case]:
        digests = {run.dataset_digest for run in self._newest(list(self.rules_by_tier))}
        return [case for each in sorted(digests) for case in datasets.load(self.store, each) if not case.variant]

    def _graders(self, path: str | None) -> list[Grader]:
        """The graders that read the label at `path` of a production case."""
        sampled = (self.rules_by_tier[tier] for tier in self.production_tiers)
        return [grader for rules in sampled for grader in _graders_by_label(rules).get(path, [])]

    def _verdict_items(self, rules: Rules, run: Run, originals: Sequence[Case]) -> Iterator[Item]:
        judged = filter(None, map(as_judged, [*_all_graders(rules), *rules.for_checks.values()]))
        asked = {id(each): self._asked[key] for each in judged if (key := each.question_digest()) in self._asked}
        cases = {case.id: case for case in originals}
        for trial in results.read(self.store, run.eval_run_id, Trial) if asked else ():
            if trial.status == "completed" and (case := cases.get(trial.case_id)):
                for planned in rules.plan.planned_grades(case):
                    question = asked.get(id(planned.grader))
                    if question and (subject := question.grader.subject(planned, case, trial)):
                        yield question.item(subject, f"run {run.eval_run_id}, case {case.id}")


def _all_graders(rules: Rules) -> list[Grader]:
    return [grader for skill in rules.scored.values() for grader in skill.graders]


def _graders_by_label(rules: Rules) -> dict[str | None, list[Grader]]:
    found = defaultdict(list)
    for grader in _all_graders(rules):
        if grader.needs_label or grader.assumes_label:
            found[grader.expected].append(grader)
    return found


def _expected_items(rules: Rules, cases: Sequence[Case], labelled: dict[str, list[Label]]) -> Iterator[Item]:
    """An item for each label of a production case that is missing, or that a labeller has already given."""
    graders = _graders_by_label(rules)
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
