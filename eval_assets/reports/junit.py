"""JUnit XML that is red exactly when the verdict is not a pass.

Each gate is a test, and so is each case. A case is a failure or an error only where it counts against a gate that
failed or could not be decided. One that did not pass, but within what the gates allow, is skipped and says why.
"""

from collections import Counter
from collections.abc import Iterator
from html import escape

from eval_assets.model import Case
from eval_assets.reports import summary
from eval_assets.reports.cases import Casebook, labelled
from eval_assets.support.wording import one_line, printable, some

_ELEMENTS = {"fail": "failure", "inconclusive": "error", "pass": ""}
_EXPLAINED = 2000
"""How many cases of each kind have their faults spelt out. CI viewers refuse files of tens of megabytes."""


def junit(book: Casebook) -> Iterator[str]:
    card = book.card
    gates = [_ELEMENTS[gate.verdict] for gate in card.gates]
    cases = [_element(book, case) for case in book.read_ahead(book.cases.values())]
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f"<testsuites {_attributes(name=f'eval-assets {card.run.tier}', **_totals(gates + cases))}>\n"
    suite = f"{card.run.tier}.gates"
    classname = _attributes(classname=suite)
    yield f"<testsuite {_attributes(name=suite, **_totals(gates))}>\n<properties>\n"
    for name, value in {"verdict": card.verdict, **summary.lineage(card.run)}.items():
        yield f"<property {_attributes(name=name, value=value)}/>\n"
    yield "</properties>\n"
    for gate, element in zip(card.gates, gates, strict=True):
        against = f"\nCases: {some(gate.cases, 50)}" if element and gate.cases else ""
        yield _test(classname, gate.name, 0, element or "system-out", gate.reason, gate.reason + against)
    notes = "\n".join(note.text for note in (*summary.judge_notes(card), *summary.warnings(card)))
    yield f"<system-out>{_content(notes)}</system-out>\n</testsuite>\n"
    suite, seen = f"{card.run.tier}.cases", Counter[str]()
    classname = _attributes(classname=suite)
    yield f"<testsuite {_attributes(name=suite, **_totals(cases))}>\n"
    for case, element in zip(book.read_ahead(book.cases.values()), cases, strict=True):
        seen[element] += 1
        message = _message(book, case) if element else ""
        body = "\n".join(_faults(book, case)) if element and seen[element] <= _EXPLAINED else ""
        seconds = sum(trial.latency or 0 for trial, _ in book.trials[case.id])
        yield _test(classname, case.id, seconds, element, message, body)
    yield "</testsuite>\n</testsuites>\n"


def _element(book: Casebook, case: Case) -> str:
    """The name of the element that marks the case's test. A test that passed has none."""
    if gates := book.gates.get(case.id):
        return "failure" if any(gate.verdict == "fail" for gate in gates) else "error"
    return "" if book.status(case) == "passed" else "skipped"


def _message(book: Casebook, case: Case) -> str:
    wrong = [f"{status} in {skill}" for skill, status in book.result(case.id).statuses.items() if status != "passed"]
    gates = [gate.name for gate in book.gates.get(case.id, ())]
    effect = f"counts against {some(gates)}" if gates else "does not change the verdict"
    return f"{', '.join(wrong) or book.status(case)}; {effect}"


def _faults(book: Casebook, case: Case) -> Iterator[str]:
    yield from filter(None, [book.source_row(case), *book.remarks(case)])
    # Many CI viewers copy failures into the pull request.
    if remark := book.why_withheld(case):
        yield remark
        return
    for fault in (each.within(500) for each in book.faults(case)):
        yield f"{fault.where}: {fault.reason}"
        yield from (f"  {label}: {text}" for label, text in labelled(fault.sides).items())


def _test(classname: str, name: str, seconds: float, element: str, message: str, body: str) -> str:
    start = f'<testcase {classname} name="{escape(one_line(name))}" time="{seconds:.3f}"'
    if not element:
        return f"{start}/>\n"
    attributes = "" if element == "system-out" else f" {_attributes(message=message)}"
    return f"{start}><{element}{attributes}>{_content(body)}</{element}></testcase>\n"


def _totals(elements: list[str]) -> dict[str, str]:
    names = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(elements))} | {name: str(elements.count(element)) for name, element in names.items()}


def _attributes(**values: str) -> str:
    return " ".join(f'{name}="{escape(one_line(value))}"' for name, value in values.items())


def _content(text: str) -> str:
    return escape(printable(text), quote=False)
