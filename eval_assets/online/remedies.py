"""What can be said about a recurring failure, in three tiers of evidence.

Only a `KnownFix` has free text. The other tiers choose among set sentences, none of which claims a fix.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from eval_assets.errors import BadInput, Ungraded
from eval_assets.model.scorecard import Part
from eval_assets.online.endings import AnsweredCall
from eval_assets.online.specs import FixRule
from eval_assets.support import patterns

RetryStep: TypeAlias = Literal[
    "The same call was made again.",
    "The call was made again with other arguments.",
    "Another tool was called first.",
    "The user was heard from first.",
]


class Counted(Part):
    """Counts of traces. A failure is resolved when the same tool, or in a shell the same program, later works."""

    failed: int
    resolved: int


class KnownFix(Counted):
    """From a rule. The counts are the pattern's: a trace does not show whether the rule was followed."""

    tier: Literal["known_fix"] = "known_fix"
    text: str


class Recovery(Counted):
    """What came between the failure and the next attempt, counted over the traces that tried it. It shows no cause."""

    tier: Literal["recovery"] = "recovery"
    text: RetryStep
    via: str | None = None
    """The tool that was called first."""


class Observation(Counted):
    tier: Literal["observation"] = "observation"
    text: Literal[
        "It was resolved in none of these traces.",
        "It was resolved in some of these traces.",
        "It was resolved in all of these traces.",
    ]


Remedy: TypeAlias = Annotated[KnownFix | Recovery | Observation, Field(discriminator="tier")]

_BUILT_IN = {
    r"has not been read yet|modified since read": "Have the agent read the file just before it edits it.",
    r"string to replace not found|failed to find expected lines": "Have the agent copy the old text from the file.",
    r"found \d+ matches of the string": "Have the agent quote enough lines around the old text to make it unique.",
    r"command not found": "Install the command where the agent runs, or name the right one in its instructions.",
    r"ModuleNotFoundError|cannot find module": "Install the dependencies before the agent starts, in its environment.",
    r"exceeds maximum allowed (?:tokens|size)": "Have the agent search a large file, or read it in parts.",
    r"rate limit|too many requests": "Make the tool wait and retry, or lower the number of calls at once.",
}


def known_fix(tool: str, error: str, rules: Sequence[FixRule]) -> str | None:
    """Raises BadInput for a rule whose pattern runs out of time, as it would again on each error like this one."""
    for number, rule in enumerate(rules):
        try:
            if rule.tool in (None, tool) and patterns.search(f"(?i){rule.error}", error):
                return rule.fix
        except Ungraded as slow:
            raise BadInput(f"failure_patterns.known_fixes[{number}].error: {slow}.") from None
    return next((fix for pattern, fix in _BUILT_IN.items() if re.search(pattern, error, re.I)), None)


def retry_step(
    failure: AnsweredCall, retry: AnsweredCall, before_retry: AnsweredCall, heard_user: bool
) -> tuple[RetryStep, str | None]:
    """What the agent did about a failure. `before_retry` is the attempt that was answered just before the retry."""
    if heard_user:
        return "The user was heard from first.", None
    if before_retry.call.name != failure.call.name and failure.answered < before_retry.asked < retry.asked:
        return "Another tool was called first.", before_retry.call.name
    if retry.call.arguments == failure.call.arguments:
        return "The same call was made again.", None
    return "The call was made again with other arguments.", None


def observation(failed: int, resolved: int) -> Observation:
    if not resolved:
        return Observation(text="It was resolved in none of these traces.", failed=failed, resolved=resolved)
    if failed:
        return Observation(text="It was resolved in some of these traces.", failed=failed, resolved=resolved)
    return Observation(text="It was resolved in all of these traces.", failed=failed, resolved=resolved)
