"""Letting pages through to users' code a few on each pass of the loop.

A burst of them, with a slow callback or pipeline, would keep heartbeats and commits waiting for
longer than a lease. And few pages are then held parsed, which keeps garbage collections short.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

SLOW_PASS = 0.1
FIRST, MOST = 4, 8


class LoopThrottle:
    def __init__(self, most: int = MOST) -> None:
        self._most = most
        self._waiting: deque[Callable[[], object]] = deque()
        self._size = FIRST
        self._is_planned = False

    def add(self, work: Callable[..., object], *arguments: Any) -> None:
        self._waiting.append(partial(work, *arguments))
        if not self._is_planned:
            self._plan_pass()

    def wait(self) -> asyncio.Future[None]:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.add(lambda: None if turn.cancelled() else turn.set_result(None))
        return turn

    def _plan_pass(self) -> None:
        self._is_planned = True
        asyncio.get_running_loop().call_soon(self._pass, time.monotonic())

    def _pass(self, planned_at: float) -> None:
        if time.monotonic() - planned_at > SLOW_PASS:
            self._size = 1
        elif len(self._waiting) > self._size:
            self._size = min(self._size + 1, self._most)
        batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
        self._is_planned = False
        if self._waiting:
            self._plan_pass()
        for work in batch:
            work()
