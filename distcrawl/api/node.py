"""The node that `distcrawl.crawl` starts. It is given what a crawl file would hold."""

import os
import sys
from pathlib import Path

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable
from distcrawl.ops.launch.node import take_arguments


def main() -> None:
    table = take_arguments()
    os.environ["SCRAPY_SETTINGS_MODULE"] = "distcrawl.settings"
    from scrapy.cmdline import execute
    from scrapy.utils.project import get_project_settings

    from distcrawl.ops.launch.crawlfile import CrawlFile

    try:
        words = CrawlFile.of(table, get_project_settings(), Path()).words
    except CrawlError as error:
        sys.exit(printable(f"Error: {error}"))
    # The caller reads the notices. The log has a file, in JOBDIR or by LOG_FILE.
    has_own_log = bool(table["settings"].get("LOG_FILE"))
    execute(["distcrawl", "crawl", *words, "-s", f"LOG_ENABLED={has_own_log}"])


if __name__ == "__main__":
    main()
