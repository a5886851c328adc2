"""SCHEDULER_FLUSH_ON_START: a fresh crawl, but never at the cost of a running one or of results."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

from scrapy.settings import BaseSettings

from distcrawl.core.jobdir import JobDir, JobState, new_folder_name
from distcrawl.core.notices import notices
from distcrawl.store.base import Store
from distcrawl.store.choose import choose_store
from distcrawl.store.results.journal import scan

LONGEST_FLUSH = 60.0
# What a folder keeps of one crawl. The journal is moved last, so that a crash leaves none behind.
_RESULTS = (
    "warc warc-synced links.sqlite* history.jsonl hostlinks.jsonl feeds.json uploaded.json "
    "journal.jsonl"
)


async def flush(
    store: Store,
    job: JobDir,
    name: str,
    settings: BaseSettings,
    check: Callable[[], Awaitable[None]],
) -> None:
    """`check` may refuse the new crawl, while the old one is still there."""
    async with AsyncExitStack() as stack:
        if store.shared:  # The lock is kept under another name, since the crawl's keys are deleted.
            locks, ticket = choose_store(settings, job.store, f"{name}.flush"), secrets.token_hex(6)
            stack.push_async_callback(locks.close)
            await locks.open()
            while (await locks.take_addresses({name: ticket}, LONGEST_FLUSH))[name]:
                await asyncio.sleep(0.05)
            stack.push_async_callback(locks.free_addresses, [(name, ticket, 0)])
        if record := await store.describe():
            found = await store.list_members()
            # A crawl that nobody has joined yet was made a moment ago, by a node like this one.
            if found.epoch and all(member.node == job.node for member in found.members):
                await check()
                await store.delete(record.buckets)
                notices.info(f"Flushed the crawl {name}, as SCHEDULER_FLUSH_ON_START asks.")
            else:
                notices.warning(
                    f"Other nodes run the crawl {name}, so this one joins it unflushed."
                )
                if record.id == job.state.crawl_id:
                    return
    if job.journal.exists() and any(scan(job.journal, damaged=lambda number: None)):
        # Two folders down, where an export of this one does not look.
        old = job.folder / "flushed" / new_folder_name(job.state.crawl or name).name
        old.mkdir(parents=True)
        for path in [path for pattern in _RESULTS.split() for path in job.folder.glob(pattern)]:
            path.rename(old / path.name)
        notices.info(f"The earlier crawl's results are now in {old}.")
    job.state = JobState(salt=job.state.salt)
    job.save_state()
