"""Queueing failures again."""

from collections.abc import Callable

from distcrawl.cluster.crawl import Crawl, message
from distcrawl.cluster.ending import total
from distcrawl.cluster.mail import NEW_WORK, letter, post
from distcrawl.cluster.membership import owners_in
from distcrawl.job import Job
from distcrawl.notices import notices
from distcrawl.store.values import Failure, Tally

NOT_KEPT = "not kept"  # Starts the reason of a page whose item a pipeline failed on.


async def retry_failures(crawl: Crawl, wanted: Callable[[Failure], bool]) -> int:
    store, buckets = crawl.store, crawl.record.buckets
    roster = await store.roster()
    owners = owners_in(roster, buckets) if roster.members else None
    await store.send(message("retry", None))
    count = 0
    for bucket, tally in (await store.tally(range(buckets))).items():
        if not tally.failed:
            continue
        async for failures in store.failures(bucket):
            entries = [failure.entry for failure in failures if wanted(failure)]
            count += await store.requeue({bucket: entries})
            if owners:
                hosts = {entry.host for entry in entries}
                await post(crawl, [(owners[bucket], letter(NEW_WORK, host)) for host in hosts])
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
