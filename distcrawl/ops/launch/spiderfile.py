"""A spider in one Python file, with no project."""

import difflib
import inspect
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, write_whole

if TYPE_CHECKING:
    from scrapy import Spider

_NOTE = "spider.json"

being_loaded: set[Path] = set()


def is_spider_file(word: str) -> bool:
    return word.lower().endswith(".py") and "://" not in word


@cache
def load_spider(word: str) -> type["Spider"]:
    """The file's one spider, not counting those that it only imports or builds on."""
    from scrapy import Spider

    path = Path(word).absolute()
    if not path.is_file():
        raise CrawlError(f"There is no file {word}. Give the path of a Python file with a spider.")
    # It is imported by its own name if that is free, so that a setting can name its pipeline.
    is_free = path.stem.isidentifier() and path.stem not in sys.modules
    other = find_spec(path.stem) if is_free else None
    is_free = is_free and (other is None or other.origin in (None, str(path)))
    spec = spec_from_file_location(path.stem if is_free else "_distcrawl_spider", path)
    assert spec and spec.loader
    sys.path.append(str(path.parent))  # Last, so that nothing beside it hides a library.
    module = sys.modules[spec.name] = module_from_spec(spec)
    being_loaded.add(path)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise CrawlError(
            f"{word}{lines[-1] if lines else ''}: {type(error).__name__}: {error}. Mend that."
        ) from None
    finally:
        being_loaded.discard(path)
    own = [
        kind
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Spider) and kind.__module__ == spec.name
    ]
    spiders = {kind for kind in own if not any(kind in other.__mro__[1:] for other in own)}
    if len(spiders) != 1:
        found = ", ".join(sorted(kind.__name__ for kind in spiders))
        raise CrawlError(
            f"{word} has {f'the spiders {found}' if found else 'no spider'}. "
            "Give it one, such as `class Mine(distcrawl.SiteSpider)`."
        )
    spider = spiders.pop()
    spider.name = getattr(spider, "name", None) or path.stem
    return spider


def misspelt_names(spider: type["Spider"]) -> Iterator[str]:
    """Warnings. Python takes any name in a class, so a misspelt hook would never be called."""
    from distcrawl.spiders.site import HOOKS, SiteSpider  # Only a node needs all that it loads.

    if issubclass(spider, SiteSpider):
        known = [*HOOKS, *spider.crawl_arguments, "seeds", "start_urls", "custom_settings"]
        for name in sorted(set(dir(spider)).difference(dir(SiteSpider), known)):
            for close in difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.9):
                if not name.startswith("_"):
                    yield f"distcrawl does not use {spider.__name__}.{name}. Did you mean {close}?"


def remember_spider(job: JobDir, word: str) -> None:
    """Note the file, if the spider is in one, for `recrawl --run`."""
    note = {"file": str(Path(word).absolute()), "node": job.node}
    with suppress(OSError):  # The node tells of a folder that cannot be written.
        if is_spider_file(word):
            write_whole(job.folder / _NOTE, json.dumps(note).encode())
        else:
            (job.folder / _NOTE).unlink(missing_ok=True)


def remembered_spider(job: JobDir) -> str | None:
    """A copy of a folder, which may come from anyone, names no file to run."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        note = json.loads((job.folder / _NOTE).read_bytes())
        return str(note["file"]) if note["node"] == job.node else None
    return None
