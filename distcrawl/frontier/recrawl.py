"""A node's part in a recrawl: noting each page's version in the journal, and what became of it.

A revisit is a request for a page that the crawl already has. It is queued as an `again` entry under
a fingerprint of its own, so the store takes it though the URL is seen, and it counts towards
neither `fetched` nor a limit.

Invariant: a version is noted only after its page's record. So a later recrawl never takes for
unchanged a version that the results do not hold.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NotRequired, TypedDict
from weakref import WeakSet

import orjson
from scrapy import Request
from scrapy.http import Headers, Response
from xxhash import xxh3_64

from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.codec import Codec, UnstorableRequest, link_request
from distcrawl.frontier.earlier import has_changed, record_at
from distcrawl.frontier.repeats import JUDGED_ANEW
from distcrawl.store.duplicates import page_key
from distcrawl.store.results.journal import Journal, Kind
from distcrawl.store.values import FETCHED, Entry, Outcome
from distcrawl.web.headers import header
from distcrawl.web.networks import NETWORK
from distcrawl.web.targets import spelt_network

REVISIT = "distcrawl_revisit"  # In meta: a Revisit.
FETCHED_VERSION = "distcrawl_version"  # In meta: the URL and Version that the spider has read.
_ONLY_READ_ANEW = "distcrawl_read_anew"  # In meta: the digest differs, and the page does not.

READER = "2"  # Names how pages are read. The first release's versions have no `reader`.

LONGEST_VALIDATOR = 1024
_VALIDATORS = (
    ("etag", b"Etag", b"If-None-Match"),
    ("modified", b"Last-Modified", b"If-Modified-Since"),
)
_OF_THE_FETCH = ("fetched_at", "node", "depth", "referer")
_UNSTEADY = (*_OF_THE_FETCH, "site_name")  # That may be learned from the pages before.

WITHDRAWN_AT_ONCE = 200


class Change(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    GONE = "gone"
    UNCHECKED = "unchecked"  # A failure that may pass. The page keeps its last version.


def show_changes(counts: Mapping[Change, int]) -> str:
    shown = [change for change in Change if change != Change.UNCHECKED or counts.get(change)]
    return ", ".join(f"{counts.get(change, 0):,} {change}" for change in shown)


# A page has `digest` and `reader`, `options` if settings shaped its record, and `etag` and
# `modified` if its server gave them. Else `no_page` says why.
Version = dict[str, str]
SITEMAP: Version = {"no_page": "sitemap"}  # Read again for the sake of the pages that it lists.
DROPPED: Version = {"no_page": "the spider's process_record gave no record"}  # So is this.


class Revisit(TypedDict):
    url: str
    round: int
    version: Version | None  # None for a duplicate that must be judged anew, changed or not.
    is_duplicate: NotRequired[bool]  # The results list it as one.
    record_at: NotRequired[tuple[str, int]]  # The journal and offset of an earlier reader's record.


def revisit_of(request: Request | None) -> Revisit | None:
    """A redirect's target inherits meta, but is a revisit only if it leads back to the page."""
    if request is None or REVISIT not in request.meta:
        return None
    revisit: Revisit = request.meta[REVISIT]
    return revisit if revisit["url"] == request.url else None


def digest_of(values: Sequence[Any], links: Sequence[str]) -> str:
    content = orjson.dumps((values, links), default=str, option=orjson.OPT_NON_STR_KEYS)
    return xxh3_64(content).hexdigest()


def version_of(
    response: Response, record: Mapping[str, Any], links: Sequence[str], config: CrawlConfig
) -> Version:
    """The digest is of what the crawl takes from a page, so a new nonce in it is no change."""
    digest = digest_of([value for name, value in record.items() if name not in _UNSTEADY], links)
    # A server's validators say nothing of what a page's scripts will load.
    validators = {} if "playwright" in response.flags else validators_in(response.headers)
    options = {"options": config.options_digest} if config.options_digest else {}
    return {"digest": digest, "reader": READER, **options, **validators}


def validators_in(headers: Headers) -> Version:
    validators = {}
    for name, field, _ in _VALIDATORS:
        if (value := header(headers, field)) and len(value) <= LONGEST_VALIDATOR:
            validators[name] = value.decode("latin-1").replace("\r", "").replace("\n", "")
    return validators


def is_of_earlier_reader(version: Version) -> bool:
    return "digest" in version and version.get("reader") != READER


def needs_record(
    response: Response,
    revisit: Revisit,
    version: Version,
    record: Mapping[str, Any],
    links: Sequence[str],
) -> bool:
    """Whether the results lack what a revisit has read. A page that is only read in another way
    counts as unchanged. It still gets its new record, in case a change went unnoticed.
    `links` are those that the page holds, or none if it is `nofollow`."""
    before = revisit["version"] or {}
    if not is_of_earlier_reader(before):
        return before.get("digest") != version["digest"]
    content = {name: value for name, value in record.items() if name not in _OF_THE_FETCH}
    earlier = record_at(*revisit["record_at"], revisit["url"]) if "record_at" in revisit else None
    is_changed = has_changed(earlier, content, response) if earlier else None
    if earlier and not is_changed and b"shadowroot" not in response.body:
        # Outside shadow trees, links are read as before. So the old digest tells if they differ.
        values = [value for name, value in earlier.items() if name in content]
        if digest_of(values, links) != before["digest"]:
            is_changed = True
    if is_changed is None:
        is_changed = any(
            before[n] != version[n] for n, _, _ in _VALIDATORS if n in before and n in version
        )
    response.meta[_ONLY_READ_ANEW] = not is_changed
    return (
        is_changed
        or not earlier
        or any(earlier.get(n) != content.get(n) for n in ("title", "text"))
    )


