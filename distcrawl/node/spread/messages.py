"""What an owner and a helper say to each other through their inboxes, and how it is packed.

Any message may be lost. The owner takes back a page of which it hears nothing for a lease, and the
helper repeats a question until it is answered.
"""

import dataclasses
import sys
from ipaddress import ip_address
from typing import Any, NamedTuple

import msgpack
from scrapy import Request
from scrapy.http import HtmlResponse, JsonResponse, Response, TextResponse, XmlResponse

from distcrawl.frontier.codec import Codec
from distcrawl.frontier.packing import pack, unpack
from distcrawl.node.internals import given_encoding
from distcrawl.store.values import Entry
from distcrawl.web.blocks import Block
from distcrawl.web.metadata.reader import Metadata
from distcrawl.web.page import Page

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# From the owner.
LEND = "lend"  # A response.
VERDICT = "verdict"  # The answer to JUDGE.
RECALL = "recall"  # The owner no longer waits for this page.
# From the helper.
SHOW = "show"  # The page as it was read, for what the owner learns of its site.
JUDGE = "judge"  # Asks one of the owner's pipelines whether the page's items go on.
FINISHED = "finished"  # It awaits only its commit, so the helper has room for another.
SAFE = "safe"  # Pages whose records are kept for good, so the owner may settle them.
RETURNED = "returned"  # The helper has given it up.
HOLDING = "holding"  # The pages that the helper still has, and which of them give it work.

RESPONSE_CLASSES = (HtmlResponse, TextResponse, XmlResponse, JsonResponse, Response)


class Verdict(NamedTuple):
    """What a pipeline made of a page on its owner."""

    state: int  # Of the fetch.
    reason: str
    dropped: str | None  # Why its items go no further.
    fields: dict[str, Any]  # To add to its items.
    meta: dict[str, Any]  # To add to its request's.
    site: Any  # What the spider now knows of the site.


def pack_response(codec: Codec, entry: Entry, request: Request, response: Response) -> bytes:
    """With its request as it was sent. Raises UnstorableRequest."""
    login = b"Authorization"
    if login in request.headers and login not in codec.decode(entry).headers:
        request = request.copy()  # A node's settings gave it, and the store must not have it.
        del request.headers[login]
    fields = {
        "url": response.url,
        "status": response.status,
        "headers": dict(response.headers),
        "body": response.body,
        "flags": response.flags,
        "protocol": response.protocol,
    }
    if isinstance(response, TextResponse):
        fields["encoding"] = given_encoding(response)
    return _compressed(
        RESPONSE_CLASSES.index(type(response)),
        fields,
        response.ip_address and str(response.ip_address),
        response.certificate.dump() if hasattr(response.certificate, "dump") else None,
        codec.encode(request).payload,
        request.meta.get("download_latency"),
    )


def unpack_response(codec: Codec, entry: Entry, packed: bytes) -> Response:
    """It has its request. Raises UnstorableRequest."""
    kind, fields, address, certificate, payload, latency = _decompressed(packed)
    request = codec.decode(entry._replace(payload=payload))
    if latency is not None:
        request.meta["download_latency"] = latency
    if certificate:
        from twisted.internet.ssl import Certificate  # It is slow to import.

        fields["certificate"] = Certificate.load(certificate)
    return RESPONSE_CLASSES[kind](
        **fields, request=request, ip_address=address and ip_address(address)
    )


def pack_page(page: Page, links: list[str] | None = None) -> bytes:
    values = {field.name: getattr(page, field.name) for field in dataclasses.fields(page)}
    return _compressed(values, links)


def unpack_page(packed: bytes) -> tuple[Page, list[str] | None]:
    values, links = _decompressed(packed)
    for name in ("blocks", "all_blocks"):
        values[name] = list(map(Block._make, values[name]))
    values["metadata"] = Metadata(*values["metadata"])
    return Page(**values), links


def pack_verdict(verdict: Verdict) -> bytes:
    return pack(list(verdict))


def unpack_verdict(packed: bytes) -> Verdict:
    return Verdict(*unpack(packed))


def _compressed(*values: Any) -> bytes:
    return zstd.compress(msgpack.packb(values, unicode_errors="surrogatepass"), 1)


def _decompressed(packed: bytes) -> Any:
    return msgpack.unpackb(zstd.decompress(packed), unicode_errors="surrogatepass")
