"""Mistakes in Scrapy's own settings, which it would answer with a traceback or not at all."""

import difflib
import os
from pathlib import Path

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings
from scrapy.utils.misc import load_object

from distcrawl.cluster.config import checked, number, switch
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.node.addon import COMPONENTS

LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


def check_settings(settings: BaseSettings) -> None:
    defaults = Settings({"REDIS_PARAMS": {}})
    for name in settings:
        if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]:
            check_type(settings, name, defaults[name])
    checked("CONCURRENT_ITEMS", settings["CONCURRENT_ITEMS"], number(int, 1))
    if settings["LOG_LEVEL"] not in LOG_LEVELS:
        raise CrawlError(f"Choose a LOG_LEVEL from {', '.join(LOG_LEVELS)}.")
    if (log := settings["LOG_FILE"]) and not os.access(Path(log).parent, os.W_OK):
        raise CrawlError(f"Cannot write the log {log}. Name a file in a folder that exists.")


def check_type(settings: BaseSettings, name: str, default: object) -> None:
    if isinstance(default, bool):
        checked(name, settings[name], switch)
    elif isinstance(default, int | float):
        whole = isinstance(default, int) and not name.endswith(("DELAY", "TIMEOUT"))
        if "PRIORITY" not in name:  # Those may be negative.
            checked(name, settings[name], number(int if whole else float, 0))
    elif isinstance(default, dict | BaseSettings):
        try:
            table = settings.getdict(name)
        except (ValueError, TypeError):  # Not shown, since it may hold a password.
            raise CrawlError(f"""{name} is not valid: give JSON, as in {{"key": 1}}.""") from None
        for key, value in table.items() if name in COMPONENTS else ():
            if value is not None:
                _check_component(name, value if isinstance(value, str) and "." in value else key)


def _check_component(setting: str, path: str) -> None:
    try:
        load_object(path)
    except (ImportError, NameError, ValueError) as error:
        raise CrawlError(f"{setting} names {path}, which cannot be loaded: {error}.") from None


def warn_of_misspelt_settings(settings: BaseSettings, known: list[str]) -> None:
    for name in set(settings).difference(known):
        if not name.startswith("REDIS_"):
            for close in difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.85):
                notices.warning(f"distcrawl has no setting {name}. Did you mean {close}?")
