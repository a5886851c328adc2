"""One node's settings, checked before anything starts."""

from dataclasses import dataclass
from typing import Any, Self

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from distcrawl.cluster.config import SETTINGS, Parser, Policy, checked, number, parse_values


@dataclass(frozen=True)
class Options:
    concurrency: int
    lease: float
    weight: float
    buckets: int
    retries: int
    jitter: float
    stop_grace: float
    render_tabs: int
    politeness: dict[str, Any]  # Those of the crawl's settings that the user chose.
    values: dict[str, Any]  # All of them, for a crawl that has none yet.

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        def read(name: str, parse: Parser) -> Any:
            return checked(name, settings[name], parse)

        read("DOWNLOAD_TIMEOUT", number(float, 0.001))
        values = parse_values({name: settings[name] for name in SETTINGS})
        changed = Policy().changed_by(values)  # Scrapy's defaults differ too, and are no choice.
        chosen = {
            name: value
            for name, value in values.items()
            if (settings.getpriority(name) or 0)
            > SETTINGS_PRIORITIES["default" if name in changed else "project"]
        }
        return cls(
            concurrency=read("CONCURRENT_REQUESTS", number(int, 1)),
            lease=read("CLUSTER_LEASE", number(float, 1)),
            weight=read("CLUSTER_WEIGHT", number(float, 0.01)),
            buckets=read("CLUSTER_BUCKETS", number(int, 1, 65536)),
            retries=read("RETRY_TIMES", number(int, 0)) * settings.getbool("RETRY_ENABLED"),
            jitter=read("DOWNLOAD_DELAY_JITTER", number(float, 0)),
            stop_grace=read("STOP_GRACE", number(float, 0)),
            render_tabs=read("RENDER_TABS", number(int, 1)),
            politeness=chosen,
            values=values,
        )
