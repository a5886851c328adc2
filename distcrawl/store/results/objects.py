"""What RESULTS_URL names: a set of objects, each of which appears whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote

from distcrawl.core.errors import CrawlError

_URL = re.compile(r"(?:s3|file):|[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_BUCKET = re.compile(r"[\w.-]{1,255}", re.ASCII)
_FORMS = "Give s3://bucket/prefix, or file:///folder with three slashes."


class ObjectsUnavailable(CrawlError):
    """The place did not answer, or refused. The same call may succeed later."""


class Objects(Protocol):
    """Its calls block, and may be made from any thread. Names are relative, with `/`."""

    url: str

    def put(self, name: str, content: BinaryIO) -> None:
        """Once it has returned, the object is stored durably."""

    def get(self, name: str) -> bytes | None:
        """None if there is no such object."""

    def names(self, prefix: str) -> list[str]:
        """Those that begin with the prefix, in order."""


def is_url(source: str | Path) -> bool:
    return isinstance(source, str) and bool(_URL.match(source))


def results_url(value: object) -> str:
    """The URL in one spelling. An error does not repeat it, since it may hold a password."""
    scheme, _, rest = str(value).partition("://")
    if scheme.lower() == "s3":
        bucket, _, prefix = rest.partition("/")
        if ":" in bucket or "@" in bucket or "?" in prefix:
            raise CrawlError(
                "An s3:// URL takes only a bucket and a prefix. Put the login in AWS_ACCESS_KEY_ID "
                "and AWS_SECRET_ACCESS_KEY, and the server's address in AWS_ENDPOINT_URL."
            )
        parts = [part for part in prefix.split("/") if part]
        if _BUCKET.fullmatch(bucket) and rest.isprintable() and not {".", ".."} & set(parts):
            return "s3://" + "/".join([bucket, *parts])
    elif scheme.lower() == "file":
        path = rest.removeprefix("localhost").rstrip("/")
        if path.startswith("/") and unquote(path).isprintable():
            return f"file://{path}"
    raise CrawlError(f"That is no URL for results (RESULTS_URL). {_FORMS}")


class FolderObjects:
    """file:///folder. The folder is never made here, so a lost mount is not filled locally."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.root = Path(unquote(url.removeprefix("file://")))

    def create(self) -> None:
        with self._errors():
            self.root.mkdir(parents=True, exist_ok=True)

    def put(self, name: str, content: BinaryIO) -> None:
        path = self.root / name
        draft = path.with_name(f".{secrets.token_hex(8)}.part")  # Spark passes over dot files.
        with self._errors():
            for folder in (self.root / each for each in reversed(Path(name).parents[:-1])):
                if not folder.is_dir():
                    folder.mkdir(exist_ok=True)
                    _sync_folder(folder.parent)
            try:
                with draft.open("wb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _sync_folder(path.parent)

    def get(self, name: str) -> bytes | None:
        with self._errors():
            self.root.stat()
            try:
                return (self.root / name).read_bytes()
            except FileNotFoundError:
                return None

    def names(self, prefix: str) -> list[str]:
        with self._errors():
            return sorted(self._names(prefix))

    def _names(self, prefix: str) -> Iterator[str]:
        """Only folders that match are read, since each upload looks for the manifest."""
        folder, slash, start = prefix.rpartition("/")
        with suppress(FileNotFoundError), os.scandir(self.root / folder) as entries:
            for entry in (each for each in entries if each.name.startswith(start)):
                name = folder + slash + entry.name
                yield from self._names(f"{name}/") if entry.is_dir() else [name]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ObjectsUnavailable(
                f"Cannot use {self.url}: {error.strerror}. "
                "Check that the folder is mounted, has room and may be written."
            ) from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
