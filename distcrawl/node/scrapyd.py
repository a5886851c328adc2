"""What a node does differently as a scrapyd job.

scrapyd tells its clients neither a job's output nor its exit status, only where its log is. So the
log gets all that a terminal would, and each run's part of it starts with STARTED.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from scrapy.settings import BaseSettings

import distcrawl
from distcrawl.core.errors import CrawlError
from distcrawl.node.log import terminal
from distcrawl.store.choose import uses_redis

STARTED = "Started by scrapyd"
FLEET_ARGUMENT = "_fleet"  # The node has no seeds of its own, so it must have a Redis.
PROGRESS_INTERVAL = 60.0


def is_hosted(spider_arguments: Mapping[str, object]) -> bool:
    return "SCRAPY_PROJECT" in os.environ and "_job" in spider_arguments


def configure_for_scrapyd(
    settings: BaseSettings, spider: str, arguments: Mapping[str, str]
) -> None:
    if settings["LOG_FILE"]:
        settings.set("LOG_FILE_APPEND", True, "cmdline")  # Two writers share the file.
        with Path(settings["LOG_FILE"]).open("ab") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
    settings.set("PROGRESS_INTERVAL", PROGRESS_INTERVAL, "project")
    # Whoever reads the log does not know scrapyd's working folder.
    folder = Path(settings["JOBDIR"] or Path("crawls", spider, arguments["_job"])).absolute()
    settings.set("JOBDIR", str(folder), "cmdline")

    home = Path(distcrawl.__file__).parent.parent
    terminal.say(f"{STARTED} as process {os.getpid()}, with distcrawl from {home}.")
    if home.suffix != ".egg" and any(Path(entry).suffix == ".egg" for entry in sys.path):
        terminal.say(
            f"Warning: the distcrawl in {home} hides any that was deployed. "
            "Uninstall it from scrapyd's Python, and start scrapyd outside a checkout."
        )
    if FLEET_ARGUMENT in arguments and not uses_redis(settings):
        raise CrawlError(
            "This node was given no Redis. Set DISTCRAWL_REDIS_URL in scrapyd's environment, "
            "or give `distcrawl fleet start` the option --redis URL."
        )
