"""The demo: serve the sample web, crawl it as a user would, and show what came of it."""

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
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from distcrawl.cli.demo.process import WebProcess
from distcrawl.cli.demo.sample import SITES
from distcrawl.core.errors import CrawlError

DISTCRAWL = [sys.executable, "-m", "distcrawl"]
RECORDS_SHOWN = 3


def run(job: Path | None, crawl_options: Sequence[str]) -> int:
    """Give the tour, and return the exit status."""
    job = fresh_folder(job)
    with WebProcess(sample=True) as web:
        click.secho(f"Crawling {len(SITES)} sample sites, served on this PC:", bold=True)
        for site, seed in zip(SITES, web.seeds, strict=True):
            click.echo(f"  {site.name:<18}{seed}")
        click.echo("A site gets one request a second by default, so this takes about 10 s.\n")
        status, interrupted = run_crawl([*_arguments(web.seeds, job), *crawl_options])
        stats = web.stats()
    if interrupted:
        click.echo("\nThe sample sites end with the demo, so run it again rather than resume.")
        return 0
    if status == 0:
        _show_politeness(stats)
        _show_records(job)
        _show_next_steps(job)
    return status


def fresh_folder(job: Path | None) -> Path:
    job = job or Path("crawls", time.strftime(f"demo-%Y%m%d-%H%M%S-{os.getpid()}"))
    if job.exists() and any(job.iterdir()):
        raise CrawlError(f"{job} is not empty, and the demo starts afresh. Name a new folder.")
    return job


def _arguments(seeds: list[str], job: Path) -> list[str]:
    addresses = json.dumps({site.host: "127.0.0.1" for site in SITES})
    settings = ["-s", f"JOBDIR={job}", "-s", f"DNS_OVERRIDES={addresses}"]
    return ["site", "-a", f"seeds={' '.join(seeds)}", *settings]


def run_crawl(arguments: Sequence[str]) -> tuple[int, bool]:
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
    facts = {
        "Pages fetched": f"{stats['fetched']} of {stats['pages']}",
        "Fetched twice": stats["refetched"],
        "Fetched against robots.txt": stats["forbidden_fetched"],
        "Shortest gap at one site": f"{stats['gap_min']:.2f} s",
        "Broken links (on purpose)": stats["not_found"],
    }
    show_facts("What the sites saw", facts)


def show_facts(heading: str, facts: Mapping[str, object]) -> None:
    click.secho(f"\n{heading}", bold=True)
    for label, value in facts.items():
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


def _show_next_steps(job: Path) -> None:
    folder = shlex.quote(str(job))
    steps = {
        "Every record, as JSON Lines": f"export {folder}",
        "What failed, and why": f"export {folder} --failures",
        "A site of your choice": "crawl site -a seeds=https://example.com/ -a max_pages=50",
    }
    show_steps(steps)


def show_steps(steps: Mapping[str, str]) -> None:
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
