"""Puts images and PDFs into a message, in the places where its text refers to them."""

import asyncio
import re
from collections.abc import Sequence

from eval_assets.errors import Unreached
from eval_assets.llm.apis import APIS
from eval_assets.llm.caller import Caller
from eval_assets.llm.failures import CallFailed, TimedOut
from eval_assets.llm.messages import NativeMessage
from eval_assets.llm.model_spec import ModelSpec
from eval_assets.model import Json, Message
from eval_assets.model.media import REFERENCE, Media

_ABOUT_A_FILE = re.compile(r"image|pdf|document|\bfile|vision|modal|too large|\b413\b", re.IGNORECASE)


async def content_of(media: Media, caller: Caller) -> bytes:
    if (content := await asyncio.to_thread(caller.read_media, media.digest)) is None:
        raise Unreached(f"the store does not have {media.reference}. Name its file in the dataset's `input_file`")
    return content


async def with_media(message: Message, files: Sequence[Media], model: ModelSpec, caller: Caller) -> Message:
    """A user's message with each of these files at the first reference to it. Any other reference stays text."""
    wanted = {media for media in files if message.role == "user" and media.reference in message.text}
    if not wanted or isinstance(message, NativeMessage):
        return message
    parts: list[Json] = []
    start = 0
    for found in REFERENCE.finditer(message.text):
        if (media := Media(*found.groups())) in wanted:
            wanted.remove(media)
            url = media.data_url(await content_of(media, caller))
            parts += [*_text_parts(message.text[start : found.start()]), _file_part(media, url, model)]
            start = found.end()
    parts += _text_parts(message.text[start:])
    return NativeMessage(role="user", text=message.text, native={"role": "user", "content": parts})


def refusal_of_media(error: CallFailed, files: Sequence[Media]) -> Unreached | None:
    """What to raise instead, if the provider would not take one of these files. That says nothing of the target."""
    if files and not isinstance(error, TimedOut) and _ABOUT_A_FILE.search(str(error)):
        return Unreached(f"the case's image or PDF was refused: {error}. Shrink the file, or use a model that reads it")
    return None


def _text_parts(text: str) -> list[Json]:
    """Anthropic refuses a part that is blank."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _file_part(media: Media, url: str, model: ModelSpec) -> Json:
    """In Anthropic's form, or in that of Chat Completions, which is translated where the Responses API is used."""
    if model.usual_api is APIS["messages"]:
        source = {"type": "base64", "media_type": media.mime_type, "data": url.partition(",")[2]}
        return {"type": "image" if media.is_image else "document", "source": source}
    if media.is_image:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": media.file_name, "file_data": url}}
