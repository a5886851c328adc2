"""`distcrawl demo --console`: a crawl of a made-up web, long enough to watch and steer."""

import asyncio
import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import click

from distcrawl.cli.target import Place, open_crawl
from distcrawl.console.server import serve
from distcrawl.console.watch import Watch
from distcrawl.demo.process import WebProcess
from distcrawl.demo.tour import DISTCRAWL, fresh_folder
from distcrawl.errors import CrawlError
from distcrawl.job import Job

HOSTS, PAGES, REPRINTS, LATENCY = 60, 200, 0.06, 0.15
NODES = 2
TIME_TO_STOP = 2.0


async def run(job: Path | None, crawl_options: Sequence[str]) -> None:
    job = fresh_folder(job)
    async with AsyncExitStack() as stack:
        sample = stack.enter_context(WebProcess(sample=True))
        web = WebProcess(hosts=HOSTS, pages=PAGES, reprints=REPRINTS, latency=LATENCY, named=True)
        seeds = sample.seeds + stack.enter_context(web).seeds
        addresses = json.dumps({urlsplit(seed).hostname: "127.0.0.1" for seed in seeds})
        command = [*DISTCRAWL, "crawl", "site", "-a", f"seeds={' '.join(seeds)}"]
        command += ["-s", f"DNS_OVERRIDES={addresses}", "-s", "POLITENESS_IP_DELAY=0"]
        command += ["-s", "PROGRESS_INTERVAL=0"]
        place, folders = await _store_and_folders(stack, job)
        command += ["-s", f"REDIS_URL={place if isinstance(place, str) else ''}", *crawl_options]
        click.echo(
            f"Crawling {len(seeds)} made-up sites, served on this PC, into {job}. Ctrl-C ends it."
        )
        nodes = [_start(stack, [*command, "-s", f"JOBDIR={folder}"]) for folder in folders]
        name = await _crawl_name(folders[0], nodes[0])
        await serve(Watch(lambda: open_crawl(place, name)), "0", [job], click.echo)
    click.echo(f"\nFor a report of it: distcrawl report {job}")


async def _store_and_folders(stack: AsyncExitStack, job: Path) -> tuple[Place, list[Path]]:
    if os.name != "posix" or not shutil.which("redis-server"):
        click.echo("With redis-server on the PATH, the demo would run two nodes and not one.")
        return job, [job]
    from distcrawl.supervisor.folder import node_folder
    from distcrawl.supervisor.server import private_redis_url

    url = await stack.enter_async_context(private_redis_url(Job(job)))
    return url, [node_folder(Job(job), number + 1) for number in range(NODES)]


def _start(stack: AsyncExitStack, command: list[str]) -> subprocess.Popen[bytes]:
    node = stack.enter_context(subprocess.Popen(command, env=os.environ | {"no_proxy": "*"}))
    stack.callback(_stop, node)
    return node


def _stop(node: subprocess.Popen[bytes]) -> None:
    """Ctrl-C has reached it too, unless the signal was sent to the demo alone."""
    with suppress(subprocess.TimeoutExpired):
        node.wait(TIME_TO_STOP)
    node.terminate()


async def _crawl_name(folder: Path, node: subprocess.Popen[bytes]) -> str:
    """Waits until the node has made the crawl."""
    job = Job(folder)
    while True:
        has_ended = node.poll() is not None
        job.read_state()
        if job.state.crawl_id and job.state.crawl:
            return job.state.crawl
        if has_ended:
            raise CrawlError("The demo's crawl did not start; mend the cause that it printed.")
        await asyncio.sleep(0.1)
