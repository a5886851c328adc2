"""Scope, limits and politeness: the values that belong to a crawl and not to a node."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from distcrawl.errors import CrawlError
from distcrawl.store.values import MAX_DEPTH
from distcrawl.web.scope import SCOPES

Values = Mapping[str, Any]  # By the names that users type.
Parser = Callable[[Any], Any]


def number(kind: type[int] | type[float], least: float, most: float = math.inf) -> Parser:
    def parse(value: Any) -> float:
        try:
            if least <= (parsed := kind(value)) <= most and math.isfinite(parsed):
                return parsed
        except (TypeError, ValueError, OverflowError):
            pass
        bounds = f"from {least:g} to {most:g}" if most < math.inf else f"of {least:g} or more"
        raise ValueError(f"give a {'whole ' if kind is int else ''}number {bounds}")

    return parse


def switch(value: Any) -> bool:
    if (word := str(value).lower()) not in ("1", "true", "0", "false"):
        raise ValueError("give True or False")
    return word in ("1", "true")


def _optional(parse: Parser) -> Parser:
    return lambda value: None if value in (None, "", "none", "None") else parse(value)


def _scope(value: Any) -> str:
    if value not in SCOPES:
        raise ValueError(f"choose one of {', '.join(SCOPES)}")
    return str(value)


def _pattern(value: Any) -> str:
    try:
        return re.compile(str(value)).pattern
    except re.error as error:
        raise ValueError(f"give a regular expression ({error})") from None


# The user's name for a value, with its field and its parser.
ARGUMENTS: dict[str, tuple[str, Parser]] = {
    "scope": ("scope", _scope),
    "max_pages": ("max_pages", _optional(number(int, 1))),
    "max_depth": ("max_depth", _optional(number(int, 0, MAX_DEPTH - 1))),
    "allow": ("allow", _optional(_pattern)),
    "deny": ("deny", _optional(_pattern)),
}
SETTINGS: dict[str, tuple[str, Parser]] = {
    "DOWNLOAD_DELAY": ("delay", number(float, 0)),
    "CONCURRENT_REQUESTS_PER_DOMAIN": ("concurrency", number(int, 1)),
    "POLITENESS_IP_DELAY": ("ip_delay", _optional(number(float, 0))),
    "ROBOTSTXT_OBEY": ("obey_robots", switch),
}
_NAMES = ARGUMENTS | SETTINGS


def checked(name: str, value: Any, parse: Parser) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise CrawlError(f"{name}={value} is not valid: {error}.") from None


def parse_values(values: Values) -> dict[str, Any]:
    return {name: checked(name, value, _NAMES[name][1]) for name, value in values.items()}


def show_values(values: Values) -> str:
    def show(value: Any) -> str:
        return "none" if value is None else f"{value:g}" if type(value) is float else str(value)

    return ", ".join(f"{name}={show(value)}" for name, value in values.items())


@dataclass(frozen=True)
class Policy:
    scope: str = "host"
    max_pages: int | None = None
    max_depth: int | None = None
    allow: str | None = None
    deny: str | None = None
    delay: float = 1.0
    concurrency: int = 1
    ip_delay: float | None = None
    obey_robots: bool = True

    def with_values(self, values: Values) -> Self:
        return replace(self, **{_NAMES[name][0]: value for name, value in values.items()})

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, field) for name, (field, _) in _NAMES.items()}

    def changed_by(self, values: Values) -> dict[str, Any]:
        own = self.values()
        return {name: value for name, value in values.items() if own[name] != value}

    @cached_property
    def address_gap(self) -> float:
        return self.delay / 4 if self.ip_delay is None else self.ip_delay

    def patterns_allow(self, url: str) -> bool:
        if self.deny and re.search(self.deny, url):
            return False
        return not self.allow or re.search(self.allow, url) is not None
