"""The uploader and the queue of pages that wait for it, on a folder."""

import asyncio
import os
from contextlib import closing
from dataclasses import replace

import pytest

from distcrawl.cluster.config import NodeConfig
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.frontier.uploads import Finished, UploadQueue
from distcrawl.store.results import upload
from distcrawl.store.results.journal import Journal, Kind, Results
from distcrawl.store.results.layout import MANIFEST, Manifest, write_manifest
from distcrawl.store.results.objects import FolderObjects, ObjectsUnavailable
from distcrawl.store.results.upload import Uploader
from distcrawl.store.values import Ack, Entry, Outcome
from scripts.settings_reference import project_settings
from tests.s3 import lines_in, objects_in


class Node:
    def __init__(self, folder):
        self.job, self.root = JobDir(folder / "job"), folder / "all"
        self.results = Results(Journal(self.job.journal, lambda: 1))
        self.objects = FolderObjects(self.root.as_uri())
        self.objects.create()
        write_manifest(self.objects, Manifest("site", "id", []))
        self.restart()

    def restart(self):
        self.results.uploader = Uploader(self.objects, "id", self.job, self.results)

    async def write(self, *numbers):
        for number in numbers:
            self.results.journal.record(Kind.PAGE, {"url": f"http://a.test/{number}", "n": number})
        await self.results.sync()

    def uploaded(self):
        return [line["record"]["n"] for line in lines_in(self.root) if line["kind"] == "page"]

    def close(self):
        self.results.journal.file.close()


@pytest.fixture
def node(tmp_path):
    with closing(Node(tmp_path)) as node:
        yield node


async def test_each_line_is_sent_once_through_failures_and_restarts(node, monkeypatch):
    monkeypatch.setattr(upload, "BLOCK", 100)
    monkeypatch.setattr(upload, "LARGEST_OBJECT", 1000)
    await node.write(*range(50))
    (node.root / "records").touch()
    with pytest.raises(ObjectsUnavailable):
        await node.results.uploader.try_upload()
    (node.root / "records").unlink()
    await node.write(50)
    (node.job.folder / "history.jsonl").write_text("[1,2,3]\n[4,")
    await node.results.upload()
    node.restart()
    await node.write(51)
    await node.results.upload()
    assert node.uploaded() == list(range(52))
    assert [line["lines"] for line in lines_in(node.root) if "lines" in line] == ["[1,2,3]\n"]
    assert 3 < len(objects_in(node.root)) < 11


async def test_an_upload_lists_none_of_the_earlier_objects(node, monkeypatch):
    await node.write(1)
    await node.results.upload()
    await node.write(2)
    listed, scandir = set(), os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: listed.add(str(path)) or scandir(path))
        await node.results.upload()
    assert listed == {str(node.root)}
    assert node.uploaded() == [1, 2]


@pytest.mark.parametrize(("concurrency", "most"), [(4, 40), (20, 40), (50, 100)])
async def test_an_outage_stops_a_node_which_then_goes_on_in_batches(node, concurrency, most):
    config = NodeConfig.from_settings(project_settings())
    config = replace(config, concurrency=concurrency, batch_pages=20)
    queue = UploadQueue(node.results, config, lambda: 0, lambda buckets, is_quiet: False)
    room, done, fetched = asyncio.Semaphore(2 * concurrency), asyncio.Event(), []

    async def commit():
        """As the checkpoint does. Gives the number of pages that it settles."""
        pages = queue.take_uploaded(done.set)
        assert not pages or (len(pages) >= 20 and len(node.uploaded()) >= settled + len(pages))
        for page in pages:
            if page.then:
                page.then()
        return len(pages)

    async def fetch():
        await room.acquire()
        await node.write(len(fetched))
        fetched.append(Entry("a.test", len(fetched).to_bytes(8), 0, 0, b""))
        assert not queue.hold([Finished(0, Ack(fetched[-1], Outcome.PAGE, ""), room.release)])

    away, settled = node.root.rename(node.root.with_name("away")), 0
    while not room.locked():
        await fetch()
        assert not await commit()
    assert len(fetched) == most
    away.rename(node.root)
    while settled < 2 * most:  # The clock stands still, so only full batches can bring it there.
        await (done.wait() if room.locked() else fetch())
        done.clear()
        settled += await commit()
    queue.cancel()


@pytest.mark.parametrize("crawl_id", [None, "another"])
async def test_nothing_goes_to_a_place_that_is_no_longer_the_crawls(node, crawl_id):
    """Such as the empty folder under a lost mount, or a prefix that two crawls took at once."""
    (node.root / MANIFEST).unlink()
    if crawl_id:
        write_manifest(node.objects, Manifest("site", crawl_id, []))
    await node.write(1)
    with pytest.raises(CrawlError, match="another crawl" if crawl_id else "lacks") as refusal:
        await node.results.uploader.try_upload()
    assert isinstance(refusal.value, ObjectsUnavailable) == (crawl_id is None)
    assert not node.uploaded()
