"""`distcrawl demo --console`: a crawl of a made-up web, long enough to watch and steer."""

import asyncio
import json
import os
import shutil
from asyncio.subprocess import Process, create_subprocess_exec
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

import click

from distcrawl.cli.demo.process import WebProcess
from distcrawl.cli.demo.tour import DISTCRAWL, fresh_folder
from distcrawl.console.server import serve
from distcrawl.console.watch import Watch
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.ops.target import Place, open_crawl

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
        job.mkdir(parents=True, exist_ok=True)
        output = stack.enter_context((job / "nodes.log").open("w+"))
        nodes: list[Process] = []
        stack.push_async_callback(_stop, nodes)
        for folder in folders:
            words, env = [*command, "-s", f"JOBDIR={folder}"], os.environ | {"no_proxy": "*"}
            nodes.append(
                await create_subprocess_exec(*words, env=env, stdout=output, stderr=output)
            )
        if (name := await _crawl_name(folders[0], nodes[0])) is None:
            output.seek(0)
            cause = output.readline().strip().removeprefix("Error: ")
            raise CrawlError(f"The demo's crawl did not start. {cause}")
        await serve(Watch(lambda: open_crawl(place, name)), "0", [job], click.echo)
    click.echo(f"\nFor a report of it: distcrawl report {job}")


async def _store_and_folders(stack: AsyncExitStack, job: Path) -> tuple[Place, list[Path]]:
    if os.name != "posix" or not shutil.which("redis-server"):
        click.echo("With redis-server on the PATH, the demo would run two nodes and not one.")
        return job, [job]
    from distcrawl.core.jobdir import node_folder
    from distcrawl.ops.launch.supervisor.server import private_redis_url

    url = await stack.enter_async_context(private_redis_url(JobDir(job)))
    return url, [node_folder(JobDir(job), number + 1) for number in range(NODES)]


async def _crawl_name(folder: Path, node: Process) -> str | None:
    """Waits until the node has made the crawl, or has ended without."""
    job = JobDir(folder)
    while not job.state.crawl_id and node.returncode is None:
        await asyncio.sleep(0.1)
        job.read_state()
    return job.state.crawl


async def _stop(nodes: list[Process]) -> None:
    """Ctrl-C has reached them too, unless the signal was sent to the demo alone."""

    async def stop(node: Process) -> None:
        try:
            await asyncio.wait_for(node.wait(), TIME_TO_STOP)
        except TimeoutError:
            node.terminate()
            await node.wait()

    await asyncio.gather(*map(stop, nodes))
