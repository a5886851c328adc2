"""Every use of Scrapy's private names, and of scrapy-playwright's.

These are why Scrapy's minor version is pinned. tests/node/test_internals.py has a contract test for
each, so run that first after an upgrade.
"""

import asyncio
import inspect
import itertools
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from http.cookiejar import Cookie
from pathlib import Path
from types import MethodType, NoneType, SimpleNamespace
from typing import Any, cast

from scrapy import Request, Spider, cmdline
from scrapy.commands import ScrapyCommand
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.engine import ExecutionEngine
from scrapy.core.scraper import Scraper
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.redirect import BaseRedirectMiddleware
from scrapy.exceptions import _InvalidOutput
from scrapy.extensions import feedexport
from scrapy.extensions.feedexport import FeedSlot
from scrapy.http import Response, TextResponse
from scrapy.http.cookies import CookieJar
from scrapy.utils._download_handlers import check_stop_download as check_stop_download
from scrapy.utils._download_handlers import make_response as make_response
from scrapy.utils._download_handlers import normalize_bind_address as normalize_bind_address
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.python import global_object_name
from scrapy.utils.ssl import _make_ssl_context
from tldextract import TLDExtract
from twisted.logger import globalLogBeginner, globalLogPublisher
from twisted.python.failure import Failure

make_ssl_context = _make_ssl_context

TRIAL_COMMANDS = ("check", "fetch", "parse", "shell", "view")
OUTPUTS_AT_ONCE = 100  # Then the loop's other work may run.


def is_trial_command() -> bool:
    """Scrapy tells no component which command runs, and takes it out of sys.argv."""
    words = [word for word in sys.orig_argv if not word.startswith("-")]
    pairs = itertools.pairwise(words[:3])
    return any(Path(first).stem == "scrapy" and then in TRIAL_COMMANDS for first, then in pairs)


def offer_only(name: str, command: ScrapyCommand) -> None:
    """To find one command, `cmdline.execute` would import all, and search every package."""
    cmdline._get_commands_dict = lambda settings, inproject: {name: command}


def spider_arguments(crawler: Crawler) -> dict[int | str, Any]:
    """Scrapy hands them to the spider and keeps no copy, so they are read from the call of
    `Crawler.crawl`. That is under way while extensions, middlewares and pipelines are built."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_qualname not in ("Crawler.crawl", "Crawler.crawl_async"):
        frame = frame.f_back
    if frame is None or frame.f_locals["self"] is not crawler:
        return {}
    return {**dict(enumerate(frame.f_locals["args"])), **frame.f_locals["kwargs"]}


def wake_engine(crawler: Crawler) -> None:
    """An engine whose scheduler had nothing sleeps up to 5 s. `engine.crawl` would send signals."""
    if slot := crawler.engine._slot:
        slot.nextcall.schedule()


def before_closing_spider(engine: ExecutionEngine, callback: Callable[[], None]) -> None:
    """Scrapy waits for every download before it tells the scheduler of a stop.

    A second call, as from a signal, waits here for the whole close. In Scrapy it waits only for the
    downloads, and the process then ends in the middle of the last commit.
    """
    close, turn = engine.close_spider_async, asyncio.Lock()
    is_within = ContextVar("is_within", default=False)  # A component may stop as it is closed.

    async def announce(**options: Any) -> None:
        callback()
        if is_within.get():
            await close(**options)
            return
        had_to_wait = turn.locked()
        async with turn:
            if not had_to_wait:
                is_within.set(True)
                await close(**options)

    engine.close_spider_async = announce  # type: ignore[method-assign]


def handle_output_in_order(scraper: Scraper) -> None:
    """Scrapy starts two more tasks and a queue for every response, even with CONCURRENT_ITEMS=1."""

    async def handle(result: Any, request: Request, response: Any) -> None:
        outputs = result if isinstance(result, AsyncIterator) else as_async_generator(result)
        count = 0
        try:
            async for output in outputs:
                await scraper._process_spidermw_output_async(output, response)
                if not (count := count + 1) % OUTPUTS_AT_ONCE:
                    await asyncio.sleep(0)
        except Exception:  # The callback's: Scrapy catches those of the pipelines.
            scraper.handle_spider_error(Failure(), request, response)  # type: ignore[no-untyped-call]

    if scraper.concurrent_items == 1:
        scraper.handle_spider_output_async = handle  # type: ignore[method-assign]


def await_only_awaitables(manager: DownloaderMiddlewareManager) -> None:
    """Scrapy makes a coroutine and a name for each call of a downloader middleware, which costs
    more than most middlewares do."""

    def hooks(name: str) -> list[Any]:
        """Less the wrapper with which Scrapy's own warn of a `spider` argument."""
        return [
            MethodType(cast(Any, hook).__wrapped__, hook.__self__)
            if inspect.ismethod(hook) and hook.__code__.co_qualname.startswith("_warn_spider_arg.")
            else hook
            for hook in cast(list[Any], manager.methods[name])
        ]

    on_request, on_response = hooks("process_request"), hooks("process_response")

    async def checked(hook: Any, answer: Any, allowed: tuple[type, ...]) -> Any:
        answer = await ensure_awaitable(answer, _warn=global_object_name(hook))
        if not isinstance(answer, allowed):
            raise _InvalidOutput(f"Middleware {hook.__qualname__} must not return {type(answer)}")
        return answer

    async def process_request(request: Request, download: Any) -> Any:
        for hook in on_request:
            if (answer := hook(request=request)) is not None and (
                answer := await checked(hook, answer, (Response, Request, NoneType))
            ):
                return answer
        return await download(request)

    async def process_response(response: Any, request: Request) -> Any:
        for hook in on_response:
            if isinstance(response, Request):
                break
            if (answer := hook(request=request, response=response)) is not response:
                response = await checked(hook, answer, (Response, Request))
        return response

    if not manager._mw_methods_requiring_spider:
        manager._process_request = process_request  # type: ignore[method-assign,assignment]
        manager._process_response = process_response  # type: ignore[method-assign]


