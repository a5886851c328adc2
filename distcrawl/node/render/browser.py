"""Running a downloaded page's scripts.

Invariant: the browser sends nothing. It is handed the page as the crawler fetched it, and all else
that it asks for is fetched by the crawler too, each with a slot of its host.
"""

import asyncio
import contextlib
import html
import logging
from typing import Any

from cachetools import TTLCache
from playwright.async_api import Error, Frame, Page, Route
from playwright.async_api import Request as BrowserRequest
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import load_object
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler
from scrapy_playwright.page import PageMethod

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.direct import in_download
from distcrawl.frontier.fetch import Fetch, FetchDeferred
from distcrawl.node.internals import launch_browser
from distcrawl.node.node import Node
from distcrawl.web.networks import NETWORK, PUBLIC
from distcrawl.web.targets import queue_of

logger = logging.getLogger(__name__)

SHARED = ("script", "stylesheet")  # A site's pages use the same, so they are kept for a while.
FETCHED = (*SHARED, "document", "xhr", "fetch")
KEPT_BYTES, KEPT_SECONDS = 64 * 1024 * 1024, 3600
LOOK_FOR_PAUSE = 0.25
INHERITED_META = ("cookiejar", "proxy", "download_timeout")
_OWN_HEADERS = ("user-agent", "cookie", "accept-encoding", "sec-ch-")
_SPENT_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding", b"set-cookie")


class Browser:
    def __init__(self, crawler: Crawler, launch_options: dict[str, Any]) -> None:
        self.crawler = crawler
        self.handler = ScrapyPlaywrightDownloadHandler(crawler)
        self.handler.config.launch_options = launch_options
        self.kept: TTLCache[tuple[str, str], Response] = TTLCache(
            KEPT_BYTES, KEPT_SECONDS, getsizeof=lambda response: len(response.body) + 1024
        )
        self._launch: asyncio.Task[None] | None = None

    async def render(self, fetch: Fetch, response: Response, timeout: float) -> Response:
        self._launch = self._launch or asyncio.create_task(self._start())
        await asyncio.shield(self._launch)
        request = fetch.request
        tab = _Tab(self, fetch, response)
        meta = request.meta | {"playwright": True, "playwright_page_init_callback": tab.open}
        meta.pop("playwright_page", None)  # Each page has a tab of its own.
        if not request.meta.get("playwright"):  # Chosen by RENDER_PATTERN.
            meta["playwright_page_goto_kwargs"] = {"wait_until": "commit"}
            meta["playwright_page_methods"] = [PageMethod(_settle, timeout)]
        try:
            rendered = await self.handler.download_request(request.replace(meta=meta))
        except Error as error:
            if not tab.is_cut_short:
                raise IgnoreRequest(f"rendering failed: {error.message.splitlines()[0]}") from None
        finally:
            await tab.close()
        if tab.is_cut_short:
            raise FetchDeferred
        headers = response.headers.copy()
        headers[b"Content-Type"] = b"text/html; charset=utf-8"
        links = "".join(f'<a href="{html.escape(url)}"></a>' for url in tab.ways_out)
        return response.replace(
            cls=HtmlResponse,
            url=rendered.url if request.meta.get("playwright") else response.url,
            headers=headers,
            body=(rendered.text + links).encode(errors="replace"),
            encoding="utf-8",
            flags=[*response.flags, "playwright"],
        )

    async def close(self) -> None:
        with contextlib.suppress(Exception):  # Ctrl-C reaches its processes too.
            await self.handler.close()

    async def _start(self) -> None:
        try:
            await launch_browser(self.handler)
        except Error as error:
            raise CrawlError(
                f"The browser did not start ({error.message.splitlines()[0]}). "
                "Name a Chromium that works: -s RENDER_BROWSER=/path/to/chrome"
            ) from None


async def _settle(page: Page, timeout: float) -> None:
    """A page that never comes to rest is taken as it is."""
    with contextlib.suppress(Error):
        await page.wait_for_load_state("networkidle", timeout=1000 * timeout)
    await page.evaluate("window.stop()")


