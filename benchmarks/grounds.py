"""The webs that contestants crawl. Each keeps its own record of what was fetched."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol
from unittest import mock

import trustme

from benchmarks import markup, meter, templates
from distcrawl.cli.demo.testweb import LOOPBACK, WebProcess, address_of

REAL_SITE = "python3.11-doc"
# Crawlers scope by host, and manuals link to ports of 127.0.0.1 that are not ours to visit.
NGINX_ADDRESS = "127.9.0.1"
NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    types {{ text/html html; text/css css; text/plain txt; image/svg+xml svg; }}
    default_type application/octet-stream;
    log_format answers '$status $request_uri';
    access_log answers.log answers;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {address}:{port}; root "{root}"; }}
}}
"""


class Ground(Protocol):
    @property
    def seeds(self) -> list[str]: ...

    def reset(self) -> None: ...

    def stats(self) -> dict[str, Any]: ...


class RealSite:
    """Its pages are the HTML files that any contestant so far has fetched."""

    def __init__(self, origin: str, log: Path) -> None:
        self.seeds = [f"{origin}/index.html"]
        self._log = log
        self._pages: set[str] = set()

    def reset(self) -> None:
        self._log.write_bytes(b"")

    def stats(self) -> dict[str, Any]:
        answers = self._log.read_text().splitlines()
        fetches = Counter(one for one in answers if one.startswith("200") and one.endswith(".html"))
        self._pages.update(fetches)
        return {
            "fetched": len(fetches),
            "missing": len(self._pages) - len(fetches),
            "refetched": fetches.total() - len(fetches),
            "forbidden_fetched": 0,  # It has no robots.txt.
        }


@contextlib.contextmanager
def markup_web(hosts: int, pages: int, file: Path | None = None) -> Iterator[tuple[str, Ground]]:
    markups = markup.read_markups(file, hosts) if file else templates.made_up(hosts)
    size = sum(len(each.encode(errors="replace")) for each in markups) / len(markups)
    source = f"the markup of {file.name}" if file else "made-up markup"
    with markup.serving(markups, hosts, pages) as web:
        yield f"{hosts} hosts of {pages} pages, in {source}, of {size / 1000:.0f} kB a page", web


@contextlib.contextmanager
def test_web(hosts: int, pages: int) -> Iterator[tuple[str, Ground]]:
    with WebProcess(hosts=hosts, pages=pages) as web:
        yield f"{hosts} hosts of {pages} pages", web


@contextlib.contextmanager
def test_web_over_tls(hosts: int, pages: int) -> Iterator[tuple[str, Ground]]:
    authority = trustme.CA()
    certificate = authority.issue_cert(LOOPBACK, *map(address_of, range(hosts)))
    with (
        authority.cert_pem.tempfile() as trusted,
        certificate.private_key_and_cert_chain_pem.tempfile() as pem,
        mock.patch.dict(os.environ, SSL_CERT_FILE=trusted),
        WebProcess(hosts=hosts, pages=pages, certificate=Path(pem)) as web,
    ):
        yield f"{hosts} hosts of {pages} pages, over TLS", web


@contextlib.contextmanager
def real_site(hosts: int, pages: int) -> Iterator[tuple[str, Ground]]:
    """It has the size that it has."""
    with tempfile.TemporaryDirectory() as folder, nginx(REAL_SITE, Path(folder)) as origin:
        yield f"{REAL_SITE} behind nginx", RealSite(origin, Path(folder, "answers.log"))


@contextlib.contextmanager
def nginx(package: str, folder: Path) -> Iterator[str]:
    """Serve the pages of a Debian package, and give their origin."""
    root, port = Path("/usr/share/doc", package, "html"), meter.free_port()
    if not root.is_dir():
        raise meter.BenchmarkError(f"{root} is missing. Run: sudo apt-get install {package}")
    configuration = NGINX_CONF.format(address=NGINX_ADDRESS, port=port, root=root)
    (folder / "nginx.conf").write_text(configuration)
    command = [meter.program("nginx"), "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    with meter.serving(command, folder, port, NGINX_ADDRESS):
        yield f"http://{NGINX_ADDRESS}:{port}"
