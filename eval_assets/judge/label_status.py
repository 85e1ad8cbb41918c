"""How many labels there are, how far the labellers agree, and what they dispute."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from eval_assets.graders import JudgeSpec
from eval_assets.judge import consensus, label_store
from eval_assets.judge.judged_graders import note_on_outdated_labels
from eval_assets.judge.label_files import label_text
from eval_assets.judge.labelling import Labelling
from eval_assets.judge.labels import Label
from eval_assets.metrics.agreement import kappa
from eval_assets.metrics.rates import wilson
from eval_assets.model import as_text, leaves
from eval_assets.model.scorecard import Measure
from eval_assets.support.table import Table, table
from eval_assets.support.wording import clipped, count, shown, some


def status(labelling: Labelling, judge: JudgeSpec | None) -> list[Table]:
    """The tables that `labels status` prints."""
    groups: dict[str, list[Label]] = defaultdict(list)
    for label in labelling.given:
        groups[labelling.name_of(label.item)].append(label)
    makers = Counter((label.labeller, label.made_by) for label in labelling.given)
    disputes = [row for name, given in groups.items() for row in _disputes(name, given)]
    settle = "These stay out of the gold set. Each labeller can look again with `eval-assets label --disputed`."
    return [
        _verdicts(labelling, judge),
        _expected(labelling, {name: given for name, given in groups.items() if given[0].item.kind == "expected"}),
        _reviewed([label for label in labelling.given if label.item.kind == "case"]),
        table("Labellers", ["name", "made by", "labels"], [(*who, f"{n:,}") for who, n in sorted(makers.items())]),
        table(
            "Agreement between labellers",
            ["of", "between", "agreement", "Cohen's kappa"],
            [row for name, given in groups.items() for row in _agreement(name, given)],
        ),
        table("Disputed", ["of", "from", "labels", "text"], disputes, settle if disputes else ""),
    ]


def _verdicts(labelling: Labelling, judge: JudgeSpec | None) -> Table:
    store = labelling.store
    given, standing = label_store.load(store, "verdict"), label_store.validations(store)
    rows, notes = [], []
    for question in labelling.questions:
        own = [label for label in given if label.item.about == question.about]
        gold = Counter(value for _, value in consensus.undisputed(own))
        numbers = (gold[True], gold[False], len(consensus.by_item(own)) - gold.total())
        state = standing[question.digest].status if question.digest in standing else "not_validated"
        rows.append((question.name, *(f"{number:,}" for number in numbers), state.replace("_", " ")))
        if behind := note_on_outdated_labels(question, given):
            notes.append(f"{question.name}: {behind}")
    asked = {text for question in labelling.questions for text in (question.about, question.name)}
    orphans = Counter(each.item.name for each in given if not asked & {each.item.about, each.item.name})
    for name, n in orphans.items():
        notes.append(f"{name}, which is no longer a judge grader, has {count(n, 'label')}; see `labels keep --from`.")
    if judge and rows:
        notes.insert(0, f"Validation needs {judge.min_labels} of yes and of no.")
    return table("Verdicts", ["grader", "yes", "no", "disputed", "judge"], rows, " ".join(notes))


def _expected(labelling: Labelling, groups: dict[str, list[Label]]) -> Table:
    rows, labelled = [], set()
    for name, given in sorted(groups.items()):
        gold = consensus.undisputed(given)
        labelled |= {item.about for item, _ in gold}
        classes = Counter(clipped(consensus.spelling(value), 30) for _, value in gold)
        mix = some([f"{label} {number:,}" for label, number in classes.most_common()], 8)
        rows.append((name, f"{len(gold):,}", f"{len(consensus.by_item(given)) - len(gold):,}", mix))
    waiting = len(labelled - label_store.expected_by_source(labelling.store).keys())
    note = f"Not used yet: {count(waiting, 'row')} without an agreed label for a grader that has `missing: empty`."
    return table("Expected answers", ["label", "rows", "disputed", "by class"], rows, note if waiting else "")


def _reviewed(given: Sequence[Label]) -> Table:
    gold = Counter(value for _, value in consensus.undisputed(given))
    numbers = (gold[True], gold[False], len(consensus.by_item(given)) - gold.total())
    return table("Reviewed cases", ["right", "wrong", "disputed"], [[f"{n:,}" for n in numbers]] if given else [])


def _agreement(name: str, given: Sequence[Label]) -> Iterator[tuple[str, str, Measure, Measure]]:
    """A row for each pair of labellers, on the items and fields that both of them labelled."""
    said: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for label in given:
        for path, value in (leaves(label.value) or {"": label.value}).items():
            said[label.labeller][label.item.id, path] = consensus.spelling(value)
    for one, other in combinations(sorted(said), 2):
        if pairs := [(value, said[other][key]) for key, value in said[one].items() if key in said[other]]:
            yield name, f"{one}, {other}", wilson(sum(a == b for a, b in pairs), len(pairs)), kappa(pairs)


def _disputes(name: str, given: Sequence[Label]) -> Iterator[tuple[str, str, str, str]]:
    for each in consensus.by_item(given).values():
        if consensus.agreed([label.value for label in each]) is None:
            item = each[0].item
            said = sorted(f"{label.labeller}: {clipped(as_text(label_text(label)), 40)}" for label in each)
            yield (
                name,
                item.source,
                ", ".join(said),
                clipped(shown(item.input if item.answer is None else item.answer), 80),
            )
