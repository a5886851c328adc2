"""What the server needs to know of a web: numbered hosts, each with numbered pages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Web(ABC):
    origins: list[str]  # By host number, such as "http://127.1.0.1:8900".
    pages: int  # On each host.
    crawl_delay: float = 0.0

    @property
    def hosts(self) -> int:
        return len(self.origins)

    def url(self, host: int, page: int) -> str:
        return self.origins[host] + self.path(host, page)

    def robots(self) -> str:
        delay = f"Crawl-delay: {self.crawl_delay:g}\n" if self.crawl_delay else ""
        return f"User-agent: *\nDisallow: /private/\n{delay}"

    @abstractmethod
    def path(self, host: int, page: int) -> str: ...

    @abstractmethod
    def page_at(self, host: int, path: str) -> int | None:
        """The inverse of `path`; None when the host has no such page."""

    @abstractmethod
    def article_id(self, host: int, page: int) -> tuple[int, int]:
        """The host and page where this page's article first appeared."""

    @abstractmethod
    def html(self, host: int, page: int) -> str: ...
