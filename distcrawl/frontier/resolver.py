"""DNS by c-ares, which needs no thread for a look-up, so dead names never delay live ones.

Politeness and the connection see the same answer. Failures are cached too (RFC 2308), and an old
answer serves while the name servers give none (RFC 8767).
"""

import asyncio
import ipaddress
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar
from urllib.request import getproxies, proxy_bypass
from weakref import WeakSet

from scrapy.exceptions import CannotResolveHostError
from scrapy.settings import BaseSettings

from distcrawl.core.reasons import Code, Reason
from distcrawl.core.recent import Recent
from distcrawl.web.networks import PUBLIC
from distcrawl.web.targets import NO_SERVER, network_of_host

if TYPE_CHECKING:
    from aiodns import DNSResolver

SHORTEST_LIFETIME, LONGEST_LIFETIME = 30.0, 300.0  # Bounds on a record's own.
FAILURE_LIFETIMES = {Code.DNS: 30.0, Code.NO_DNS: 3.0}
LONGEST_STALE = 24 * 3600.0
WAIT_FOR_RENEWAL = 1.0  # From the start of a look-up. After that the expired answer serves.
LONGEST_WAIT_FOR_NAME = 5.0
TRIES = 6  # c-ares may wait only 0.25 s for the first, and doubles that.
LOOK_UPS_PER_CHANNEL = 5000  # Each has a cache of its own, with no bound on its size.
SYSTEM_THREADS = 128

Found = TypeVar("Found")


class _Answer(NamedTuple):
    addresses: tuple[str, ...]
    expires: float
    failure: Reason | None = None
    usable_until: float = inf