def take_portable_hooks(manager: DownloaderMiddlewareManager) -> list[Callable[..., Any]]:
    """Removes the last `process_response` hooks, as far as their middlewares are `is_portable`."""
    hooks = cast(Any, manager.methods["process_response"])
    portable: list[Callable[..., Any]] = []
    while hooks and getattr(getattr(hooks[-1], "__self__", None), "is_portable", False):
        portable.insert(0, hooks.pop())
    return portable


def given_encoding(response: TextResponse) -> str | None:
    """`encoding` would decode the whole body, if none is declared."""
    return response._encoding


def is_closing(engine: ExecutionEngine) -> bool:
    return not (engine.running and engine._slot) or engine._slot.closing is not None


def leave_errors_to_logging() -> None:
    """Twisted also prints an unhandled error to stderr, past the filters of `logging`."""
    if observer := globalLogBeginner._temporaryObserver:
        globalLogPublisher.removeObserver(observer)


def handler_for(downloader: Downloader, scheme: str) -> object:
    return downloader.handlers._get_handler(scheme)


def set_max_size(component: object, size: int) -> None:
    """Scrapy's components copy DOWNLOAD_MAXSIZE, which `distcrawl set` may change."""
    if isinstance(component, HttpCompressionMiddleware):
        component._max_size = size
    elif hasattr(component, "_default_maxsize"):
        component._default_maxsize = size


def set_default_header(middleware: DefaultHeadersMiddleware, name: str, value: str | None) -> None:
    others = [header for header in middleware._headers if header[0].lower() != name.lower()]
    middleware._headers = [*others, (name, value)] if value else others


def redirected(
    middleware: BaseRedirectMiddleware, request: Request, response: Response, url: str
) -> Request:
    """The request that follows a redirect, with the method and headers that a browser would use."""
    if (response.status == 303 and request.method != "HEAD") or (
        response.status in (301, 302) and request.method == "POST"
    ):
        new = middleware._redirect_request_using_get(request, response, url)
    else:
        new = middleware._build_redirect_request(request, response, url=url)
    return middleware._redirect(new, request, response.status)


def use_bundled_suffix_list() -> None:
    """Scrapy would fetch the public suffix list at the first cookie, blocking the reactor."""
    cookies._split_domain = TLDExtract(
        cache_dir=None, suffix_list_urls=(), include_psl_private_domains=True
    )


def cookies_by_domain(jar: CookieJar) -> dict[str, dict[str, dict[str, Cookie]]]:
    """The jar's own table, by domain, path and name."""
    return jar._cookies


async def launch_browser(playwright_handler: Any) -> None:
    await playwright_handler._launch()
    await playwright_handler._maybe_launch_browser()


class FeedExporter(feedexport.FeedExporter):
    """Scrapy's, with public names for the steps that our feeds extend."""

    def start_batch(self, batch_id: int, uri: str, template: str, spider: Spider) -> FeedSlot:
        return super()._start_new_batch(batch_id, uri, self.feeds[template], spider, template)

    async def close_batch(self, slot: FeedSlot, spider: Spider) -> None:
        await super()._close_slot(slot, spider)

    def uri_of_batch(self, batch_id: int, template: str, spider: Spider) -> str:
        before = cast(FeedSlot, SimpleNamespace(batch_id=batch_id - 1))
        names = self._get_uri_params(spider, self.feeds[template]["uri_params"], before)
        return feedexport.apply_uri_params(template, names)

    @property
    def closing_batches(self) -> list[Any]:
        return list(self._pending_close_tasks)

    def _start_new_batch(
        self,
        batch_id: int,
        uri: str,
        feed_options: Mapping[str, Any],
        spider: Spider,
        uri_template: str,
    ) -> FeedSlot:
        return self.start_batch(batch_id, uri, uri_template, spider)

    async def _close_slot(self, slot: FeedSlot, spider: Spider) -> None:
        await self.close_batch(slot, spider)


def offer_decoded(
    middleware: HttpCompressionMiddleware,
    decoded: Callable[[bytes], tuple[bytes, list[bytes]] | None],
) -> None:
    """The middleware asks `decoded` for a plain body and the codings left, before it decodes."""
    decode = middleware._handle_encoding
    middleware._handle_encoding = (  # type: ignore[method-assign]
        lambda body, content_encoding, max_size: (
            decoded(body) or decode(body, content_encoding, max_size)
        )
    )


def has_proxy_from_environment(request: Request) -> bool:
    return "_scheme_proxy" in request.meta
