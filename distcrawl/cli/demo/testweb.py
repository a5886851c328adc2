"""A made-up web on loopback that keeps its own record of how it was crawled.

    python -m distcrawl.cli.demo.testweb --hosts 50 --pages 200 --seeds-file seeds.txt
    curl http://127.0.0.1:8901/stats     # the record; /reset clears it

Host N listens on its own 127.x.y.z address, so each host is a separate server. Outside Linux
there is only 127.0.0.1, so there the hosts share it and differ by port.
"""

import argparse
import asyncio
import contextlib
import resource
import socket
import ssl
import subprocess
import sys
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import orjson

from distcrawl.cli.demo import server
from distcrawl.cli.demo.server import Arrival
from distcrawl.cli.demo.sites import SITES, GeneratedWeb, SampleWeb, Web, corpus
from distcrawl.core.errors import CrawlError

LOOPBACK = "127.0.0.1"
MAX_FILES_ON_MACOS = 10_240  # It calls the hard limit infinite, yet refuses more than this.


@dataclass(kw_only=True, eq=False)
class WebProcess:
    """The test web in a child process, on free ports. It ends with its `with` block or its parent.

    The options are the flags of `main`. Each host has a port of its own.
    """

    hosts: int = 20
    pages: int = 100
    latency: float = 0.0
    crawl_delay: float = 0.0
    reprints: float = 0.0
    sample: bool = False
    named: bool = False
    certificate: Path | None = None

    def __enter__(self) -> Self:
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in asdict(self).items()
            if value is not None and value is not False
        ]
        with contextlib.ExitStack() as stack:
            # Our end of the stdin pipe closes however we die. A session of its own keeps Ctrl-C
            # from the web, so that a crawler that is stopping can finish its requests.
            child = subprocess.Popen(
                [sys.executable, "-m", __name__, "--port=0", "--end-with-stdin", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            stack.enter_context(child)
            stack.callback(child.kill)
            assert child.stdout
            if not (ready := child.stdout.readline()):
                raise CrawlError("The test web did not start; mend the cause that it printed.")
            self._control = urlsplit(ready.split()[-1]).netloc
            origins = self._ask("/origins")
            self._web: Web = (
                SampleWeb(origins=origins)
                if self.sample
                else GeneratedWeb(origins=origins, pages=self.pages)
            )
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def url(self, host: int, page: int) -> str:
        return self._web.url(host, page)

    @property
    def seeds(self) -> list[str]:
        """Each host's first page."""
        return [self.url(host, 0) for host in range(self._web.hosts)]

    @property
    def urls(self) -> list[str]:
        """Every page that robots.txt allows."""
        web = self._web
        return [web.url(host, page) for host in range(web.hosts) for page in range(web.pages)]

    def stats(self) -> dict[str, Any]:
        """The record so far, as `Record.summary` gives it."""
        return dict(self._ask("/stats"))

    def arrivals(self) -> list[Arrival]:
        """Every request so far, robots.txt included, in order of arrival."""
        return [Arrival(**fields) for fields in self._ask("/arrivals")]

    def reset(self) -> None:
        self._ask("/reset")

    def _ask(self, path: str) -> Any:
        with contextlib.closing(HTTPConnection(self._control)) as connection:
            connection.request("GET", path)
            return orjson.loads(connection.getresponse().read())


def address_of(host: int) -> str:
    return f"127.1.{host // 250}.{host % 250 + 1}"


def listen(address: str, port: int) -> socket.socket:
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((address, port))
        listener.listen()
    except OSError as error:
        sys.exit(f"Cannot listen on {address}:{port}: {error.strerror}. Try --port 0.")
    return listener


def sample_web(options: argparse.Namespace) -> tuple[Web, list[socket.socket]]:
    listeners = [listen(LOOPBACK, 0) for _ in SITES]
    origins = [
        f"http://{site.host}:{listener.getsockname()[1]}"
        for site, listener in zip(SITES, listeners, strict=True)
    ]
    return SampleWeb(origins=origins, crawl_delay=options.crawl_delay), listeners


def generated_web(options: argparse.Namespace) -> tuple[Web, list[socket.socket]]:
    listeners = [
        listen(LOOPBACK, 0)
        if options.one_address or options.named
        else listen(address_of(host), options.port)
        for host in range(options.hosts)
    ]
    places = [listener.getsockname() for listener in listeners]
    if options.named:
        words = dict.fromkeys(word for word in corpus() if len(word) > 4)
        places = [(f"{w}.localhost", port) for w, (_, port) in zip(words, places, strict=False)]
    scheme = "https" if options.certificate else "http"
    web = GeneratedWeb(
        origins=[f"{scheme}://{name}:{port}" for name, port in places],
        pages=options.pages,
        crawl_delay=options.crawl_delay,
        reprints=options.reprints,
    )
    corpus()  # Built now: later it would stall the loop, and bend the times in the record.
    return web, listeners


async def serve(options: argparse.Namespace) -> None:
    control = listen(LOOPBACK, options.port + 1 if options.port else 0)
    web, listeners = sample_web(options) if options.sample else generated_web(options)
    tls = None
    if options.certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(options.certificate)
    await server.start(web, options.latency, listeners, control, tls)
    if options.seeds_file:
        options.seeds_file.write_text("".join(f"{web.url(h, 0)}\n" for h in range(web.hosts)))
    record = f"http://{LOOPBACK}:{control.getsockname()[1]}/stats"
    print(f"ready: {web.url(0, 0)}, record at {record}", flush=True)
    ended = asyncio.Event()
    if options.end_with_stdin:
        asyncio.get_running_loop().add_reader(sys.stdin, ended.set)
    await ended.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a made-up web on loopback.")
    option = parser.add_argument
    option("--hosts", type=int, default=20)
    option("--pages", type=int, default=100, help="pages per host")
    option("--port", type=int, default=8900, help="the record is on the next; 0 takes free ports")
    option("--latency", type=float, default=0.0, help="seconds before each answer")
    option("--crawl-delay", type=float, default=0.0, help="stated in robots.txt")
    option("--reprints", type=float, default=0.0, help="share of copied articles")
    option("--seeds-file", type=Path, help="write each host's first page here")
    option(
        "--one-address",
        action="store_true",
        default=sys.platform != "linux",
        help=f"put every host on {LOOPBACK}, each on a free port (always so outside Linux)",
    )
    option("--named", action="store_true", help=f"call the hosts WORD.localhost, on {LOOPBACK}")
    option("--certificate", type=Path, help="serve https, with this PEM file's key and chain")
    option("--sample", action="store_true", help="serve the demo's readable sites instead")
    option("--end-with-stdin", action="store_true", help="stop when standard input is closed")
    options = parser.parse_args()
    if min(options.hosts, options.pages) < 1:
        parser.error("--hosts and --pages must be at least 1")
    if options.sample and options.certificate:
        parser.error("--sample serves only http; leave out --certificate")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = MAX_FILES_ON_MACOS if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(options))


if __name__ == "__main__":
    main()
