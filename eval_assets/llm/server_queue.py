"""Finds out whether a server queues our calls, how many it serves at once, and how long each call waited there.

A server with a fixed number of slots starts calls in the order in which they came. So when a call is answered, all
calls that were sent before it had a slot as well. Each answer thus proves a number of slots: one, plus the earlier
calls that it overtook or that ended together with it. Answers that merely differ in length overtake one another, and
soon prove as many slots as there are calls. Behind a queue they come in waves, and the proven number stays small.
This holds only if the order of the calls says nothing about their length, so a run shuffles its cases.
"""

import math
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field

_SIGNIFICANCE = 0.002
"""A queue is assumed once a server without one would answer in this order with less than this probability."""
_SIGNIFICANCE_NEAR_TIME_OUT = 0.2
"""Less evidence will do for a call that has used half its time, since a slow server gives few answers to go by."""
_MARGIN = 1.5
"""An answer speaks for a queue only if its call had this many rivals for each slot."""
_MOST_EVIDENCE = 64
_NOISE = 0.01
"""Seconds. Answers that are closer together than this always count as simultaneous."""


@dataclass(slots=True, eq=False)
class SentCall:
    sent: float
    ahead: int
    """The calls that were in flight when it was sent."""
    moved_up: list[float] = field(default_factory=list)
    """The times at which those calls ended."""
    wait: float | None = None
    """Its seconds in the queue, once it has been answered."""

    def served_with(self, since: float) -> int:
        """The slots that were in use, if this call has had one since that time."""
        return 1 + self.ahead - bisect_left(self.moved_up, since)


class ServerQueue:
    """A first-in, first-out model of one server. All times are in seconds, on one clock."""

    def __init__(self, timeout: float) -> None:
        self.slots = 0
        """The most calls that the server has been seen to serve at once."""
        self._likely_slots = 0
        self._timeout = timeout
        self._in_flight: list[SentCall] = []
        self._last_answer = -math.inf
        self._quickest = math.inf
        self._service_times: deque[float] = deque(maxlen=16)
        self._rivals: list[int] = []
        """For each answer that speaks for a queue: how many calls could have been answered in its place."""
        self._p_value = 1.0

    @property
    def is_queueing(self) -> bool:
        return self._p_value < _SIGNIFICANCE

    @property
    def limit(self) -> float:
        """The calls at once that are worth sending. The few beyond the slots show whether there are more slots."""
        return math.ceil(self.slots * 1.25) if self.is_queueing else math.inf

    def send(self, now: float) -> SentCall:
        self._in_flight.append(call := SentCall(now, len(self._in_flight)))
        return call

    def wait(self, call: SentCall, now: float) -> float:
        """The seconds that the call has spent in the queue."""
        if call.wait is not None:
            return call.wait
        significance = _SIGNIFICANCE if now - call.sent < self._timeout / 2 else _SIGNIFICANCE_NEAR_TIME_OUT
        if self._p_value >= significance or (turn := call.ahead - self.slots) < 0:
            return 0.0
        return (call.moved_up[turn] if turn < len(call.moved_up) else now) - call.sent

    def end(self, call: SentCall, now: float, *, answered: bool) -> None:
        place = self._in_flight.index(call)
        del self._in_flight[place]
        behind = self._in_flight[place:]
        for each in behind:
            each.moved_up.append(now)
        if answered:
            self._learn(call, now, behind)
        elif now - self._last_answer > 1.5 * self._timeout:  # It hangs, and a low limit would only prolong the run.
            self._rivals, self._p_value = [], 1.0

    def _learn(self, call: SentCall, now: float, behind: list[SentCall]) -> None:
        latency = now - call.sent
        # Nobody sees how long the call had its slot. A short guess keeps `slots` from growing on chance. A long one
        # gives the server the benefit of the doubt as to whether it has a queue at all.
        short = min(latency, self._quickest) * min(self.slots / (self.slots + 3.5), 0.9)
        long = min([latency, *self._service_times]) * 0.9
        served = call.served_with(since=now - max(long, _NOISE))
        self.slots = max(self.slots, call.served_with(since=now - max(short, _NOISE)))
        self._likely_slots = max(self._likely_slots, self.slots, served)

        sent_with_it = bisect_left(behind, call.sent + latency / 10, key=lambda each: each.sent)
        self._weigh(rivals=min(1 + call.ahead + sent_with_it, served + len(behind)))
        wait = self.wait(call, now) if served <= call.ahead else 0.0
        call.wait = min(wait, latency - long)
        # A service time that was cut off at `long` lowers the next `long`. One wave must not do that again and again.
        if call.wait == wait or now - self._last_answer > _NOISE:
            self._service_times.append(latency - call.wait)
            self._quickest = min(self._quickest, latency - call.wait)
        self._last_answer = now

    def _weigh(self, rivals: int) -> None:
        """Test for a queue. Without one, any of a call's rivals is as likely to be answered first."""
        slots = self._likely_slots
        self._rivals = [each for each in (*self._rivals, rivals) if each > _MARGIN * slots][:_MOST_EVIDENCE]
        self._p_value = math.prod(slots / each for each in self._rivals)
