"""`distcrawl demo`: serve sites or peers, crawl them as a user would, and show the results."""

import asyncio
import itertools
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
from asyncio.subprocess import Process, create_subprocess_exec
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from distcrawl.cli.demo.gnutella import HAS_MANY_ADDRESSES, Simulation
from distcrawl.cli.demo.sites import SITES
from distcrawl.cli.demo.testweb import WebProcess
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, JobState, node_folder
from distcrawl.ops.launch.processes import private_redis_url
from distcrawl.ops.report.graphs import read_topology
from distcrawl.ops.target import Place, open_crawl

DISTCRAWL = [sys.executable, "-m", "distcrawl"]
RECORDS_SHOWN = 3

PEERS = 200

HOSTS, PAGES, REPRINTS, LATENCY = 60, 200, 0.06, 0.15
NODES = 2
TIME_TO_STOP = 2.0


def demo_web(job: Path | None, crawl_options: Sequence[str]) -> int:
    job = _fresh_folder(job)
    with WebProcess(sample=True) as web:
        click.secho(f"Crawling {len(SITES)} sample sites, served on this PC:", bold=True)
        for site, seed in zip(SITES, web.seeds, strict=True):
            click.echo(f"  {site.name:<18}{seed}")
        click.echo("A site gets one request a second by default, so this takes about 10 s.\n")
        arguments = [*_site_arguments(web.seeds), "-s", f"JOBDIR={job}", *crawl_options]
        status, interrupted = _run_crawl(arguments)
        stats = web.stats()
    if interrupted:
        click.echo("\nThe sample sites end with the demo, so run it again rather than resume.")
        return 0
    if status == 0:
        _show_politeness(stats)
        _show_records(job)
        folder = shlex.quote(str(job))
        steps = {
            "Every record, as JSON Lines": f"export {folder}",
            "What failed, and why": f"export {folder} --failures",
            "A site of your choice": "crawl site -a seeds=https://example.com/ -a max_pages=50",
        }
        _show_steps(steps)
    return status


def _fresh_folder(job: Path | None) -> Path:
    job = job or Path("crawls", time.strftime(f"demo-%Y%m%d-%H%M%S-{os.getpid()}"))
    if job.exists() and any(job.iterdir()):
        raise CrawlError(f"{job} is not empty, and the demo starts afresh. Name a new folder.")
    return job


def _site_arguments(seeds: list[str]) -> list[str]:
    addresses = json.dumps({urlsplit(seed).hostname: "127.0.0.1" for seed in seeds})
    return ["site", "-a", f"seeds={' '.join(seeds)}", "-s", f"DNS_OVERRIDES={addresses}"]


def _run_crawl(arguments: Sequence[str]) -> tuple[int, bool]:
    """The crawl's exit status, and whether Ctrl-C cut it short."""
    command = [*DISTCRAWL, "crawl", *arguments]
    # The terminal sends Ctrl-C to the crawler too. Keep serving until it has stopped.
    interrupts: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        status = subprocess.call(command, env=os.environ | {"no_proxy": "*"})
    finally:
        signal.signal(signal.SIGINT, previous)
    return status, bool(interrupts)


def _show_politeness(stats: dict[str, Any]) -> None:
    figures = {
        "Pages fetched": f"{stats['fetched']} of {stats['pages']}",
        "Fetched twice": stats["refetched"],
        "Fetched against robots.txt": stats["forbidden_fetched"],
        "Shortest gap at one site": f"{stats['gap_min']:.2f} s",
        "Broken links (on purpose)": stats["not_found"],
    }
    _show_figures("What the sites saw", figures)


def _show_figures(heading: str, figures: Mapping[str, object]) -> None:
    click.secho(f"\n{heading}", bold=True)
    for label, value in figures.items():
        click.echo(f"  {label:<28}{value}")


