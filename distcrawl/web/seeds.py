"""Reads seeds as people type and save them: arguments, a list, a table, JSON or JSON Lines.

Invariant: a source with no URL in it gives one CrawlError and no warning.
"""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ada_url import idna
from w3lib.encoding import html_encoding

from distcrawl.core.errors import CrawlError
from distcrawl.web.urls import Normaliser, host_of

MAX_WARNINGS = 10
_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 200

_END = "\x1f"  # A last line of our own, which an unclosed quote swallows.
_FILE_NAME = re.compile(r"[^/]*\.(?:txt|csv|tsv|jsonl?|ndjson|list|xlsx?|zip|gz)", re.I).fullmatch
_URL_HEADING = re.compile(
    r"\W*(?:(?:seed|start|page|site|web)[ _-]?)?"
    r"(?:urls?|uris?|links?|seeds?|websites?|homepages?|domains?|网址|链接)\W*",
    re.IGNORECASE,
).fullmatch
_COMMENT = re.compile(r"(?:^|\s)#.*")
_COMMENT_ROW = re.compile(r"\s*#(?!\d*\s*$)").match  # But `#` and `#1` number the rows.
_AROUND_JSON = r"\s|(?:#|//|```).*"  # Comments, and the fence of a pasted text.
# The address [::1] starts none.
_ARRAY_START = re.compile(rf"""(?:{_AROUND_JSON})*+\[\s*(?:["'{{\[\]]|null|\d+\s*,|\Z)""").match
_BETWEEN_VALUES = re.compile(rf"(?:[,\[\]]|{_AROUND_JSON})*+")
_CONTROL = re.compile(r"[\x00-\x08]")

_PRIVATE_TLD = re.compile(r"corp|example|home|internal|invalid|lan|local|localhost|test").fullmatch
_WRAPPING = " \t\r\n\xa0\u3000\u200b\ufeff"
_QUOTES = frozenset({'""', "''", "<>", "“”", "‘’"})
_HAS_SCHEME = re.compile(r"https?:/", re.IGNORECASE).match
_BARE = re.compile(r"(?://)?(\[[0-9a-fA-F:.]+\]|[\w.。-]+)(?::(\d+))?(?:[/?#]|$)").match
_ADDRESS = re.compile(r"\[.*|\d+\.\d+\.\d+\.\d+").fullmatch
_UNREADABLE = re.compile(r"[\x00-\x1f\ufffd]").search


class Notation(NamedTuple):
    """How the seeds of one kind of network are written."""

    read: Callable[[str], str | None]  # Gives the normalised URL.
    is_heading: Callable[[str], object]  # Whether a table's cell names the column of seeds.
    keys: tuple[str, ...]  # The keys of a JSON object that may hold a seed.
    noun: str
    description: str
    example: str


class _Entry(NamedTuple):
    number: int  # Of the line.
    text: str
    url: str | None


def web_notation(normaliser: Normaliser) -> Notation:
    return Notation(
        read=partial(typed_url, normaliser=normaliser),
        is_heading=_URL_HEADING,
        keys=("url",),
        noun="URL",
        description="an http or https URL",
        example="https://example.com/",
    )


def read_seeds(source: str, normaliser: Normaliser, warn: Callable[[str], None]) -> Iterator[str]:
    return read_list(source, web_notation(normaliser), warn)


def read_list(source: str, notation: Notation, warn: Callable[[str], None]) -> Iterator[str]:
    """The normalised URLs of a file, or of seeds separated by white space. Repeats come through."""
    path = os.path.expanduser(source)  # noqa: PTH111 (Path raises on an unknown user)
    if os.path.exists(path):  # noqa: PTH110 (Path raises on a long list of URLs)
        return _checked(_file_entries(Path(path), notation), source, "line", notation, warn)
    return _checked(_argument_entries(source, notation), "seeds", "item", notation, warn)


