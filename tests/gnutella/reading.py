"""The recordings, and feeding bytes to a reader as a connection would."""

import json
from contextlib import suppress
from pathlib import Path

from distcrawl.web.gnutella import ProtocolError
from distcrawl.web.gnutella.browse import BrowseReader
from distcrawl.web.gnutella.visit import HandshakeReader

RECORDINGS = Path(__file__).parent / "recordings"


def recordings(kind):
    """By name: the bytes, and what they must give."""
    found = {}
    for index in sorted(RECORDINGS.glob("*/expected.json")):
        expected = json.loads(index.read_text("utf-8"))
        for name, values in expected["captures"].items():
            if values["kind"] == kind:
                files = expected.get("libraries", {}).get(values.get("library"), [])
                found[name] = (index.with_name(name).read_bytes(), values | {"files": files})
    return found


def feed(reader, data, size=None):
    """Gives the error, if there was one."""
    size = size or len(data) or 1
    try:
        for start in range(0, len(data), size):
            reader.feed(data[start : start + size])
            if reader.is_complete:
                return None
        reader.end_of_stream()
    except ProtocolError as error:
        return str(error)
    assert reader.is_complete
    return None


def shake(data, size=None):
    reader = HandshakeReader()
    error = feed(reader, data, size)
    return reader.answer, error


def browse(data, size=None, **limits):
    reader = BrowseReader(**limits)
    error = feed(reader, data, size)
    with suppress(ProtocolError):
        reader.close()
    return reader.code, reader.files, error


def by_name(files):
    return sorted(files, key=lambda file: file["name"])
