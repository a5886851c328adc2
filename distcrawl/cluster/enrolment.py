"""How a starting node finds its crawl or creates it, and whose values then hold."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from distcrawl.cluster.config import WEB, CrawlConfig, Values, show_values
from distcrawl.cluster.crawl import Crawl, total
from distcrawl.cluster.retry import release_parked
from distcrawl.cluster.seeds import SeedDigest, SeedList, pack_seeds
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, is_supervised
from distcrawl.core.notices import notices
from distcrawl.store.base import CrawlGone, Store
from distcrawl.store.values import CrawlRecord

NO_SEEDS = "Give a file of URLs (for Gnutella, host:port), or the list itself: -a seeds=seeds.txt"
SCOPE_COPY = "scope.cache"
FOUNDER_WAIT = 10.0  # A node with no seeds may start a moment before the one that has them.


@dataclass(frozen=True)
class CrawlSpec:
    """The crawl that a node's spider asks for."""

    name: str
    values: Values  # The scope and limits that the user gave.
    # Given a crawl's values, it spells the seeds by them. Given None, by the node's own.
    seeds: Callable[[CrawlConfig | None], Iterable[str]] | None
    seeds_source: str | None = None  # What `seeds` reads, if that may be a file.
    arguments: str = ""  # The spider's other arguments, as one text. It may hold secrets.
    protocol: str = WEB
    defaults: Values = field(default_factory=dict)  # For a new crawl, where the user gave none.
    hooks: str = ""  # The name of a site spider's class, if it has hooks of its own.


async def enrol(
    store: Store, job: JobDir, spec: CrawlSpec, seeds: SeedList | None, values: Values, buckets: int
) -> Crawl:
    """`values` are all that the node has, and stand where the crawl has none yet."""
    name = spec.name
    if job.state.crawl_id and (error := elsewhere(job, name, shared=store.shared)):
        raise error  # Even if the store has the crawl: that is the copy that a move left behind.
    has_seeded = await store.seeded() > 0
    record = await store.describe()
    if job.state.crawl_id and (record is None or record.id != job.state.crawl_id):
        if not store.shared and is_supervised(job):
            raise CrawlError(f"{job.folder} belongs to `distcrawl up`. Resume it with that.")
        raise crawl_gone(store, job)
    if record is None and has_seeded:
        raise CrawlError(
            f"{store.location} holds part of a crawl {name}, from an unfinished `distcrawl move`. "
            "Run the move again, or choose another name with -a crawl=NAME."
        )
    own = CrawlConfig().with_values(values)
    if record is None and seeds:
        id_ = secrets.token_hex(8)
        digest = _digest(spec.arguments, id_)
        definition = Crawl.define(seeds.digest, own, spec.protocol, digest, spec.hooks)
        draft = CrawlRecord(id_, buckets, len(seeds.chunks), definition)
        record = await store.create(draft, seeds.chunks)
    deadline = time.monotonic() + FOUNDER_WAIT * store.shared
    while record is None:
        if time.monotonic() >= deadline:
            raise CrawlError(f"No seeds, and no crawl {name} in {store.location}. {NO_SEEDS}")
        await asyncio.sleep(0.2)
        record = await store.describe()
    crawl = Crawl(store, record)
    if crawl.protocol != spec.protocol:
        raise CrawlError(
            f"The crawl {name} in {store.location} is a {crawl.protocol} crawl. "
            "Run the spider that started it, or choose another name with -a crawl=NAME."
        )
    if crawl.hooks and not spec.hooks:
        raise CrawlError(
            f"The crawl {name} in {store.location} was started by the spider {crawl.hooks}, whose "
            "hooks this one lacks. Run that spider, or start another crawl with -a crawl=NAME "
            "and its own JOBDIR."
        )
    await crawl.follow_scope(job.folder / SCOPE_COPY)
    if seeds and not await _has_seeds(crawl, spec, seeds):
        raise CrawlError(
            f"The crawl {name} in {store.location} has other seeds. Start another with "
            "-a crawl=NAME and its own JOBDIR, or extend this one with `distcrawl add`."
        )
    arguments = _digest(spec.arguments, record.id) or None
    lacks_arguments = arguments and crawl.control.arguments is None
    if lacks_arguments or own.values().keys() - crawl.control.named:
        language = {"Accept-Language": own.accept_language or "en"}  # As the first release sent.
        await crawl.announce("adopt", [own.values() | language, arguments])
    if arguments and arguments != crawl.control.arguments:
        raise CrawlError(
            f"The crawl {name} in {store.location} was started with other spider arguments. "
            "Start another with -a crawl=NAME and its own JOBDIR, or replace this one with "
            "-s SCHEDULER_FLUSH_ON_START=True. To join it, give the same arguments or none."
        )
    job.state.crawl, job.state.crawl_id, job.state.shared = name, record.id, store.shared
    job.save_state()
    return crawl


