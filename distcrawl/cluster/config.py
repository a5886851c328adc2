"""Settings, checked before anything starts: those of the crawl, and those of one node.

Scope, limits, politeness and whatever decides a record belong to the crawl. They are stored, so
none may be a secret.
"""

import difflib
import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import ip_address
from typing import Any, Self

from scrapy.http.headers import Headers
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from xxhash import xxh3_64_hexdigest

from distcrawl import settings
from distcrawl.core.errors import CrawlError
from distcrawl.store.results.objects import results_url
from distcrawl.store.values import MAX_DEPTH
from distcrawl.web.fields import as_fields, parse_fields
from distcrawl.web.neardup import ALGORITHMS, DEFAULT_ALGORITHM
from distcrawl.web.references import LINK_CHOICES
from distcrawl.web.robots import PRODUCT_TOKEN
from distcrawl.web.scope import SCOPES
from distcrawl.web.text.reader import TextOptions, is_selector
from distcrawl.web.traps import TrapLimits
from distcrawl.web.urls import Normaliser

Values = Mapping[str, Any]  # By the names that users type.
Parser = Callable[[Any], Any]

LARGEST = 10**15
LONGEST_SHOWN = 200
WEB = "web"  # The protocol of a crawl that names no other.


def number(kind: type[int] | type[float], least: float, most: float = math.inf) -> Parser:
    def parse(value: Any) -> float:
        try:
            if least <= (parsed := kind(value)) <= min(most, LARGEST):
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


def _one_of(choices: Collection[str]) -> Parser:
    def parse(value: Any) -> str:
        if str(value) not in choices:
            close = difflib.get_close_matches(str(value).lower(), choices, n=1)
            guess = f"did you mean {close[0]}? Or " if close else ""
            raise ValueError(f"{guess}choose one of {', '.join(choices)}")
        return str(value)

    return parse