def is_read_alike(version: Version, config: CrawlConfig) -> bool:
    """If not, as after a new field, the same page would give another record."""
    return version.get("options", "") == config.options_digest


def ask_only_if_changed(request: Request, version: Version) -> None:
    for name, _, field in _VALIDATORS:
        if name in version:
            request.headers[field] = version[name].encode("latin-1")


def drop_conditions(request: Request) -> bool:
    """Says whether it had any."""
    conditions = [request.headers.pop(field, None) for _, _, field in _VALIDATORS]
    return any(conditions)


class Recrawl:
    def __init__(self, crawl: Crawl, journal: Journal, outbox: Outbox, codec: Codec) -> None:
        self.changes: Counter[Change] = Counter()  # In this process.
        self.duplicate_listeners: list[Callable[[str], None]] = []  # Told of one queued anew.
        self._crawl = crawl
        self._journal = journal
        self._outbox = outbox
        self._codec = codec
        self._answered: WeakSet[Request] = WeakSet()
        self._to_withdraw: list[str] = []

    def ended(self, entry: Entry, request: Request, outcome: Outcome, reason: Reason) -> None:
        url, version = request.meta.pop(FETCHED_VERSION, (request.url, None))
        version = version if outcome in FETCHED or version in (SITEMAP, DROPPED) else None
        if revisit := revisit_of(request):
            if outcome == Outcome.REQUEUED or request in self._answered:
                return
            if version:
                change = _change(revisit, version, request.meta.pop(_ONLY_READ_ANEW, False))
                self._note(request, url, version, change, revisit["round"])
            else:
                self._note_unchecked(request, revisit, str(reason) or "no page came")
        elif entry.again:
            self._journal.record(Kind.NEARER, {"url": url, "depth": entry.depth})
        elif version:
            number = self._crawl.control.recrawls
            is_new = number and "no_page" not in version
            self._note(request, url, version, Change.NEW if is_new else None, number)
        elif outcome not in (*FETCHED, Outcome.REQUEUED) and self._crawl.config.neardup_enabled:
            # A link from another network may have fetched the same URL.
            may_have_twin = reason.root is Code.PRIVATE_ADDRESS or self._codec.crosses(
                entry, request
            )
            if not may_have_twin:
                self.unindex(url)  # It may have been indexed just before a crash.

    def not_modified(self, request: Request, revisit: Revisit, validators: Version) -> None:
        self._answered.add(request)
        version = (revisit["version"] or {}) | validators
        self._note(request, request.url, version, Change.UNCHANGED, revisit["round"])

    def gone(self, request: Request, revisit: Revisit, reason: str) -> None:
        self._answered.add(request)
        if "no_page" in (revisit["version"] or {}):
            self._note_unchecked(request, revisit, reason)
            return
        url, version = request.url, {"no_page": reason}
        self._journal.record(Kind.GONE, {"url": url, "reason": reason})
        self._note(request, url, version, Change.GONE, revisit["round"], reason=reason)
        request.meta[REVISIT] = revisit | {"version": version}  # Redirects may yet lead back.
        self.unindex(url)

    def judged_anew(self, duplicates: Sequence[Entry]) -> Iterable[Entry]:
        """For duplicates whose original has left the index. In a recrawl they are revisits."""
        if self._crawl.control.recrawls:
            return map(self._as_revisit, duplicates)
        return map(self._marked, duplicates)

    def _marked(self, entry: Entry) -> Entry:
        try:
            request = self._codec.decode(entry)
        except UnstorableRequest:  # As for a class that only its host's owner has imported.
            return entry
        request.meta[JUDGED_ANEW] = request.url
        for listener in self.duplicate_listeners:
            listener(request.url)
        return self._codec.in_place_of(entry, request)

    def _as_revisit(self, entry: Entry) -> Entry:
        old = self._codec.decode(entry)
        request = link_request(
            old.url, entry.depth, old.meta.get("referer"), network=old.meta.get(NETWORK)
        )
        request.meta[REVISIT] = Revisit(
            url=old.url, round=self._crawl.control.recrawls, version=None
        )
        return self._codec.in_place_of(entry, request)._replace(again=True)

    def unindex(self, url: str) -> None:
        if not self._to_withdraw:
            self._outbox.writes.append(self._withdraw)
        self._to_withdraw.append(url)

    async def _withdraw(self) -> None:
        """No page may stay dropped for one that is gone, least of all its own new address."""
        while urls := self._to_withdraw[:WITHDRAWN_AT_ONCE]:
            duplicates = await self._crawl.store.withdraw(list(map(page_key, urls)))
            self._outbox.entries += self.judged_anew(duplicates)
            del self._to_withdraw[: len(urls)]

    def _note_unchecked(self, request: Request, revisit: Revisit, reason: str) -> None:
        version = revisit["version"] or {}
        change = None if "no_page" in version else Change.UNCHECKED
        self._note(request, request.url, version, change, revisit["round"], reason=reason)

    def _note(
        self,
        request: Request,
        url: str,
        version: Version,
        change: Change | None,
        number: int,
        **more: Any,
    ) -> None:
        meta = request.meta
        visit = {"url": url, "depth": meta["depth"], "referer": meta["referer"], "version": version}
        if (network := meta.get(NETWORK)) and network != spelt_network(url):
            visit["network"] = network
        if number:
            visit |= {"round": number, "change": change, **more}
        if change:
            self.changes[change] += 1
        self._journal.record(Kind.VISIT, visit)


def _change(revisit: Revisit, version: Version, is_only_read_anew: bool) -> Change | None:
    if revisit["version"] is None or version == SITEMAP:
        return None
    if "no_page" in revisit["version"]:
        return Change.NEW
    is_same = is_only_read_anew or revisit["version"].get("digest") == version["digest"]
    return Change.UNCHANGED if is_same else Change.CHANGED
