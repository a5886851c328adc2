"""What a POST may ask for, and the fields that it takes."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.retry import retry_failures
from distcrawl.console.lists import reason_of
from distcrawl.core.errors import CrawlError
from distcrawl.ops.control import steering
from distcrawl.ops.control.steering import Receipt
from distcrawl.ops.control.urls import typed_url


async def _set(crawl: Crawl, values: dict[str, Any], host: str | None = None) -> Receipt:
    for name, value in values.items():
        if isinstance(value, list | dict):  # As text, a list would pass for a regular expression.
            raise CrawlError(f"{name} must be one value. Join patterns with |.")
    return await steering.set_values(crawl, {name: str(v) for name, v in values.items()}, host)


async def _add(crawl: Crawl, urls: list[Any]) -> Receipt:
    return await steering.add_seeds(crawl, [typed_url(str(url), crawl) for url in urls])


async def _retry(crawl: Crawl, reason: str | None = None) -> Receipt:
    count = await retry_failures(crawl, lambda failure: reason in (None, reason_of(failure)))
    return Receipt(f"Queued {count:,} failed URL{'s' * (count != 1)} again.", [], [])


COMMANDS: dict[str, Callable[..., Awaitable[Receipt]]] = {
    "pause": steering.pause,
    "resume": steering.resume,
    "stop": steering.stop,
    "set": _set,
    "block": steering.block,
    "unblock": steering.unblock,
    "drain": steering.drain,
    "add": _add,
    "forget": steering.forget,
    "retry": _retry,
}
_SHAPES = {"values": (dict, "an object"), "urls": (list, "a list")}  # All other fields are text.


async def carry_out(crawl: Crawl, name: str, fields: Any) -> Receipt:
    command = COMMANDS[name]
    signature = inspect.signature(command)
    try:
        signature.bind(crawl, **fields)
    except TypeError:
        wanted = ", ".join(list(signature.parameters)[1:]) or "none"
        raise CrawlError(f"{name} takes a JSON object with these fields: {wanted}.") from None
    for field, value in fields.items():
        kind, description = _SHAPES.get(field, (str, "a string"))
        if not (isinstance(value, kind) and value):
            raise CrawlError(f"{field} must be {description} that is not empty.")
    return await command(crawl, **fields)
