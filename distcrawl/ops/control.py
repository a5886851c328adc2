"""Changing a crawl without a restart. A value is checked first, then sent once, to the log."""

import asyncio
import difflib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgpack

from distcrawl.cluster.config import parse_values, show_values
from distcrawl.cluster.control import EVERY_NODE, INHERIT
from distcrawl.cluster.crawl import Crawl, total
from distcrawl.cluster.retry import release_parked, retry_failures, wake_owners
from distcrawl.cluster.seeds import SEEDS_PER_CHUNK
from distcrawl.cluster.status import Status
from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import Code, Reason
from distcrawl.ops.launch.mesh.registry import READ_REGISTRY, parse_address, parse_registry
from distcrawl.ops.status import running_nodes
from distcrawl.ops.why import link_entry, locate, typed_host, typed_url
from distcrawl.store.redis.fetchlog import FetchLogStore
from distcrawl.store.values import ROBOTS, STATE, by_bucket, note_name

TIME_TO_CONFIRM = 3.0
TIME_TO_LEAVE = 15.0

_SHORT_NAMES = {
    "delay": "DOWNLOAD_DELAY",
    "concurrency": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "ip_delay": "POLITENESS_IP_DELAY",
}
_FOR_ONE_HOST = (
    *("DOWNLOAD_DELAY", "CONCURRENT_REQUESTS_PER_DOMAIN", "max_pages_per_host", "allow", "deny"),
    *("ROBOTSTXT_OBEY", "TRAP_PATH_REPEATS", "TRAP_QUERY_GROWTH", "TRAP_REPEATED_PAGES"),
)


class CommandResult(NamedTuple):
    """What a command did, and which nodes have confirmed it."""

    summary: str
    confirmed: list[str]
    silent: list[str]  # Nodes that have not confirmed in time. They will read it when they can.


async def pause(crawl: Crawl) -> CommandResult:
    return await _announce(crawl, "pause", True, "Paused: no new request is sent until `resume`.")


async def resume(crawl: Crawl) -> CommandResult:
    return await _announce(crawl, "pause", False, "Resumed.")


async def stop(crawl: Crawl) -> CommandResult:
    return await _stop_nodes(crawl, EVERY_NODE, "Stopped. The crawl's own command resumes it.")


async def drain(crawl: Crawl, node: str) -> CommandResult:
    """`node` may be any part of a name that only one node has."""
    names = await running_nodes(crawl)
    matches = [node] if node in names else [name for name in names if node in name]
    if len(matches) != 1:
        problem = "more than one node" if matches else "no running node"
        raise CrawlError(f"{node} names {problem}. The nodes are: {', '.join(names) or 'none'}.")
    return await _stop_nodes(crawl, matches[0], f"Drained {matches[0]}: it hands over and exits.")


async def block(crawl: Crawl, host: str) -> CommandResult:
    host = typed_host(host)
    summary = f"Blocked {host}; its URLs are kept.{await _note_about(crawl, host)}"
    return await _announce(crawl, "block", [host, True], summary)


async def unblock(crawl: Crawl, host: str) -> CommandResult:
    await crawl.read_log()
    if (host := typed_host(host)) not in crawl.control.blocked:
        blocked = ", ".join(sorted(crawl.control.blocked)[:20]) or "none"
        raise CrawlError(f"{host} is not blocked. The blocked hosts are: {blocked}.")
    result = await _announce(crawl, "block", [host, False], f"Unblocked {host}.")
    return await _with_parked_released(crawl, result, host)


