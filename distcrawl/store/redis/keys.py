"""Every key's name.

A crawl's control keys share one hash tag, and each bucket's keys another, so that Redis Cluster
keeps together what one script touches. The crawl's name is percent-encoded, so that none can pass
for part of another's key.
"""

from typing import NamedTuple
from urllib.parse import quote, unquote

CRAWL_PATTERN = "distcrawl:{*/control}:crawl"


class BucketKeys(NamedTuple):
    """In the order of lua/_bucket.lua."""

    state: bytes
    seen: bytes
    queue: bytes
    lengths: bytes
    leased: bytes
    failures: bytes
    notes: bytes


class ControlKeys(NamedTuple):
    """In the order of lua/_members.lua."""

    crawl: bytes
    members: bytes
    statuses: bytes
    moves: bytes
    log: bytes
    permits: bytes


class IndexKeys(NamedTuple):
    """In the order of lua/_index.lua."""

    kept: bytes
    anchors: bytes
    copies: bytes


class Keys:
    def __init__(self, crawl: str) -> None:
        self._name = quote(crawl, safe="", errors="surrogatepass")
        self._buckets: dict[int, BucketKeys] = {}
        self.control = ControlKeys(*(self._key("control", name) for name in ControlKeys._fields))
        self.seeds = self._key("control", "seeds")
        self.pins = self._key("control", "pins")
        self.index = IndexKeys(*(self._key("index", name) for name in IndexKeys._fields))

    def bucket(self, bucket: int) -> BucketKeys:
        if bucket not in self._buckets:
            names = (self._key(bucket, name) for name in BucketKeys._fields)
            self._buckets[bucket] = BucketKeys(*names)
        return self._buckets[bucket]

    def inbox(self, node: str) -> bytes:
        return self._key("control", f"inbox:{node}")

    def address(self, address: str) -> bytes:
        return self._key("control", f"address:{address}")

    def upload(self, nonce: str) -> bytes:
        return self._key("control", f"upload:{nonce}")

    def _key(self, tag: str | int, name: str) -> bytes:
        return f"distcrawl:{{{self._name}/{tag}}}:{name}".encode()


def crawl_named_in(key: bytes) -> str:
    return unquote(
        key.decode().removeprefix("distcrawl:{").partition("/")[0], errors="surrogatepass"
    )
