"""SCHEDULER_FLUSH_ON_START: a fresh crawl, but never at the cost of one that is running."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scrapy.settings import BaseSettings

from distcrawl.core.jobdir import JobDir
from distcrawl.core.notices import notices
from distcrawl.store.base import Store
from distcrawl.store.choose import choose_store

LONGEST_FLUSH = 60.0


async def flush(store: Store, job: JobDir, name: str, settings: BaseSettings) -> None:
    async with _alone(store, job, name, settings):
        job.state.crawl_id = None
        if (record := await store.describe()) is None:
            return
        members = await store.list_members()
        # A crawl that nobody has joined yet was made a moment ago, by a node like this one.
        if any(member.node != job.node for member in members.members) or not members.epoch:
            notices.warning(f"Other nodes run the crawl {name}, so this one joins it unflushed.")
        else:
            await store.delete(record.buckets)
            notices.info(f"Flushed the crawl {name}, as SCHEDULER_FLUSH_ON_START asks.")


@asynccontextmanager
async def _alone(
    store: Store, job: JobDir, name: str, settings: BaseSettings
) -> AsyncIterator[None]:
    """The lock is kept under another name, since the crawl's own keys are deleted."""
    if not store.shared:
        yield
        return
    locks, ticket = choose_store(settings, job.store, f"{name}.flush"), secrets.token_hex(6)
    await locks.open()
    try:
        while (await locks.take_addresses({name: ticket}, LONGEST_FLUSH))[name]:
            await asyncio.sleep(0.05)
        try:
            yield
        finally:
            await locks.free_addresses([(name, ticket, 0)])
    finally:
        await locks.close()
