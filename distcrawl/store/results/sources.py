"""Where a command reads results from: nodes' folders, or a RESULTS_URL.

Readers know only folders. A URL's records are copied into temporary ones, one for each node.
"""

import gzip
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, JobState
from distcrawl.store.results import layout
from distcrawl.store.results.export import journals_in
from distcrawl.store.results.journal import HEADER
from distcrawl.store.results.objects import Objects, is_url

DOWNLOADS_AT_ONCE = 8
MOST_NAMED = 20

Source = str | Path


@contextmanager
def local_folders(
    sources: Iterable[Source], warn: Callable[[str], None], *, expects_all: bool = True
) -> Iterator[list[Path]]:
    """A folder for each source, until the block ends. It warns of nodes that they leave out."""
    with ExitStack() as stack:
        folders = []
        for source in dict.fromkeys(sources):
            if url := _url_of(source):
                scratch = Path(stack.enter_context(TemporaryDirectory(prefix="distcrawl-")))
                folders.append(_copy(layout.open_objects(url), scratch, warn))
            else:
                folders.append(Path(source))
        if expects_all and (missing := missing_nodes(folders)):
            more = f" and {len(missing) - MOST_NAMED:,} more" * (len(missing) > MOST_NAMED)
            warn(
                f"Warning: this is only a part of the crawl. These nodes' results are missing: "
                f"{', '.join(missing[:MOST_NAMED])}{more}. Name their folders too, or the crawl's "
                "RESULTS_URL if it has one. For a folder that is lost: distcrawl refetch NODE"
            )
        yield folders


def missing_nodes(folders: Sequence[Path]) -> list[str]:
    """The nodes that these folders have heard of, and whose results they do not hold."""
    known: set[tuple[str | None, str]] = set()
    covered: set[tuple[str | None, str]] = set()
    with suppress(CrawlError, OSError):  # The reader says better what is wrong with a folder.
        for journal in journals_in(folders):
            job = JobDir(journal.parent)
            with suppress(CrawlError, OSError):
                job.read_state()
            state = job.state
            known.update((state.crawl_id, node) for node in state.nodes)
            covered.update((state.crawl_id, node) for node in state.names + state.refetched_nodes)
    return sorted(node for _, node in known - covered)


def _url_of(source: Source) -> str | None:
    """A path may lead to a RESULTS_URL's folder, or to a copy of a bucket."""
    if is_url(source):
        return str(source)
    with suppress(OSError):
        if Path(source, layout.MANIFEST).is_file() and not JobDir(Path(source)).journal.exists():
            return Path(source).resolve().as_uri()
    return None


def _copy(objects: Objects, scratch: Path, warn: Callable[[str], None]) -> Path:
    if (manifest := layout.read_manifest(objects)) is None:
        raise CrawlError(f"{objects.url} holds no crawl's results. Give a crawl's RESULTS_URL.")
    by_node: dict[str, list[str]] = {}
    for name in objects.names(layout.RECORDS):
        if parts := layout.RECORDS_NAME.fullmatch(name):
            by_node.setdefault(parts["node"], []).append(name)
    label = objects.url.rpartition("/")[2].strip(".")[:50]  # A report has its folder's name.
    top = JobDir(scratch / (label or "results"))
    top.state = JobState(
        crawl=manifest.crawl,
        crawl_id=manifest.crawl_id,
        shared=True,
        nodes=manifest.earlier_nodes,
        names=list(by_node),
    )
    try:
        _begin(top)
        for number, names in enumerate(by_node.values()):
            job = JobDir(top.folder / f"{number:06}")
            job.state = JobState(crawl=manifest.crawl, crawl_id=manifest.crawl_id, shared=True)
            _begin(job)
            for name, content in _downloads(objects, names):
                try:
                    _unpack(content or b"?", job.folder)
                except (ValueError, TypeError, KeyError, EOFError, zlib.error, gzip.BadGzipFile):
                    warn(f"{objects.url}/{name} is damaged, so some of its records are left out.")
    except OSError as error:
        raise CrawlError(
            f"Cannot copy {objects.url} to {scratch.parent}: {error.strerror}. "
            "Set TMPDIR to a folder with room for the records, uncompressed."
        ) from None
    return top.folder


def _begin(job: JobDir) -> None:
    job.folder.mkdir()
    job.save_state()
    job.journal.write_bytes(HEADER)


def _downloads(objects: Objects, names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
    """In order, and only a few ahead of the caller."""
    ahead: deque[Future[tuple[str, bytes | None]]] = deque()
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        for name in names:
            ahead.append(pool.submit(lambda name: (name, objects.get(name)), name))
            if len(ahead) == DOWNLOADS_AT_ONCE:
                yield ahead.popleft().result()
        yield from (each.result() for each in ahead)


def _unpack(content: bytes, folder: Path) -> None:
    with (folder / layout.JOURNAL).open("ab") as journal, gzip.open(BytesIO(content)) as lines:
        for name, text in map(layout.to_file, lines):
            if name == layout.JOURNAL:
                journal.write(text)
            elif name in layout.SIDE_FILES:
                with (folder / name).open("ab") as file:
                    file.write(text)
