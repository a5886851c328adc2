"""The API's commands, and the settings that the page offers. The page has no list of its own."""

import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distcrawl.cluster.config import CrawlConfig, parse_values
from distcrawl.cluster.control import INHERIT
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.retry import retry_failures
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import plural
from distcrawl.ops import control
from distcrawl.ops.control import CommandResult
from distcrawl.ops.status import kind_of_reason
from distcrawl.ops.why import read_seeds
from distcrawl.store.values import Failure

_LABELS = {
    "DOWNLOAD_DELAY": "Seconds between requests to a host",
    "CONCURRENT_REQUESTS_PER_DOMAIN": "Requests in flight to a host",
    "POLITENESS_IP_DELAY": "Seconds between requests to an address",
    "max_pages": "Most pages",
    "max_pages_per_host": "Most pages of a host",
    "max_depth": "Greatest depth",
    "allow": "Only URLs that match",
    "deny": "No URLs that match",
}
_DEFAULTS = CrawlConfig().values()
_WHEN_NULL = {"POLITENESS_IP_DELAY": "a quarter of a host's"}
_SEEDS = "The list"


def form_fields() -> list[dict[str, Any]]:
    """`default` says what an empty field means for the crawl."""
    return [
        {
            "name": name,
            "label": label,
            "for_host": name in control.FOR_ONE_HOST,
            "default": _WHEN_NULL.get(name, _DEFAULTS[name]),
        }
        for name, label in _LABELS.items()
    ]


def reason_of(failure: Failure) -> str:
    return kind_of_reason(failure.reason, failure.entry.host)


async def _set(crawl: Crawl, values: dict[str, Any], host: str | None = None) -> CommandResult:
    """Null is the crawl's value for a host, and the default for the crawl."""
    typed = {}
    for given, value in values.items():
        name = control.full_name(crawl, given, for_host=bool(host))
        if isinstance(value, list | dict):  # As text, a list would pass for a regular expression.
            raise CrawlError(f"{given} must be one value. Join patterns with |.")
        if value is None:
            typed[name] = INHERIT if host else _DEFAULTS[name]
        else:
            typed[name] = _checked(name, str(value), for_host=bool(host))
    return await control.set_values(crawl, typed, host)


def _checked(name: str, text: str, *, for_host: bool) -> str:
    """An error names the field as the page labels it."""
    if name in _LABELS and not (for_host and text == INHERIT):
        try:
            parse_values({name: text})
        except CrawlError as error:
            raise CrawlError(f"{_LABELS[name]}: {str(error).removeprefix(f'{name}=')}") from None
    return text


async def _add(crawl: Crawl, urls: list[Any]) -> CommandResult:
    """`urls` are read as the lines of a file for `distcrawl add`."""
    warnings: list[str] = []
    with TemporaryDirectory() as folder:
        path = Path(folder, "seeds")
        path.write_text("\n".join(map(str, urls)) + "\n", encoding="utf-8-sig")
        try:
            seeds = read_seeds([str(path)], crawl, warnings.append)
        except CrawlError as error:
            raise CrawlError(str(error).replace(str(path), _SEEDS)) from None
    result = await control.add_seeds(crawl, seeds)
    return result._replace(warnings=[each.replace(str(path), _SEEDS) for each in warnings])


async def _retry(crawl: Crawl, reason: str | None = None) -> CommandResult:
    count = await retry_failures(crawl, lambda failure: reason in (None, reason_of(failure)))
    return await control.confirmation(crawl, f"Queued {plural(count, 'failed URL')} again.")


COMMANDS: dict[str, Callable[..., Awaitable[CommandResult]]] = {
    "pause": control.pause,
    "resume": control.resume,
    "stop": control.stop,
    "set": _set,
    "block": control.block,
    "unblock": control.unblock,
    "drain": control.drain,
    "add": _add,
    "forget": control.forget,
    "retry": _retry,
}
_SHAPES = {"values": (dict, "an object"), "urls": (list, "a list")}  # All other fields are text.


async def run_command(crawl: Crawl, name: str, fields: Any) -> CommandResult:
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
