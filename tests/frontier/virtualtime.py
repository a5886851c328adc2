"""An event loop whose time jumps to the next timer, and on which a process can be frozen."""

import asyncio
import selectors
from contextvars import Context, ContextVar
from functools import partial

TICK = 1e-6  # What a pass of the loop takes, so that a wait for a deadline always gets past it.

_process = ContextVar("process", default=None)


class _JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += timeout + TICK
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """It polls no socket, and does a thread's work at once."""

    def __init__(self):
        self._time = _JumpingSelector()
        super().__init__(self._time)

    def time(self):
        return self._time.now

    def run_in_executor(self, executor, function, *arguments):
        async def call():
            return function(*arguments)

        return self.create_task(call())

    def call_soon(self, callback, *arguments, context=None):
        return super().call_soon(_gated(callback, context), *arguments, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        return super().call_at(when, _gated(callback, context), *arguments, context=context)


def _gated(callback, context):
    process = _process.get() if context is None else context.get(_process)
    return partial(process.call, callback, context) if process else callback


class Process:
    """The tasks and timers that stem from `spawn`. While it is frozen, none of them runs."""

    def __init__(self, loop):
        self.is_frozen = False
        self._loop = loop
        self._held = []
        self._context = Context()
        self._context.run(_process.set, self)

    def spawn(self, coroutine):
        return self._loop.create_task(coroutine, context=self._context.copy())

    def call(self, callback, context, *arguments):
        if self.is_frozen:
            self._held.append((callback, arguments, context or self._context))
        else:
            callback(*arguments)

    def freeze(self):
        self.is_frozen = True

    def thaw(self):
        self.is_frozen, held, self._held = False, self._held, []
        for callback, arguments, context in held:
            self._loop.call_soon(callback, *arguments, context=context)
