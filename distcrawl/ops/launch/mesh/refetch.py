"""`distcrawl refetch`: queueing again, from the fetch log, the pages that a lost node held."""

from collections import Counter

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.retry import wake_owners
from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.mesh.connections import parse_address
from distcrawl.ops.launch.mesh.registry import READ_REGISTRY, parse_registry
from distcrawl.store.redis.fetchlog import (
    FetchLogStore,
)


async def refetch_pages(crawl: Crawl, lost: str) -> str:
    """`lost` is a node's address or name."""
    store = crawl.store
    if not isinstance(store, FetchLogStore) or not (
        registry := parse_registry(await store.read(*READ_REGISTRY))
    ):
        raise CrawlError(f"{store.location} is no cluster of `distcrawl node`. Give one of those.")
    present = {m.crawler for m in registry.machines.values()}
    removed = {m.crawler: m.listen for m in registry.removed.values() if m.crawler not in present}
    address = parse_address(lost, "NODE") if ":" in lost else None
    if not (nodes := [name for name, at in removed.items() if lost == name or address == at]):
        known = ", ".join(f"{listen} ({name})" for name, listen in removed.items()) or "none so far"
        raise CrawlError(f"{lost} is no node that is lost or has left. Name one of those: {known}.")
    hosts, has_quota = Counter[str](), crawl.config.max_pages is not None
    for node in nodes:
        hosts += await store.queue_again(node, crawl.record.buckets, has_quota=has_quota)
    await wake_owners(crawl, hosts)
    if not (count := hosts.total()):
        return f"Queued nothing: {lost} fetched no pages, or they were queued again before."
    return f"Queued again the {count:,} pages that {lost} fetched. The nodes will fetch them."
