"""Replaces personal data with pseudonyms that are consistent and well-formed (docs/personal-data.md)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from eval_assets.model import Json, Message, Trace

if TYPE_CHECKING:
    from eval_assets.privacy.row_redaction import RowRedaction


class Redactor:
    """Gives a value the same pseudonym for as long as the key stays. Redact only once: pseudonyms look real."""

    def __init__(self, key: bytes, enabled: bool = True) -> None:
        self._key = key
        self._enabled = enabled

    def redact(self, value: Json, personal: Sequence[str] = ()) -> Json:
        """Redact `value` as one row: whatever is found in one part of it, or listed in `personal`, is replaced in
        all parts."""
        if not self._enabled:
            return value
        row = self._row()
        row.search(value)
        row.choose_pseudonyms(personal)
        return row.replaced(value)

    def trace(self, trace: Trace) -> Trace:
        """The trace with every field redacted but its id and source, which lead back to the row."""
        if not self._enabled:
            return trace
        row = self._row()
        fields = {name: getattr(trace, name) for name in ("input", "output", "error", "tenant", "extra")}
        row.search([*fields.values(), trace.user])
        asked = ""
        for message in trace.transcript or ():
            row.search(message.text, cue=asked)  # "What is your passport number?" is the cue for the reply
            row.search([call.arguments for call in message.tool_calls])
            asked = message.text[-60:].rstrip("?. ")
        user_id = [trace.user] if trace.user and len(trace.user) > 4 and any(map(str.isdigit, trace.user)) else []
        row.choose_pseudonyms([*trace.personal, *user_id])
        # A label that someone gave to the redacted case holds pseudonyms. Searching it last lets them stay unchanged.
        row.search(trace.expected)
        row.choose_pseudonyms()

        def clean(message: Message) -> Message:
            calls = tuple(replace(call, arguments=row.replaced(call.arguments)) for call in message.tool_calls)
            return replace(message, text=row.replaced(message.text), tool_calls=calls)

        return replace(
            trace,
            input=row.replaced(trace.input),
            output=row.replaced(trace.output),
            expected=row.replaced(trace.expected),
            error=row.replaced(trace.error),
            tenant=row.replaced(trace.tenant),
            user=trace.user and row.pseudonyms.user(trace.user),
            transcript=trace.transcript and tuple(map(clean, trace.transcript)),
            personal=(),
            extra={name: row.replaced(value) for name, value in trace.extra.items()},
        )

    def _row(self) -> "RowRedaction":
        from eval_assets.privacy.row_redaction import RowRedaction  # brings phonenumbers and stdnum

        return RowRedaction(self._key)
