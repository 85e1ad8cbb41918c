"""An event loop on a simulated clock, so that no result depends on the machine."""

import asyncio
import selectors


class SimulatedTime(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it."""

    now = 0.0

    def __init__(self):
        loop = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


def run_simulated(work):
    with asyncio.Runner(loop_factory=SimulatedTime) as runner:
        return runner.run(work)
