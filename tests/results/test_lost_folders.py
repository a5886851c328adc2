"""A cluster with no RESULTS_URL: a part of the folders is no whole, and a lost one is refetched."""

import shutil

from distcrawl.store.results.sources import missing_nodes
from tests.nodes import distcrawl, export, exported_urls


def test_a_missing_folder_is_named_until_its_pages_are_refetched(nodes, serve_web, redis_server):
    web, store = serve_web(hosts=24, pages=3), ("--redis", redis_server.url)
    values = {"REDIS_URL": redis_server.url, "seeds": web.seeds, "POLITENESS_IP_DELAY": 0}
    values |= {"max_pages_per_host": 3}  # A page that is refetched has counted before.
    # A long delay holds the crawl back until both nodes have joined.
    kept, lost = [nodes.start(job, DOWNLOAD_DELAY=1000, **values) for job in ("kept", "lost")]
    redis_server.wait_until_shared(2)
    assert distcrawl("set", "delay=0", *store).returncode == 0
    kept.wait(), lost.wait()

    gathered = lost.job.rename(nodes.folder / "gathered")
    pages = export(kept.job, gathered)
    assert sorted(page["url"] for page in pages) == sorted(web.urls)
    assert not missing_nodes([kept.job, gathered])
    part = distcrawl("export", kept.job)
    (name,) = {page["node"] for page in pages if page["node"] not in part.stdout}
    assert part.returncode == 0 and f"missing: {name}." in part.stderr
    assert name in distcrawl("report", kept.job, "-o", "-").stderr

    shutil.rmtree(gathered)
    assert name in distcrawl("refetch", "nobody", *store).stderr
    assert "Queued again the" in distcrawl("refetch", name, *store).stdout
    assert "Queued nothing" in distcrawl("refetch", name, *store).stdout
    nodes.crawl("kept", **values)
    assert exported_urls(kept.job) == sorted(web.urls)
    assert not distcrawl("export", kept.job).stderr

    assert distcrawl("delete", "--yes", *store).returncode == 0
    assert not redis_server.client().keys()
