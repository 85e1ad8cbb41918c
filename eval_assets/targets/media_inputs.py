"""Hands a case's images and PDFs to a Python target as files, and to a remote target as data URLs."""

import tempfile
from pathlib import Path
from typing import Any

from eval_assets.llm import Caller
from eval_assets.llm.media_messages import content_of
from eval_assets.model import Json
from eval_assets.model.media import media_in, with_media_as
from eval_assets.targets.attempt import AnswerTurn, TrialAttempt


async def with_paths(input: Json, attempt: TrialAttempt, caller: Caller) -> Any:
    """The input with a path in place of each reference. The files are the trial's own, and last until it ends."""
    if attempt.turn or not (files := media_in(input)):  # A later turn may quote the target's own output.
        return input
    attempt.input_folder = tempfile.TemporaryDirectory(prefix="eval-input-", ignore_cleanup_errors=True)
    paths = {media: Path(attempt.input_folder.name, media.file_name) for media in files}
    for media, path in paths.items():
        path.write_bytes(await content_of(media, caller))
    return with_media_as(input, paths.get)


def with_data_urls(answer: AnswerTurn, caller: Caller) -> AnswerTurn:
    async def answer_with_urls(attempt: TrialAttempt, input: Json) -> Json:
        if attempt.turn or not (files := media_in(input)):
            return await answer(attempt, input)
        urls = {media: media.data_url(await content_of(media, caller)) for media in files}
        return await answer(attempt, with_media_as(input, urls.get))

    return answer_with_urls
