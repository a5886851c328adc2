"""HTTP and SOCKS proxies. The proxy resolves the target's name, and this PC does not."""

import base64
import socket
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.exceptions import DownloadConnectionRefusedError, DownloadFailedError

from distcrawl.core.reasons import Code, Reason

LOGIN_REFUSED = "HTTP 407: it wants a login, as in http://user:password@proxy:port"
_PORTS = {"http": 80, "https": 443} | dict.fromkeys(
    ("socks4", "socks4a", "socks5", "socks5h"), 1080
)
_ALIASES = {"": "http", "all": "http", "socks": "socks5"}  # Scrapy calls a bare all_proxy "all".


class Proxy(NamedTuple):
    scheme: str
    host: str
    port: int
    login: bytes | None  # The value of Proxy-Authorization.

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    def failure(self, problem: object) -> str:
        return str(Reason(Code.PROXY, f"{self.host}:{self.port}: {problem}"))

    def tunnel_request(self, host: str, port: int) -> bytes:
        target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
        login = b"Proxy-Authorization: %s\r\n" % self.login if self.login else b""
        return b"CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n" % (target, target, login)

    def tunnel_refusal(self, status: int) -> Exception:
        """Only a 407 is about us. Any other status is the proxy's word on this one host."""
        reason = Reason(Code.CONNECT, f"the proxy gave no tunnel (HTTP {status})")
        return _tunnel_error()(self.failure(LOGIN_REFUSED) if status == 407 else str(reason))

    async def open_socks(
        self, address: str, host: str, port: int, source: tuple[str, int] | None
    ) -> socket.socket:
        """`address` is the proxy's own."""
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy as Socks

        login = base64.b64decode((self.login or b"").removeprefix(b"Basic ")).decode("latin-1")
        user, _, password = login.partition(":")
        version = ProxyType.SOCKS4 if "4" in self.scheme else ProxyType.SOCKS5
        socks = Socks(version, address, self.port, user or None, password or None, rdns=True)
        try:
            return await socks.connect(host, port, timeout=float("inf"), local_addr=source)
        except (ProxyError, OSError) as error:
            is_about_host = getattr(error, "error_code", None)
            reason = Reason(Code.CONNECT, f"the proxy gave no tunnel ({error})")
            text = str(reason) if is_about_host else self.failure(error)
            raise DownloadConnectionRefusedError(text) from None


class Proxies:
    """Tells a request's proxy, as Scrapy's middleware chose it. That one ignores `all_proxy`."""

    def __init__(self, crawler: Crawler) -> None:
        self._for_all: HttpProxyMiddleware | None = None
        stock = crawler.get_downloader_middleware(HttpProxyMiddleware)
        if stock and (for_all := stock.proxies.get("all")):
            self._for_all = HttpProxyMiddleware(stock.auth_encoding)
            self._for_all.proxies = {"http": for_all, "https": for_all}

    def of(self, request: Request) -> Proxy | None:
        if self._for_all and "proxy" not in request.meta:
            self._for_all.process_request(request)
        if url := request.meta.get("proxy"):
            return _parse(url, request.headers.get(b"Proxy-Authorization"))
        return None


@lru_cache(maxsize=256)
def _parse(url: str, login: bytes | None) -> Proxy:
    try:
        parts = urlsplit(url if "//" in url else f"//{url}")
        scheme = _ALIASES.get(parts.scheme, parts.scheme)
        if scheme in _PORTS and parts.hostname:
            return Proxy(scheme, parts.hostname, parts.port or _PORTS[scheme], login)
    except ValueError:
        pass
    problem = f"{url.rpartition('@')[2]} is not http://, https:// or socks5:// with a host and port"
    raise DownloadFailedError(str(Reason(Code.PROXY, problem)))


@cache
def _tunnel_error() -> type[Exception]:
    from scrapy.core.downloader.handlers.http11 import TunnelError  # It takes a tenth of a second.

    class TunnelFailed(TunnelError, DownloadFailedError):
        """An errback may know it by the first name, and RETRY_EXCEPTIONS by the second."""

    return TunnelFailed
