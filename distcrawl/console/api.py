"""The console's routes. docs/console.md describes each."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from distcrawl.cluster.config import checked, number
from distcrawl.cluster.crawl import Crawl
from distcrawl.console.cached import Cached
from distcrawl.console.commands import COMMANDS, carry_out
from distcrawl.console.guard import refusal
from distcrawl.console.lists import explained, failures_by_reason, hosts_blocked_first, recent
from distcrawl.console.metrics import CrawlMetrics
from distcrawl.console.watch import Watch
from distcrawl.core.errors import CrawlError
from distcrawl.ops.control.urls import typed_url
from distcrawl.ops.control.why import why
from distcrawl.ops.report.document import document, static
from distcrawl.ops.report.history import columns
from distcrawl.store.base import StoreUnavailable

HOSTS_A_PAGE, MOST_HOSTS_A_PAGE = 50, 1000


def _json(content: Any) -> web.Response:
    return web.Response(body=orjson.dumps(content), content_type="application/json")


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreUnavailable as error:
        return refusal(503, str(error))
    except CrawlError as error:
        return refusal(400, str(error))
    except web.HTTPClientError as error:
        return refusal(error.status, f"{error.reason}. docs/console.md describes the API.")


class Api:
    def __init__(self, watch: Watch, folders: Sequence[Path]) -> None:
        self._watch = watch
        self._folders = folders
        self._hosts = Cached(lambda: watch.ask(hosts_blocked_first))
        self._failures = Cached(lambda: watch.ask(failures_by_reason))
        self._page = document(
            "distcrawl",
            static("console.html", __package__).replace("<!-- charts -->", static("charts.html")),
            styles=[static("base.css"), static("console.css", __package__)],
            scripts=[
                static("chart.js"),
                *(static(f"{name}.js", __package__) for name in ("tables", "controls", "console")),
            ],
        )

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.page),
            web.get("/metrics", self.metrics),
            web.get("/api/status", self.status),
            web.get("/api/history", self.history),
            web.get("/api/hosts", self.hosts),
            web.get("/api/failures", self.failures),
            web.get("/api/recent", self.recent),
            web.get("/api/why", self.why),
            web.post(f"/api/{{command:{'|'.join(COMMANDS)}}}", self.command),
        ]

    async def page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html")

    async def metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(CrawlMetrics(self._watch))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def status(self, _: web.Request) -> web.Response:
        return _json(self._watch.view())

    async def history(self, _: web.Request) -> web.Response:
        watch = self._watch
        return _json({"all": columns(watch.history.samples), "recent": columns(watch.recent)})

    async def hosts(self, request: web.Request) -> web.Response:
        query = request.query
        offset = checked("offset", query.get("offset", 0), number(int, 0))
        limit = checked(
            "limit", query.get("limit", HOSTS_A_PAGE), number(int, 1, MOST_HOSTS_A_PAGE)
        )
        search = query.get("search", "").strip().lower()
        rows = await self._hosts.get()
        matches = [row for row in rows if search in row.name]
        shown = matches[offset : offset + limit]
        hosts = await self._watch.ask(lambda crawl: explained(crawl, shown))
        return _json({"total": len(rows), "matching": len(matches), "hosts": hosts})

    async def failures(self, _: web.Request) -> web.Response:
        return _json({"reasons": await self._failures.get()})

    async def recent(self, _: web.Request) -> web.Response:
        return _json(await self._watch.ask(recent))

    async def why(self, request: web.Request) -> web.Response:
        async def answer(crawl: Crawl) -> dict[str, object]:
            url = typed_url(request.query.get("url", ""), crawl)
            return {"url": url, "lines": [line async for line in why(crawl, url, self._folders)]}

        return _json(await self._watch.ask(answer))

    async def command(self, request: web.Request) -> web.Response:
        try:
            fields = orjson.loads(await request.read() or b"{}")
        except orjson.JSONDecodeError as error:
            raise CrawlError(f"The body is not JSON ({error}). Send an object.") from None
        name = request.match_info["command"]
        receipt = await self._watch.ask(lambda crawl: carry_out(crawl, name, fields))
        self._hosts.forget()
        self._failures.forget()
        with suppress(CrawlError):  # The order stands, even if the store has gone since.
            await self._watch.look()
        return _json(receipt._asdict())
