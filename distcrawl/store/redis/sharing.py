"""Waiting for several servers at once."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar, cast

Result = TypeVar("Result")


async def all_finished(calls: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run the calls concurrently. Raise the first error only when all have finished."""
    waited = list(calls)
    if len(waited) == 1:
        return [await waited[0]]
    results = await asyncio.gather(*waited, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[Result], results)
