import base64
import json
import shutil
from contextlib import closing

import pytest

from distcrawl.store.base import FORMAT
from tests.formats.sample import HERE, HOME, crawl, serve_sample
from tests.nodes import distcrawl, export, exported_urls
from tests.sites import page


@pytest.mark.parametrize("store", ["embedded", "shared"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_what_a_release_stored_is_resumed_whole_and_a_recrawl_finds_no_change(
    nodes, cleanup, request, tmp_path, version, store
):
    job, url = shutil.copytree(HERE / str(version) / store, tmp_path / "job"), None
    if store == "shared":
        server = request.getfixturevalue("redis_server")
        for key, dump in json.loads((HERE / str(version) / "redis.json").read_text()).items():
            server.client().restore(key, 0, base64.b64decode(dump))
        url = server.url
    site = cleanup.enter_context(closing(serve_sample()))
    site.routes[HOME + "busy"] = page()
    crawl(nodes, site, "job", REDIS_URL=url, max_pages="none", CLUSTER_LEASE=1)

    def urls(*paths):
        return sorted(HOME + path for path in paths)

    assert not set(site.paths()) & set(urls("", "1", "copy", "missing", "old"))
    assert exported_urls(job) == urls("", "1", "2", "3", "busy", "new")
    assert exported_urls(job, "--duplicates") == urls("copy", "late-copy")
    assert exported_urls(job, "--failures") == urls("missing")

    before = export(job)
    site.visits.clear()
    asked = distcrawl("recrawl", job, *(["--redis", url] if url else []))
    assert (asked.returncode, asked.stderr) == (0, "")
    crawl(nodes, site, "job", REDIS_URL=url, CLUSTER_LEASE=1)
    assert set(site.paths()) >= {record["url"] for record in before}
    listed = map(json.loads, distcrawl("recrawl", job, "--list").stdout.splitlines())
    changes = {record["url"]: record["change"] for record in listed}
    kept = urls("", "1", "2", "3", "busy", "new", "copy", "late-copy")
    assert changes == dict.fromkeys(kept, "unchanged")
    assert export(job) == before
    assert {visit.headers["Accept-Language"] for visit in site.visits} == {"en"}
    assert exported_urls(job, "--duplicates") == urls("copy", "late-copy")


def test_a_newer_jobdir_is_refused(nodes, tmp_path):
    job = shutil.copytree(HERE / "1" / "embedded", tmp_path / "job")
    (job / "node.json").write_text('{"format": 99}')
    assert "Upgrade distcrawl" in nodes.crawl(code=1).output
