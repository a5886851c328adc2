"""Conditional requests for the pages of a recrawl, and the answers that need no spider."""

from scrapy import Request
from scrapy.http import Response

from distcrawl.frontier.recrawl import (
    REVISIT,
    ask_only_if_changed,
    drop_conditions,
    revisit_of,
    validators_in,
)
from distcrawl.frontier.turn import WAKE_UP, Fetch
from middlewares.base import NodeMiddleware
from middlewares.cookiegates import TEMPORARY
from middlewares.politeness import GONE
from middlewares.redirects import location_of


class RecrawlMiddleware(NodeMiddleware):
    """Sees a response before the redirect middleware, which would copy the conditions."""

    def process_request(self, request: Request) -> None:
        if REVISIT in request.meta and (revisit := revisit_of(request)):
            ask_only_if_changed(request, revisit["version"] or {})

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if REVISIT not in request.meta:
            return response
        revisit, turn = revisit_of(request), self.node.fetch_of(request)
        if not (revisit and turn and turn.entry):
            return response
        turn.entry = turn.entry._replace(again=True)  # Also when redirects have led back to it.
        visits = self.node.kit.visits
        if drop_conditions(request) and response.status == 304:
            visits.not_modified(request, revisit, validators_in(response.headers))
            return WAKE_UP
        if response.status in GONE:
            visits.gone(request, revisit, f"HTTP {response.status}")
        elif (location := location_of(response)) and not _is_for_a_cookie(turn, response):
            visits.gone(request, revisit, f"redirects to {location}")
        return response


def _is_for_a_cookie(turn: Fetch, response: Response) -> bool:
    """Such a redirect is likely to lead back to the page."""
    return (
        response.status in TEMPORARY
        and b"Cookie" not in turn.request.headers
        and (b"Set-Cookie" in response.headers or bool(turn.host.cookie_gate))
    )
