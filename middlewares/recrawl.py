"""Conditional requests for the pages of a recrawl, and the answers that need no spider."""

from scrapy import Request
from scrapy.http import Response

from distcrawl.frontier.fetch import WAKE_UP, Fetch
from distcrawl.frontier.recrawl import (
    REVISIT,
    ask_only_if_changed,
    drop_conditions,
    is_read_alike,
    revisit_of,
    validators_in,
)
from middlewares.base import NodeMiddleware
from middlewares.politeness import GONE
from middlewares.redirects import TEMPORARY, location_of


class RecrawlMiddleware(NodeMiddleware):
    """Sees a response before the redirect middleware, which would copy the conditions."""

    def process_request(self, request: Request) -> None:
        if REVISIT in request.meta and (revisit := revisit_of(request)):
            version = revisit["version"] or {}
            if is_read_alike(version, self.node.crawl.config):
                ask_only_if_changed(request, version)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if REVISIT not in request.meta:
            return response
        revisit, fetch = revisit_of(request), self.node.fetch_of(request)
        if not (revisit and fetch and fetch.entry):
            return response
        fetch.entry = fetch.entry._replace(again=True)  # Also when redirects have led back to it.
        visits = self.node.frontier.recrawl
        if drop_conditions(request) and response.status == 304:
            visits.not_modified(request, revisit, validators_in(response.headers))
            return WAKE_UP
        if response.status in GONE:
            visits.gone(request, revisit, f"HTTP {response.status}")
        elif (location := location_of(response)) and not _is_for_a_cookie(fetch, response):
            visits.gone(request, revisit, f"redirects to {location}")
        return response


def _is_for_a_cookie(fetch: Fetch, response: Response) -> bool:
    """Such a redirect is likely to lead back to the page."""
    return (
        response.status in TEMPORARY
        and b"Cookie" not in fetch.request.headers
        and (b"Set-Cookie" in response.headers or bool(fetch.host.cookie_gate))
    )
