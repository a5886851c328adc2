"""A request for a page that the crawl already has.

It is queued as an `again` entry under a fingerprint of its own. So the store takes it though the
URL is seen, and it counts towards neither `fetched` nor a budget.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import orjson
from scrapy import Request
from scrapy.http import Headers, Response
from xxhash import xxh3_64

REVISIT = "distcrawl_revisit"  # In meta: a Revisit.
FETCHED_VERSION = "distcrawl_version"  # In meta: the URL and Version that the spider has read.

LONGEST_VALIDATOR = 1024
_VALIDATORS = (
    ("etag", b"Etag", b"If-None-Match"),
    ("modified", b"Last-Modified", b"If-Modified-Since"),
)
_OF_THE_FETCH = ("fetched_at", "node", "depth", "referer")

# A page has `digest`, and `etag` and `modified` if its server gave them. Else `no_page` says why.
Version = dict[str, str]
SITEMAP: Version = {"no_page": "sitemap"}  # Read again for the sake of the pages that it lists.


class Revisit(TypedDict):
    url: str
    round: int
    version: Version | None  # None for a duplicate that must be judged anew, changed or not.


def revisit_of(request: Request | None) -> Revisit | None:
    """A redirect's target inherits meta, but is a revisit only if it leads back to the page."""
    if request is None or REVISIT not in request.meta:
        return None
    revisit: Revisit = request.meta[REVISIT]
    return revisit if revisit["url"] == request.url else None


def version_of(response: Response, record: Mapping[str, Any], links: Sequence[str]) -> Version:
    """The digest is of what the crawl takes from a page, so a new nonce in it is no change."""
    content = [value for name, value in record.items() if name not in _OF_THE_FETCH]
    digest = xxh3_64(orjson.dumps((content, links), default=str, option=orjson.OPT_NON_STR_KEYS))
    # A server's validators say nothing of what a page's scripts will load.
    validators = {} if "playwright" in response.flags else validators_in(response.headers)
    return {"digest": digest.hexdigest(), **validators}


def validators_in(headers: Headers) -> Version:
    validators = {}
    for name, header, _ in _VALIDATORS:
        if (value := headers.get(header)) and len(value) <= LONGEST_VALIDATOR:
            validators[name] = value.decode("latin-1").replace("\r", "").replace("\n", "")
    return validators


def is_unchanged(revisit: Revisit, version: Version) -> bool:
    return (revisit["version"] or {}).get("digest") == version["digest"]


def ask_only_if_changed(request: Request, version: Version) -> None:
    for name, _, header in _VALIDATORS:
        if name in version:
            request.headers[header] = version[name].encode("latin-1")


def drop_conditions(request: Request) -> bool:
    """Says whether it had any."""
    conditions = [request.headers.pop(header, None) for _, _, header in _VALIDATORS]
    return any(conditions)
