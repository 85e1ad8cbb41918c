"""What a batch API must define."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from eval_assets.llm.faults import ErrorReply
from eval_assets.model import Json
from eval_assets.model.batches import Submission


class NotRun(NamedTuple):
    """The provider neither answered the request nor found fault with it."""

    why: str


Outcome: TypeAlias = bytes | ErrorReply | NotRun
"""What became of one request. The bytes are the JSON that a direct call would have got."""

EXPIRED = NotRun("its batch expired before the provider got to it")
CANCELLED = NotRun("its batch was cancelled")


@dataclass(frozen=True, kw_only=True, slots=True)
class BatchStatus:
    has_ended: bool
    refusal: ErrorReply | None = None
    """Why the provider ran none of the batch."""
    without_result: NotRun | None = None
    """What became of a request that the results leave out, if the status tells."""
    result_files: tuple[str, ...] = ()
    input_file: str | None = None


def checked(batch: Any) -> Any:
    """The SDKs turn a reply of the wrong shape into an object of Nones."""
    if not isinstance(batch.id, str):
        raise ValueError("it names no batch")
    return batch


class BatchApi(ABC):
    """One provider's batch API, called through its SDK. The methods raise the SDK's errors, and never retry."""

    max_requests: int
    max_bytes: int
    finds_by_key: bool
    """Whether `find` gives only the very batch. Otherwise only the results can show which one it is."""

    def __init__(self, sdk: Any) -> None:
        self.sdk = sdk

    @abstractmethod
    async def create(self, submission: Submission, bodies: Sequence[Json]) -> str:
        """Send the requests, which are in the order of `request_ids`, and return the batch's id."""

    @abstractmethod
    async def find(self, submission: Submission) -> list[str]:
        """The batches that may be this one, the likeliest first."""

    @abstractmethod
    async def status(self, batch_id: str) -> BatchStatus: ...

    @abstractmethod
    async def download(self, batch_id: str, status: BatchStatus) -> list[bytes]:
        """The results of a batch that has ended, as files of JSON Lines in no particular order."""

    @abstractmethod
    def read_result(self, line: Json) -> Outcome: ...

    @abstractmethod
    async def cancel(self, batch_id: str) -> None: ...

    @abstractmethod
    async def delete(self, batch_id: str, status: BatchStatus) -> None:
        """Remove the requests and the results of a batch that has ended."""

    async def delete_upload(self, submission: Submission) -> None:
        """Remove whatever was uploaded for a batch that was never created."""
        return