class Resolver:
    def __init__(self, *, size: int, timeout: float, expects_proxy: bool = False) -> None:
        self.expects_proxy = expects_proxy  # The handler sets it, too, when it meets one.
        self._overrides: Mapping[str, str] = {}
        self._overridden_names: dict[str, str] = {}
        self._answers: Recent[str, _Answer] = Recent(max(size, 1))
        self._look_ups: dict[str, tuple[asyncio.Task[_Answer], float]] = {}  # With their starts.
        self._timeout = timeout
        self._threads = asyncio.Semaphore(SYSTEM_THREADS)
        self._channel: DNSResolver | None = None
        self._channels: WeakSet[DNSResolver] = WeakSet()  # Earlier ones live while they work.
        self._asked = 0

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        has_proxy = bool(getproxies().keys() & {"http", "https", "all"})
        return cls(
            size=settings.getint("DNSCACHE_SIZE"),
            timeout=settings.getfloat("DNS_TIMEOUT"),
            expects_proxy=has_proxy and settings.getbool("HTTPPROXY_ENABLED"),
        )

    def override(self, overrides: Mapping[str, str]) -> None:
        for name, _ in self._overrides.items() ^ overrides.items():
            self._answers.pop(name, None)
        self._overrides = overrides
        self._overridden_names = {address: name for name, address in overrides.items()}

    def is_overridden(self, host: str) -> bool:
        return host in self._overrides

    def literal(self, host: str) -> str | None:
        """The address that needs no look-up: an override, or the host itself in any notation."""
        with suppress(ValueError):
            return str(ipaddress.ip_address(self._overrides.get(host, host)))
        with suppress(OSError, ValueError):
            return socket.inet_ntoa(socket.inet_aton(host))
        return None

    def is_left_to_proxy(self, host: str) -> bool:
        """Whether nothing should wait for this name. One that was connected to is in the cache."""
        if not self.expects_proxy or self.literal(host):
            return False
        if (known := self._answers.get(host)) and known.addresses:
            return False
        return network_of_host(host) == PUBLIC and not proxy_bypass(host)

    async def addresses(self, host: str) -> tuple[str, ...]:
        answer = await self._answer(host)
        if answer.failure:
            raise CannotResolveHostError(str(answer.failure))
        return answer.addresses

    async def main_address(self, host: str) -> str | None:
        """The one whose delay the host shares."""
        if self.is_left_to_proxy(host):
            return None
        return next(iter((await self._answer(host)).addresses), None)

    async def gets_answer(self, host: str) -> bool:
        """Whether the name servers answer for it just now."""
        self._channel = None  # With its cache.
        failure = (await self._look_up(host)).failure
        return failure is None or failure.code is not Code.NO_DNS

    async def name_of(self, address: str) -> str | None:
        """By reverse DNS. None if it has none, or if that cannot be told soon."""
        if name := self._overridden_names.get(address):
            return name
        with suppress(OSError, UnicodeError):
            async with asyncio.timeout(min(self._timeout, LONGEST_WAIT_FOR_NAME)), self._threads:
                return await _ask_system(_name_of, address)
        return None

    async def _answer(self, host: str) -> _Answer:
        old, now = self._answers.get(host), _now()
        if old and now < old.expires:
            return old
        if address := self.literal(host):
            answer = self._answers[host] = _Answer((address,), inf)
            return answer
        if host.endswith(NO_SERVER):  # RFC 6761 keeps such names from DNS.
            return _failure(Code.DNS, host, "no such name")
        if host not in self._look_ups:
            self._look_ups[host] = asyncio.create_task(self._renew(host, old)), now
        look_up, started = self._look_ups[host]
        if old is None or old.usable_until < now:
            return await asyncio.shield(look_up)
        await asyncio.wait([look_up], timeout=max(started + WAIT_FOR_RENEWAL - now, 0))
        return look_up.result() if look_up.done() else old

    async def _renew(self, host: str, old: _Answer | None) -> _Answer:
        try:
            answer = await self._look_up(host)
        finally:
            del self._look_ups[host]
            for channel in () if self._look_ups else self._channels:
                channel.cancel()  # It would go on with those that have timed out.
        is_unanswered = answer.failure and answer.failure.code is Code.NO_DNS
        if is_unanswered and old and old.addresses and _now() < old.usable_until:
            answer = old._replace(expires=_now() + SHORTEST_LIFETIME)
        if not self.is_overridden(host):  # It may have been meanwhile.
            self._answers[host] = answer
        return answer

    async def _look_up(self, host: str) -> _Answer:
        found, lifetime = set[str](), SHORTEST_LIFETIME
        is_loopback = host.removesuffix(".").endswith(".localhost")  # c-ares answers by itself.
        failure = Code.NO_DNS, f"timed out after {self._timeout:g} s (DNS_TIMEOUT)"
        with suppress(OSError, UnicodeError):  # A time-out, or the system knows no more.
            async with asyncio.timeout(self._timeout):
                try:
                    records = await self._ask(host.removesuffix(".") if is_loopback else host)
                    found, lifetime = set(records), min(records.values())
                    # As from the hosts file, where c-ares mixes up names that share an address.
                    asks_system = not lifetime and not is_loopback
                except socket.gaierror as error:
                    is_final = error.errno == socket.EAI_NONAME
                    failure = Code.DNS if is_final else Code.NO_DNS, str(error.strerror)
                    asks_system = _system_may_know(host, is_final)
                if asks_system:
                    async with self._threads:
                        found = await _ask_system(_addresses_of, host) or found
        if not found:
            return _failure(failure[0], host, failure[1])
        # Sorted, so that names behind one round-robin set share one address's delay.
        addresses = tuple(sorted(found, key=lambda address: (":" in address, address)))
        lifetime = min(max(lifetime, SHORTEST_LIFETIME), LONGEST_LIFETIME)
        return _Answer(addresses, _now() + lifetime, usable_until=_now() + LONGEST_STALE)

    async def _ask(self, host: str) -> dict[str, int]:
        """Addresses, with their lifetimes. Raises socket.gaierror."""
        from aiodns import error as ares

        try:
            found = await self._ares().getaddrinfo(host, type=socket.SOCK_STREAM)
            return {node.addr[0].decode(): node.ttl for node in found.nodes}
        except ares.DNSError as error:
            status, text = error.args
            if status not in (ares.ARES_ENOTFOUND, ares.ARES_ENODATA, ares.ARES_EBADNAME):
                raise socket.gaierror(socket.EAI_AGAIN, text) from None
        except (UnicodeError, RuntimeError):  # pycares could not encode the name.
            pass
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    def _ares(self) -> "DNSResolver":
        from aiodns import DNSResolver  # Late, since many a crawl needs no DNS.

        if self._channel is None or self._asked >= LOOK_UPS_PER_CHANNEL:
            self._channel, self._asked = DNSResolver(tries=TRIES), 0
            self._channels.add(self._channel)
        self._asked += 1
        return self._channel


def _now() -> float:
    return asyncio.get_running_loop().time()


def _failure(code: Code, host: str, problem: str) -> _Answer:
    expires = _now() + FAILURE_LIFETIMES[code]
    reason = Reason(code, f"{host}: {problem}")
    return _Answer((), expires, reason, usable_until=expires + SHORTEST_LIFETIME)


def _system_may_know(host: str, is_unknown_to_dns: bool) -> bool:
    """c-ares has no multicast DNS, no NSS modules, and not macOS's resolvers for a VPN's names."""
    is_local = "." not in host or host.endswith(".local")
    return is_local or (is_unknown_to_dns and sys.platform == "darwin")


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
