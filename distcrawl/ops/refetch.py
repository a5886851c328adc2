"""`distcrawl refetch`: queueing again the pages that a lost folder held, by the fetch log."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.retry import wake_owners
from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.mesh.registry import READ_REGISTRY, parse_address, parse_registry
from distcrawl.ops.status import running_nodes
from distcrawl.store.redis.fetchlog import FetchLogStore

TIME_TO_EXPIRE = 15.0  # Longer than the default lease, for which a dead node is still a member.
MOST_NAMED = 20


async def refetch(crawl: Crawl, lost: str, warn: Callable[[str], None]) -> str:
    """`lost` is a node's name, or the address of a `distcrawl node`."""
    store, buckets = crawl.store, crawl.record.buckets
    if not isinstance(store, FetchLogStore):
        raise CrawlError(
            f"{store.location} holds a crawl of one node, and its results with it. "
            "Give the Redis of a cluster, with --redis URL."
        )
    nodes = await _nodes_meant(crawl, store, lost)
    if url := crawl.control.nodes.get(nodes[0]):
        return f"Queued nothing: the results of {lost} are at {url}."
    await _await_absence(crawl, nodes, warn)
    hosts, has_quota = Counter[str](), crawl.config.max_pages is not None
    logged = [node for node in nodes if await store.has_logged(node, buckets)]
    for node in logged:
        await crawl.announce("refetched", node)  # First, for `Crawl.counts_for_host`.
        hosts += await store.queue_again(node, buckets, has_quota=has_quota)
    await wake_owners(crawl, hosts)
    if count := hosts.total():
        if await running_nodes(crawl):
            advice = "The running nodes will fetch them; if they stop first, resume the crawl."
        else:
            advice = "To fetch them, resume the crawl with the command that started it."
        return f"Queued again the {count:,} pages that {lost} fetched. {advice}"
    if logged:
        return f"Queued nothing: the pages of {lost} were queued again before."
    return (
        f"Queued nothing: the store has no log of pages that {lost} fetched. It has none with "
        "CLUSTER_RECEIPTS=False, and none from before a `distcrawl move`."
    )


async def _nodes_meant(crawl: Crawl, store: FetchLogStore, lost: str) -> list[str]:
    """One address may have had several nodes."""
    removed = {}
    if registry := parse_registry(await store.read(*READ_REGISTRY)):
        present = {machine.crawler for machine in registry.machines.values()}
        removed = {
            m.crawler: m.listen for m in registry.removed.values() if m.crawler not in present
        }
    names = crawl.control.nodes.keys() | crawl.control.refetched_nodes | removed.keys()
    address = parse_address(lost, "NODE") if ":" in lost else None
    if nodes := [lost] if lost in names else [n for n, at in removed.items() if at == address]:
        return nodes
    absent = sorted(names.difference(await running_nodes(crawl)))[:MOST_NAMED]
    known = ", ".join(f"{removed[name]} ({name})" if name in removed else name for name in absent)
    raise CrawlError(
        f"{lost} is no node that is lost or has left. Name one of those: {known or 'none so far'}."
    )


async def _await_absence(crawl: Crawl, nodes: list[str], warn: Callable[[str], None]) -> None:
    """What a node fetched after this command would be missed."""
    deadline, has_told = time.monotonic() + TIME_TO_EXPIRE, False
    while running := set(nodes).intersection(await running_nodes(crawl)):
        if time.monotonic() > deadline:
            raise CrawlError(
                f"{min(running)} is running, so its folder is not lost. "
                "If it has just died, try again when its CLUSTER_LEASE is over."
            )
        if not has_told:
            warn(f"Waiting for the lease of {min(running)} to end.")
            has_told = True
        await asyncio.sleep(0.2)
