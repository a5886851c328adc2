import threading
from contextlib import closing

import pytest

from tests.fleet.scrapyds import Scrapyd, bare_python
from tests.sites import Answer, page


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    return bare_python(tmp_path_factory.mktemp("python"))


@pytest.fixture
def new_scrapyd(tmp_path, python, cleanup):
    def new(name, python=python, **options):
        return cleanup.enter_context(closing(Scrapyd(tmp_path / name, python, **options)))

    return new


@pytest.fixture
def endless(serve):
    """A chain of pages, which goes on until the test sets `site.ending`."""

    def answer(visit):
        number = int(visit.path.strip("/") or 0)
        links = [] if site.ending.is_set() else [f"/{number + 1}"]
        return Answer(page(*links, text=f"Page {number}."), delay=0.2)

    site = serve({"*": answer})
    site.ending = threading.Event()
    site.pages = lambda: [site.url(path) for path in site.paths() if path != "/robots.txt"]
    return site