def _selector(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if "::" in text and not is_selector(text):
        raise ValueError("give a CSS selector of elements, without ::text or ::attr()")
    if not is_selector(text):
        raise ValueError("it is no CSS selector. Give one such as 'article' or '.ad, #comments'")
    return text


def _pattern(value: Any) -> str:
    try:
        return re.compile(str(value).encode().decode()).pattern
    except (re.error, UnicodeError, OverflowError) as error:
        raise ValueError(f"give a regular expression ({error})") from None


def _words(value: Any) -> list[str]:
    words = value.split(",") if isinstance(value, str) else value or ()
    return [word for word in (str(each).strip() for each in words) if word not in ("", "none")]


def _media_types(value: Any) -> list[str]:
    if not all("/" in word or word == "*" for word in _words(value)):
        raise ValueError("give content types, as in application/pdf,image/*")
    return _words(value)


def _line(value: Any) -> str:
    if not (text := value.decode() if isinstance(value, bytes) else str(value)).isprintable():
        raise ValueError("give one line of text")
    return text


def _addresses(value: Any) -> dict[str, str]:
    try:
        table = dict(json.loads(value) if value and isinstance(value, str) else value or {})
        return {n.encode("idna").decode().lower(): str(ip_address(a)) for n, a in table.items()}
    except (ValueError, TypeError, AttributeError):
        raise ValueError('give names with IP addresses, as in {"a.test": "127.0.0.1"}') from None


# The user's name for a value, with its field and its parser.
ARGUMENTS: dict[str, tuple[str, Parser]] = {
    "scope": ("scope", _one_of(SCOPES)),
    "max_pages": ("max_pages", _optional(number(int, 1))),
    "max_pages_per_host": ("max_pages_per_host", _optional(number(int, 1))),
    "max_depth": ("max_depth", _optional(number(int, 0, MAX_DEPTH - 1))),
    "allow": ("allow", _optional(_pattern)),
    "deny": ("deny", _optional(_pattern)),
}
GNUTELLA_ARGUMENTS: dict[str, tuple[str, Parser]] = {"browse": ("browse", switch)}
AUDIT_ARGUMENTS: dict[str, tuple[str, Parser]] = {"external": ("external", switch)}
SETTINGS: dict[str, tuple[str, Parser]] = {
    "DOWNLOAD_DELAY": ("delay", number(float, 0)),
    "CONCURRENT_REQUESTS_PER_DOMAIN": ("concurrency", number(int, 1)),
    "POLITENESS_IP_DELAY": ("ip_delay", _optional(number(float, 0))),
    "ROBOTSTXT_OBEY": ("obey_robots", switch),
    "SITEMAPS_ENABLED": ("sitemaps", switch),
    "ALLOW_PRIVATE_ADDRESSES": ("allow_private", switch),
    "URLLENGTH_LIMIT": ("max_url_length", number(int, 0)),
    "TRAP_PATH_REPEATS": ("trap_path_repeats", number(int, 0)),
    "TRAP_QUERY_GROWTH": ("trap_query_growth", number(int, 0)),
    "TRAP_REPEATED_PAGES": ("trap_repeated_pages", number(int, 0)),
    "TRAP_FILTER_VIEWS": ("trap_filter_views", number(int, 0)),
    "SKIP_FALSE_PAGES": ("skip_false_pages", switch),
    "SKIP_INTERSTITIALS": ("skip_interstitials", switch),
    "MERGE_URL_VARIANTS": ("merge_url_variants", switch),
    "FOLLOW_HEAD_LINKS": ("follow_head_links", switch),
    "WITHHOLD_PREFERENCE_COOKIES": ("withhold_preference_cookies", switch),
    "SKIP_ACTION_LINKS": ("skip_action_links", switch),
    "NEARDUP_ENABLED": ("neardup_enabled", switch),
    "NEARDUP_DROP": ("neardup_drop", switch),
    "NEARDUP_ALGORITHM": ("neardup_algorithm", _one_of(ALGORITHMS)),
    "NEARDUP_THRESHOLD": ("neardup_threshold", _optional(number(float, 0.01, 1))),
    "USER_AGENT": ("user_agent", _optional(_line)),
    "ROBOTSTXT_USER_AGENT": ("robots_agent", _optional(_line)),
    "DOWNLOAD_MAXSIZE": ("max_size", number(int, 0)),
    "REDIRECT_MAX_TIMES": ("max_redirects", number(int, 0)),
    "DNS_OVERRIDES": ("dns_overrides", _addresses),
    "STRIP_PARAMETERS": ("strip_parameters", _words),
    "FILE_TYPES": ("file_types", _media_types),
    "TEXT_FORMAT": ("text_format", _one_of(("plain", "markdown"))),
    "CONTENT_SELECTOR": ("content_selector", _optional(_selector)),
    "EXCLUDE_SELECTOR": ("exclude_selector", _optional(_selector)),
    "FIELDS": ("fields", parse_fields),
    "RECORD_LINKS": ("record_links", _one_of(LINK_CHOICES)),
    "WARC_ENABLED": ("warc", switch),
    "RESULTS_URL": ("results_url", _optional(results_url)),
    "RENDER_PATTERN": ("render_pattern", _optional(_pattern)),
    "RENDER_TIMEOUT": ("render_timeout", number(float, 0.1)),
    "GNUTELLA_REVERSE_DNS": ("reverse_dns", switch),
}
# Of DEFAULT_REQUEST_HEADERS. These choose a page's version, and the others may be secrets.
HEADERS: dict[str, tuple[str, Parser]] = {
    "Accept": ("accept", _optional(_line)),
    "Accept-Language": ("accept_language", _optional(_line)),
}
_NAMES = ARGUMENTS | GNUTELLA_ARGUMENTS | AUDIT_ARGUMENTS | SETTINGS | HEADERS


def checked(name: str, value: Any, parse: Parser) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise CrawlError(f"{name}={value} is not valid: {error}.") from None


def parse_values(values: Values) -> dict[str, Any]:
    return {name: checked(name, value, _NAMES[name][1]) for name, value in values.items()}


def show_values(values: Values) -> str:
    def show(value: Any) -> str:
        if value in (None, [], {}):
            return "none"
        if isinstance(value, list | dict):
            text = ",".join(value) if isinstance(value, list) else json.dumps(value)
            return text[:LONGEST_SHOWN] + "..." * (len(text) > LONGEST_SHOWN)
        return f"{value:g}" if type(value) is float else str(value)

    return ", ".join(f"{name}={show(value)}" for name, value in values.items())


@dataclass(frozen=True)
class CrawlConfig:
    scope: str = "host"
    max_pages: int | None = None
    max_pages_per_host: int | None = None
    max_depth: int | None = None
    allow: str | None = None
    deny: str | None = None
    browse: bool = False
    external: bool = False
    delay: float = 1.0
    concurrency: int = 1
    ip_delay: float | None = None
    obey_robots: bool = True
    sitemaps: bool = True
    allow_private: bool = False
    max_url_length: int = 8192
    trap_path_repeats: int = 3
    trap_query_growth: int = 8
    trap_repeated_pages: int = 1000
    trap_filter_views: int = settings.TRAP_FILTER_VIEWS
    skip_false_pages: bool = True
    skip_interstitials: bool = True
    merge_url_variants: bool = True
    follow_head_links: bool = True
    withhold_preference_cookies: bool = True
    skip_action_links: bool = True
    neardup_enabled: bool = True
    neardup_drop: bool = True
    neardup_algorithm: str = DEFAULT_ALGORITHM
    neardup_threshold: float | None = None
    user_agent: str | None = settings.USER_AGENT
    robots_agent: str | None = None
    accept: str | None = settings.DEFAULT_REQUEST_HEADERS["Accept"]
    accept_language: str | None = None
    max_size: int = settings.DOWNLOAD_MAXSIZE
    max_redirects: int = 20
    dns_overrides: dict[str, str] = field(default_factory=dict)
    strip_parameters: list[str] = field(default_factory=settings.STRIP_PARAMETERS.copy)
    file_types: list[str] = field(default_factory=list)
    text_format: str = settings.TEXT_FORMAT
    content_selector: str | None = None
    exclude_selector: str | None = None
    fields: dict[str, str | list[str]] = field(default_factory=dict)
    record_links: str = settings.RECORD_LINKS
    warc: bool = False
    results_url: str | None = None
    render_pattern: str | None = None
    render_timeout: float = settings.RENDER_TIMEOUT
    reverse_dns: bool = True

    def with_values(self, values: Values) -> Self:
        return replace(self, **{_NAMES[name][0]: value for name, value in values.items()})

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, own) for name, (own, _) in _NAMES.items()}

    def changed_by(self, values: Values) -> dict[str, Any]:
        own = self.values()
        return {name: value for name, value in values.items() if own[name] != value}

    @cached_property
    def address_delay(self) -> float:
        return self.delay / 4 if self.ip_delay is None else self.ip_delay

    @cached_property
    def trap_limits(self) -> TrapLimits:
        return TrapLimits(
            self.trap_path_repeats,
            self.trap_query_growth,
            self.trap_repeated_pages,
            self.trap_filter_views,
        )

    @cached_property
    def normaliser(self) -> Normaliser:
        return Normaliser(self.strip_parameters)

    @cached_property
    def text_options(self) -> TextOptions:
        return TextOptions(
            self.text_format == "markdown",
            self.content_selector or "",
            self.exclude_selector or "",
            fields=as_fields(self.fields),
            links=self.record_links,
        )

    @cached_property
    def options_digest(self) -> str:
        """Of the settings that make another record of the same page. Empty for the defaults."""
        options = [self.content_selector, self.exclude_selector, self.fields]
        if self.text_format == "plain" and not any(options):
            return ""
        return xxh3_64_hexdigest(json.dumps([self.text_format, *options]).encode())

    @property
    def robots_token(self) -> str:
        return self.robots_agent or PRODUCT_TOKEN

    def denies(self, url: str) -> bool:
        return bool(self.deny and re.search(self.deny, url))

    def patterns_allow(self, url: str) -> bool:
        return not self.denies(url) and bool(not self.allow or re.search(self.allow, url))


