"""Adds up the rulings on an answer's claims to one score, with its reason."""

from collections.abc import Sequence
from typing import NamedTuple

from eval_assets.graders.evidence import Decision
from eval_assets.graders.judge_call import Ruling, spent_on
from eval_assets.graders.rag.claims import Claim
from eval_assets.support.wording import clipped, count

WITHOUT_A_CLAIM = ("does_not_know", "no_claim")
NO_CLAIM = "the answer is empty or abstains, so there is nothing that the passages support"
_CLAIM_SHOWN = 200


class Finding(NamedTuple):
    claim: Claim
    ruling: Ruling


def decision_on(findings: Sequence[Finding], pass_mark: float) -> Decision:
    usage, cached = spent_on([each.ruling for each in findings])
    claims = [each for each in findings if each.ruling.verdict not in WITHOUT_A_CLAIM]
    wrong = [each for each in claims if each.ruling.verdict == "incorrect"]
    undecided = [each for each in claims if each.ruling.verdict is None]
    parts = [
        f"{what} {len(among)} of {count(len(claims), 'claim')}: {'; '.join(map(_named, among))}"
        for what, among in (("no verdict on", undecided), ("no support for", wrong))
        if among
    ]
    if not claims:
        return Decision(0.0, NO_CLAIM, usage=usage, cached=cached)
    reason = "; ".join(parts) or f"no fault in {count(len(claims), 'claim')}"
    # An answer that fails even if every undecided claim is supported needs no verdict on them.
    if undecided and (not wrong or round(1 - len(wrong) / len(claims), 12) >= pass_mark):
        return Decision(None, reason, usage=usage, cached=cached)
    return Decision(1 - len(wrong) / (len(claims) - len(undecided)), reason, usage=usage, cached=cached)


def _named(finding: Finding) -> str:
    why, doubted = finding.ruling.reasoning, finding.claim.doubted_citation
    where = f" in [{doubted}]" if doubted else ""
    return f'"{clipped(finding.claim.text, _CLAIM_SHOWN)}"{where}' + (f" ({why})" if why else "")
