"""Changing a crawl without a restart. A value is checked first, then sent once, to the log."""

import asyncio
import difflib
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgpack

from distcrawl.cluster.config import parse_values, show_values
from distcrawl.cluster.control import EVERY_NODE, INHERIT
from distcrawl.cluster.crawl import Crawl, total
from distcrawl.cluster.retry import release_parked, retry_failures, wake_owners
from distcrawl.cluster.seeds import SEEDS_PER_CHUNK
from distcrawl.cluster.status import Status
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import plural
from distcrawl.core.reasons import Code, Reason
from distcrawl.ops.status import running_nodes
from distcrawl.ops.why import link_entry, locate, typed_host, typed_url, url_in
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.values import ROBOTS, STATE, Failure, by_bucket, note_name
from distcrawl.web.urls import host_of

TIME_TO_CONFIRM = 3.0
TIME_TO_LEAVE = 15.0
POLL = 0.05

_SHORT_NAMES = {
    "delay": "DOWNLOAD_DELAY",
    "concurrency": "CONCURRENT_REQUESTS_PER_DOMAIN",
    "ip_delay": "POLITENESS_IP_DELAY",
}
_OF_SPEED = set(_SHORT_NAMES.values())  # These hold no URL back.
FOR_ONE_HOST = (
    *("DOWNLOAD_DELAY", "CONCURRENT_REQUESTS_PER_DOMAIN", "max_pages_per_host", "allow", "deny"),
    *("ROBOTSTXT_OBEY", "TRAP_PATH_REPEATS", "TRAP_QUERY_GROWTH", "TRAP_REPEATED_PAGES"),
)


class CommandResult(NamedTuple):
    """What a command did, and which nodes have confirmed it."""

    summary: str
    confirmed: list[str]
    silent: list[str]  # Nodes that have not confirmed in time. They will read it when they can.
    died: Sequence[str] = ()  # Nodes that ended without having read it.
    is_lasting: bool = True  # It holds for nodes that start later.
    warnings: Sequence[str] = ()

    def lines(self, *, with_names: bool = True) -> Iterator[str]:
        yield self.summary
        if self.confirmed:
            names = ", ".join(self.confirmed) if with_names else plural(len(self.confirmed), "node")
            yield f"Confirmed by {names}."
        if self.silent:
            names = ", ".join(self.silent)
            yield f"Not confirmed by {names}, which will follow on reading the log."
        if self.died:
            yield f"Died without reading it: {', '.join(self.died)}."
        if not (self.confirmed or self.silent or self.died):
            yield "No node is running." + " It holds for the next." * self.is_lasting


async def pause(crawl: Crawl) -> CommandResult:
    return await _announce(crawl, "pause", True, "Paused: no new request is sent until `resume`.")


async def resume(crawl: Crawl) -> CommandResult:
    if await running_nodes(crawl):
        return await _announce(crawl, "pause", False, "Resumed.")
    summary = "The pause is lifted. To go on, run the command that started the crawl."
    return (await _announce(crawl, "pause", False, summary))._replace(is_lasting=False)


async def stop(crawl: Crawl) -> CommandResult:
    return await _stop_nodes(crawl, EVERY_NODE, "Stopped. The crawl's own command resumes it.")


async def drain(crawl: Crawl, node: str) -> CommandResult:
    """`node` may be any part of a name that only one node has."""
    names = await running_nodes(crawl)
    matches = [node] if node in names else [name for name in names if node in name]
    if len(matches) != 1:
        problem = "more than one node" if matches else "no running node"
        raise CrawlError(f"{node} names {problem}. The nodes are: {', '.join(names) or 'none'}.")
    (name,) = matches
    result = await _stop_nodes(crawl, name, f"Drained {name}: it hands over and exits.")
    if result.died:
        return result._replace(summary=f"{name} was not drained.")
    if len(names) == 1:
        summary = f"Drained {name}, the last node. The crawl is stopped; its command resumes it."
        return result._replace(summary=summary)
    return result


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
    crawl: Crawl, typed: Mapping[str, Any], host: str | None = None
) -> CommandResult:
    await crawl.read_log()
    named = {full_name(crawl, name, for_host=bool(host)): text for name, text in typed.items()}
    if not named:
        raise CrawlError("Nothing to set. Give NAME=VALUE, such as delay=2.")
    inherited = {name: text for name, text in named.items() if host and text == INHERIT}
    values = parse_values({n: text for n, text in named.items() if n not in inherited}) | inherited
    if host:
        host = typed_host(host)
        summary = f"{host} now has {show_values(values)}.{await _note_about(crawl, host)}"
        result = await _announce(crawl, "set host", [host, values], summary)
        return await _with_parked_released(crawl, result, host, values)
    summary = f"The crawl now has {show_values(values)}."
    if "max_depth" in values and crawl.config.max_depth is not None:
        summary += " Pages at the old max_depth are followed further when their nodes next start."
    if crawl.config.max_pages is None and values.get("max_pages"):
        result = await _start_counting(crawl, values, summary)
    else:
        result = await _announce(crawl, "set", values, summary)
    return await _with_parked_released(crawl, result, None, values)


