"""Serving the console, and who may use it.

Every request needs the token. One that changes the crawl must carry it in a header, which a
browser adds for another site's page only with a consent (CORS) that is never given. There is no
cookie, since a browser would send it along unasked, and to every port of this host.
"""

import asyncio
import hmac
import logging
import os
import re
import secrets
import signal
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger
from aiohttp.typedefs import Handler, Middleware

from distcrawl.console.api import Api, errors_as_json, refusal
from distcrawl.console.monitor import StatusMonitor
from distcrawl.core.errors import CrawlError
from distcrawl.ops.observe import open_if_up
from distcrawl.ops.report.history import recorded_samples
from distcrawl.ops.report.markup import document, sentence, static, tag
from distcrawl.ops.target import Place
from distcrawl.store.results.export import journals_in

TOKEN_VARIABLE = "DISTCRAWL_CONSOLE_TOKEN"
MAX_BODY = 16 * 1024 * 1024
TIME_TO_CLOSE = 0.5

_HOST = r"\[[0-9a-fA-F:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?"
_ADDRESS = re.compile(rf"(?:({_HOST}):)?([0-9]{{1,5}})", re.ASCII).fullmatch

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def serve(
    monitor: StatusMonitor, listen: str, folders: Sequence[Path], say: Callable[[str], None]
) -> None:
    """Until SIGINT or SIGTERM. `listen` is [HOST:]PORT, and `folders` are for `why`."""
    host, port = _host_and_port(listen)
    token, loopback_only = _token(), bool(is_loopback(host))
    app = web.Application(
        middlewares=[access_control(token, loopback_only=loopback_only), errors_as_json],
        client_max_size=MAX_BODY,
    )
    app.add_routes(Api(monitor, folders).routes())
    server_logger.addFilter(_is_our_fault)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=TIME_TO_CLOSE)
    await runner.setup()
    polling = asyncio.create_task(monitor.run())
    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, polling.cancel)
    polled = asyncio.create_task(monitor.has_status.wait())
    try:
        await asyncio.wait([polling, polled], return_when=asyncio.FIRST_COMPLETED)
        if not polling.done():
            port = await _listen(runner, host, port)
            say(f"Console: http://{host}:{port}/?token={token}")
            if not loopback_only:
                say("Warning: other PCs can reach it, and the token travels unencrypted.")
        with suppress(asyncio.CancelledError):
            await polling
    finally:
        await runner.cleanup()
        polled.cancel()
        polling.cancel()
        await asyncio.wait([polling])


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Anyone can send a malformed request, and its traceback would quote any token in it."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _listen(runner: web.AppRunner, host: str, port: int) -> int:
    try:
        await web.TCPSite(runner, host.strip("[]"), port).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CrawlError(
            f"Cannot listen on {host}:{port}: {cause}. Give another --listen; 0 takes a free port."
        ) from None
    return int(runner.addresses[0][1])


def _host_and_port(listen: str) -> tuple[str, int]:
    if not (address := _ADDRESS(listen)) or int(address[2]) > 0xFFFF:
        raise CrawlError(f"--listen {listen} is not valid: give PORT or HOST:PORT.")
    return address[1] or "127.0.0.1", int(address[2])


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(16)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise CrawlError(f"{TOKEN_VARIABLE} is not valid: give 16 or more letters and digits.")
    return token


is_loopback = re.compile(r"(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])(?::\d+)?", re.I).fullmatch


def _page_without_token() -> str:
    text = (
        "Open the whole address that `distcrawl console` printed. It ends in `?token=...`, and is "
        "new each time that the console starts."
    )
    heading = tag("header", tag("h1", "The token is missing or wrong"))
    card = tag("section", heading, tag("p", sentence(text), css="note"), css="card wide")
    return document("distcrawl", tag("main", card), styles=[static("base.css")], scripts=[])


def access_control(token: str, *, loopback_only: bool) -> Middleware:
    def refuse(request: web.Request) -> web.Response | None:
        if loopback_only and not is_loopback(request.host):  # A name that was rebound to us.
            return refusal(403, "Ask for the console as localhost or 127.0.0.1.")
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2] != request.host:
            return refusal(403, "Another site's page may not use the console.")
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.method == "GET":
            given = request.query.get("token", given)
        if not (given.isascii() and hmac.compare_digest(given, token)):
            if request.path == "/":
                return web.Response(
                    status=401, text=_page_without_token(), content_type="text/html"
                )
            return refusal(
                401,
                "The token is missing or wrong. Open the URL that the console printed, "
                "or send the header Authorization: Bearer TOKEN.",
            )
        return None

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        refused = refuse(request)
        response = await handler(request) if refused is None else refused
        response.headers.update(HEADERS)
        return response

    return check


async def serve_place(
    place: Place, name: str | None, folders: Sequence[Path], listen: str, say: Callable[[str], None]
) -> None:
    """`folders` hold the results: the place itself, or the nodes' of a crawl on Redis."""
    own, journals = place if isinstance(place, Path) else None, []
    with suppress(CrawlError) if own else nullcontext():  # Opening it says better what is wrong.
        journals = journals_in(folders)
    monitor = StatusMonitor(lambda: open_if_up(place, name), recorded_samples(journals), own)
    await serve(monitor, listen, folders if journals else [], say)
