"""The crawl's cookies: one note for each cookie jar and domain, which any node may change.

Invariant: a change is in the store before its response goes on, and a request reads its domains'
notes unless no other node can have changed them. The first change is announced in the message log,
and waits until every node has read that, so a crawl with no cookies reads no notes.
"""

import asyncio
import secrets
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Sequence
from http.cookiejar import Cookie
from typing import Any, NamedTuple

from scrapy.http.cookies import CookieJar

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.status import Status
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.frontier.packing import pack, unpack
from distcrawl.node.internals import cookies_by_domain
from distcrawl.node.session import Session
from distcrawl.store.buckets import by_bucket, note_name
from distcrawl.store.values import BucketDump

MOST_DOMAINS = 40_000  # In memory. A host has about four: itself and its parents, each with a dot.
LOCK_SECONDS = 5.0
POLL = 0.02


class Domain(NamedTuple):
    jar: Hashable  # `cookiejar` in a request's meta.
    name: str  # As in a cookie.

    @property
    def note(self) -> str:
        return note_name(self.name, f"cookies:{self.jar!r}")


Fields = dict[str, Any]  # The arguments of a Cookie.
Cookies = dict[tuple[str, str], Fields | None]  # By path and name. None deletes one.
Changes = dict[Domain, Cookies]


class Jars:
    """One session's copy of the notes, in Scrapy's jars."""

    def __init__(self, crawl: Crawl, session: Session, *, has_old_notes: bool) -> None:
        self.session = session
        self.by_key: defaultdict[Hashable, CookieJar] = defaultdict(CookieJar)
        self._crawl = crawl
        self._has_old_notes = has_old_notes  # From a release that did not announce them.
        self._all_know = False
        self._read_in: OrderedDict[Domain, tuple[int, int]] = OrderedDict()
        self._batcher = Batcher(TaskScope(), self._exchange)

    @property
    def may_have_cookies(self) -> bool:
        return self._crawl.control.has_cookies or self._has_old_notes

    def are_current(self, domains: Collection[Domain]) -> bool:
        if self._crawl.control.has_cookies and not self.session.membership.is_only_member:
            return False
        period = self._period()
        return all(self._read_in.get(domain) == period for domain in domains)

    def cookies_of(self, domain: Domain) -> Cookies:
        by_path = cookies_by_domain(self.by_key[domain.jar]).get(domain.name, {})
        return {
            (path, name): {key.removeprefix("_"): value for key, value in vars(cookie).items()}
            for path, by_name in by_path.items()
            for name, cookie in by_name.items()
        }

    async def sync(self, domains: Collection[Domain], changes: Changes) -> None:
        """Reads the domains' notes, and stores the changes."""
        if error := await self._batcher.ask((domains, changes)):
            raise error

    def _period(self) -> tuple[int, int]:
        return self.session.membership.members.epoch, self._crawl.control.recrawls

    async def _exchange(
        self, asked: list[tuple[Collection[Domain], Changes]]
    ) -> Sequence[Exception | None]:
        try:
            wanted = {domain for domains, _ in asked for domain in domains}
            changes = await self._read(wanted) if self.may_have_cookies else {}
            for _, each in asked:
                for domain, cookies in each.items():
                    changes.setdefault(domain, {}).update(cookies)
            if changes:
                await self._announce()
                await self._write(changes)
        except Exception as error:
            return [error] * len(asked)
        return [None] * len(asked)

    async def _announce(self) -> None:
        if self._all_know:
            return
        crawl = self._crawl
        await (crawl.read_log() if crawl.control.has_cookies else crawl.announce("cookies", None))
        position = crawl.position
        while True:
            statuses = (await crawl.store.list_members()).statuses
            statuses.pop(self.session.membership.member.node, None)
            if all(Status.unpack(each).position >= position for each in statuses.values() if each):
                break
            await asyncio.sleep(POLL)
        self._all_know = True

    async def _read(self, domains: Collection[Domain]) -> Changes:
        """Gives the changes that move cookies out of a host's note, where the first release also
        kept those of the host's parent domains."""
        period = self._period()
        notes = await self._crawl.store.read_host_state(
            by_bucket((self._bucket_of(domain), domain.note) for domain in domains)
        )
        strays: Changes = {}
        found: Changes = {domain: {} for domain in domains}
        for domain in domains:
            for fields in unpack(notes[domain.note]) if domain.note in notes else ():
                if fields.pop("recrawl", 0) != period[1]:  # Each recrawl is a new session.
                    continue
                key, home = (fields["path"], fields["name"]), Domain(domain.jar, fields["domain"])
                if home == domain:
                    found[domain][key] = fields
                elif home in found:
                    strays.setdefault(domain, {})
                    strays.setdefault(home, {})[key] = fields
        for domain, cookies in found.items():
            self._keep(domain, cookies, period)
        return {
            domain: {key: fields for key, fields in cookies.items() if key not in found[domain]}
            for domain, cookies in strays.items()
        }

    async def _write(self, changes: Changes) -> None:
        """Under a lock for each note, since two hosts of a domain may answer at once."""
        store, ticket = self._crawl.store, secrets.token_hex(8)
        while changes:
            tickets = {domain.note: ticket for domain in changes if store.shared}
            waits = await store.take_addresses(tickets, LOCK_SECONDS) if tickets else {}
            locked = [domain for domain in changes if not waits.get(domain.note)]
            await self._read(locked)
            notes = by_bucket(self._merge(domain, changes.pop(domain)) for domain in locked)
            await asyncio.gather(*(store.load(b, BucketDump(host_state=notes[b])) for b in notes))
            if tickets:
                await store.free_addresses([(domain.note, ticket, 0) for domain in locked])
            if changes:
                await asyncio.sleep(POLL)

    def _merge(self, domain: Domain, changed: Cookies) -> tuple[int, tuple[str, bytes]]:
        """Gives the domain's bucket and its new note."""
        self._keep(domain, self.cookies_of(domain) | changed, period := self._period())
        kept = [each | {"recrawl": period[1]} for each in self.cookies_of(domain).values() if each]
        return self._bucket_of(domain), (domain.note, pack(kept))

    def _keep(self, domain: Domain, cookies: Cookies, period: tuple[int, int]) -> None:
        self._forget(domain)
        for fields in filter(None, cookies.values()):
            if not (cookie := Cookie(**fields)).is_expired():
                self.by_key[domain.jar].set_cookie(cookie)
        self._read_in[domain] = period
        if len(self._read_in) > MOST_DOMAINS:
            self._forget(next(iter(self._read_in)))

    def _forget(self, domain: Domain) -> None:
        self._read_in.pop(domain, None)
        if (jar := self.by_key.get(domain.jar)) is not None:
            cookies_by_domain(jar).pop(domain.name, None)
            if not cookies_by_domain(jar):
                del self.by_key[domain.jar]

    def _bucket_of(self, domain: Domain) -> int:
        return self._crawl.bucket_of(domain.name.removeprefix("."))
