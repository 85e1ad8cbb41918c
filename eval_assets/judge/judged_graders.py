"""The questions that a project puts to its judge, and the labels that answer each."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from eval_assets.config import Project
from eval_assets.errors import BadInput, suggest
from eval_assets.graders import Judged, Subject, named
from eval_assets.judge.label_store import Item, Label
from eval_assets.model import as_text, digest

_NONE_ASKED = "no grader asks the judge. Set `judge:` in the config, and give a skill a `judge` grader."
_LINE_END = re.compile(r"\r+\n?")


@dataclass(frozen=True)
class Question:
    """A grader that asks the judge."""

    name: str
    """`skill/grader`, after the tier's name where an earlier tier has another grader by that name."""
    grader: Judged
    digest: str
    """Of the grader with the judge, which is what a validation belongs to."""

    @cached_property
    def about(self) -> str:
        return self.grader.question_digest()

    def item(self, subject: Subject, source: str) -> Item:
        parts = (subject.input, subject.reference, subject.answer)
        content = [unicodedata.normalize("NFC", _LINE_END.sub("\n", as_text(part)).strip()) for part in parts]
        return Item(
            id=f"v-{digest([self.about, content])[:16]}",  # the letter keeps a spreadsheet from reading a number
            kind="verdict",
            name=self.name,
            about=self.about,
            question=self.grader.criterion_for(subject),
            source=source,
            input=subject.input,
            reference=subject.reference,
            answer=subject.answer,
        )


def questions(project: Project) -> list[Question]:
    """Those of every tier, each once."""
    found: dict[str, Question] = {}
    for tier in project.tiers.values():
        for skill, spec in tier.rules.scored.items():
            for own, grader in named(spec.graders).items():
                if isinstance(grader, Judged) and grader.uses_judge:
                    name, key = f"{skill}/{own}", grader.digest(project.file.judge)
                    taken = any(each.name == name for each in found.values())
                    found.setdefault(key, Question(f"{tier.name}/{name}" if taken else name, grader, key))
    return list(found.values())


def require_questions(project: Project) -> list[Question]:
    if not (asked := questions(project)):
        raise BadInput(_NONE_ASKED)
    return asked


def question_named(asked: Sequence[Question], name: str | None) -> Question:
    """By its name or its skill's. With one question there is no need to name it."""
    if not asked:
        raise BadInput(_NONE_ASKED)
    wanted = (name or "").strip().casefold()
    exact = [each for each in asked if each.name.casefold() == wanted]
    found = exact or [each for each in asked if not wanted or each.name.casefold().startswith(f"{wanted}/")]
    if len(found) == 1:
        return found[0]
    names = [each.name for each in found or asked]
    if found:
        raise BadInput(f"several graders ask the judge. Name one of {', '.join(names)}.")
    raise BadInput(f"there is no judge grader '{wanted[:80]}'. {suggest(wanted, names)}")


def earlier_wording(question: Question, given: Sequence[Label], name: str | None = None) -> list[Label]:
    """The labels that a grader by this name, or by `name`, got under its last other wording. Oldest come first."""
    others = [each for each in given if each.item.name == (name or question.name) and each.item.about != question.about]
    return [each for each in given if others and each.item.about == others[-1].item.about]


def carried_over(question: Question, earlier: Sequence[Label], given: Sequence[Label]) -> list[Label]:
    """`earlier` as labels of this question, without those that their labeller has given again."""
    have = {(each.item.id, each.labeller) for each in given}
    carried = {}
    for label in earlier:
        try:
            item = question.item(question.grader.subject_of_row(label.item.subject), label.item.source)
        except ValueError:  # today's question needs what the labeller never saw
            continue
        if (item.id, label.labeller) not in have:
            carried[item.id, label.labeller] = replace(label, item=item)
    return list(carried.values())


def left_behind(question: Question, given: Sequence[Label]) -> str:
    """Sentences on the labels that a changed question has left unused, if there are any."""
    if not (number := len(carried_over(question, earlier_wording(question, given), given))):
        return ""
    return (
        f"Labels given under an earlier wording of the question do not count ({number:,}). "
        f"If it still means the same, run `eval-assets labels keep {question.name}`."
    )