async def add_seeds(crawl: Crawl, urls: Iterable[str]) -> CommandResult:
    seeds = list(dict.fromkeys(urls))
    chunks = [seeds[i : i + SEEDS_PER_CHUNK] for i in range(0, len(seeds), SEEDS_PER_CHUNK)]
    if not chunks:
        raise CrawlError("No seeds to add. Give URLs, or a file of them.")
    for chunk in chunks:
        await crawl.announce("seeds added", chunk)
    result = await confirmation(crawl, "")  # The scope is widened before any is fetched.
    store, seen = crawl.store, 0
    for chunk in chunks:
        entries = [(crawl.bucket_of(entry.host), entry) for entry in map(link_entry, chunk)]
        for bucket, entry in entries if len(chunks) == 1 else ():  # Too slow for a long list.
            seen += await store.seen_depth(bucket, entry.fingerprint) is not None
        revisit = crawl.config.max_depth is not None
        await wake_owners(crawl, await store.add(by_bucket(entries), revisit=revisit))
    summary = f"Added {plural(len(seeds), 'seed')}."
    if blocked := [host for host in map(host_of, seeds) if host in crawl.control.blocked]:
        hosts = ", ".join(list(dict.fromkeys(blocked))[:5])
        summary += f" {len(blocked):,} will be held back until you unblock {hosts}."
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
    if not found.failure:  # The store has taken a failure off its count.
        await crawl.announce("counted", url)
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
    return await confirmation(crawl, summary)


def full_name(crawl: Crawl, typed: str, *, for_host: bool) -> str:
    names = {name.lower(): name for name in crawl.config.values()} | _SHORT_NAMES
    if for_host:
        names["max_pages"] = "max_pages_per_host"
    if (name := names.get(typed.lower())) is None:
        close = difflib.get_close_matches(typed.lower(), names, n=1, cutoff=0.8)
        remedy = f"Did you mean {names[close[0]]}?" if close else "`status --json` lists them."
        raise CrawlError(f"{typed} is not one of the crawl's values. {remedy}")
    if for_host and name not in FOR_ONE_HOST:
        raise CrawlError(f"{name} holds for the whole crawl. Set it with no host.")
    if name in ("NEARDUP_ALGORITHM", "NEARDUP_ENABLED", "RESULTS_URL"):
        raise CrawlError(f"{name} cannot change while nodes run. Resume with -s {name}=...")
    return name


async def _announce(crawl: Crawl, kind: str, content: Any, summary: str) -> CommandResult:
    running = await running_nodes(crawl)
    await crawl.announce(kind, content)
    result = await confirmation(crawl, summary)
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


async def confirmation(crawl: Crawl, summary: str) -> CommandResult:
    """Of all that the log holds."""
    await crawl.read_log()
    position = crawl.position
    done, silent = await _wait_for(crawl, lambda _, s: s.position >= position, TIME_TO_CONFIRM)
    return CommandResult(summary, done, silent)


async def _stop_nodes(crawl: Crawl, node: str, summary: str) -> CommandResult:
    leaving = [name for name in await running_nodes(crawl) if node in (EVERY_NODE, name)]
    if not leaving:
        return CommandResult("Nothing to stop.", [], [], is_lasting=False)
    await crawl.announce("stop", node)
    deadline, staying, unheard = time.monotonic() + TIME_TO_LEAVE, leaving, set(leaving)
    with suppress(StoreUnavailable):  # That of `up` or `node` ends with the nodes.
        while staying and time.monotonic() < deadline:
            await asyncio.sleep(POLL)
            running = await running_nodes(crawl)
            await crawl.read_log()
            staying = [name for name in leaving if name in running]
            unheard = crawl.control.present.keys() & leaving
    died = [name for name in leaving if name in unheard and name not in staying]
    confirmed = [name for name in leaving if name not in staying and name not in died]
    return CommandResult(summary, confirmed, staying, died, is_lasting=False)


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
        await asyncio.sleep(POLL)


async def _with_parked_released(
    crawl: Crawl, result: CommandResult, host: str | None, changed: Collection[str] = ()
) -> CommandResult:
    """Queue parked URLs again, once the nodes have committed what the old values parked."""
    if changed and _OF_SPEED.issuperset(changed):
        return result
    await asyncio.sleep(0.3 * bool(result.confirmed))
    held = 0

    def stays(parked: Failure) -> bool:
        nonlocal held
        is_held = _is_still_held(crawl, parked)
        held += is_held
        return is_held

    summary = result.summary
    if count := await release_parked(crawl, host, stays):
        summary += f" Queued again, to be judged anew: {plural(count, 'held-back URL')}."
    if held:
        summary += f" Held back so far: {plural(held, 'URL')}."
    return result._replace(summary=summary)


def _is_still_held(crawl: Crawl, parked: Failure) -> bool:
    """As far as can be told without a node, which would only park it again."""
    config, depth = crawl.config_for(parked.entry.host), parked.entry.depth
    if config.max_depth is not None and depth > config.max_depth:
        return True
    url = url_in(parked.entry) if "allow or deny" in parked.reason else None
    return url is not None and not config.patterns_allow(url)
