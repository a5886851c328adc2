"""Where a request goes, for URLs that no spider of ours has normalised."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

import xxhash

from distcrawl.web.networks import PUBLIC, kind_opened_by
from distcrawl.web.urls import host_of

NO_SERVER = ".invalid"  # Ends the names under which `data:` and `file:` requests queue.
LOCAL_QUEUES = 4096
FILES = "files"  # The network of `file:` URLs.


_is_rooted = re.compile(r"https?://[a-z0-9.:-]+/").match
_is_at_ipv4 = re.compile(r"[a-z]+://[0-9.]+[0-9]:[0-9]+/").match
_WEB = re.compile(r"(https?://)([^/?#]*@)?([^/?#]+)/?", re.IGNORECASE)


def rooted(url: str) -> str | None:
    """With a path, and a host in small letters, as `web.urls` expects. None if it is not HTTP."""
    if _is_rooted(url):
        return url
    if start := _WEB.match(url):
        return f"{start[1].lower()}{start[2] or ''}{start[3].lower()}/{url[start.end() :]}"
    return None


def spelt_network(url: str) -> str:
    """The network that a URL names by its spelling alone."""
    return FILES if url.startswith("file:") else network_of_host(queue_of(url))


@lru_cache(maxsize=4096)
def network_of_host(host: str) -> str:
    return (host and kind_opened_by(host)) or PUBLIC


def queue_of(url: str) -> str:
    """The URL's host. Those with none are spread out, so that no delay lies between them."""
    if web_url := rooted(url):
        return host_of(web_url)
    if _is_at_ipv4(url) and not url.startswith(("data:", "file:")):
        return host_of(url)
    host = None if url.startswith(("data:", "file:")) else urlsplit(url).hostname
    return host or f"{xxhash.xxh3_64_intdigest(url.encode()) % LOCAL_QUEUES}{NO_SERVER}"
