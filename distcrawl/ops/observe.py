"""Looking at a crawl without getting in its way: no server is started, and no folder is locked."""

from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import is_supervised
from distcrawl.ops import laststatus
from distcrawl.ops.launch.mesh.folder import NodeFolder
from distcrawl.ops.launch.processes import redis_answers
from distcrawl.ops.status import crawl_status
from distcrawl.ops.target import Place, existing_job, open_crawl


def open_if_up(place: Place, name: str | None) -> AbstractAsyncContextManager[Crawl]:
    """To start a folder's private Redis would keep `distcrawl up` from resuming."""
    if (
        isinstance(place, Path)
        and is_supervised(job := existing_job(place))
        and not redis_answers(job)
    ):
        raise CrawlError(
            f"The Redis of {place} runs only with `distcrawl up`. Run that again, "
            f"or see what was done with `distcrawl report {place}`."
        )
    return open_crawl(place, name)


async def status_in(folder: Path) -> dict[str, Any] | None:
    """None if only another machine could tell."""
    with suppress(CrawlError):
        if not NodeFolder(existing_job(folder)).exists:
            async with open_if_up(folder, None) as crawl:
                return await crawl_status(crawl)
    return laststatus.read(folder)