def _checked(
    entries: Iterable[_Entry], name: str, unit: str, notation: Notation, warn: Callable[[str], None]
) -> Iterator[str]:
    noun = notation.noun
    held: list[str] = []  # Warnings wait for a good seed.
    any_good = False
    bad = 0
    for number, text, url in entries:
        if url is None:
            bad += 1
            if bad <= MAX_WARNINGS:
                held.append(f"{unit} {number} is not {notation.description}: {text.strip()[:80]!r}")
        else:
            any_good = True
        while any_good and held:
            warn(f"{name}: {held.pop(0)}; skipped")
        if url:
            yield url
    if not any_good:
        cause = f"has no {noun} ({held[0]})" if held else f"is empty of {noun}s"
        raise CrawlError(f"{name} {cause}. Put one {noun} on each line, such as {notation.example}")
    if bad > MAX_WARNINGS:
        warn(f"{name}: {bad - MAX_WARNINGS:,} more {unit}s with no {noun} were skipped")


def _argument_entries(source: str, notation: Notation) -> Iterator[_Entry]:
    entries = [
        _Entry(number, word, None if _FILE_NAME(word) else notation.read(word))
        for number, word in enumerate(source.split(), 1)
    ]
    if not entries:
        raise CrawlError(f"There are no seeds. Give a file or {notation.noun}s: -a seeds=seeds.txt")
    if not any(entry.url for entry in entries):
        is_url = "://" in source
        cause = (
            f"is not {notation.description}" if is_url else f"is no file, and no {notation.noun}"
        )
        raise CrawlError(
            f"{source.strip()[:200]!r} {cause}. Give the path of a seeds file that exists, "
            f"or a {notation.noun} such as {notation.example}"
        )
    yield from entries


def _file_entries(path: Path, notation: Notation) -> Iterator[_Entry]:
    if path.is_dir():
        raise CrawlError(
            f"{path} is a folder. Give a file of {notation.noun}s: -a seeds={path / 'seeds.txt'}"
        )
    try:
        with io.BufferedReader(io.FileIO(path), _SAMPLE_BYTES) as file:
            start = file.peek()
            encoding = html_encoding(None, start[: start.rfind(b"\n") + 1] or start)
            text = io.TextIOWrapper(file, encoding, "replace")
            sample = [line.lstrip("\ufeff") for line in islice(text, _SAMPLE_LINES)]
            if len(_CONTROL.findall("".join(sample)[:1_000])) > 2:
                raise CrawlError(f"{path} is not a text file. Unpack it, or save it as CSV.")
            lines = chain(sample, text)
            if _ARRAY_START("".join(sample)):
                yield from _array_entries("".join(lines), path, notation)
            elif any(line.lstrip().startswith("{") for line in sample[:5]):
                yield from _json_entries(lines, notation)
            elif layout := _layout_of(sample, path.suffix.lower() in (".csv", ".tsv"), notation):
                yield from _table_entries(lines, *layout, notation)
            else:
                yield from _list_entries(lines, notation)
    except LookupError as error:
        raise CrawlError(f"{path} declares an {error}. Save it as UTF-8.") from error
    except OSError as error:
        raise CrawlError(f"Can't read {path}: {error.strerror}. Give a readable file.") from error


def _list_entries(lines: Iterable[str], notation: Notation) -> Iterator[_Entry]:
    for number, line in enumerate(lines, 1):
        words = (_COMMENT.sub("", line) if "#" in line else line).split()
        if len(words) > 1 and all(urls := [notation.read(word) for word in words]):
            yield from (_Entry(number, line, url) for url in urls)
        elif words:
            url = notation.read(" ".join(words))
            if url or not notation.is_heading(line):
                yield _Entry(number, line, url)


def _array_entries(text: str, path: Path, notation: Notation) -> Iterator[_Entry]:
    """One member at a time, so that each has its line's number."""
    decode, number, last, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
        number, last = number + text.count("\n", last, start), start
        try:
            value, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            raise CrawlError(f"{path} is not valid JSON: {error}. Mend it there.") from None
        yield _Entry(number, text[start:end], _url_in(value, notation))
    if gap and "]" not in gap[0]:
        raise CrawlError(f"{path} is cut short: its JSON array has no closing ]. Save it whole.")


def _json_entries(lines: Iterable[str], notation: Notation) -> Iterator[_Entry]:
    for number, line in enumerate(lines, 1):
        if line.strip() in ("", "[", "]") or line.lstrip().startswith("#"):
            continue
        try:
            value = json.loads(line.strip().removesuffix(","))
        except (ValueError, RecursionError):
            value = line
        yield _Entry(number, line, _url_in(value, notation))


