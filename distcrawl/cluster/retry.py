"""Queueing failed and parked URLs again."""

import asyncio
from collections.abc import Callable, Iterable

from distcrawl.cluster.control import message
from distcrawl.cluster.crawl import Crawl, total
from distcrawl.cluster.inbox import NEW_WORK, hint, post
from distcrawl.cluster.membership import owners_in
from distcrawl.core.jobdir import JobDir
from distcrawl.core.notices import notices
from distcrawl.core.reasons import Code, Reason
from distcrawl.store.values import Counts, Failure

BATCH = 1000


def _is(failure: Failure, code: Code) -> bool:
    return Reason.parse(failure.reason).code is code


async def retry_failures(crawl: Crawl, wanted: Callable[[Failure], bool]) -> int:
    await crawl.store.send(message("retry", None))
    return await _requeue(crawl, wanted, parked=False)


async def release_parked(
    crawl: Crawl, host: str | None = None, stays: Callable[[Failure], bool] = lambda _: False
) -> int:
    """After a change of scope or limits. Those that still break one are parked again."""

    def wanted(parked: Failure) -> bool:
        own = parked.entry.host
        return host in (None, own) and not (stays(parked) or own in crawl.control.blocked)

    return await _requeue(crawl, wanted, parked=True)


async def wake_owners(crawl: Crawl, hosts: Iterable[str]) -> None:
    """For work that was queued from outside the cluster."""
    owners = owners_in(await crawl.store.list_members(), crawl.record.buckets)
    await post(crawl, [(owners[crawl.bucket_of(host)], hint(NEW_WORK, host)) for host in hosts])


async def _requeue(crawl: Crawl, wanted: Callable[[Failure], bool], *, parked: bool) -> int:
    store, count, hosts = crawl.store, 0, set[str]()
    for bucket, counts in (await store.counts(range(crawl.record.buckets))).items():
        if not (counts.skipped if parked else counts.failed):
            continue
        entries = []  # Gathered first, or a running node could keep the same ones again meanwhile.
        async for failures in store.failures(bucket):
            kept = [each for each in failures if _is(each, Code.HELD_BACK) == parked]
            entries += [failure.entry for failure in kept if wanted(failure)]
        for start in range(0, len(entries), BATCH):
            count += await store.requeue({bucket: entries[start : start + BATCH]}, parked=parked)
            await asyncio.sleep(0)
        hosts.update(entry.host for entry in entries)
    await wake_owners(crawl, hosts)
    return count


async def retry_on_resume(crawl: Crawl, job: JobDir, *, resumed: bool) -> None:
    """A node that exits with "mend that, and run the same command" must then try again."""
    counts = await total(crawl) if resumed else Counts()
    if counts.failed and not (counts.fetched or counts.queued):
        count = await retry_failures(crawl, lambda _: True)
    elif job.state.has_unkept_pages:
        count = await retry_failures(crawl, lambda failure: _is(failure, Code.NOT_KEPT))
    else:
        return
    job.state.has_unkept_pages = False
    job.save_state()
    notices.info(f"Trying {count:,} failed URLs again.")
