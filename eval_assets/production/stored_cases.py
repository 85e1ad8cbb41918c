"""Goes back from stored cases to production's rows: to redact them again, or to send a target the real values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from eval_assets.cases.labels import overlaid
from eval_assets.model import Case, Json, Trace, leaves
from eval_assets.production.traffic import Traffic


def redacted_again(
    traffic: Traffic, cases: Sequence[Case], day: date, days: int, labels: Mapping[str, Json]
) -> list[Case]:
    """The same cases under today's policy. `labels` are those that people gave, by the id of the row.

    If a case's row is gone and the policy names `personal` columns, their values cannot be known, so it is left out.
    """
    policy = traffic.source.policy
    rows = traffic.rows([case for case in cases if case.policy != policy.digest()], day, days)
    renewed = []
    for case in cases:
        found = [_labelled_like(case, row, labels) for row in rows.get(case.source_id or "", [])]
        if case.policy == policy.digest():
            renewed.append(case)
        elif found or not (policy.enabled and policy.personal_columns):
            renewed.append(replace(_renewed(traffic, case, found), policy=policy.digest()))
    traffic.store_links()
    return renewed


def _renewed(traffic: Traffic, case: Case, rows: Sequence[Trace]) -> Case:
    """The stored text is redacted further, since the day is frozen and its rows may have been edited.

    Only the row can undo a pseudonym, for a policy that now replaces less. It is used if it still gives the case.
    """
    policy, text = traffic.source.policy, (case.input, case.expected, case.tenant)
    for row in rows if case.replaced and (policy.not_personal or not policy.enabled) else ():
        strict, _ = traffic.strict_redactor.for_case(row)
        if (strict.input, strict.expected, strict.tenant) == text:
            clean, kinds = traffic.redactor.for_case(row)
            return replace(case, input=clean.input, expected=clean.expected, tenant=clean.tenant, replaced=kinds)
    return traffic.redactor.stored_case(case, rows)


def completed(
    traffic: Traffic, cases: Sequence[Case], day: date, days: int, labels: Mapping[str, Json]
) -> dict[str, Case]:
    """By id, those of the cases whose row now fills a field that was empty in their input, as the row now reads."""
    incomplete = [case for case in cases if _empty_fields(case.input)]
    rows, found = traffic.rows(incomplete, day, days), {}
    for case in incomplete:
        own = rows.get(case.source_id or "", [])
        if len(own) == 1 and any(_lies_in(path, _empty_fields(case.input)) for path in leaves(own[0].input)):
            clean, kinds = traffic.redactor.for_case(_labelled_like(case, own[0], labels))
            found[case.id] = replace(case, input=clean.input, expected=clean.expected, replaced=kinds)
    traffic.store_links()
    return found


def _empty_fields(value: Json, at: str = "") -> list[str]:
    """The dotted paths of the fields that hold None."""
    if not isinstance(value, dict):
        return [at] if at and value is None else []
    return [path for key, each in value.items() for path in _empty_fields(each, f"{at}.{key}" if at else key)]


def _lies_in(path: str, fields: Sequence[str]) -> bool:
    return any(path == field or path.startswith(f"{field}.") for field in fields)


def real_rows(
    traffic: Traffic, cases: Sequence[Case], day: date, days: int, labels: Mapping[str, Json]
) -> dict[str, Trace]:
    """By case id, the unredacted row. A case has none if its row is gone, or if its input has been edited since."""
    rows = traffic.rows(cases, day, days)
    found = {}
    for case in cases:
        for row in rows.get(case.source_id or "", []):
            # A value that was found only in the label is replaced in the input too, so the label must be the same.
            labelled = _labelled_like(case, row, labels)
            if traffic.redactor.for_case(labelled)[0].input == case.input:
                found[case.id] = labelled
    return found


def _labelled_like(case: Case, row: Trace, labels: Mapping[str, Json]) -> Trace:
    return replace(row, expected=_at_the_paths_of(case.expected, overlaid(row.expected, labels.get(row.id))))


def _at_the_paths_of(stored: Json, real: Json) -> Json:
    """The real label, with just the parts that the stored one has. Sampling may have left some out."""
    if isinstance(stored, dict) and isinstance(real, dict):
        return {key: _at_the_paths_of(each, real.get(key)) for key, each in stored.items()}
    return stored if stored is None or real is None else real
