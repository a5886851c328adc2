"""The test web on any number of hosts, with URLs of 60 characters. Linux only.

Each host is a loopback address of its own, so no name is ever looked up. One socket answers for
all of them.
"""

import asyncio
import re
import socket
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address

from distcrawl.cli.demo.server import BACKLOG, Connection, State
from distcrawl.cli.demo.sites import GeneratedWeb, corpus

PORT = 28_900  # Fixed, since it is in every stored URL.
URL_LENGTH = 60
_FIRST_ADDRESS = IPv4Address("127.100.0.0")
_LINK_ON_HOST = re.compile(r'href="(?:/p/|\.\./p/|)(\d+)(?=[#"])')


@cache
def _words() -> str:
    return "-".join(corpus())


@dataclass(frozen=True, kw_only=True)
class LargeWeb(GeneratedWeb):
    """Paths end in words, as an article's do, so a URL shares only its folder with its referer."""

    def path(self, host: int, page: int) -> str:
        start, words = f"/p/{page}-", _words()
        at = (host * 1_009 + page) * 37 % (len(words) - URL_LENGTH)
        return start + words[at : at + URL_LENGTH - len(self.origins[host]) - len(start)]

    def page_at(self, host: int, path: str) -> int | None:
        return super().page_at(host, path.partition("-")[0])

    def html(self, host: int, page: int) -> str:
        html = super().html(host, page)
        return _LINK_ON_HOST.sub(lambda link: f'href="{self.path(host, int(link[1]))}', html)


def large_web(hosts: int, pages: int) -> LargeWeb:
    origins = [f"http://{_FIRST_ADDRESS + host}:{PORT}" for host in range(hosts)]
    return LargeWeb(origins=origins, pages=pages)


class _ConnectionToAnyHost(Connection):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        address, _ = transport.get_extra_info("sockname")
        self.host = int(IPv4Address(address)) - int(_FIRST_ADDRESS)
        super().connection_made(transport)


async def serve(state: State) -> asyncio.Server:
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    listener.bind(("", PORT))
    _words()
    return await asyncio.get_running_loop().create_server(
        lambda: _ConnectionToAnyHost(state, None), sock=listener, backlog=BACKLOG
    )
