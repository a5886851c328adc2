"""One node on more hosts than its caches hold, so that they are full at once.

    python -m benchmarks.wide [HOSTS]

With default settings it fetches as many pages as there are hosts, and queues their links. The pages
are made inside the crawler, so there are no sockets, and no connections or DNS answers to keep.
"""

import json
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response, TextResponse

from benchmarks import meter
from benchmarks.contestants import DISTCRAWL, JOBDIR
from benchmarks.large import probe
from benchmarks.large.filling import SEEDS, web_of
from benchmarks.table import markdown
from distcrawl.node.node import Node

HOSTS = 40_000
VISITED = "visited.txt"


class WebInProcess(BaseDownloadHandler):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._node = Node.of(crawler)
        self._web = web_of(crawler.settings.getint("WIDE_HOSTS"))
        self._hosts = {origin: host for host, origin in enumerate(self._web.origins)}
        self._visited = bytearray(self._web.hosts)
        self._web.html(0, 0)  # The first page makes the vocabulary, which is no stall of ours.

    async def download_request(self, request: Request) -> Response:
        if fetch := self._node.fetch_of(request):
            fetch.send()
        url = urlsplit(request.url)
        host = self._hosts[f"{url.scheme}://{url.netloc}"]
        if url.path == "/robots.txt":
            return TextResponse(request.url, body=self._web.robots().encode())
        page = self._web.page_at(host, url.path)
        if page is None:
            return Response(request.url, status=404)
        self._visited[host] = 1
        headers = {"Content-Type": "text/html; charset=utf-8"}
        return HtmlResponse(request.url, headers=headers, body=self._web.html(host, page).encode())

    async def close(self) -> None:
        Path(VISITED).write_text(str(sum(self._visited)))


def measure(hosts: int, folder: Path) -> dict[str, str]:
    web = web_of(hosts)
    (folder / SEEDS).write_text("\n".join(web.url(host, 0) for host in range(hosts)))
    handlers = json.dumps({"http": "benchmarks.wide.WebInProcess", "https": None})
    command = [*DISTCRAWL, "crawl", "site", "-a", f"seeds={SEEDS}", "-a", f"max_pages={hosts}"]
    command += ["-s", f"JOBDIR={JOBDIR}", "-s", probe.SETTING]
    command += ["-s", f"DOWNLOAD_HANDLERS={handlers}", "-s", f"WIDE_HOSTS={hosts}"]
    usage = meter.Usage()
    meter.run(command, folder, usage)
    call, place = probe.longest(folder, "call")
    return {
        "Hosts visited": f"{int((folder / VISITED).read_text()):,}",
        "Peak MB": f"{usage.peak_bytes / 1e6:.0f}",
        "Longest call, ms": f"{1000 * call:.0f}",
        "In": place,
    }


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(map(str.isdecimal, sys.argv[1:])):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        print(markdown([measure(int([HOSTS, *sys.argv[1:]][-1]), Path(name))]))
