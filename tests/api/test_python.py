import logging
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import pytest

import distcrawl
from distcrawl.core.jobdir import JobDir
from tests.nodes import environment
from tests.servers import wait_until
from tests.sites import Answer, page

SETTINGS = {"DOWNLOAD_DELAY": 0, "NEARDUP_ENABLED": False, "STOP_GRACE": 0}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


async def test_loops_that_leave_and_resume_get_each_record_once(serve, cleanup, tmp_path):
    """The last page is held back, so each loop that leaves has a running crawl to stop."""
    released = threading.Event()
    cleanup.callback(released.set)
    routes = {f"/{n}": page(f"/{n + 1}", title=f"Page {n}") for n in range(5)}
    site = serve(routes | {"/5": lambda visit: released.wait() and page(title="Page 5")})
    settings = SETTINGS | {"FIELDS": {"name": "title"}, "DOWNLOAD_TIMEOUT": 600}
    handlers = signal.getsignal(signal.SIGINT), list(logging.root.handlers)
    names = []

    def crawl():
        return distcrawl.crawl([site.url("/0")], job=tmp_path, settings=settings)

    for record in crawl():  # Inside a running event loop, as in a notebook.
        names.append(record["name"])
        if len(names) == 2:
            break
    job = JobDir(tmp_path)
    job.acquire()  # The node has ended.
    job.release()
    async for record in crawl():
        names.append(record["name"])
        if len(names) == 4:
            break
    async for record in crawl():
        names.append(record["name"])
        released.set()
    assert sorted(names) == [f"Page {n}" for n in range(6)]
    assert sorted([record["name"] async for record in distcrawl.read(tmp_path)]) == sorted(names)
    assert handlers == (signal.getsignal(signal.SIGINT), logging.root.handlers)


def test_a_killed_caller_takes_its_node_along_and_gets_its_last_record_again(
    serve, nodes, cleanup, tmp_path
):
    released = threading.Event()
    cleanup.callback(released.set)
    site = serve(
        {"/": page("/held"), "/held": lambda visit: released.wait() and page(title="Held")}
    )
    call = f"distcrawl.crawl({site.url()!r}, {str(tmp_path / 'job')!r}, settings={SETTINGS})"
    code = f"import distcrawl, signal\nfor _ in {call}: print('Got', flush=True); signal.pause()"
    caller = nodes.run([sys.executable, "-c", code]).wait_for("Got")
    (node,) = psutil.Process(caller.process.pid).children()
    caller.kill()
    wait_until(lambda: has_ended(node), "the node's end")
    released.set()
    records = distcrawl.crawl(job=tmp_path / "job", settings=SETTINGS)
    assert [record["url"] for record in records] == [site.url(), site.url("/held")]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_errors_are_exceptions(serve, tmp_path):
    with pytest.raises(distcrawl.CrawlError, match="Did you mean max_pages"):
        list(distcrawl.crawl("http://127.0.0.1:1/", tmp_path, max_page=5))
    with pytest.raises(distcrawl.CrawlError, match="holds no journal"):
        list(distcrawl.read(tmp_path))
    with pytest.raises(distcrawl.CrawlError, match="by the path of its file"):
        distcrawl.crawl("http://127.0.0.1:1/", tmp_path, spider=distcrawl.SiteSpider)
    site = serve()
    with pytest.raises(distcrawl.CrawlError, match="Every seed was unreachable or refused"):
        list(distcrawl.crawl(site.url(), tmp_path, settings=SETTINGS))
    assert [record["url"] for record in distcrawl.read(tmp_path, kind="failures")] == [site.url()]


def test_a_spiders_file_that_crawls_as_it_is_imported_is_refused(serve, tmp_path):
    url, path = serve({"/": page()}).url(), tmp_path / "mine.py"
    path.write_text(
        "import distcrawl, os\n"
        "class Mine(distcrawl.SiteSpider): pass\n"
        f"os.mkdir({str(tmp_path / 'inner')!r})  # Ends a chain of nodes, as a last resort.\n"
        f"list(distcrawl.crawl({url!r}, {str(tmp_path / 'inner')!r}, settings={SETTINGS}))\n"
    )
    with pytest.raises(distcrawl.CrawlError, match=r"line 4: .* under `if __name__"):
        list(distcrawl.crawl(url, tmp_path / "job", spider=path, settings=SETTINGS))


def test_a_list_of_allowed_statuses_reaches_scrapy_as_numbers(serve, tmp_path):
    site = serve({"/": page("/lost"), "/lost": Answer(page(title="Lost"), status=404)})
    settings = SETTINGS | {"HTTPERROR_ALLOWED_CODES": [404, 410]}
    records = distcrawl.crawl(site.url(), tmp_path, settings=settings)
    assert [record["status"] for record in records] == [200, 404]


def test_the_callers_side_loads_no_scrapy():
    code = "import sys, distcrawl; distcrawl.crawl, distcrawl.read; print('scrapy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True)
    assert output == "False\n"
    assert all(getattr(distcrawl, name) for name in distcrawl.__all__)
