"""What `crawl` and `read` give."""

import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Generator
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]  # As a line of `distcrawl export`.

logger = logging.getLogger("distcrawl")


class Records(ABC):
    """For `for` and for `async for`. Nothing is done before a loop begins, and each loop does the
    work anew. A loop raises CrawlError for what the command would end with."""

    @abstractmethod
    def __iter__(self) -> Generator[Record, None, None]: ...

    @abstractmethod
    def __aiter__(self) -> AsyncIterator[Record]: ...
