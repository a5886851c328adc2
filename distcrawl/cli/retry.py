"""`distcrawl retry`."""

import re

import click

from distcrawl.core.errors import CrawlError
from distcrawl.ops.target import Place, one_place, open_crawl, target_options


@click.command()
@click.argument("places", nargs=-1, metavar="[JOBDIR]")
@target_options
@click.option("--reason", metavar="REGEX", help="Only failures whose reason has a match.")
def retry(
    places: tuple[str, ...],
    redis: str | None,
    job: str | None,
    crawl: str | None,
    reason: str | None,
) -> None:
    """Queue a crawl's failed URLs again. The crawl may be running.

    \b
    distcrawl export job --failures
    distcrawl retry job
    distcrawl retry --redis redis://server --reason 'HTTP 5'
    """
    import asyncio

    try:
        pattern = re.compile(reason or "")
    except re.error as error:
        raise CrawlError(f"--reason is no regular expression ({error}). Correct it.") from None
    click.echo(asyncio.run(_retry(one_place(redis, job, *places), crawl, pattern)))


async def _retry(place: Place, name: str | None, pattern: re.Pattern[str]) -> str:
    from distcrawl.cluster.ending import total
    from distcrawl.cluster.retry import retry_failures

    async with open_crawl(place, name) as crawl:
        tally = await total(crawl)
        if not tally.failed:
            return "The crawl has no failures, so nothing was queued."
        count = await retry_failures(crawl, lambda failure: bool(pattern.search(failure.reason)))
        is_running = bool((await crawl.store.list_members()).members)
    if not count:
        return (
            f"Queued 0 of {tally.failed:,} failed URLs: no reason matches. "
            "`distcrawl export JOBDIR --failures` lists the reasons."
        )
    if crawl.config.max_pages is not None and tally.fetched >= crawl.config.max_pages:
        advice = "The crawl has reached max_pages, so resume it with a larger one."
    elif is_running:
        advice = "The running nodes will fetch them; if they stop first, resume the crawl."
    else:
        advice = "To fetch them, resume the crawl with the command that started it."
    return f"Queued {count:,} of {max(count, tally.failed):,} failed URLs again. {advice}"
