"""The questions that a project puts to its judge, and the labels that answer each."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from eval_assets.errors import BadInput, suggest
from eval_assets.graders import CHECKS, Judged, Subject, as_judged, named
from eval_assets.judge.labels import Item, Label
from eval_assets.metrics.rules import Rules
from eval_assets.model import as_text, digest

_LINE_END = re.compile(r"\r+\n?")


@dataclass(frozen=True)
class Question:
    """One grader of the config that asks the judge. Labels answer it, and the judge is validated on each."""

    name: str
    """`skill/grader`, after the tier's name where an earlier tier has another grader by that name."""
    grader: Judged
    digest: str
    """A digest of the grader and the judge together. A validation is stored under it."""

    @cached_property
    def about(self) -> str:
        """A digest of the question alone, which its labels carry as `Item.about`. A new judge leaves it as it is."""
        return self.grader.question_digest()

    def item(self, subject: Subject, source: str) -> Item:
        """The item that asks a labeller this question about one answer."""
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


def questions_of(rules_by_tier: Mapping[str, Rules]) -> list[Question]:
    """The questions of every tier. One that several tiers share is listed once."""
    found: dict[str, Question] = {}
    for tier, rules in rules_by_tier.items():
        by_skill = [(name, named(skill.graders)) for name, skill in rules.scored.items()]
        for skill_name, graders in [*by_skill, (CHECKS, dict(rules.for_checks))]:
            for grader_name, grader in graders.items():
                if judged := as_judged(grader):
                    name, key = f"{skill_name}/{grader_name}", judged.digest(rules.judge)
                    taken = any(each.name == name for each in found.values())
                    found.setdefault(key, Question(f"{tier}/{name}" if taken else name, judged, key))
    return list(found.values())


def require_some(asked: Sequence[Question]) -> None:
    """Raise BadInput if no grader asks the judge."""
    if not asked:
        raise BadInput("no grader asks the judge. Set `judge:` in the config, and give a skill a `judge` grader.")


def question_named(asked: Sequence[Question], name: str | None) -> Question:
    """The question with this name, or of the skill with this name. If there is only one, `name` may be None."""
    require_some(asked)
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
    """The labels that this grader got under its previous wording, oldest first. `name` is its old name, if any."""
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


def note_on_outdated_labels(question: Question, given: Sequence[Label]) -> str:
    """Tell the user how many labels no longer count because the question was reworded. Empty if there are none."""
    if not (number := len(carried_over(question, earlier_wording(question, given), given))):
        return ""
    return (
        f"Labels given under an earlier wording of the question do not count ({number:,}). "
        f"If it still means the same, run `eval-assets labels keep {question.name}`."
    )
