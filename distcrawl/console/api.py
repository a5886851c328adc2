"""The console's routes. docs/console.md describes each."""

import asyncio
import inspect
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
from distcrawl.cluster.retry import retry_failures
from distcrawl.console.monitor import CrawlMetrics, StatusMonitor
from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import Code, Reason
from distcrawl.ops import control
from distcrawl.ops.control import CommandResult
from distcrawl.ops.report.markup import columns, document, static
from distcrawl.ops.status import HostRow, explain_hosts, kind_of_reason, list_hosts
from distcrawl.ops.why import typed_url, url_in, why
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.values import Failure

MIN_AGE = 1.5
ABANDONED = 5.0  # An answer so long overdue is too old to give: nobody has been asking.
AGE_FACTOR = 10  # Times as long as a pass took, so passes take at most a tenth of the time.

MAX_REASONS = 100
EXAMPLES = 3
MAX_RECENT = 30

PAGE_SIZE, MAX_PAGE_SIZE = 50, 1000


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


async def hosts_blocked_first(crawl: Crawl) -> list[HostRow]:
    """A blocked host's queue empties, so by length alone it would be hard to find again."""
    return sorted(await list_hosts(crawl), key=lambda row: row.name not in crawl.control.blocked)


async def explained(crawl: Crawl, rows: list[HostRow]) -> list[dict[str, Any]]:
    return [
        row._asdict() | {"why": reason, "blocked": row.name in crawl.control.blocked}
        for row, reason in zip(rows, await explain_hosts(crawl, rows), strict=True)
    ]


def reason_of(failure: Failure) -> str:
    return kind_of_reason(failure.reason, failure.entry.host)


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
            (each | {"node": node} for node, note in notes.items() for each in note[kind]),
            key=itemgetter("time"),
            reverse=True,
        )[:MAX_RECENT]
        for kind in ("pages", "duplicates")
    }


async def _set(crawl: Crawl, values: dict[str, Any], host: str | None = None) -> CommandResult:
    for name, value in values.items():
        if isinstance(value, list | dict):  # As text, a list would pass for a regular expression.
            raise CrawlError(f"{name} must be one value. Join patterns with |.")
    return await control.set_values(crawl, {name: str(v) for name, v in values.items()}, host)


async def _add(crawl: Crawl, urls: list[Any]) -> CommandResult:
    return await control.add_seeds(crawl, [typed_url(str(url), crawl) for url in urls])


async def _retry(crawl: Crawl, reason: str | None = None) -> CommandResult:
    count = await retry_failures(crawl, lambda failure: reason in (None, reason_of(failure)))
    return CommandResult(f"Queued {count:,} failed URL{'s' * (count != 1)} again.", [], [])


COMMANDS: dict[str, Callable[..., Awaitable[CommandResult]]] = {
    "pause": control.pause,
    "resume": control.resume,
    "stop": control.stop,
    "set": _set,
    "block": control.block,
    "unblock": control.unblock,
    "drain": control.drain,
    "add": _add,
    "forget": control.forget,
    "retry": _retry,
}
_SHAPES = {"values": (dict, "an object"), "urls": (list, "a list")}  # All other fields are text.


async def run_command(crawl: Crawl, name: str, fields: Any) -> CommandResult:
    command = COMMANDS[name]
    signature = inspect.signature(command)
    try:
        signature.bind(crawl, **fields)
    except TypeError:
        wanted = ", ".join(list(signature.parameters)[1:]) or "none"
        raise CrawlError(f"{name} takes a JSON object with these fields: {wanted}.") from None
    for field, value in fields.items():
        kind, description = _SHAPES.get(field, (str, "a string"))
        if not (isinstance(value, kind) and value):
            raise CrawlError(f"{field} must be {description} that is not empty.")
    return await command(crawl, **fields)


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
        self._hosts = Cached(lambda: monitor.call(hosts_blocked_first))
        self._failures = Cached(lambda: monitor.call(failures_by_reason))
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
        body = generate_latest(CrawlMetrics(self._monitor))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def status(self, _: web.Request) -> web.Response:
        return _json(self._monitor.view())

    async def history(self, _: web.Request) -> web.Response:
        monitor = self._monitor
        return _json({"all": columns(monitor.history.samples), "recent": columns(monitor.recent)})

    async def hosts(self, request: web.Request) -> web.Response:
        query = request.query
        offset = checked("offset", query.get("offset", 0), number(int, 0))
        limit = checked("limit", query.get("limit", PAGE_SIZE), number(int, 1, MAX_PAGE_SIZE))
        search = query.get("search", "").strip().lower()
        rows = await self._hosts.get()
        matches = [row for row in rows if search in row.name]
        shown = matches[offset : offset + limit]
        hosts = await self._monitor.call(lambda crawl: explained(crawl, shown))
        return _json({"total": len(rows), "matching": len(matches), "hosts": hosts})

    async def failures(self, _: web.Request) -> web.Response:
        return _json({"reasons": await self._failures.get()})

    async def recent(self, _: web.Request) -> web.Response:
        return _json(await self._monitor.call(recent_pages))

    async def why(self, request: web.Request) -> web.Response:
        async def answer(crawl: Crawl) -> dict[str, object]:
            url = typed_url(request.query.get("url", ""), crawl)
            return {"url": url, "lines": [line async for line in why(crawl, url, self._folders)]}

        return _json(await self._monitor.call(answer))

    async def command(self, request: web.Request) -> web.Response:
        try:
            fields = orjson.loads(await request.read() or b"{}")
        except orjson.JSONDecodeError as error:
            raise CrawlError(f"The body is not JSON ({error}). Send an object.") from None
        name = request.match_info["command"]
        result = await self._monitor.call(lambda crawl: run_command(crawl, name, fields))
        self._hosts.forget()
        self._failures.forget()
        with suppress(CrawlError):  # The command holds, even if the store has gone since.
            await self._monitor.poll()
        return _json(result._asdict())
