"""The console's routes. docs/console.md describes each."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from distcrawl.cluster.config import checked, number
from distcrawl.cluster.crawl import Crawl
from distcrawl.console.commands import COMMANDS, form_fields, reason_of, run_command
from distcrawl.console.monitor import CrawlMetrics, StatusMonitor
from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import Code, Reason
from distcrawl.ops.hosts import HostRow, HostState, explain_hosts, list_hosts, named_by, waiting_for
from distcrawl.ops.report.history import columns
from distcrawl.ops.report.markup import document, static, tag
from distcrawl.ops.status import advice
from distcrawl.ops.why import locate, typed_url, url_in, why
from distcrawl.store.base import StoreUnavailable
from distcrawl.web.display import readable

MIN_AGE = 1.5
ABANDONED = 5.0  # An answer so long overdue is too old to give: nobody has been asking.
AGE_FACTOR = 10  # Times as long as a pass took, so passes take at most a tenth of the time.

MAX_REASONS = 100
EXAMPLES = 3
MAX_RECENT = 30

PAGE_SIZE, MAX_PAGE_SIZE = 50, 1000
ORDERS = ("queued", "slowest")


Value = TypeVar("Value")


class Cached(Generic[Value]):
    """The result of a pass over the store. During a refresh the last one is given at once."""

    def __init__(self, read: Callable[[], Awaitable[Value]]) -> None:
        self._read = read
        self._latest: asyncio.Task[Value] | None = None
        self._last_good: asyncio.Task[Value] | None = None
        self._fresh_until = 0.0

    async def get(self) -> Value:
        overdue = time.monotonic() - self._fresh_until
        if overdue > ABANDONED:
            self._last_good = None
        if self._latest is None or (self._latest.done() and overdue > 0):
            self._latest = asyncio.create_task(self._timed_read())
            self._latest.add_done_callback(self._keep)
        return await asyncio.shield(self._last_good or self._latest)

    def forget(self) -> None:
        """The next caller waits for a new result."""
        self._latest = self._last_good = None

    async def _timed_read(self) -> Value:
        started = time.monotonic()
        value = await self._read()
        now = time.monotonic()
        self._fresh_until = now + max(MIN_AGE, AGE_FACTOR * (now - started))
        return value

    def _keep(self, task: asyncio.Task[Value]) -> None:
        has_failed = task.cancelled() or task.exception()
        if task is self._latest:
            self._last_good = None if has_failed else task


async def with_states(crawl: Crawl, rows: list[HostRow]) -> list[dict[str, Any]]:
    return [
        row._asdict() | state._asdict() | {"blocked": row.name in crawl.control.blocked}
        for row, state in zip(rows, await explain_hosts(crawl, rows), strict=True)
    ]


async def failures_by_reason(crawl: Crawl) -> list[dict[str, Any]]:
    counts: Counter[str] = Counter()
    examples: defaultdict[str, list[str]] = defaultdict(list)
    bucket_counts = await crawl.store.counts(range(crawl.record.buckets))
    for bucket in (bucket for bucket, counts in bucket_counts.items() if counts.failed):
        async for failures in crawl.store.failures(bucket):
            for failure in failures:
                if Reason.parse(failure.reason).code is not Code.HELD_BACK:
                    counts[reason := reason_of(failure)] += 1
                    if counts[reason] <= EXAMPLES:
                        examples[reason].append(url_in(failure.entry) or failure.entry.host)
    return [
        {"reason": reason, "count": count, "examples": examples[reason]}
        for reason, count in counts.most_common(MAX_REASONS)
    ]


async def recent_pages(crawl: Crawl) -> dict[str, list[dict[str, Any]]]:
    """What the nodes' recorders have stored, the newest first."""
    notes = {node: orjson.loads(note) for node, note in (await crawl.store.recent_pages()).items()}
    return {
        kind: sorted(
            (
                each | {"node": node, "readable_url": readable(str(each["url"]))}
                for node, note in notes.items()
                for each in note[kind]
            ),
            key=itemgetter("time"),
            reverse=True,
        )[:MAX_RECENT]
        for kind in ("pages", "duplicates")
    }


