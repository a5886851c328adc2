"""Which URLs belong to a crawl, given its seeds."""

from distcrawl.core.compactset import CompactSet
from distcrawl.core.errors import CrawlError
from distcrawl.web.urls import host_of, target_of

SCOPES = ("host", "path", "domain", "server", "any")
_ROBOTS = "/robots.txt"  # It speaks for every folder, so it is in the scope of each.


class Scope:
    """One set of short strings: a look-up costs the same for a million seeds as for one."""

    def __init__(self, kind: str) -> None:
        if kind not in SCOPES:
            raise CrawlError(f"There is no scope {kind!r}. Use one of: {', '.join(SCOPES)}.")
        self.kind = kind
        self._roots = CompactSet()  # Sites; for `path`, each with a folder.
        self._longest_folder = 0

    def add(self, seed_url: str) -> None:
        """Widen the scope by a normalised URL."""
        if self.kind == "path":
            path = target_of(seed_url).partition("?")[0]
            folder = path[: path.rindex("/") + 1]
            self._roots.add(_site_of(seed_url) + folder)
            self._roots.add(_site_of(seed_url) + _ROBOTS)
            self._longest_folder = max(self._longest_folder, len(folder))
        elif self.kind != "any":
            self._roots.add(_site_of(seed_url))

    def __contains__(self, url: str) -> bool:
        return self.kind in ("any", "server") or self.has_root_of(
            url
        )  # DNS decides `server` later.

    def has_root_of(self, url: str) -> bool:
        """Whether the URL belongs by its spelling alone."""
        if self.kind == "any":
            return True
        site = _site_of(url)
        if self.kind in ("host", "server"):
            return site in self._roots
        if self.kind == "domain":
            # No host is the tail of an IP address: a host that ends in a number has four parts.
            while site and site not in self._roots:
                site = site.partition(".")[2]
            return bool(site)
        path = target_of(url)[: self._longest_folder].partition("?")[0]
        end = 0
        while end := path.find("/", end) + 1:
            if site + path[:end] in self._roots:
                return True
        return target_of(url) == _ROBOTS and site + _ROBOTS in self._roots


def same_site(url: str, other: str) -> bool:
    return _site_of(url) == _site_of(other)


def _site_of(url: str) -> str:
    """The host less `www.`, unless that would leave a top-level domain."""
    host = host_of(url)
    return host[4:] if host.startswith("www.") and "." in host[4:] else host
