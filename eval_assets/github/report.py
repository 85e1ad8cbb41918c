"""The third job: turns whatever the second left behind into a comment and a final status."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from eval_assets.github.authorise import tolerated
from eval_assets.github.client import GitHub, State
from eval_assets.github.command import NAME
from eval_assets.github.comment import show_section
from eval_assets.github.handover import RESULT_FILE, Ran, Request, Result
from eval_assets.model import worst
from eval_assets.reports import summary
from eval_assets.reports.markdown import before_and_after, closing, code, cut, opening, prose, tables, troubles
from eval_assets.support.wording import count

MAX_RESULT_BYTES = 64 * 1024**2

_STATES: dict[str, State] = {"pass": "success", "fail": "failure", "inconclusive": "error"}
_MARKS = {"success": "✅", "failure": "❌", "error": "⚠️"}
_NO_RESULT = {
    "cancelled": "The evaluate job was cancelled or ran out of time.",
    "skipped": "The evaluate job did not start. The log of the authorise job says why.",
}
_LISTED = 30
_SUMMARY_BYTES = 1_000_000


@dataclass(frozen=True)
class Conclusion:
    state: State
    title: str
    description: str
    details: list[str]
    has_verdict: bool = False
    is_bad_input: bool = False

    def heading(self, request: Request) -> str:
        return f"## {_MARKS[self.state]} {code(request.context)}: {self.title}"


def report(github: GitHub, request: Request, reports: Path, job_result: str) -> str:
    """Gives the report as Markdown, for the job's summary. Raises ApiError only if the status could not be set."""
    found, head = _from_file(request, reports / RESULT_FILE, job_result), request.head
    with tolerated():
        if not found.has_verdict and _is_superseded(github, request):
            return "Another run of this commit has taken over."
    with tolerated():
        head = github.call("GET", f"pulls/{request.number}")["head"]["sha"]
    lines = [found.heading(request), ""]
    if head != request.head:
        lines += [f"> **Out of date.** The head has moved to {head} since this run began.", ""]
    lines += [f"Commit {request.head}. [Log and report files]({request.run_url})", "", *found.details]
    with tolerated():
        show_section(github, request, lines, head=head)
    github.set_status(request.head, request.context, found.state, found.description, request.run_url)
    return cut("\n".join(lines), _SUMMARY_BYTES, rest="The artifact")


def _is_superseded(github: GitHub, request: Request) -> bool:
    """Whether the status is now another run's, which will settle it. GitHub lists the newest first."""
    statuses = github.listed(f"commits/{request.head}/statuses")
    newest = next((each for each in statuses if each["context"].lower() == request.context.lower()), None)
    return newest is not None and newest["target_url"] != request.run_url


def _from_file(request: Request, path: Path, job_result: str) -> Conclusion:
    if not path.is_file():
        return _no_verdict(_NO_RESULT.get(job_result, "The evaluate job failed before it had a result."))
    if path.stat().st_size > MAX_RESULT_BYTES:
        return _no_verdict(f"The evaluate job's result is over the limit of {MAX_RESULT_BYTES >> 20} MiB.")
    options = f" --project {request.project}" if request.project else ""
    options += "" if request.tier == "prime" else f" --tier {request.tier}"
    how_to_accept = f"comments {code(f'{NAME}{options} --accept {request.head}')}"
    try:
        return conclude(request, Result.model_validate_json(path.read_bytes()), how_to_accept)
    except Exception:  # whatever the file holds, the status must be settled
        return _no_verdict("The evaluate job left a result that is unreadable, or is not of this run.")


def _no_verdict(why: str) -> Conclusion:
    return Conclusion("error", "NO VERDICT", why, [prose(why), "", f"Comment {code(NAME)} to try again."])


