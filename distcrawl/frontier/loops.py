"""Finding redirect loops among URLs that are all queued already.

Each of them is dropped as seen when another redirects to it, so no one request goes round. A node
remembers where its own URLs redirect. Where they lead to another host, it queues a trace there: an
entry that is never sent, and that the host's owner continues by what it remembers. The trace of a
loop's last redirect comes back to its start. Then one request is sent round, and fails.
"""

from scrapy import Request
from xxhash import xxh3_64_digest

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.recent import Recent
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.codec import Codec, link_request
from distcrawl.web.networks import NETWORK
from distcrawl.web.urls import host_of

TRACE = "distcrawl_trace"  # In meta: the URLs that have led here, and this one.
REMEMBERED = 10_000


class RedirectLoops:
    def __init__(self, crawl: Crawl, outbox: Outbox, codec: Codec) -> None:
        self._crawl = crawl
        self._outbox = outbox
        self._codec = codec
        self._targets = Recent[str, str](REMEMBERED)
        # Redirects by which a request went round, as for a cookie, and the revision at that time.
        self._gone_round = Recent[str, int](REMEMBERED)

    def comes_back(self, chain: list[str], target: str) -> bool:
        """Remembers the chain's next redirect. True if it leads back, by what this node knows."""
        self._targets[source := chain[-1]] = target
        if is_return := target in chain or self._continued([source, target])[-1] == source:
            self._gone_round[source] = self._crawl.control.revision
        return is_return

    def begin_trace(self, source: str, request: Request) -> None:
        """For a redirect that does not come back. `request` is the one that was redirected."""
        if self._crawl.store.shared:
            self._pass_on(self._continued([source]), source, request)

    def continue_trace(self, trace: Request) -> None:
        path, revision = self._continued(trace.meta[TRACE]), self._crawl.control.revision
        if any(self._gone_round.get(url) == revision for url in path):
            return
        if path[-1] != path[0]:
            self._pass_on(path, trace.url, trace)
            return
        first = path.index(min(path))
        request = _like(trace, path[first])
        request.meta["redirect_urls"] = path[first:-1] + path[:first]
        # Several traces may find one loop. A `retry` makes a new revision, and so a new request.
        name = f"{TRACE} {revision} {request.url}"
        entry = self._codec.encode(request)
        self._outbox.entries.append(entry._replace(fingerprint=xxh3_64_digest(name.encode())))

    def _continued(self, path: list[str]) -> list[str]:
        path = path.copy()
        while len(path) <= self._crawl.config.max_redirects and path[-1] not in path[:-1]:
            if (target := self._targets.get(path[-1])) is None:
                break
            path.append(target)
        return path

    def _pass_on(self, path: list[str], here: str, request: Request) -> None:
        end = path[-1]
        if host_of(end) != host_of(here) and end not in path[:-1] and self._crawl.admits(end):
            trace = _like(request, end)
            trace.meta[TRACE], trace.dont_filter = path, True
            self._outbox.entries.append(self._codec.encode(trace))


def _like(request: Request, url: str) -> Request:
    meta = request.meta
    return link_request(
        url, meta.get("depth", 0), meta.get("referer"), 1, network=meta.get(NETWORK)
    )
