"""A chat completions server that costs next to nothing. It prints its loopback port and serves until stdin closes.

POST /SECONDS/CAP/SLOTS/chat/completions answers after SECONDS. It sends a 429 while CAP requests are being served, and
queues the requests beyond SLOTS; 0 turns either off. The target takes N seconds for a prompt that says "Take N s".
GET / gives the requests answered and turned away since the last GET, and when the target last answered.
"""

import asyncio
import json
import re
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable

LENGTH = re.compile(rb"content-length: *(\d+)", re.I)
WORD = re.compile(rb"Say (\w+)")
DELAY = re.compile(rb"Take (\d+) s")
JUDGE = b'"judge-'
counts: dict[str, float] = defaultdict(int)
queued: deque[Callable[[], None]] = deque()


def response(status: str, document: object, headers: str = "") -> bytes:
    return _response(status, "application/json", json.dumps(document), headers)


def _response(status: str, media_type: str, body: str, headers: str = "") -> bytes:
    head = f"HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nContent-Length: {len(body)}\r\n{headers}"
    return f"{head}\r\n{body}".encode()


def stream(text: str, head: dict, usage: dict) -> bytes:
    """One event for each character."""
    choices = [{"delta": {"content": character}} for character in text] + [{"delta": {}, "finish_reason": "stop"}]
    events = [head | {"choices": [{"index": 0} | choice]} for choice in choices]
    events.append(head | {"choices": [], "usage": usage})
    body = "".join(f"data: {event}\n\n" for event in (*map(json.dumps, events), "[DONE]"))
    return _response("200 OK", "text/event-stream", body)


def completion(body: bytes) -> bytes:
    """The target says the word that it is asked for. The judge fails the word `wrongly`, in the form it is asked."""
    correct = b"wrongly" not in body
    if JUDGE not in body:
        text = WORD.findall(body)[0].decode()
    elif b"response_format" in body:
        text = json.dumps({"reasoning": "It was compared.", "verdict": "correct" if correct else "incorrect"})
    else:
        text = "GRADE: C" if correct else "GRADE: I"
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 32}
    head = {"id": "c", "object": "chat.completion", "created": 0, "model": "benchmark"}
    if b'"stream":true' in body:
        return stream(text, head, usage)
    return response("200 OK", head | {"choices": [choice], "usage": usage})


class Connection(asyncio.Protocol):
    active = 0

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.received = transport, b""

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, whole, body = self.received.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if not whole or (length and len(body) < int(length[1])):
            return
        self.received = b""
        if head.startswith(b"GET"):
            self.transport.write(response("200 OK", counts))
            counts.clear()
            return
        _, seconds, cap, slots, _ = head.split(b"/", 4)
        if JUDGE not in body and (own := DELAY.search(body)):
            seconds = own[1]
        if 0 < int(cap) <= Connection.active:
            counts["turned_away"] += 1
            self.transport.write(response("429 Too Many", {"error": {"message": "busy"}}, "Retry-After: 1\r\n"))
        elif 0 < int(slots) <= Connection.active:
            queued.append(lambda: self.begin(float(seconds), body))
        else:
            self.begin(float(seconds), body)

    def begin(self, seconds: float, body: bytes) -> None:
        Connection.active += 1
        asyncio.get_running_loop().call_later(seconds, self.answer, body)

    def answer(self, body: bytes) -> None:
        Connection.active -= 1
        counts["answered"] += 1
        if JUDGE not in body:
            counts["target_done"] = time.time()
        self.transport.write(completion(body))
        if queued:
            queued.popleft()()


async def serve() -> None:
    async with await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve())
