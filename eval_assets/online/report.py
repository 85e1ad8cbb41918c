"""What the reports of all four analyses have."""

from eval_assets.model import Finding, Verdict
from eval_assets.model.scorecard import Part


class DailyReport(Part):
    verdict: Verdict
    findings: list[Finding]
    """One for each check. One that could not be measured has not passed."""
    skipped: dict[str, int]
    """What was left out in reading, by cause."""

    @property
    def alerts(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocking and not finding.passed]
