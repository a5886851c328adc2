"""Listeners on loopback, served by a thread of this process."""

import asyncio
import contextlib
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self

from distcrawl.core.openfiles import raise_open_file_limit

Script = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

HAS_MANY_ADDRESSES = sys.platform == "linux"  # Elsewhere loopback is 127.0.0.1 alone.
SPARE_FILES = 900  # For connections.


class Stage:
    def __init__(self, places: int = 0) -> None:
        raise_open_file_limit(places + SPARE_FILES)
        self._sockets: dict[str, socket.socket] = {}
        self._servers: list[asyncio.Server] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reserve(self, ip: str | None = None) -> str:
        """An address that is ours, and refuses connections until it is served."""
        high, low = divmod(len(self._sockets), 250)
        ip = ip or (f"127.2.{high}.{low + 1}" if HAS_MANY_ADDRESSES else "127.0.0.1")
        listener = socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET)
        listener.bind((ip, 0))
        address = f"{f'[{ip}]' if ':' in ip else ip}:{listener.getsockname()[1]}"
        self._sockets[address] = listener
        return address

    def serve(self, scripts: dict[str, Script]) -> None:
        async def start() -> None:
            for address, script in scripts.items():
                listener = self._sockets[address]
                server = await asyncio.start_server(partial(_play, script), sock=listener)
                self._servers.append(server)

        asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        for listener in self._sockets.values():
            listener.close()
        plays = asyncio.all_tasks() - {asyncio.current_task()}
        for play in plays:
            play.cancel()
        await asyncio.gather(*plays, return_exceptions=True)


async def _play(script: Script, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with (
        contextlib.closing(writer),
        contextlib.suppress(OSError, EOFError, asyncio.CancelledError),
    ):
        await script(reader, writer)