def refusal(status: int, text: str) -> web.Response:
    return web.json_response({"error": text}, status=status)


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
    def __init__(self, monitor: StatusMonitor, folders: Sequence[Path]) -> None:
        self._monitor = monitor
        self._folders = folders
        self._hosts = Cached(lambda: monitor.call(list_hosts))
        self._host_states = Cached(self._read_host_states)
        self._failures = Cached(lambda: monitor.call(failures_by_reason))
        body = static("console.html", __package__).replace("<!-- charts -->", static("charts.html"))
        self._page = document(
            "distcrawl",
            body + tag("data", id="form-fields", value=orjson.dumps(form_fields()).decode()),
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
        body = generate_latest(CrawlMetrics(self._monitor))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def status(self, _: web.Request) -> web.Response:
        status = self._monitor.view()
        return _json(status | {"advice": list(advice(status, self._folders))})

    async def history(self, _: web.Request) -> web.Response:
        monitor = self._monitor
        return _json({"all": columns(monitor.history.samples), "recent": columns(monitor.recent)})

    async def hosts(self, request: web.Request) -> web.Response:
        query = request.query
        offset = checked("offset", query.get("offset", 0), number(int, 0))
        limit = checked("limit", query.get("limit", PAGE_SIZE), number(int, 1, MAX_PAGE_SIZE))
        if (order := query.get("order", ORDERS[0])) not in ORDERS:
            raise CrawlError(f"order={order} is not valid: choose one of {', '.join(ORDERS)}.")
        search, rows = query.get("search", ""), await self._hosts.get()
        matches = named_by(search, rows) or waiting_for(search, *await self._host_states.get())
        if order == "slowest":
            states = zip(*await self._host_states.get(), strict=True)
            seconds = {row.name: state.answer_seconds or 0 for row, state in states}
            matches = sorted(matches, key=lambda row: -seconds.get(row.name, 0))
        shown = matches[offset : offset + limit]
        hosts = await self._monitor.call(lambda crawl: with_states(crawl, shown))
        return _json({"total": len(rows), "matching": len(matches), "hosts": hosts})

    async def _read_host_states(self) -> tuple[list[HostRow], list[HostState]]:
        """Of all hosts, which takes long. Only a search or an order by state needs them."""
        rows = await self._hosts.get()
        return rows, await self._monitor.call(lambda crawl: explain_hosts(crawl, rows))

    async def failures(self, _: web.Request) -> web.Response:
        return _json({"reasons": await self._failures.get()})

    async def recent(self, _: web.Request) -> web.Response:
        return _json(await self._monitor.call(recent_pages))

    async def why(self, request: web.Request) -> web.Response:
        async def answer(crawl: Crawl) -> dict[str, object]:
            url = typed_url(request.query.get("url", ""), crawl)
            lines = [line async for line in why(crawl, url, self._folders)]
            found = await locate(crawl, url)
            can_forget = found.depth is not None and found.ahead is None
            return {"url": url, "lines": lines, "can_forget": can_forget}

        return _json(await self._monitor.call(answer))

    async def command(self, request: web.Request) -> web.Response:
        try:
            fields = orjson.loads(await request.read() or b"{}")
        except orjson.JSONDecodeError as error:
            raise CrawlError(f"The body is not JSON ({error}). Send an object.") from None
        name = request.match_info["command"]
        result = await self._monitor.call(lambda crawl: run_command(crawl, name, fields))
        for cached in (self._hosts, self._host_states, self._failures):
            cached.forget()
        with suppress(CrawlError):  # The command holds, even if the store has gone since.
            await self._monitor.poll()
        answer = result._asdict() | {"message": " ".join(result.lines(with_names=False))}
        del answer["is_lasting"]
        return _json(answer)
