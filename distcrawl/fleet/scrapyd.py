"""One scrapyd's HTTP API. Each call has a time limit, so one hung PC cannot hold up the others."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import requests

from distcrawl.errors import CrawlError
from distcrawl.fleet.egg import Egg

CONNECT_TIMEOUT = 3.0
READ_TIMEOUT = 10.0
RUNNER_TIMEOUT = 60.0  # For calls in which scrapyd runs `scrapy list`.
LOG_TAIL = 16 * 1024


class Unreachable(CrawlError):
    """No answer from scrapyd itself. A later call may succeed."""


class Run(NamedTuple):
    """A job's latest run: one id can be scheduled many times."""

    state: Literal["finished", "pending", "running"]
    spider: str
    since: str  # By scrapyd's clock. Empty while pending.
    pid: int | None


class Scrapyd:
    def __init__(self, name: str, url: str, project: str, login: tuple[str, str] | None) -> None:
        self.name = name
        self.url = url.rstrip("/")
        self.project = project
        # requests would send Latin-1, where scrapyd expects UTF-8.
        self._login = login and tuple(map(os.fsencode, login))

    def __str__(self) -> str:
        return f"{self.name} ({self.url})"

    async def has(self, egg: Egg) -> bool:
        answer = await self._call("GET", "listversions.json", params={"project": self.project})
        return egg.version in answer["versions"]

    async def deploy(self, egg: Egg) -> None:
        await self._call(
            "POST",
            "addversion.json",
            data={"project": self.project, "version": egg.version},
            files={"egg": ("project.egg", egg.content)},
            patience=RUNNER_TIMEOUT,
        )

    async def schedule(
        self, job: str, spider: str, arguments: Mapping[str, str], settings: Mapping[str, str]
    ) -> None:
        form = [("project", self.project), ("spider", spider), ("jobid", job), *arguments.items()]
        form += [("setting", f"{name}={value}") for name, value in settings.items()]
        await self._call("POST", "schedule.json", data=form, patience=RUNNER_TIMEOUT)

    async def cancel(self, job: str) -> None:
        await self._call("POST", "cancel.json", data={"project": self.project, "job": job})

    async def runs(self) -> dict[str, Run]:
        """By job id. It asks for all projects, since one that is not deployed would be an error."""
        answer = await self._call("GET", "listjobs.json")
        answer["finished"].sort(key=lambda job: job["end_time"])
        states: tuple[Any, ...] = ("finished", "pending", "running")  # A later one wins.
        return {
            job["id"]: Run(
                state, job["spider"], job.get("end_time", job.get("start_time", "")), job.get("pid")
            )
            for state in states
            for job in answer[state]
            if job["project"] == self.project
        }

    def log_url(self, spider: str, job: str) -> str:
        return f"{self.url}/{quote(f'logs/{self.project}/{spider}/{job}.log')}"

    async def log_tail(self, spider: str, job: str) -> str:
        """Empty if scrapyd keeps no logs, or has deleted this one."""
        url = self.log_url(spider, job)
        size = int((await self._request("HEAD", url)).headers.get("Content-Length", 0))
        # Twisted fails on `bytes=-N` for a file shorter than N.
        headers = {"Range": f"bytes={max(size - LOG_TAIL, 0)}-"}
        response = await self._request("GET", url, headers=headers)
        return response.content.decode(errors="replace") if response.ok else ""

    async def _call(self, method: str, service: str, **options: Any) -> Any:
        response = await self._request(method, f"{self.url}/{service}", **options)
        try:
            answer = response.json()
            if answer["status"] == "ok":
                return answer
            cause = answer["message"].strip().rpartition("\n")[2]  # Of a traceback, the last line.
        except (ValueError, TypeError, KeyError):
            raise CrawlError(
                f"{self} does not answer {service} as scrapyd does (HTTP {response.status_code}). "
                "Check its url in scrapy.cfg."
            ) from None
        raise CrawlError(f"{self} refused {service} ({cause[:300]}). {_remedy(cause)}")

    async def _request(
        self, method: str, url: str, *, patience: float = READ_TIMEOUT, **options: Any
    ) -> requests.Response:
        options |= {"auth": self._login, "timeout": (CONNECT_TIMEOUT, patience)}
        try:
            response = await asyncio.to_thread(requests.request, method, url, **options)
        except requests.RequestException as error:
            raise self._unreachable(type(error).__name__) from None
        if response.status_code >= 500:
            raise self._unreachable(f"HTTP {response.status_code}")
        if response.status_code in (401, 403):
            raise CrawlError(f"{self} refused the login. Give username and password in scrapy.cfg.")
        return response

    def _unreachable(self, cause: str) -> Unreachable:
        return Unreachable(
            f"{self} cannot be reached ({cause}). Check that scrapyd runs, and its bind_address."
        )


def _remedy(cause: str) -> str:
    if cause.startswith(("ModuleNotFoundError", "ImportError")):
        return "Install distcrawl's dependencies in scrapyd's Python."
    if cause.endswith("not found"):
        return "Run `distcrawl fleet deploy`."
    return "See scrapyd's own log."