def _url_in(value: object, notation: Notation) -> str | None:
    if isinstance(value, dict):
        named = (item for key, item in value.items() if key.strip().lower() in notation.keys)
        value = next(named, None)
    return notation.read(value) if isinstance(value, str) else None


def _table_entries(
    lines: Iterable[str], separator: str, column: int, notation: Notation
) -> Iterator[_Entry]:
    in_heading = True  # Titles come before the first URL or the column's name.
    for number, cells in _rows(lines, separator):
        cell = cells[column] if column < len(cells) else ""
        url = notation.read(cell)
        if url is None and notation.is_heading(cell):
            in_heading = False
        elif url or not in_heading or "://" in cell:
            in_heading = False
            yield _Entry(number, cell or separator.join(cells), url)


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are neither blank nor comments, each with the number of its first line."""
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    number = 1
    with suppress(csv.Error):  # A cell past the size limit.
        for cells in reader:
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            if "".join(cells).strip() and not _COMMENT_ROW(cells[0]):
                yield number, cells
            number = reader.line_num + 1
    raise CrawlError(f"Line {number} of the seeds opens a quote that never ends. Close it.")


def _layout_of(sample: list[str], is_table: bool, notation: Notation) -> tuple[str, int] | None:
    """The separator and column that give the most URLs, or None for a plain list."""
    listed = sum(bool(entry.url) for entry in _list_entries(sample, notation))
    best, best_score = None, (listed, 0 if is_table else 1)
    for separator in "\t;,|":
        rows: list[list[str]] = []
        with suppress(CrawlError):  # The sample may end inside a quoted cell.
            rows.extend(cells for _, cells in _rows(sample, separator))
        counts: Counter[int] = Counter()
        weights: Counter[int] = Counter()
        named = set()
        is_split = True
        for cells in rows:
            for column, cell in enumerate(cells):
                if notation.read(cell):
                    counts[column] += 1
                    weights[column] += 2 if "://" in cell else 1
                    is_split = is_split and len(cells) > 1
                elif notation.is_heading(cell) and not counts and len(cells) > 1:
                    named.add(column)
        if not counts:
            continue
        column = max(counts, key=lambda c: (c in named, weights[c], -c))
        score = (counts[column], 2 if column in named or separator == "\t" else 1)
        if (is_split or column in named) and (score > best_score or (column in named and not best)):
            best, best_score = (separator, column), score
    return best


def unwrapped(text: str) -> str:
    text = text.strip(_WRAPPING)
    return text[1:-1].strip(_WRAPPING) if text[:1] + text[-1:] in _QUOTES else text


def typed_url(text: str, normaliser: Normaliser) -> str | None:
    """Normalises a URL that may be in quotes or lack a scheme. Other text gives None."""
    text = unwrapped(text)
    if _UNREADABLE(text):
        return None
    if _HAS_SCHEME(text):
        return normaliser.normalise(text)
    if not (bare := _BARE(text)):
        return None
    name, port = bare[1].lower(), bare[2]
    is_local = name == "localhost" or name.endswith(".localhost") or bool(_ADDRESS(name))
    is_secure = port == "443" if port or is_local else True
    url = normaliser.normalise(("https://" if is_secure else "http://") + text.removeprefix("//"))
    if url is None or is_local:
        return url
    domain, _, tld = host_of(url).removesuffix(".").rpartition(".")
    if port:
        return None if tld.isdigit() else url  # 12:30 is a time.
    return url if domain and (_PRIVATE_TLD(tld) or tld in _public_tlds()) else None


@cache
def _public_tlds() -> frozenset[str]:
    """The top-level domains, from the list that comes with tldextract."""
    from tldextract import TLDExtract  # Slow to import, and most seeds have a scheme.

    suffixes = TLDExtract(suffix_list_urls=(), cache_dir=None).tlds
    tlds = {suffix.rpartition(".")[2] for suffix in suffixes}
    return frozenset(idna.encode(tld).decode() for tld in tlds)
