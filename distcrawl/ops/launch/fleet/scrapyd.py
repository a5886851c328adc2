"""The scrapyds that scrapy.cfg names, their HTTP API, and the egg that is deployed to them.

Each call has a time limit, so one hung machine cannot hold up the others.
"""

import configparser
import io
import json
import os
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

import aiohttp
from scrapy.settings import Settings
from scrapy.utils.conf import get_config, init_env
from scrapy.utils.project import ENVVAR, get_project_settings

from distcrawl import __version__
from distcrawl.core.errors import CrawlError

PACKAGES = ("distcrawl", "middlewares", "pipelines")

CONNECT_TIMEOUT = 3.0
READ_TIMEOUT = 10.0
RUNNER_TIMEOUT = 60.0  # For calls in which scrapyd runs `scrapy list`.
LOG_TAIL = 16 * 1024
DEFAULT_PROJECT = "distcrawl"
_OF_THIS_MACHINE = (".so", ".stamp")  # Suffixes of compiled files, which an egg cannot use.


class Egg(NamedTuple):
    version: str  # The time, as with scrapyd-deploy, so that scrapyd takes the newest of either.
    content: bytes


def project_settings() -> Settings:
    """Load the settings that scrapy.cfg names, or else distcrawl's."""
    init_env()
    module = os.environ.setdefault(ENVVAR, "distcrawl.settings")
    try:
        return get_project_settings()
    except ImportError as error:
        raise CrawlError(
            f"The settings {module} cannot be imported ({error}). Check [settings] in scrapy.cfg."
        ) from None


def build_egg() -> Egg:
    """Pack the packages that this process runs, so no checkout or setuptools is needed."""
    modules = [*project_settings().getlist("SPIDER_MODULES"), os.environ[ENVVAR], *PACKAGES]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as egg:
        egg.writestr("EGG-INFO/PKG-INFO", f"Name: distcrawl\nVersion: {__version__}\n")
        egg.writestr("EGG-INFO/entry_points.txt", f"[scrapy]\nsettings = {os.environ[ENVVAR]}\n")
        for package in sorted({module.partition(".")[0] for module in modules}):
            for path, name in _files(package):
                egg.write(path, name)
    return Egg(str(int(time.time())), content.getvalue())


def _files(name: str) -> Iterator[tuple[Path, Path]]:
    """Yield the path of each file of a package or module, and its name in the egg."""
    module = import_module(name)
    for root in map(Path, getattr(module, "__path__", None) or [str(module.__file__)]):
        for path in (root, *root.rglob("*")):
            if "__pycache__" not in path.parts and path.suffix not in _OF_THIS_MACHINE:
                yield path, path.relative_to(root.parent)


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
        # aiohttp sends a URL's login as Latin-1, where scrapyd expects UTF-8.
        parts = [quote(os.fsencode(part).decode("latin-1"), safe="") for part in login or ()]
        self._login = ":".join(parts) + "@" if login else ""

    def __str__(self) -> str:
        return f"{self.name} ({self.url})"

    async def has(self, egg: Egg) -> bool:
        answer = await self._call("GET", "listversions.json", params={"project": self.project})
        return egg.version in answer["versions"]

    async def deploy(self, egg: Egg) -> None:
        form = aiohttp.FormData({"project": self.project, "version": egg.version})
        form.add_field("egg", egg.content, filename="project.egg")
        await self._call("POST", "addversion.json", data=form, timeout=RUNNER_TIMEOUT)

    async def schedule(
        self, job: str, spider: str, arguments: Mapping[str, str], settings: Mapping[str, str]
    ) -> None:
        form = [("project", self.project), ("spider", spider), ("jobid", job), *arguments.items()]
        form += [("setting", f"{name}={value}") for name, value in settings.items()]
        await self._call("POST", "schedule.json", data=form, timeout=RUNNER_TIMEOUT)

    async def cancel(self, job: str) -> None:
        await self._call("POST", "cancel.json", data={"project": self.project, "job": job})

    async def runs(self) -> dict[str, Run]:
        """Return the runs by job id. Asking for one project would fail if it is not deployed."""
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
        size = (await self._request("HEAD", url))[0].content_length or 0
        # Twisted fails on `bytes=-N` for a file shorter than N.
        headers = {"Range": f"bytes={max(size - LOG_TAIL, 0)}-"}
        response, body = await self._request("GET", url, headers=headers)
        return body.decode(errors="replace") if response.ok else ""

    async def _call(self, method: str, service: str, **options: Any) -> Any:
        response, body = await self._request(method, f"{self.url}/{service}", **options)
        try:
            answer = json.loads(body)
            if answer["status"] == "ok":
                return answer
            cause = answer["message"].strip().rpartition("\n")[2]  # Of a traceback, the last line.
        except (ValueError, TypeError, KeyError):
            raise CrawlError(
                f"{self} does not answer {service} as scrapyd does (HTTP {response.status}). "
                "Check its url in scrapy.cfg."
            ) from None
        raise CrawlError(f"{self} refused {service} ({cause[:300]}). {_remedy(cause)}")

    async def _request(
        self, method: str, url: str, *, timeout: float = READ_TIMEOUT, **options: Any
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        limits = aiohttp.ClientTimeout(5 * timeout, sock_connect=CONNECT_TIMEOUT, sock_read=timeout)
        url = url.replace("://", f"://{self._login}", 1)
        try:
            async with aiohttp.ClientSession(timeout=limits, trust_env=True) as session:
                response = await session.request(method, url, **options)
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self._unreachable(type(error).__name__) from None
        if response.status >= 500:
            raise self._unreachable(f"HTTP {response.status}")
        if response.status in (401, 403):
            raise CrawlError(f"{self} refused the login. Give username and password in scrapy.cfg.")
        return response, body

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


def read_targets(chosen: Sequence[str]) -> list[Scrapyd]:
    """Read targets as scrapyd-deploy does. With none chosen: each [deploy:NAME], or [deploy]."""
    sections = _sections()
    shared = sections.get("deploy", {})
    named = {
        title.removeprefix("deploy:"): shared | values
        for title, values in sections.items()
        if title != "deploy"
    }
    known = ({"default": shared} if "url" in shared else {}) | named
    if not known:
        raise CrawlError(
            "No scrapy.cfg in or above this folder names a scrapyd. "
            "Add a section [deploy:pc1] with the line url = http://pc1:6800/"
        )
    for name in chosen:
        if name not in known:
            raise CrawlError(f"scrapy.cfg has no target {name}. Choose from: {', '.join(known)}.")
    return [_target(name, known[name]) for name in dict.fromkeys(chosen or named or known)]


def _sections() -> dict[str, dict[str, str]]:
    try:
        config = get_config()
        return {
            title: {name: os.path.expandvars(value) for name, value in config.items(title)}
            for title in config.sections()
            if title.partition(":")[0] == "deploy"
        }
    except (configparser.Error, UnicodeError) as error:  # Its text may quote a password.
        raise CrawlError(
            f"scrapy.cfg cannot be read ({type(error).__name__}). "
            "Give each [section] once, with lines of NAME = VALUE, and write % as %%."
        ) from None


def _target(name: str, values: Mapping[str, str]) -> Scrapyd:
    url = values.get("url", "")
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or "@" in url:
        raise CrawlError(
            f"The target {name} in scrapy.cfg needs a line such as url = http://pc1:6800/, "
            "with any username and password on lines of their own."
        )
    login = (values["username"], values.get("password", "")) if values.get("username") else None
    return Scrapyd(name, url, values.get("project", DEFAULT_PROJECT), login)
