"""DNS that never blocks the reactor. Politeness and the connection see the same answer."""

import asyncio
import contextlib
import ipaddress
import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from math import inf
from typing import NamedTuple, Self, TypeVar

from cachetools import FIFOCache
from scrapy.exceptions import CannotResolveHostError
from scrapy.settings import BaseSettings

from distcrawl.core.reasons import Code, Reason
from distcrawl.web.targets import NO_SERVER

LIFETIME = 300.0  # The system's resolver does not tell a record's own.
FAILURE_LIFETIME = 2.0
PARALLEL_LOOK_UPS = 128
LONGEST_WAIT_FOR_NAME = 5.0

Found = TypeVar("Found")


class _Answer(NamedTuple):
    addresses: tuple[str, ...]
    problem: str
    expires: float
    code: Code = Code.DNS


class Resolver:
    def __init__(self, *, size: int, timeout: float) -> None:
        self._overrides: Mapping[str, str] = {}
        self._overridden_names: dict[str, str] = {}
        self._answers: FIFOCache[str, _Answer] = FIFOCache(max(size, 1))
        self._timeout = timeout
        self._threads = asyncio.Semaphore(PARALLEL_LOOK_UPS)

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        return cls(size=settings.getint("DNSCACHE_SIZE"), timeout=settings.getfloat("DNS_TIMEOUT"))

    def override(self, overrides: Mapping[str, str]) -> None:
        for name, _ in self._overrides.items() ^ overrides.items():
            self._answers.pop(name, None)
        self._overrides = overrides
        self._overridden_names = {address: name for name, address in overrides.items()}

    def is_overridden(self, host: str) -> bool:
        return host in self._overrides

    async def addresses(self, host: str) -> tuple[str, ...]:
        answer = await self._answer(host)
        if not answer.addresses:
            raise CannotResolveHostError(str(Reason(answer.code, f"{host}: {answer.problem}")))
        return answer.addresses

    async def main_address(self, host: str) -> str | None:
        """The one that is tried first."""
        return next(iter((await self._answer(host)).addresses), None)

    async def name_of(self, address: str) -> str | None:
        """By reverse DNS. None if it has none, or if that cannot be told soon."""
        if name := self._overridden_names.get(address):
            return name
        with contextlib.suppress(OSError, UnicodeError):
            async with asyncio.timeout(min(self._timeout, LONGEST_WAIT_FOR_NAME)), self._threads:
                return await _ask_system(_name_of, address)
        return None

    async def _answer(self, host: str) -> _Answer:
        answer = self._answers.get(host)
        if answer is None or answer.expires < time.monotonic():
            answer = self._answers[host] = await self._look_up(host)
        return answer

    async def _look_up(self, host: str) -> _Answer:
        with contextlib.suppress(ValueError):
            return _Answer((str(ipaddress.ip_address(self._overrides.get(host, host))),), "", inf)
        if host.endswith(NO_SERVER):  # RFC 6761 keeps such names from DNS.
            return _Answer((), "no such name", inf)
        try:
            async with self._threads, asyncio.timeout(self._timeout):
                found = await _ask_system(_addresses_of, host)
        except (OSError, UnicodeError) as error:
            problem = getattr(error, "strerror", None) or str(error) or "timed out"
            is_final = getattr(error, "errno", socket.EAI_NONAME) in (
                socket.EAI_NONAME,
                socket.EAI_NODATA,
            )
            code = Code.DNS if is_final else Code.NO_DNS
            return _Answer((), problem, time.monotonic() + FAILURE_LIFETIME, code)
        # Sorted, so that names behind one round-robin set share one address's gap.
        addresses = tuple(sorted(found, key=lambda address: (":" in address, address)))
        return _Answer(addresses, "no address", time.monotonic() + LIFETIME)


def _addresses_of(host: str) -> set[str]:
    return {str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}


def _name_of(address: str) -> str:
    return socket.getnameinfo((address, 0), socket.NI_NAMEREQD | socket.NI_NUMERICSERV)[0]


def _ask_system(question: Callable[[str], Found], subject: str) -> asyncio.Future[Found]:
    """In a daemon thread: an executor's would keep the process from exiting until DNS answers."""
    future: Future[Found] = Future()
    future.set_running_or_notify_cancel()

    def ask() -> None:
        try:
            future.set_result(question(subject))
        except (OSError, UnicodeError) as error:
            future.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return asyncio.wrap_future(future)
