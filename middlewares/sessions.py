"""A guest's cookies, kept with their host, so that a login outlives a restart or a handover."""

from collections import OrderedDict
from functools import cached_property
from http.cookiejar import Cookie

from scrapy import Request
from scrapy.http import Response

from distcrawl.frontier.hosts import Host
from distcrawl.frontier.notes import note_name
from distcrawl.frontier.packing import pack, unpack
from distcrawl.frontier.turn import TurnMissed
from distcrawl.node import Node
from distcrawl.store.base import StoreUnavailable
from middlewares.cookies import CookiesMiddleware

REMEMBERED = 10_000


class SessionsMiddleware(CookiesMiddleware):
    @cached_property
    def _node(self) -> Node:
        return Node.of(self.crawler)

    @cached_property
    def _notes(self) -> OrderedDict[tuple[str, str], tuple[Host, bytes | None]]:
        """By host and subject: the note as last read or written, while this Host stood for it."""
        return OrderedDict()

    async def process_request(self, request: Request) -> Request | Response | None:  # type: ignore[override]
        if host := self._host_of(request):
            try:
                await self._restore(host, request)
            except StoreUnavailable:
                raise TurnMissed from None
        return super().process_request(request)

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        super().process_response(request, response)
        if (request.cookies or b"Set-Cookie" in response.headers) and (
            host := self._host_of(request)
        ):
            self._save(host, request)
        return response

    def _host_of(self, request: Request) -> Host | None:
        turn = self._node.turn_of(request)
        return turn.host if turn and not request.meta.get("dont_merge_cookies") else None

    async def _restore(self, host: Host, request: Request) -> None:
        key, kit = (host.name, _subject(request)), self._node.kit
        known_host, known_note = self._notes.get(key, (None, None))
        if known_host is host:
            return
        name = note_name(*key)
        stored = await kit.crawl.store.read_notes({host.bucket: [name]})
        note = kit.outbox.notes.get(key, stored.get(name))
        if note and note != known_note:
            for fields in unpack(note):
                self.jars[request.meta.get("cookiejar")].set_cookie(Cookie(**fields))
        self._remember(key, host, note)

    def _save(self, host: Host, request: Request) -> None:
        by_domain = self.jars[request.meta.get("cookiejar")]._cookies
        labels = host.name.split(".")
        domains = [f"{host.name}.local", *(".".join(labels[i:]) for i in range(len(labels)))]
        cookies = [
            {name.removeprefix("_"): value for name, value in vars(cookie).items()}
            for domain in domains
            for dotted in (domain, f".{domain}")
            for by_name in by_domain.get(dotted, {}).values()
            for cookie in by_name.values()
        ]
        key = (host.name, _subject(request))
        self._node.kit.outbox.notes[key] = note = pack(cookies)
        self._remember(key, host, note)

    def _remember(self, key: tuple[str, str], host: Host, note: bytes | None) -> None:
        self._notes[key] = host, note
        if len(self._notes) > REMEMBERED:
            self._notes.popitem(last=False)


def _subject(request: Request) -> str:
    return f"cookies:{request.meta.get('cookiejar')!r}"
