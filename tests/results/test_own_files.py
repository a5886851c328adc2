"""A crawl's own files are not overwritten, and a node does not go on without them."""

import re
import shutil

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.store.results.ownfiles import refuse_to_overwrite
from tests.nodes import distcrawl
from tests.servers import wait_until
from tests.sites import page


def replace_with_a_copy(job):
    shutil.copy(job / "journal.jsonl", job / "copy")
    (job / "copy").replace(job / "journal.jsonl")


def empty(job):
    (job / "journal.jsonl").write_bytes(b"")


def delete(job):
    shutil.rmtree(job.rename(job.with_name("deleted")), ignore_errors=True)


@pytest.mark.parametrize(
    ("harm", "shared"),
    [(delete, False), (delete, True), (replace_with_a_copy, False), (empty, True)],
)
def test_a_node_that_loses_its_journal_settles_no_more(nodes, serve_web, request, harm, shared):
    web = serve_web(hosts=2, pages=200)
    redis = request.getfixturevalue("redis_server").url if shared else None
    node = nodes.start(seeds=web.seeds, REDIS_URL=redis, DOWNLOAD_DELAY=0.05)
    wait_until(lambda: web.stats()["fetched"] > 20, "some pages")
    harm(node.job)
    fetched = web.stats()["fetched"]
    error = node.wait(1).output.splitlines()[-1]
    assert re.search("journal.jsonl was deleted, moved or replaced|store.sqlite.* is gone", error)
    assert web.stats()["fetched"] < fetched + 40


def test_no_output_replaces_a_file_of_any_crawl(nodes, serve, tmp_path):
    site = serve({"/": page()})
    job = nodes.crawl(seeds=[site.url()], WARC_ENABLED=True).job
    other = shutil.copytree(job, tmp_path / "up" / "node-1")
    (tmp_path / "link.csv").symlink_to(other / "store.sqlite")
    (tmp_path / "hard.jsonl").hardlink_to(job / "journal.jsonl")
    files = [path for path in other.rglob("*") if path.is_file()]
    before = [path.read_bytes() for path in (*files, job / "journal.jsonl", job / "store.sqlite")]
    for words in (
        ("report", job, "-o", "job/store.sqlite"),
        ("graph", job, "-o", "job/../up/node-1/node.json"),
        ("export", job, "-o", "link.csv"),
        ("crawl", "site", "-s", "JOBDIR=job", "-O", "hard.jsonl"),
    ):
        result = distcrawl(*words, cwd=tmp_path)
        assert result.returncode == 1
        assert "a crawl's own" in result.stderr
        if words[0] == "export":
            assert (job / "store.sqlite").read_bytes() == before.pop()
    assert [path.read_bytes() for path in (*files, job / "journal.jsonl")] == before
    for path in files:
        with pytest.raises(CrawlError):
            refuse_to_overwrite(path, [])