async def set_values(
    crawl: Crawl, typed: Mapping[str, str], host: str | None = None
) -> CommandResult:
    await crawl.read_log()
    named = {_full_name(crawl, name, for_host=bool(host)): text for name, text in typed.items()}
    if not named:
        raise CrawlError("Nothing to set. Give NAME=VALUE, such as delay=2.")
    inherited = {name: text for name, text in named.items() if host and text == INHERIT}
    values = parse_values({n: text for n, text in named.items() if n not in inherited}) | inherited
    if host:
        host = typed_host(host)
        summary = f"{host} now has {show_values(values)}.{await _note_about(crawl, host)}"
        result = await _announce(crawl, "set host", [host, values], summary)
        return await _with_parked_released(crawl, result, host)
    summary = f"The crawl now has {show_values(values)}."
    if "max_depth" in values and crawl.config.max_depth is not None:
        summary += " Pages at the old max_depth are followed further when their nodes next start."
    if crawl.config.max_pages is None and values.get("max_pages"):
        result = await _start_counting(crawl, values, summary)
    else:
        result = await _announce(crawl, "set", values, summary)
    return await _with_parked_released(crawl, result, None)


async def add_seeds(crawl: Crawl, urls: Iterable[str]) -> CommandResult:
    seeds = list(dict.fromkeys(urls))
    chunks = [seeds[i : i + SEEDS_PER_CHUNK] for i in range(0, len(seeds), SEEDS_PER_CHUNK)]
    if not chunks:
        raise CrawlError("No seeds to add. Give URLs, or a file of them.")
    for chunk in chunks:
        await crawl.announce("seeds added", chunk)
    result = await _confirmation(crawl, "")  # The scope is widened before any is fetched.
    store, seen = crawl.store, 0
    for chunk in chunks:
        entries = [(crawl.bucket_of(entry.host), entry) for entry in map(link_entry, chunk)]
        for bucket, entry in entries if len(chunks) == 1 else ():  # Too slow for a long list.
            seen += await store.seen_depth(bucket, entry.fingerprint) is not None
        revisit = crawl.config.max_depth is not None
        await wake_owners(crawl, await store.add(by_bucket(entries), revisit=revisit))
    summary = f"Added {len(seeds):,} seed{'s' * (len(seeds) > 1)}."
    if seen:
        summary += f" {seen:,} had been seen, and will be fetched again only after `forget`."
    return result._replace(summary=summary)


async def forget(crawl: Crawl, url: str) -> CommandResult:
    found = await locate(crawl, url := typed_url(url, crawl))
    if found.depth is None:
        raise CrawlError(f"The crawl has never seen {url}. `distcrawl why` may say why.")
    if found.ahead is not None:
        raise CrawlError(f"{url} is still queued. To keep it from being fetched, `set deny=...`.")
    parked = bool(found.failure and Reason.parse(found.failure.reason).code is Code.HELD_BACK)
    await crawl.store.forget(found.bucket, found.fingerprint, parked=parked)
    summary = f"Forgot {url}. It is fetched again if a {crawl.unit} links to it, or after `add`."
    return await _announce(crawl, "forget", url, summary)


async def retry(crawl: Crawl, reason: re.Pattern[str]) -> str:
    counts = await total(crawl)
    if not counts.failed:
        return "The crawl has no failures, so nothing was queued."
    if not (count := await retry_failures(crawl, lambda each: bool(reason.search(each.reason)))):
        return (
            f"Queued 0 of {counts.failed:,} failed URLs: no reason matches. "
            "`distcrawl export JOBDIR --failures` lists the reasons."
        )
    if crawl.config.max_pages is not None and counts.fetched >= crawl.config.max_pages:
        advice = "The crawl has reached max_pages, so resume it with a larger one."
    elif await running_nodes(crawl):
        advice = "The running nodes will fetch them; if they stop first, resume the crawl."
    else:
        advice = "To fetch them, resume the crawl with the command that started it."
    return f"Queued {count:,} of {max(count, counts.failed):,} failed URLs again. {advice}"


async def refetch(crawl: Crawl, lost: str) -> str:
    """Queue again the pages that a lost `distcrawl node` held. `lost` is its address or name."""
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


async def delete(crawl: Crawl) -> None:
    if await running_nodes(crawl):
        raise CrawlError(f"The crawl {crawl.name} is running. Run `distcrawl stop` first.")
    await crawl.store.delete(crawl.record.buckets)


