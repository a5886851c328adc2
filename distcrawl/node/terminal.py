"""Standard error, where notices and progress go. Standard output is left to `-o -`."""

import contextlib
import logging
import sys
from collections.abc import Callable

from scrapy.settings import BaseSettings

from distcrawl.core.notices import notices, printable

MOST_ERRORS = 5  # From spiders, pipelines and Scrapy itself. The log has them all.


class Terminal(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.print_above_display: Callable[[str], None] | None = None
        self.has_failed: Callable[[], bool] = lambda: False  # Then one line will say why.
        self._errors = 0

    def say(self, line: str) -> None:
        if self.print_above_display:
            self.print_above_display(printable(line))
            return
        with contextlib.suppress(OSError):  # A crawl outlives its terminal or pipe.
            print(printable(line), file=sys.stderr, flush=True)

    def show_notices(self, settings: BaseSettings) -> None:
        if settings["LOG_FILE"] or not settings.getbool("LOG_ENABLED"):  # Else the log shows them.
            logging.root.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == notices.name and record.levelno < logging.ERROR:
            self.say(("Warning: " if record.levelno > logging.INFO else "") + record.getMessage())
        elif record.levelno >= logging.ERROR and not self.has_failed():
            self._errors += 1
            if self._errors <= MOST_ERRORS:
                cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
                self.say(f"Warning: {record.getMessage()[:200]}{cause[:200]}")
            elif self._errors == MOST_ERRORS + 1:
                self.say("Warning: further errors are only in the log.")


terminal = Terminal()