@dataclass(frozen=True)
class NodeConfig:
    concurrency: int
    lease: float
    weight: float
    shares_pages: bool
    buckets: int
    retries: int
    jitter: float
    stop_grace: float
    render_tabs: int
    batch_pages: int
    batch_seconds: float
    chosen: dict[str, Any]  # Those of the crawl's settings that the user chose.
    values: dict[str, Any]  # All of them, for a crawl that has none yet.

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        def read(name: str, parse: Parser) -> Any:
            return checked(name, settings[name], parse)

        read("DOWNLOAD_TIMEOUT", number(float, 0.001))
        headers = Headers(settings.getdict("DEFAULT_REQUEST_HEADERS"))
        values = parse_values(
            {name: settings[name] for name in SETTINGS}
            | {name: b", ".join(headers.getlist(name)).decode() for name in HEADERS}
        )
        sources = {name: name for name in SETTINGS}
        sources |= {name: "DEFAULT_REQUEST_HEADERS" for name in HEADERS if name in headers}
        changed = CrawlConfig().changed_by(values)  # Scrapy's defaults differ, and are no choice.
        chosen = {
            name: values[name]
            for name, source in sources.items()
            if (settings.getpriority(source) or 0)
            > SETTINGS_PRIORITIES["default" if name in changed else "project"]
        }
        return cls(
            concurrency=read("CONCURRENT_REQUESTS", number(int, 1)),
            lease=read("CLUSTER_LEASE", number(float, 1)),
            weight=read("CLUSTER_WEIGHT", number(float, 0.01)),
            shares_pages=read("CLUSTER_SHARE_PAGES", switch),
            buckets=read("CLUSTER_BUCKETS", number(int, 1, 65536)),
            retries=read("RETRY_TIMES", number(int, 0)) * settings.getbool("RETRY_ENABLED"),
            jitter=read("DOWNLOAD_DELAY_JITTER", number(float, 0)),
            stop_grace=read("STOP_GRACE", number(float, 0)),
            render_tabs=read("RENDER_TABS", number(int, 1)),
            batch_pages=read("RESULTS_BATCH_PAGES", number(int, 1)),
            batch_seconds=read("RESULTS_BATCH_SECONDS", number(float, 0)),
            chosen=chosen,
            values=values,
        )
