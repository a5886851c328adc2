"""The objects under a RESULTS_URL: names and contents, as docs/internals/storage.md describes them.

An object of records is a run of whole lines from one node's files. It is never changed, and its
name has a digest of its content, so a late or repeated upload cannot replace other records.
"""

import re
from io import BytesIO
from typing import Any, NamedTuple

import orjson

from distcrawl.core.errors import CrawlError
from distcrawl.store.results.objects import FolderObjects, Objects, ObjectsUnavailable, results_url

FORMAT = 1
MANIFEST = "distcrawl.json"
NODES = "nodes/"
RECORDS = "records/"
WARC = "warc/"
JOURNAL = "journal.jsonl"
SIDE_FILES = ("history.jsonl", "hostlinks.jsonl")  # The report and the graph read them.

RECORDS_NAME = re.compile(rf"{RECORDS}(?P<node>[^/]+)/\d+-[0-9a-f]+\.jsonl\.gz")
_SIDE_FILE = "file"  # The kind of a line that holds more lines of a side file.


def open_objects(url: str) -> Objects:
    if (url := results_url(url)).startswith("file:"):
        return FolderObjects(url)
    from distcrawl.store.results.s3 import S3Objects  # botocore is slow to import.

    return S3Objects(url)


class Manifest(NamedTuple):
    crawl: str
    crawl_id: str
    earlier_nodes: list[str]  # They ran before the crawl had this URL.


class DamagedManifest(ObjectsUnavailable):
    """Or half written: some servers show an object while they store it."""


def read_manifest(objects: Objects) -> Manifest | None:
    # Listed first: some servers answer a GET alike for a missing bucket and a missing object.
    if MANIFEST not in objects.names(MANIFEST) or (content := objects.get(MANIFEST)) is None:
        return None
    try:
        fields = orjson.loads(content)
        if (version := fields["format"]) > FORMAT:
            raise CrawlError(
                f"{objects.url} has format {version}, newer than this distcrawl's {FORMAT}. "
                "Upgrade distcrawl."
            )
        return Manifest(*(fields[name] for name in Manifest._fields))
    except (ValueError, TypeError, KeyError):
        raise DamagedManifest(
            f"{objects.url}/{MANIFEST} is damaged, or is not distcrawl's. "
            "Restore it, or choose another prefix."
        ) from None


def write_manifest(objects: Objects, manifest: Manifest) -> None:
    objects.put(MANIFEST, BytesIO(_line({"format": FORMAT, **manifest._asdict()})))


def refuse_other_crawl(url: str, manifest: Manifest | None, crawl_id: str | None) -> None:
    if manifest and manifest.crawl_id != crawl_id:
        raise CrawlError(
            f"{url} holds the results of another crawl. Resume that one from its JOBDIR or its "
            f"Redis, or give this one a place of its own, such as RESULTS_URL={url}/2"
        )


def results_gone(url: str) -> ObjectsUnavailable:
    return ObjectsUnavailable(
        f"{url} lacks the results that this crawl has put there: it was emptied, or is "
        "another place on this machine. Check the mount or AWS_ENDPOINT_URL, or resume "
        "all nodes with a new RESULTS_URL, which gets all that their folders hold."
    )


def write_node(objects: Objects, node: str, crawl_id: str) -> None:
    objects.put(f"{NODES}{node}.json", BytesIO(_line({"node": node, "crawl_id": crawl_id})))


def records_name(node: str, serial: int, digest: str) -> str:
    return f"{RECORDS}{node}/{serial:08}-{digest}.jsonl.gz"


def warc_name(node: str, file: str, start: int, end: int) -> str:
    return f"{WARC}{node}/{file.removesuffix('.warc.gz')}-{start:012}-{end:012}.warc.gz"


def from_journal(line: bytes) -> bytes:
    """Spark and DuckDB read JSON objects, where the journal has arrays. Empty for its header."""
    try:
        kind, time, key, record, *_ = orjson.loads(line)
    except (ValueError, TypeError):
        return b""
    return _line({"kind": kind, "time": time, "key": key, "record": record})


def from_side_file(name: str, lines: bytes) -> bytes:
    return _line({"kind": _SIDE_FILE, "key": name, "lines": lines.decode(errors="replace")})


def to_file(line: bytes) -> tuple[str, bytes]:
    """The name of the node's file that the line came from, and what it was there."""
    fields = orjson.loads(line)
    if fields["kind"] == _SIDE_FILE:
        return fields["key"], str.encode(fields["lines"])
    return JOURNAL, _line([fields["kind"], fields["time"], fields["key"], fields["record"]])


def _line(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
