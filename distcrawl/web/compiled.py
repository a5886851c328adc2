"""Chooses between this package's compiled modules and their sources.

setup.py compiles each module that has a .pxd file, and then stamps the package with a digest of
those sources. The compiled modules are used all together or not at all, since they share C types.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path
from zlib import crc32

FOLDER = Path(__file__).parent
STAMP = FOLDER / f"compiled{EXTENSION_SUFFIXES[0]}.stamp"  # A checkout may have several builds.
SWITCH = "DISTCRAWL_COMPILED"


def sources() -> list[Path]:
    """One for each compiled module."""
    found = (path.with_suffix(".pyx") for path in sorted(FOLDER.rglob("*.pxd")))
    return [path if path.exists() else path.with_suffix(".py") for path in found]


def digest() -> str:
    files = [path.with_suffix(suffix) for path in sources() for suffix in (path.suffix, ".pxd")]
    return f"{crc32(b''.join([path.read_bytes() for path in files])):08x}"


def load() -> str | None:
    """Say why the sources run as plain Python, if they do."""
    if (reason := _obstacle()) and FOLDER.is_dir():  # In an egg there is nothing else to import.
        only_sources = SourceFileLoader, SOURCE_SUFFIXES
        for parts in {path.parent.relative_to(FOLDER).parts for path in sources()}:
            # As the importer spells it. A Path would drop a "./".
            folder = os.path.join(os.path.dirname(__file__), *parts)  # noqa: PTH118, PTH120
            sys.path_importer_cache[folder] = FileFinder(folder, only_sources)
    return reason


def _obstacle() -> str | None:
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    if not FOLDER.is_dir():
        return "it runs from an egg"
    if not STAMP.is_file():
        return "to compile it, install distcrawl again with a C compiler and Python's headers"
    if STAMP.read_text() != digest():
        return "its sources have changed, so install distcrawl again"
    try:
        import_module(f"{__package__}.nodes")
    except ImportError as error:
        return str(error)
    return None
