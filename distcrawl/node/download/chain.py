"""A request's way through the downloader middlewares, by Scrapy's rules.

Scrapy's manager makes a coroutine and a name for every call, which costs more than most
middlewares do. Here only an answer that must be awaited pays for that.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.exceptions import _InvalidOutput
from scrapy.http import Response
from scrapy.utils.defer import _process_pending_io, ensure_awaitable
from scrapy.utils.python import global_object_name

Answer = Response | Request
Hook = Callable[..., Any]


class Chain:
    def __init__(self, manager: DownloaderMiddlewareManager) -> None:
        self._manager = manager
        self._on_request = self._hooks("process_request")
        self._on_response = self._hooks("process_response")

    def _hooks(self, name: str) -> list[tuple[Hook, dict[str, Any]]]:
        """Each with what it needs besides: an old middleware asks for the spider."""
        manager = self._manager
        return [
            (
                hook,
                {"spider": manager._spider} if hook in manager._mw_methods_requiring_spider else {},
            )
            for hook in manager.methods[name]
            if hook
        ]

    async def download(
        self, send: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Answer:
        try:
            for hook, extras in self._on_request:
                answer = hook(request=request, **extras)
                if answer is not None and (answer := await _awaited(hook, answer, optional=True)):
                    break
            else:
                answer = await send(request)
        except Exception as error:
            await _process_pending_io()
            answer = await self._manager._process_exception(error, request)
        if isinstance(answer, Request):
            return answer
        response: Answer = answer
        for hook, extras in self._on_response:
            answer = hook(request=request, response=response, **extras)
            if answer is not response:
                response = await _awaited(hook, answer, optional=False)
                if isinstance(response, Request):
                    break
        return response


async def _awaited(hook: Hook, answer: Any, *, optional: bool) -> Any:
    answer = await ensure_awaitable(answer, _warn=global_object_name(hook))
    if isinstance(answer, Answer) or (optional and answer is None):
        return answer
    allowed = "None, Response or Request" if optional else "Response or Request"
    raise _InvalidOutput(
        f"Middleware {hook.__qualname__} must return {allowed}, got {type(answer)}"
    )