def _digest(arguments: str, crawl_id: str) -> str:
    """Salted and slow, since an argument may be a password."""
    secret = arguments.encode(errors="surrogatepass")
    return arguments and hashlib.pbkdf2_hmac("sha256", secret, crawl_id.encode(), 100_000).hex()


async def _has_seeds(crawl: Crawl, spec: CrawlSpec, seeds: SeedList) -> bool:
    """The node read them with its own STRIP_PARAMETERS, which may not be the crawl's."""
    if seeds.digest == crawl.seed_digest:
        return True
    known = (crawl.seed_digest, await _digest_now(crawl))
    if seeds.digest in known:
        return True
    for config in (crawl.first_config, crawl.config):
        if spec.seeds and (await pack_seeds(spec.seeds(config))).digest in known:
            return True
    return False


async def _digest_now(crawl: Crawl) -> str:
    """A seeds file may have grown by just what `distcrawl add` was given."""
    digest = SeedDigest()
    async for batch in crawl.seeds():
        for url in batch:
            digest.add(url)
    return str(digest)


def elsewhere(job: JobDir, name: str, *, shared: bool) -> CrawlError | None:
    """Why the folder's crawl is not the one of this name in this kind of store, if it is not."""
    if job.state.crawl != name:
        return CrawlError(
            f"{job.folder} belongs to the crawl {job.state.crawl}, not {name}. "
            f"Resume it with -a crawl={job.state.crawl}, or choose another JOBDIR."
        )
    if job.state.shared != shared:
        home = "on a Redis: set REDIS_URL" if job.state.shared else "in itself: unset REDIS_URL"
        return CrawlError(
            f"{job.folder} keeps its crawl {home}, move the crawl with `distcrawl move`, "
            "or choose another JOBDIR."
        )
    return None


def crawl_gone(store: Store, job: JobDir) -> CrawlGone:
    return CrawlGone(
        f"{store.location} has lost this crawl: it is empty or holds another, so the crawl is "
        f"incomplete. The results so far are in {job.folder}. Restore the store's data, "
        "or start again with a new JOBDIR."
    )


async def apply_new_values(crawl: Crawl, job: JobDir, values: Values, *, resumed: bool) -> None:
    """A value that this folder's command already had is not new, or a restart would undo `set`."""
    old = {
        name: value for name, value in values.items() if (name, value) in job.state.values.items()
    }
    if kept := {name: crawl.config.values()[name] for name in crawl.config.changed_by(old)}:
        notices.info(f"The crawl keeps {show_values(kept)}, as set since this command last ran.")
    await apply_values(crawl, {n: v for n, v in values.items() if n not in old}, resumed=resumed)
    refused = crawl.config.changed_by(values).keys() - old.keys()
    job.state.values = {name: value for name, value in values.items() if name not in refused}
    job.save_state()


async def apply_values(crawl: Crawl, values: Values, *, resumed: bool) -> None:
    """A stopped crawl takes the node's values; a running one keeps its own."""
    if crawl.control.paused:
        notices.warning("The crawl is paused. `distcrawl resume` lets it go on.")
    if not (changes := crawl.config.changed_by(values)):
        return
    before = show_values({name: crawl.config.values()[name] for name in changes})
    if not resumed:
        notices.warning(
            f"The running crawl has {before}, which this node follows in place of its own "
            f"{show_values(changes)}. `distcrawl set` changes the crawl."
        )
        return
    if "max_pages" in changes:
        await crawl.store.reset_quota((await total(crawl)).fetched)
    await release_parked(crawl)  # First, so that a crash in between cannot leave them parked.
    await crawl.announce("set", changes)
    notices.info(f"The crawl now has {show_values(changes)}; it had {before}.")