def conclude(request: Request, result: Result, how_to_accept: str, why_dirty: str | None = None) -> Conclusion:
    """`how_to_accept` is what a maintainer does to have the commit judged by its own rules.

    `why_dirty` says how the files that were run differ from the commit, as they may on a developer's machine.
    """
    if result.head != request.head or not (result.judged or request.may_skip):
        raise ValueError("another commit, or no run where one was asked for")
    if result.judged is None:
        why = "Not run: no file that can change the results differs from the base branch."
        return Conclusion("success", "NOT NEEDED", why, [why])
    card, review = result.judged.card, list(_review(request, result, how_to_accept))
    if card is None:
        details = [prose(result.judged.problem), *review, *_own(result.own)]
        return Conclusion(
            "error", "NO VERDICT", result.judged.problem, details, is_bad_input=result.judged.is_bad_input
        )
    if card.run.tier != request.tier or card.verdict != worst(gate.verdict for gate in card.gates):
        raise ValueError("another tier, or a verdict that the gates do not bear out")
    # The run knows only the commit of the config that it read.
    card = card.model_copy(update={"run": replace(card.run, commit=request.head, branch=None, dirty=bool(why_dirty))})
    _, _, headline, *figures = opening(card)
    details = [f"{headline} {_whose_rules(request, result)}", *review, *figures]
    uncommitted = [f"The verdict is on the working tree, and not on the commit: {why_dirty}."] if why_dirty else []
    for note in (*uncommitted, *result.notes[:_LISTED]):
        details += ["", f"> {prose(note)}"]
    details += [*_troubles("Cases to look at", result.judged), *before_and_after(result.judged.changed)]
    details += [*_own(result.own), *closing(card)]
    description = summary.headline(card)
    if request.accepted_by:
        description = f"By its own rules, accepted by {request.accepted_by}. {description}"
    elif result.holds and card.verdict == "pass":
        why = f"A maintainer must accept this commit. {result.holds[0]}"
        return Conclusion("error", "NEEDS A MAINTAINER", why, details, has_verdict=True)
    elif result.changes:
        description += f" It {'weakens' if result.weaker else 'changes'} the evaluation too; see the comment."
    title = card.verdict.upper() + (", with uncommitted changes" if why_dirty else "")
    return Conclusion(_STATES[card.verdict], title, description, details, has_verdict=True)


def _whose_rules(request: Request, result: Result) -> str:
    if request.accepted_by:
        whose = f"Judged by its own rules, which {code(request.accepted_by)} accepted for this commit."
    elif result.by_base:
        whose = f"Judged by the rules of {code(request.base_branch)} at {request.base[:10]}."
        if request.start != request.base:
            whose += " That branch has moved on since this one left it."
    else:
        whose = ""
    return whose + (f" A run of {code(request.dataset)} only informs." if request.dataset else "")


def _review(request: Request, result: Result, how_to_accept: str) -> Iterator[str]:
    """What a reviewer should know that the pull request does to the evaluation itself."""
    points = [f"**{prose(each.strip() or '-')}**" for each in result.holds]
    points += [f"**Weaker:** {prose(each)}" for each in result.weaker]
    weaker = set(result.weaker)
    points += [prose(each) for each in result.changes if each not in weaker]
    if not points:
        return
    yield from ("", "### Changes to the evaluation", "")
    yield from (f"- {point}" for point in points[:_LISTED])
    if len(points) > _LISTED:
        yield f"- and {len(points) - _LISTED:,} more"
    if not request.accepted_by:
        yield from ("", f"To have this commit judged by its own rules, a maintainer {how_to_accept}")


def _own(ran: Ran | None) -> Iterator[str]:
    if ran is None:
        return
    yield from ("", "### By the pull request's own rules, for information", "")
    if ran.card is None:
        yield prose(f"No verdict: {ran.problem}")
        return
    yield prose(f"{ran.card.verdict.upper()}. {summary.headline(ran.card)}")
    if ran.statuses:
        tally = ", ".join(f"{n:,} {status}" for status, n in ran.statuses.items())
        yield prose(f"Of {count(sum(ran.statuses.values()), 'new or changed case')}: {tally}.")
    yield from tables([replace(summary.skills(ran.card), title="Skills by its own rules")])
    yield from _troubles("New or changed cases to look at", ran)


def _troubles(title: str, ran: Ran) -> Iterator[str]:
    part = f": the worst {len(ran.troubles)} of {ran.troubled:,}" if ran.troubled > len(ran.troubles) else ""
    return troubles(title + part, ran.troubles[:_LISTED])
