"""The test web in a child process: the one handle for tests, benchmarks and the demo."""

import contextlib
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import orjson

from distcrawl.cli.demo.generated import GeneratedWeb
from distcrawl.cli.demo.record import Arrival
from distcrawl.cli.demo.sample import SampleWeb
from distcrawl.cli.demo.web import Web
from distcrawl.core.errors import CrawlError


class WebProcess:
    """Serves on free ports while its `with` block lasts, and never outlives its parent.

    The options are the flags of `distcrawl.cli.demo.testweb`. Each host has a port of its own.
    """

    def __init__(
        self,
        *,
        hosts: int = 20,
        pages: int = 100,
        latency: float = 0.0,
        crawl_delay: float = 0.0,
        reprints: float = 0.0,
        sample: bool = False,
        named: bool = False,
        certificate: Path | None = None,
    ) -> None:
        self._pages, self._sample = pages, sample
        self._command = [
            *(sys.executable, "-m", "distcrawl.cli.demo.testweb", "--port=0", "--end-with-stdin"),
            *(f"--hosts={hosts}", f"--pages={pages}", f"--latency={latency}"),
            *(f"--crawl-delay={crawl_delay}", f"--reprints={reprints}"),
            *(["--sample"] if sample else []),
            *(["--named"] if named else []),
            *([f"--certificate={certificate}"] if certificate else []),
        ]

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            # Our end of the stdin pipe closes however we die. A session of its own keeps Ctrl-C
            # from the web, so that a crawler that is stopping can finish its requests.
            child = subprocess.Popen(
                self._command,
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
                if self._sample
                else GeneratedWeb(origins=origins, pages=self._pages)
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