def _show_records(job: Path) -> None:
    lines = subprocess.check_output([*DISTCRAWL, "export", str(job)]).splitlines()
    pages = sorted((json.loads(line) for line in lines), key=lambda page: str(page["url"]))
    spread = pages[:: max(1, len(pages) // RECORDS_SHOWN)][:RECORDS_SHOWN]
    click.secho(f"\n{len(spread)} of the {len(pages)} records, in short", bold=True)
    for page in spread:
        click.echo(f"  {page['url']}")
        for name in ("site_name", "title", "text"):
            click.echo(f"    {name:<11}{textwrap.shorten(page[name] or '', 64, placeholder='...')}")


def _show_steps(steps: Mapping[str, str]) -> None:
    program = shlex.quote(_program())
    click.secho("\nWhat to type next", bold=True)
    for purpose, arguments in steps.items():
        click.echo(f"  # {purpose}\n  {program} {arguments}")


def _program() -> str:
    """How to type `distcrawl` here: under `make`, its environment is not on the PATH."""
    installed = Path(sysconfig.get_path("scripts"), "distcrawl")
    if shutil.which("distcrawl") or not installed.exists():
        return "distcrawl"
    return str(installed).removeprefix(f"{Path.cwd()}{os.sep}")


def demo_gnutella(job: Path | None, crawl_options: Sequence[str]) -> int:
    job = _fresh_folder(job)
    with Simulation(PEERS) as network:
        click.secho(f"Crawling a simulated network of {PEERS} peers, on this PC.", bold=True)
        click.echo("Some are dead, slow, busy or speak only 0.4. This takes about 10 s.\n")
        arguments = ["gnutella", "-a", f"seeds={network.seed}", "-a", "browse=1"]
        settings = [f"JOBDIR={job}", "GNUTELLA_REVERSE_DNS=False", "DOWNLOAD_TIMEOUT=3"]
        settings += ["DOWNLOAD_DELAY=0"] * (not HAS_MANY_ADDRESSES)  # Or all would share one gap.
        arguments += [word for setting in settings for word in ("-s", setting)]
        status, interrupted = _run_crawl([*arguments, *crawl_options])
    if interrupted:
        click.echo("\nThe network ends with the demo, so run it again rather than resume.")
        return 0
    if status == 0:
        _show_results(network, job)
        folder = shlex.quote(str(job))
        _show_steps(
            {
                "Every peer, as JSON Lines": f"export {folder}",
                "Agents, degrees, files and a picture": f"report {folder}",
                "The graph, for Graphviz or Gephi": f"graph {folder} -o peers.graphml",
            }
        )
    return status


def _show_results(network: Simulation, job: Path) -> None:
    topology = read_topology([job], click.echo)
    statuses = Counter(vertex.status for vertex in topology.vertices.values() if vertex.status)
    found = {frozenset(pair) for pair in topology.links}
    figures = {
        "Peers visited": f"{statuses.total()} of {PEERS}",
        **{f"  {status}": count for status, count in statuses.most_common()},
        "Links found": f"{len(found & network.links)} of {len(network.links)}",
        "Links that do not exist": len(found - network.links),
        "Different files listed": len(topology.sharers),
    }
    _show_figures("What the crawl found", figures)
    visits = network.contacts.values()
    gaps = [then.time - first.time for each in visits for first, then in itertools.pairwise(each)]
    seen: dict[str, object] = {
        "Most connections to a peer": max(map(len, visits), default=0),
        "Greeted again too soon": network.too_soon,
    }
    if gaps:
        seen["Shortest gap at one peer"] = f"{min(gaps):.2f} s"
    _show_figures("What the peers saw", seen)


async def demo_console(job: Path | None, crawl_options: Sequence[str]) -> None:
    """Crawl a generated web that is large enough to watch and control in the console."""
    from distcrawl.console.monitor import StatusMonitor
    from distcrawl.console.server import serve

    job = _fresh_folder(job)
    async with AsyncExitStack() as stack:
        sample = stack.enter_context(WebProcess(sample=True))
        web = WebProcess(hosts=HOSTS, pages=PAGES, reprints=REPRINTS, latency=LATENCY, named=True)
        seeds = sample.seeds + stack.enter_context(web).seeds
        command = [*DISTCRAWL, "crawl", *_site_arguments(seeds)]
        command += ["-s", "POLITENESS_IP_DELAY=0", "-s", "PROGRESS_INTERVAL=0"]
        place, folders = await _store_and_folders(stack, job)
        command += ["-s", f"REDIS_URL={place if isinstance(place, str) else ''}", *crawl_options]
        click.echo(
            f"Crawling {len(seeds)} made-up sites, served on this PC, into {job}. Ctrl-C ends it."
        )
        job.mkdir(parents=True, exist_ok=True)
        output = stack.enter_context((job / "nodes.log").open("w+"))
        nodes: list[Process] = []
        stack.push_async_callback(_stop, nodes)
        for folder in folders:
            words, env = [*command, "-s", f"JOBDIR={folder}"], os.environ | {"no_proxy": "*"}
            nodes.append(
                await create_subprocess_exec(*words, env=env, stdout=output, stderr=output)
            )
        state = await _first_state(folders[0], nodes[0])
        if not state.crawl_id:
            output.seek(0)
            cause = output.readline().strip().removeprefix("Error: ")
            raise CrawlError(f"The demo's crawl did not start. {cause}")
        if folders != [job]:  # As `distcrawl up` does, so that other commands take the folder.
            top = JobDir(job)
            top.state.crawl, top.state.crawl_id = state.crawl, state.crawl_id
            top.save_state()
        await serve(StatusMonitor(lambda: open_crawl(place, state.crawl)), "0", [job], click.echo)
    click.echo(f"\nFor a report of it: distcrawl report {job}")


async def _store_and_folders(stack: AsyncExitStack, job: Path) -> tuple[Place, list[Path]]:
    if os.name != "posix" or not shutil.which("redis-server"):
        click.echo("With redis-server on the PATH, the demo would run two nodes and not one.")
        return job, [job]
    url = await stack.enter_async_context(private_redis_url(JobDir(job)))
    return url, [node_folder(JobDir(job), number + 1) for number in range(NODES)]


async def _first_state(folder: Path, node: Process) -> JobState:
    """Wait until the node has made the crawl, or has ended without."""
    job = JobDir(folder)
    while not job.state.crawl_id and node.returncode is None:
        await asyncio.sleep(0.1)
        job.read_state()
    return job.state


async def _stop(nodes: list[Process]) -> None:
    """Ctrl-C has reached them too, unless the signal was sent to the demo alone."""

    async def stop(node: Process) -> None:
        try:
            await asyncio.wait_for(node.wait(), TIME_TO_STOP)
        except TimeoutError:
            node.terminate()
            await node.wait()

    await asyncio.gather(*map(stop, nodes))