async def _start_counting(crawl: Crawl, values: Mapping[str, Any], summary: str) -> CommandResult:
    """With no max_pages, nodes use no page quota. So pages are counted once, in a short pause."""
    was_paused = crawl.control.paused
    await pause(crawl)
    try:
        await _wait_for(crawl, lambda _, status: not status.unsettled, TIME_TO_LEAVE)
        await crawl.store.reset_quota((await total(crawl)).fetched)
        await crawl.announce("set", values)
    finally:
        await crawl.announce("pause", was_paused)
    return await _confirmation(crawl, summary)


def _full_name(crawl: Crawl, typed: str, *, for_host: bool) -> str:
    names = {name.lower(): name for name in crawl.config.values()} | _SHORT_NAMES
    if for_host:
        names["max_pages"] = "max_pages_per_host"
    if (name := names.get(typed.lower())) is None:
        close = difflib.get_close_matches(typed.lower(), names, n=1, cutoff=0.8)
        remedy = f"Did you mean {names[close[0]]}?" if close else "`status --json` lists them."
        raise CrawlError(f"{typed} is not one of the crawl's values. {remedy}")
    if for_host and name not in _FOR_ONE_HOST:
        raise CrawlError(f"{name} holds for the whole crawl. Set it with no host.")
    if name in ("NEARDUP_ALGORITHM", "NEARDUP_ENABLED"):
        raise CrawlError(f"{name} cannot change while nodes run. Resume with -s {name}=...")
    return name


async def _announce(crawl: Crawl, kind: str, content: Any, summary: str) -> CommandResult:
    running = await running_nodes(crawl)
    await crawl.announce(kind, content)
    result = await _confirmation(crawl, summary)
    if running and not (result.confirmed or result.silent):  # A lower limit ends a crawl.
        return result._replace(summary=f"{summary} The nodes have exited since.")
    return result


async def _note_about(crawl: Crawl, host: str) -> str:
    bucket, names = crawl.bucket_of(host), [note_name(host, ROBOTS), note_name(host, STATE)]
    notes = await crawl.store.read_host_state({bucket: names})
    if state := notes.get(names[1]):
        crawl_delay = msgpack.unpackb(state)["crawl_delay"]
        return f" Its Crawl-delay of {crawl_delay:g} s holds too." if crawl_delay else ""
    is_known = notes or host in await crawl.store.waiting_hosts([bucket])
    return "" if is_known else " The crawl knows nothing of that host yet."


async def _confirmation(crawl: Crawl, summary: str) -> CommandResult:
    position = crawl.position
    done, silent = await _wait_for(crawl, lambda _, s: s.position >= position, TIME_TO_CONFIRM)
    return CommandResult(summary, done, silent)


async def _stop_nodes(crawl: Crawl, node: str, summary: str) -> CommandResult:
    leaving = [name for name in await running_nodes(crawl) if node in (EVERY_NODE, name)]
    if not leaving:
        return CommandResult("Nothing to stop.", [], [])
    await crawl.announce("stop", node)
    _, staying = await _wait_for(crawl, lambda name, _: name not in leaving, TIME_TO_LEAVE)
    return CommandResult(summary, [name for name in leaving if name not in staying], staying)


async def _wait_for(
    crawl: Crawl, is_done: Callable[[str, Status], bool], seconds: float
) -> tuple[list[str], list[str]]:
    """Return the members that are done, and those that are not done in time."""
    deadline = time.monotonic() + seconds
    while True:
        membership = await crawl.store.list_members()
        names = [member.node for member in membership.members]
        late = [n for n in names if not is_done(n, Status.unpack(membership.statuses.get(n, b"")))]
        if not late or time.monotonic() > deadline:
            return [name for name in names if name not in late], late
        await asyncio.sleep(0.05)


async def _with_parked_released(
    crawl: Crawl, result: CommandResult, host: str | None
) -> CommandResult:
    """Queue parked URLs again, once the nodes have committed what the old values parked."""
    await asyncio.sleep(0.3 * bool(result.confirmed))
    if count := await release_parked(crawl, host):
        return result._replace(summary=f"{result.summary} {count:,} held-back URLs are queued.")
    return result
