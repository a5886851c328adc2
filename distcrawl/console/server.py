"""Serving the console."""

import asyncio
import logging
import os
import re
import secrets
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger

from distcrawl.console.api import Api, errors_as_json
from distcrawl.console.guard import guard, is_loopback
from distcrawl.console.watch import Watch
from distcrawl.core.errors import CrawlError

TOKEN_VARIABLE = "DISTCRAWL_CONSOLE_TOKEN"
LARGEST_BODY = 16 * 1024 * 1024
TIME_TO_CLOSE = 0.5

_HOST = r"\[[0-9a-fA-F:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?"
_ADDRESS = re.compile(rf"(?:({_HOST}):)?([0-9]{{1,5}})", re.ASCII).fullmatch


async def serve(
    watch: Watch, listen: str, folders: Sequence[Path], say: Callable[[str], None]
) -> None:
    """Until SIGINT or SIGTERM. `listen` is [HOST:]PORT, and `folders` are for `why`."""
    host, port = _host_and_port(listen)
    token, loopback_only = _token(), bool(is_loopback(host))
    app = web.Application(
        middlewares=[guard(token, loopback_only=loopback_only), errors_as_json],
        client_max_size=LARGEST_BODY,
    )
    app.add_routes(Api(watch, folders).routes())
    server_logger.addFilter(_is_our_fault)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=TIME_TO_CLOSE)
    await runner.setup()
    watching = asyncio.create_task(watch.run())
    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, watching.cancel)
    looked = asyncio.create_task(watch.has_looked.wait())
    try:
        await asyncio.wait([watching, looked], return_when=asyncio.FIRST_COMPLETED)
        if not watching.done():
            port = await _listen(runner, host, port)
            say(f"Console: http://{host}:{port}/?token={token}")
            if not loopback_only:
                say("Warning: other PCs can reach it, and the token travels unencrypted.")
        with suppress(asyncio.CancelledError):
            await watching
    finally:
        await runner.cleanup()
        looked.cancel()
        watching.cancel()
        await asyncio.wait([watching])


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
