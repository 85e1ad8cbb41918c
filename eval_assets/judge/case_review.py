"""The review of a dataset's cases in the labelling queue: is each one right as it stands?"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from eval_assets.judge import consensus
from eval_assets.judge.labels import Item, Label
from eval_assets.model import Case, Json

REVIEWED = "reviewed"
"""The tag of a case that a person has found right."""


def item_for(case: Case) -> Item:
    """The item belongs to the case's content, so an edited case is reviewed again, and a moved one is not."""
    more = {"checks": list(case.checks), "turns": [asdict(turn) for turn in case.turns]}
    reference: Json = case.expected
    if more := {key: value for key, value in more.items() if value}:
        reference = more if reference is None else {"expected": reference} | more
    return Item(
        id=f"r-{case.content_digest()[:16]}",
        kind="case",
        name="case",
        about=case.content_digest(),
        question="Is this a fair thing to ask, and is the reference right for it?",
        source=case.source,
        input=case.input,
        reference=reference,
    )


@dataclass
class Review:
    """A dataset's cases, sorted by what their reviewers said."""

    accepted: list[Case] = field(default_factory=list)
    rejected: list[Case] = field(default_factory=list)
    disputed: list[Case] = field(default_factory=list)
    waiting: list[Case] = field(default_factory=list)


def review_of(cases: Sequence[Case], given: Iterable[Label]) -> Review:
    review, by_item = Review(), consensus.by_item(given)
    for case in cases:
        labels = by_item.get(item_for(case).id, [])
        said = {label.value for label in labels}
        if said == {True}:
            by_person = any(label.made_by == "person" for label in labels)
            tags = tuple(dict.fromkeys([*case.tags, *[REVIEWED] * by_person]))
            review.accepted.append(replace(case, tags=tags))
        else:
            (review.waiting if not said else review.disputed if True in said else review.rejected).append(case)
    return review
