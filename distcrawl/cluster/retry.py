"""Queueing failed and parked URLs again."""

import asyncio
from collections.abc import Callable

from distcrawl.cluster.crawl import Crawl, message
from distcrawl.cluster.ending import total
from distcrawl.cluster.mail import NEW_WORK, letter, post
from distcrawl.cluster.membership import owners_in
from distcrawl.job import Job
from distcrawl.notices import notices
from distcrawl.store.values import Failure, Tally

NOT_KEPT = "not kept"  # Starts the reason of a page whose item a pipeline failed on.
HELD_BACK = "held back"  # Starts the reason of a URL that is parked by a limit.


async def retry_failures(crawl: Crawl, wanted: Callable[[Failure], bool]) -> int:
    await crawl.store.send(message("retry", None))
    return await _requeue(crawl, wanted, parked=False)


async def release_parked(crawl: Crawl) -> int:
    """After a change of scope or limits. Those that still break one are parked again."""
    return await _requeue(crawl, lambda _: True, parked=True)


async def _requeue(crawl: Crawl, wanted: Callable[[Failure], bool], *, parked: bool) -> int:
    store, buckets = crawl.store, crawl.record.buckets
    roster = await store.roster()
    owners = owners_in(roster, buckets) if roster.members else None
    count = 0
    for bucket, tally in (await store.tally(range(buckets))).items():
        if not (tally.skipped if parked else tally.failed):
            continue
        async for failures in store.failures(bucket):
            kept = [each for each in failures if each.reason.startswith(HELD_BACK) == parked]
            entries = [failure.entry for failure in kept if wanted(failure)]
            count += await store.requeue({bucket: entries}, parked=parked)
            if owners:
                hosts = {entry.host for entry in entries}
                await post(crawl, [(owners[bucket], letter(NEW_WORK, host)) for host in hosts])
            await asyncio.sleep(0)
    return count


async def retry_on_resume(crawl: Crawl, job: Job, *, resumed: bool) -> None:
    """A node that exits with "mend that, and run the same command" must then try again."""
    tally = await total(crawl) if resumed else Tally()
    if tally.failed and not (tally.fetched or tally.queued):
        count = await retry_failures(crawl, lambda _: True)
    elif job.state.has_unkept_pages:
        count = await retry_failures(crawl, lambda failure: failure.reason.startswith(NOT_KEPT))
    else:
        return
    job.state.has_unkept_pages = False
    job.save_state()
    notices.info(f"Trying {count:,} failed URLs again.")
