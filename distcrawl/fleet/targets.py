"""The scrapyds that scrapy.cfg names, read as scrapyd-deploy reads them."""

import configparser
import os
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from scrapy.utils.conf import get_config

from distcrawl.errors import CrawlError
from distcrawl.fleet.scrapyd import Scrapyd

DEFAULT_PROJECT = "distcrawl"


def read_targets(chosen: Sequence[str]) -> list[Scrapyd]:
    """Those chosen; else each [deploy:NAME]; else [deploy], whose values the others inherit."""
    sections = _sections()
    shared = sections.get("deploy", {})
    named = {
        title.removeprefix("deploy:"): shared | values
        for title, values in sections.items()
        if title != "deploy"
    }
    known = ({"default": shared} if "url" in shared else {}) | named
    if not known:
        raise CrawlError(
            "No scrapy.cfg in or above this folder names a scrapyd. "
            "Add a section [deploy:pc1] with the line url = http://pc1:6800/"
        )
    for name in chosen:
        if name not in known:
            raise CrawlError(f"scrapy.cfg has no target {name}. Choose from: {', '.join(known)}.")
    return [_target(name, known[name]) for name in dict.fromkeys(chosen or named or known)]


def _sections() -> dict[str, dict[str, str]]:
    try:
        config = get_config()
        return {
            title: {name: os.path.expandvars(value) for name, value in config.items(title)}
            for title in config.sections()
            if title.partition(":")[0] == "deploy"
        }
    except (configparser.Error, UnicodeError) as error:  # Its text may quote a password.
        raise CrawlError(
            f"scrapy.cfg cannot be read ({type(error).__name__}). "
            "Give each [section] once, with lines of NAME = VALUE, and write % as %%."
        ) from None


def _target(name: str, values: Mapping[str, str]) -> Scrapyd:
    url = values.get("url", "")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or "@" in url:
        raise CrawlError(
            f"The target {name} in scrapy.cfg needs a line such as url = http://pc1:6800/, "
            "with any username and password on lines of their own."
        )
    login = (values["username"], values.get("password", "")) if values.get("username") else None
    return Scrapyd(name, url, values.get("project", DEFAULT_PROJECT), login)
