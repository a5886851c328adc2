"""Who may use the console.

Every request needs the token. One that changes the crawl must carry it in a header, which a
browser adds for another site's page only with a consent (CORS) that is never given. There is no
cookie, since a browser would send it along unasked, and to every port of this host.
"""

import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
is_loopback = re.compile(r"(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])(?::\d+)?", re.I).fullmatch


def refusal(status: int, text: str) -> web.Response:
    return web.json_response({"error": text}, status=status)


def guard(token: str, *, loopback_only: bool) -> Middleware:
    def objection(request: web.Request) -> web.Response | None:
        if loopback_only and not is_loopback(request.host):  # A name that was rebound to us.
            return refusal(403, "Ask for the console as localhost or 127.0.0.1.")
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2] != request.host:
            return refusal(403, "Another site's page may not use the console.")
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.method == "GET":
            given = request.query.get("token", given)
        if not (given.isascii() and hmac.compare_digest(given, token)):
            return refusal(
                401,
                "The token is missing or wrong. Open the URL that the console printed, "
                "or send the header Authorization: Bearer TOKEN.",
            )
        return None

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        refused = objection(request)
        response = await handler(request) if refused is None else refused
        response.headers.update(HEADERS)
        return response

    return check
