"""The console for a Redis or a JOBDIR."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from distcrawl.cluster.crawl import Crawl
from distcrawl.console.server import serve
from distcrawl.console.watch import Watch
from distcrawl.core.errors import CrawlError
from distcrawl.ops.report.history import recorded_samples
from distcrawl.ops.target import Place, existing_job, has_private_redis, open_crawl
from distcrawl.store.results.export import journals_in


async def serve_place(
    place: Place, name: str | None, listen: str, say: Callable[[str], None]
) -> None:
    journals: list[Path] = []
    if isinstance(place, Path):
        with suppress(CrawlError):  # Opening the crawl says better what is wrong.
            journals = journals_in([place])
    watch = Watch(lambda: _open_without_locking(place, name), recorded_samples(journals))
    await serve(watch, listen, [Path(place)] if journals else [], say)


def _open_without_locking(place: Place, name: str | None) -> AbstractAsyncContextManager[Crawl]:
    """A short command starts a stopped folder's private Redis, and locks the folder meanwhile.

    A console stays for hours, and would keep `distcrawl up` from resuming.
    """
    if isinstance(place, Path) and has_private_redis(job := existing_job(place)):
        from distcrawl.ops.launch.supervisor.server import redis_answers

        if not redis_answers(job):
            raise CrawlError(
                f"The Redis of {place} runs only with `distcrawl up`. Run that again, "
                f"or see what was done with `distcrawl report {place}`."
            )
    return open_crawl(place, name)
