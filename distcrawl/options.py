"""One node's settings, checked before anything starts."""

from dataclasses import dataclass
from typing import Any, Self

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from distcrawl.policy import ARGUMENTS, SETTINGS, Parser, Policy, checked, number, parse_values


@dataclass(frozen=True)
class Options:
    concurrency: int
    lease: float
    weight: float
    buckets: int
    retries: int
    jitter: float
    stop_grace: float
    render_pattern: str
    render_tabs: int
    render_timeout: float
    politeness: dict[str, Any]  # Those of the crawl's settings that the user chose.

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        def read(name: str, parse: Parser) -> Any:
            return checked(name, settings[name], parse)

        read("DOWNLOAD_TIMEOUT", number(float, 0.001))
        read("DOWNLOAD_MAXSIZE", number(int, 0))
        values = parse_values({name: settings[name] for name in SETTINGS})
        typed = {
            name: value
            for name, value in values.items()
            if (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["project"]
        }
        return cls(
            concurrency=read("CONCURRENT_REQUESTS", number(int, 1)),
            lease=read("CLUSTER_LEASE", number(float, 1)),
            weight=read("CLUSTER_WEIGHT", number(float, 0.01)),
            buckets=read("CLUSTER_BUCKETS", number(int, 1, 65536)),
            retries=read("RETRY_TIMES", number(int, 0)) * settings.getbool("RETRY_ENABLED"),
            jitter=read("DOWNLOAD_DELAY_JITTER", number(float, 0)),
            stop_grace=read("STOP_GRACE", number(float, 0)),
            render_pattern=read("RENDER_PATTERN", ARGUMENTS["allow"][1]) or "",
            render_tabs=read("RENDER_TABS", number(int, 1)),
            render_timeout=read("RENDER_TIMEOUT", number(float, 0.1)),
            politeness=Policy().changed_by(values) | typed,
        )
