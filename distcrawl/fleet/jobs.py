"""A fleet's job ids, and what a job's log says of its end.

A fleet keeps no state of its own. A job's id says which node of which crawl it is, and stays the
same for a replacement, so any later command finds it, and scrapyd's jobs_dir gives the same folder.
"""

import re
import shlex
from typing import NamedTuple, Self

from distcrawl.fleet.hosting import STARTED
from distcrawl.fleet.scrapyd import Run, Scrapyd

_ENDING = re.compile(
    r"^(?:(?P<clean>Finished|Stopped|Reached max_pages) (?:after|before) "
    r"|(?:Error: |(?=[\w.]+(?:Error|Exception): .*\n\Z))(?P<error>.*))",
    re.MULTILINE,
)
_FOLDER = re.compile(r"^Results: distcrawl export (.*) > ", re.MULTILINE)


def slug(name: str) -> str:
    return re.sub(r"[^\w-]", "-", name, flags=re.ASCII)[:40]


class JobIds(NamedTuple):
    crawl: str
    crawl_id: str | None  # None matches any crawl of the name, for when the store is away.

    def of(self, target: Scrapyd, number: int) -> str:
        return f"{slug(self.crawl)}.{self.crawl_id}.{slug(target.name)}.{number}"

    async def runs_on(self, target: Scrapyd) -> dict[str, Run]:
        pattern = rf"{slug(self.crawl)}\.{self.crawl_id or '[0-9a-f]+'}\.{slug(target.name)}\.\d+"
        runs = await target.runs()
        return {job: runs[job] for job in sorted(runs) if re.fullmatch(pattern, job)}


def number_of(job: str) -> int:
    return int(job.rpartition(".")[2])


class Ending(NamedTuple):
    """With neither `clean` nor `error`, the node was killed, or scrapyd has no log of it."""

    clean: str | None = None  # The first words of its summary.
    error: str | None = None
    folder: str | None = None

    @classmethod
    def from_log(cls, tail: str) -> Self:
        last_run = tail.rpartition(STARTED)[2]
        if not (endings := list(_ENDING.finditer(last_run))):
            return cls()
        folder = _FOLDER.search(last_run)
        return cls(**endings[-1].groupdict(), folder=shlex.split(folder[1])[0] if folder else None)
