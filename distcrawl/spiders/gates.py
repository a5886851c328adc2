"""Finding a login or consent gate that has been kept already, under another URL.

Invariant: a note in the store names the one URL under which a gate is kept. It is stored before
that page is settled, and the page is kept whenever it is fetched, so a crash changes nothing.
"""

from xxhash import xxh3_64_hexdigest

from distcrawl.core.recent import Recent
from distcrawl.node.node import Node
from distcrawl.spiders.originals import TELLING_TEXT
from distcrawl.store.values import note_name
from distcrawl.web.blocks import HEADINGS
from distcrawl.web.falsepages import without_echo, without_stamps
from distcrawl.web.page import Page
from distcrawl.web.urls import host_of, origin_of
from distcrawl.web.variants import ends_in_token, return_address, tokens_in

REMEMBERED_GATES = 10_000


def gate_in(url: str, page: Page, *, was_redirected: bool) -> str | None:
    """If the page may be a gate: what all URLs of that gate have in common."""
    signs = page.signs
    if "shown" not in signs and not was_redirected:
        return None
    has_password = "has_password" in signs
    bare, is_to_return = return_address(url) or (None, False)
    if bare and is_to_return and has_password:
        return bare
    may_ask = "shown" in signs and ("has_form" in signs or tokens_in(url) or ends_in_token(url))
    if not (has_password or (was_redirected and (bare or may_ask))):
        return None
    if not page.text or ("has_media" in signs and len(page.text) < TELLING_TEXT):
        return None  # It may be there for its picture.
    # A login form that stands in for a page may leave it its title.
    is_only_form = has_password and "has_media" not in signs and page.blocks[0].tag in HEADINGS
    text = without_echo(page.text if is_only_form else f"{page.title}\n{page.text}", url)
    return origin_of(url) + (without_stamps(text) if "has_form" in signs and bare else text)


class Gates:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._kept_as = Recent[str, str](REMEMBERED_GATES)

    async def kept_as(self, gate: str, url: str) -> str:
        """The first URL to ask gets its own back. Raises CrawlError."""
        crawl, host = self._node.crawl, host_of(url)
        subject = f"gate:{xxh3_64_hexdigest(gate.encode(errors='replace'))}"
        if (name := note_name(host, subject)) not in self._kept_as:
            notes = await crawl.store.read_host_state({crawl.bucket_of(host): [name]})
            first = notes[name].decode() if name in notes else url
            if self._kept_as.setdefault(name, first) == url:
                self._node.frontier.outbox.notes[host, subject] = url.encode()
        return self._kept_as[name]
