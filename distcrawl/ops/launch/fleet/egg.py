"""The egg that a fleet deploys: the very code that this process runs.

It is packed from the imported packages, so it needs neither a checkout nor setuptools, and a
project of one's own gets distcrawl in its egg too.
"""

import io
import os
import time
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from scrapy.settings import Settings
from scrapy.utils.conf import init_env
from scrapy.utils.project import ENVVAR, get_project_settings

from distcrawl import __version__
from distcrawl.core.errors import CrawlError

PACKAGES = ("distcrawl", "middlewares", "pipelines")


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
            if "__pycache__" not in path.parts:
                yield path, path.relative_to(root.parent)
