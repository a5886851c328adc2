"""How a starting node finds its crawl or creates it, and whose values then hold."""

import asyncio
import secrets
import time

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ending import total
from distcrawl.cluster.seedlist import SeedList
from distcrawl.errors import CrawlError
from distcrawl.job import Job
from distcrawl.notices import notices
from distcrawl.policy import Policy, Values, show_values
from distcrawl.store.base import CrawlGone, Store
from distcrawl.store.values import CrawlRecord

NO_SEEDS = "Give a file of URLs, or the URLs themselves: -a seeds=seeds.txt"
FOUNDER_WAIT = 10.0  # A node with no seeds may start a moment before the one that has them.


async def enrol(
    store: Store, job: Job, name: str, seeds: SeedList | None, values: Values, buckets: int
) -> Crawl:
    record = await store.describe()
    if job.state.crawl_id and (record is None or record.id != job.state.crawl_id):
        raise _lost_crawl(store, job, name)
    if record is None and seeds:
        definition = Crawl.define(seeds.digest, Policy().with_values(values))
        draft = CrawlRecord(secrets.token_hex(8), buckets, len(seeds.chunks), definition)
        record = await store.create(draft, seeds.chunks)
    deadline = time.monotonic() + FOUNDER_WAIT * store.shared
    while record is None:
        if time.monotonic() >= deadline:
            raise CrawlError(f"No seeds, and no crawl {name} in {store.location}. {NO_SEEDS}")
        await asyncio.sleep(0.2)
        record = await store.describe()
    crawl = Crawl(store, record)
    if seeds and seeds.digest != crawl.seed_digest:
        raise CrawlError(
            f"The crawl {name} in {store.location} has other seeds. Start another with "
            "-a crawl=NAME and its own JOBDIR, or extend this one with `distcrawl add`."
        )
    job.state.crawl, job.state.crawl_id, job.state.shared = name, record.id, store.shared
    job.save_state()
    await crawl.read_log()
    return crawl


def _lost_crawl(store: Store, job: Job, name: str) -> CrawlError:
    if job.state.crawl != name:
        return CrawlError(
            f"{job.folder} belongs to the crawl {job.state.crawl}, not {name}. "
            f"Resume it with -a crawl={job.state.crawl}, or choose another JOBDIR."
        )
    if job.state.shared != store.shared:
        home = "on a Redis: set REDIS_URL" if job.state.shared else "in itself: unset REDIS_URL"
        return CrawlError(
            f"{job.folder} keeps its crawl {home}, move the crawl with `distcrawl move`, "
            "or choose another JOBDIR."
        )
    return crawl_gone(store, job)


def crawl_gone(store: Store, job: Job) -> CrawlGone:
    return CrawlGone(
        f"{store.location} has lost this crawl: it is empty or holds another, so the crawl is "
        f"incomplete. The results so far are in {job.folder}. Restore the store's data, "
        "or start again with a new JOBDIR."
    )


async def settle_values(crawl: Crawl, values: Values, *, resumed: bool) -> None:
    """A stopped crawl takes the node's values; a running one keeps its own."""
    if not (changes := crawl.policy.changed_by(values)):
        return
    before = show_values({name: crawl.policy.values()[name] for name in changes})
    if not resumed:
        notices.warning(
            f"The running crawl has {before}, which this node follows in place of its own "
            f"{show_values(changes)}. To change the crawl, stop all nodes and resume with these."
        )
        return
    if "max_pages" in changes:
        await crawl.store.reset_permits((await total(crawl)).fetched)
    await crawl.announce("set", changes)
    notices.info(f"The crawl now has {show_values(changes)}; it had {before}.")
