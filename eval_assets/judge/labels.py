"""What a label is: one labeller's answer to one item."""

from dataclasses import dataclass
from typing import Literal

from eval_assets.graders import Subject
from eval_assets.model import Json

ItemKind = Literal["verdict", "expected", "case"]
"""Whether the labeller answers a judge's question with yes or no, gives a production case's expected answer, or says
with yes or no whether a dataset's case is right."""
MadeBy = Literal["person", "model"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    """One thing to label. It holds all that the labeller is shown, so that it outlives the run that it came from."""

    id: str
    kind: ItemKind
    name: str
    """A judge grader, as `tone/judge`, or a label, as `expected.team`."""
    about: str
    """The digest of the grader's question or of the case, or the id of the production row."""
    question: str
    source: str = ""
    input: Json = None
    reference: Json = None
    answer: Json = None
    path: str | None = None
    """Where in `expected` the label goes."""
    requires: tuple[str | None, ...] = ()
    """The paths that must be labelled before the row is used, because a grader would take them to be empty."""

    @property
    def subject(self) -> Subject:
        return Subject(input=self.input, reference=self.reference, answer=self.answer)


@dataclass(frozen=True, kw_only=True, slots=True)
class Label:
    """One labeller's answer to one item."""

    item: Item
    value: Json
    """The expected answer, or whether the answer to the question is yes."""
    labeller: str
    made_by: MadeBy