class _Tab:
    def __init__(self, browser: Browser, fetch: Fetch, response: Response) -> None:
        self.page: Page | None = None
        self.ways_out: list[str] = []  # Where scripts wanted to go. They are followed as links.
        self.is_cut_short = False  # By a stop or a pause, so the page is to be done again.
        self.is_kept = bool(fetch.request.meta.get("playwright_include_page"))
        self._browser = browser
        self._turn = fetch
        self._request = fetch.request
        self._public: set[Frame] = set()  # Frames that have left the page's network.
        self._document: Response | None = response
        self._downloads: set[asyncio.Task[Response]] = set()

    async def open(self, page: Page, request: Request) -> None:
        self.page = page
        if self.is_kept:  # For the callback or the errback to close.
            self._request.meta["playwright_page"] = page
        await page.route("**", self._answer)  # The latest route comes first.
        if callback := self._request.meta.get("playwright_page_init_callback"):
            await load_object(callback)(page, self._request)

    async def close(self) -> None:
        if self.page and (self.is_cut_short or not self.is_kept):
            for download in self._downloads:
                download.cancel()
            with contextlib.suppress(Error):
                await self.page.close()

    async def _answer(self, route: Route, asked: BrowserRequest) -> None:
        in_download.set(None)  # Playwright's tasks all inherit that of the first page.
        response = await self._response_to(asked)
        with contextlib.suppress(Error):  # The tab has closed.
            if response is None:
                await route.abort("aborted")
                return
            headers = {
                name.decode("latin-1"): b", ".join(values).decode("latin-1")
                for name, values in response.headers.items()
                if name.lower() not in _SPENT_HEADERS
            }
            await route.fulfill(status=response.status, headers=headers, body=response.body)

    async def _response_to(self, asked: BrowserRequest) -> Response | None:
        if document := self._document:
            self._document = None
            return document
        leaves = asked.is_navigation_request() and asked.frame.parent_frame is None
        if leaves and not self._request.meta.get("playwright"):
            self.ways_out.append(asked.url)
            return Response(asked.url, status=204)  # The browser stays where it is.
        if asked.resource_type not in FETCHED or not asked.url.startswith(("http:", "https:")):
            return None
        abort = self._browser.handler.abort_request
        if abort and await ensure_awaitable(abort(asked)):
            return None
        kept, network = self._browser.kept, self._network_of(asked.frame)
        if asked.resource_type not in SHARED:
            response = await self._download(asked, network)
            if response and asked.is_navigation_request():
                self._note_document(asked.frame, response)
            return response
        response = kept.get((network, asked.url)) or await self._download(asked, network)
        if response and response.status == 200 and len(response.body) < KEPT_BYTES // 4:
            kept.setdefault((network, asked.url), response)
        return response

    def _network_of(self, frame: Frame | None) -> str:
        while frame and frame not in self._public:
            frame = frame.parent_frame
        return PUBLIC if frame else self._turn.network

    def _note_document(self, frame: Frame, response: Response) -> None:
        guard = Node.of(self._browser.crawler).frontier.guard
        if guard.served_from(queue_of(response.url), self._request, response) != self._turn.network:
            self._public.add(frame)
            if frame.parent_frame is None:
                self._turn.network = PUBLIC

    async def _download(self, asked: BrowserRequest, network: str) -> Response | None:
        meta = {key: self._request.meta[key] for key in INHERITED_META if key in self._request.meta}
        request = Request(
            asked.url,
            NO_CALLBACK,
            method=asked.method,
            headers={k: v for k, v in asked.headers.items() if not k.startswith(_OWN_HEADERS)},
            body=asked.post_data_buffer,
            meta=meta | {"allow_offsite": True, NETWORK: network},
        )
        download = asyncio.create_task(self._browser.crawler.engine.download_async(request))
        self._downloads.add(download)
        crawl = Node.of(self._browser.crawler).crawl
        while not (download.done() or crawl.control.paused):
            await asyncio.wait([download], timeout=LOOK_FOR_PAUSE)
        self._downloads.remove(download)
        if download.cancel():  # Else the page would time out in the pause, and be taken as it is.
            self.is_cut_short = True
            return None
        if download.cancelled():
            return None
        if error := download.exception():
            self.is_cut_short |= isinstance(error, FetchDeferred)
            logger.info("%s did not get %s: %s", self._request.url, asked.url, error)
            return None
        return download.result()
