"""Background tasks that fail together, and calls that are made in batches."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class TaskScope:
    """Tasks whose first error ends them all.

    Unlike a TaskGroup, it takes work from callbacks at any time, and drops it once closed.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._error: asyncio.Future[BaseException] = self._loop.create_future()
        self.is_closed = False

    def spawn(self, work: Coroutine[Any, Any, Answer]) -> asyncio.Task[Answer]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._collect)
        if self.is_closed:
            task.cancel()
        return task

    def _collect(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        if not self._error.done():
            self._error.set_result(error)

    async def run(self, lead: Coroutine[Any, Any, None]) -> None:
        """Wait for `lead` to return or any task to fail, then cancel the rest."""
        endings: list[asyncio.Future[Any]] = [self.spawn(lead), self._error]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.is_closed = True
            for other in self._tasks:
                other.cancel()
        if self._error.done():
            raise self._error.result()


class Batcher(Generic[Question, Answer]):
    """Gathers many tasks' single questions into few calls, one at a time."""

    def __init__(
        self, tasks: TaskScope, call: Callable[[list[Question]], Awaitable[Sequence[Answer]]]
    ) -> None:
        self._tasks = tasks
        self._call = call
        self._asked: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._calling = False

    def ask(self, question: Question) -> asyncio.Future[Answer]:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._asked.append((question, future))
        if not self._calling:
            self._calling = True
            self._tasks.spawn(self._answer())
        return future

    async def _answer(self) -> None:
        while asked := [pair for pair in self._asked if not pair[1].cancelled()]:
            self._asked = []
            answers = await self._call([question for question, _ in asked])
            for (_, future), answer in zip(asked, answers, strict=True):
                if not future.cancelled():
                    future.set_result(answer)
        self._asked = []
        self._calling = False
