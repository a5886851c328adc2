"""The URLs that the site spider's `seeds` stands for."""

from collections.abc import Callable, Iterator

from scrapy.settings import BaseSettings

from distcrawl.cluster.config import CrawlConfig, parse_values
from distcrawl.core.notices import notices
from distcrawl.web.seeds import read_seeds
from distcrawl.web.urls import origin_of, target_of


def seed_urls(seeds: str, settings: BaseSettings, config: CrawlConfig | None) -> Iterator[str]:
    """With no `config`, they are being checked before the crawl starts. Only that pass warns."""
    warn: Callable[[str], None] = (lambda _: None) if config else notices.warning
    if config is None:
        values = parse_values({"STRIP_PARAMETERS": settings["STRIP_PARAMETERS"]})
        config = CrawlConfig().with_values(values)
    warned = False
    for url in read_seeds(seeds, config.normaliser, warn):
        if "@" in url and url != (bare := origin_of(url) + target_of(url)):
            url = bare  # Or the password would be in every record.
            if not warned:
                warn(f"The login in the seed {url} is not used. Set HTTPAUTH_*.")
                warned = True
        yield url
