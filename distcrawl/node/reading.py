"""Reading large pages, sitemaps and PDFs in worker processes, which run this module.

A thread would not do: one regular expression can hold the GIL for seconds, and the parser cannot be
interrupted. The kernel ends a worker that uses up its time, and a worker ends with its node's pipe.
"""

import asyncio
import marshal
import os
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, fields
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from distcrawl.web.http import GZIP_MAGIC
from distcrawl.web.limits import is_wordier_than
from distcrawl.web.metadata.reader import Metadata
from distcrawl.web.page import DEFAULT_OPTIONS, Block, Page, PageReader, PageRefused
from distcrawl.web.pdf import PDF, is_pdf, read_pdf
from distcrawl.web.scanning import count_tags
from distcrawl.web.sitemaps import Sitemap, read_sitemap
from distcrawl.web.text.reader import TextOptions
from distcrawl.web.urls import Normaliser

# Up to these sizes, a real page takes about a tenth of a second.
LARGE_BYTES = 2 * 1024 * 1024
LARGE_TAGS = 20_000
LARGE_WORDS = 150_000  # Attributes count too.
_ALWAYS_FEW_WORDS = 512 * 1024  # Bytes.

WORKERS = 2  # So that one slow page does not hold up all large ones.
MOST_MEMORY = 2 << 30
RETIRING_BYTES = 4 << 20  # After a body this large a worker ends, to give its memory back.
# Of processor time, so that a busy PC refuses no more than an idle one.
PAGE_SECONDS, SECONDS_PER_BYTE = 3, 1e-6
PDF_SECONDS = 10
SITEMAP_SECONDS = 30

_LENGTH_BYTES = 8

Content = TypeVar("Content", Page, Sitemap)

_results: WeakKeyDictionary[object, Page | Sitemap | str] = WeakKeyDictionary()  # Or a refusal.


def is_large(body: bytes) -> bool:
    """What a PDF or a sitemap in gzip holds may be of any size."""
    if len(body) > LARGE_BYTES or body.startswith(GZIP_MAGIC) or is_pdf(body):
        return True
    if len(body) > _ALWAYS_FEW_WORDS and is_wordier_than(LARGE_WORDS, body):
        return True
    return len(body) > 3 * LARGE_TAGS and count_tags(body) > LARGE_TAGS


def already_read(response: object, kind: type[Content]) -> Content | None:
    """What a worker made of this response, if any did. Raises PageRefused."""
    if isinstance(result := _results.get(response), str):
        raise PageRefused(result)
    return result if isinstance(result, kind) else None


class Workers:
    """Starts them when they are needed. `already_read` gives what they have read."""

    def __init__(self) -> None:
        self._free = asyncio.Semaphore(WORKERS)
        self._idle: list[asyncio.subprocess.Process] = []

    async def read(
        self,
        response: object,
        url: str,
        body: bytes,
        content_type: str | None,
        strip: Sequence[str],
        options: TextOptions = DEFAULT_OPTIONS,
    ) -> None:
        """With no content type, the body is a sitemap. `strip` is STRIP_PARAMETERS."""
        is_page = content_type is not None
        least = PDF_SECONDS if content_type == PDF else PAGE_SECONDS
        seconds = least + int(len(body) * SECONDS_PER_BYTE) if is_page else SITEMAP_SECONDS
        async with self._free:
            worker = await self._take()
            assert worker.stdin and worker.stdout
            is_reusable = False
            try:
                job = url, body, content_type, tuple(strip), astuple(options)
                worker.stdin.write(_framed((seconds, *job)))
                length = int.from_bytes(await worker.stdout.readexactly(_LENGTH_BYTES))
                reply = await worker.stdout.readexactly(length)
                _results[response] = await asyncio.to_thread(_unpacked, reply, is_page)
                is_reusable = max(len(body), length) < RETIRING_BYTES
            except asyncio.IncompleteReadError:
                status = await worker.wait()
                _results[response] = (
                    f"too slow to parse: more than {seconds} s of processor time"
                    if status == -signal.SIGPROF
                    else f"the process that parsed it ended with status {status}"
                )
            finally:
                if is_reusable:
                    self._idle.append(worker)
                else:
                    await _end(worker)

    async def close(self) -> None:
        while self._idle:
            await _end(self._idle.pop())

    async def _take(self) -> asyncio.subprocess.Process:
        while self._idle:
            if (worker := self._idle.pop()).returncode is None:
                return worker
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # With scrapyd's egg.
            start_new_session=True,  # Ctrl-C is for the node.
            limit=LARGE_BYTES,
        )


async def _end(worker: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
    await worker.communicate()


def _framed(value: Any) -> bytes:
    data = marshal.dumps(value)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _packed(page: Page) -> dict[str, Any]:
    values = {field.name: getattr(page, field.name) for field in fields(page)}
    values["metadata"] = tuple(page.metadata)
    return values | {name: list(map(tuple, values[name])) for name in ("blocks", "all_blocks")}


def _unpacked(reply: bytes, is_page: bool) -> Page | Sitemap | str:
    if isinstance(values := marshal.loads(reply), str):
        return values
    if not is_page:
        return Sitemap(*values)
    for name in ("blocks", "all_blocks"):
        values[name] = [Block(*block) for block in values[name]]
    values["metadata"] = Metadata(*values["metadata"])
    return Page(**values)


@lru_cache(maxsize=1)
def _reader(strip: tuple[str, ...], options: tuple[Any, ...]) -> PageReader:
    return PageReader(Normaliser(strip), TextOptions(*options), learns_names=False)


def _read(
    url: str,
    body: bytes,
    content_type: str | None,
    strip: tuple[str, ...],
    options: tuple[Any, ...],
) -> Any:
    try:
        if content_type is None:
            return astuple(read_sitemap(url, body, Normaliser(strip)))
        if content_type == PDF:
            return _packed(read_pdf(url, body, TextOptions(*options)))
        return _packed(_reader(strip, options).read(url, body, content_type))
    except PageRefused as refusal:
        return str(refusal)
    except Exception as error:  # The parser has errors of its own for a want of memory.
        return f"cannot be parsed: {error!r}"


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager sends it to every process.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with suppress(ValueError, OSError):  # It is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    with suppress(EOFError):
        while length := int.from_bytes(sys.stdin.buffer.read(_LENGTH_BYTES)):
            seconds, *job = marshal.loads(sys.stdin.buffer.read(length))
            signal.setitimer(signal.ITIMER_PROF, seconds)
            reply = _read(*job)
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.buffer.write(_framed(reply))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
