"""The logprobs of a reply's tokens, kept so that the probability of any part of the reply can be worked out later."""

import math
from typing import TypeAlias

TokenLogprobs: TypeAlias = tuple[tuple[int, float], ...]
"""For each token, the position in the text at which it ends, and its logprob. The tokens' own text is not kept."""


def of_part(tokens: TokenLogprobs, whole: str, part: str) -> TokenLogprobs:
    """The tokens of `part`, which stands in `whole`, with their positions in it. Empty if it does not."""
    if (start := whole.rfind(part)) < 0:
        return ()
    starts = [0, *(end for end, _ in tokens)]
    return tuple(
        (end - start, logprob)
        for begin, (end, logprob) in zip(starts, tokens, strict=False)
        if end > start and begin < start + len(part)
    )


def probability_between(tokens: TokenLogprobs, start: int, end: int) -> float | None:
    """The probability of the tokens that overlap this part of the text. None if there are none."""
    starts = [0, *(each for each, _ in tokens)]
    found = [logprob for begin, (stop, logprob) in zip(starts, tokens, strict=False) if stop > start and begin < end]
    return math.exp(min(sum(found), 0)) if found else None
