"""`distcrawl move`: a stopped crawl between a folder and a Redis."""

import json
import sys

import pytest

from tests.nodes import distcrawl, exported_urls
from tests.servers import wait_until
from tests.sites import page

FEW = {"CLUSTER_BUCKETS": 16}


@pytest.fixture
def web(serve_web):
    return serve_web(hosts=4, pages=15)


def move(*arguments):
    result = distcrawl("move", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, **options):
    result = distcrawl("move", *arguments, **options)
    assert result.returncode == 1, result.stdout
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


def test_a_crawl_goes_to_redis_and_back_with_nothing_refetched(nodes, web, redis_server):
    url = redis_server.url
    job = nodes.crawl(seeds=web.seeds, max_pages=15).job
    assert "15 fetched" in move(job, url)
    assert "keeps its crawl on a Redis" in nodes.crawl(seeds=web.seeds, code=1).output

    nodes.crawl(seeds=web.seeds, max_pages=30, REDIS_URL=url)
    other = nodes.crawl("other", max_pages=45, REDIS_URL=url).job
    assert len(exported_urls(job, other)) == 45

    assert "45 fetched" in move("--job", job, "--redis", url)
    assert "unset REDIS_URL" in nodes.crawl(REDIS_URL=url, code=1).output
    nodes.crawl(max_pages=1000)
    assert exported_urls(job, other) == sorted(web.urls)
    assert web.stats()["refetched"] == 0


def test_a_backup_resumes_with_its_failures_and_changed_values(nodes, serve, redis_server):
    site = serve({"/": page("/gone", "/a", "/denied"), "/a": page("/b"), "/b": page()})
    values = {"crawl": "news", "REDIS_URL": redis_server.url}
    nodes.crawl(seeds=[site.url()], max_pages=1, **values, **FEW)
    nodes.crawl(max_pages=2, deny="denied", **values)
    backup = nodes.folder / "backup"
    assert "-a crawl=news" in move(redis_server.url, backup, "--crawl", "news")
    assert "Reached max_pages" in nodes.crawl("backup", crawl="news").output

    site.routes["/gone"] = page()
    assert "Queued 1 of 1" in distcrawl("retry", backup).stdout
    nodes.crawl("backup", crawl="news", max_pages=100)
    part = distcrawl("export", backup)  # The first node's pages stay in its own folder.
    urls = sorted(json.loads(line)["url"] for line in part.stdout.splitlines())
    assert urls == [site.url("/b"), site.url("/gone")] and "only a part" in part.stderr


def test_a_copy_that_is_further_on_is_overwritten_only_by_force(nodes, web, redis_server):
    url = redis_server.url
    job = nodes.crawl(seeds=web.seeds, max_pages=10, **FEW).job
    move("--job", job, "--redis", url)
    nodes.crawl(max_pages=20, REDIS_URL=url)
    assert "--force" in refusal(job, url)
    assert "10 fetched" in move(job, url, "--force")
    move(url, job)
    assert "Both" in refusal("--job", job, "--redis", url)
    assert "same Redis" in refusal(url, f"{url}/0")
    assert "10 fetched" in move("--job", job, "--redis", url, "--to", "job")


def test_a_target_with_another_crawl_is_refused(nodes, web, redis_server):
    job = nodes.crawl(seeds=web.seeds, max_pages=1, **FEW).job
    nodes.crawl("other", seeds=web.seeds, max_pages=1, REDIS_URL=redis_server.url, **FEW)
    assert "another crawl" in refusal(job, redis_server.url, "--force")
    assert "another crawl" in refusal(redis_server.url, job, "--force")
    assert "Neither" in refusal("--job", nodes.folder / "other", "--redis", f"{redis_server.url}/1")


def test_a_running_crawl_is_refused_and_a_killed_one_is_moved_whole(nodes, web, redis_server):
    url, backup = redis_server.url, nodes.folder / "backup"
    slow = {"DOWNLOAD_DELAY": 0.5, "CLUSTER_LEASE": 3, **FEW}
    node = nodes.start(seeds=web.seeds, **slow).wait_for("Results and log")
    assert "in use by process" in refusal(node.job, url)
    node.kill()
    move(node.job, url)

    node = nodes.start(REDIS_URL=url, **slow).wait_for("Results and log")
    assert "is running" in refusal(url, backup)
    assert not backup.exists()
    node.kill()
    move(url, backup)
    nodes.crawl("backup")
    assert exported_urls(node.job, backup) == sorted(web.urls)


def test_an_interrupted_move_shows_no_crawl_and_can_be_run_again(nodes, web, redis_server):
    url = redis_server.url
    job = nodes.crawl(seeds=web.seeds, max_pages=20, CLUSTER_BUCKETS=4096).job
    mover = nodes.run([sys.executable, "-m", "distcrawl", "move", job, url])
    with redis_server.client() as client:
        wait_until(lambda: client.dbsize() > 50, "the first buckets")
    mover.kill()
    intruder = nodes.crawl("other", seeds=web.seeds, REDIS_URL=url, code=1)
    assert "unfinished `distcrawl move`" in intruder.output

    move("--job", job, "--redis", url)
    nodes.crawl(max_pages=1000, REDIS_URL=url)
    assert exported_urls(job) == sorted(web.urls)
    assert web.stats()["refetched"] == 0


def test_a_stale_copy_restores_a_redis_that_lost_the_crawl(nodes, serve, redis_server):
    site = serve({"/": page("/a"), "/a": page()})
    job = nodes.crawl(seeds=[site.url()], max_pages=1, **FEW).job
    move(job, redis_server.url)
    with redis_server.client() as client:
        client.flushall()
    assert "as it was when it last left" in move(job, redis_server.url)
    nodes.crawl(max_pages=5, REDIS_URL=redis_server.url)
    assert exported_urls(job) == [site.url("/"), site.url("/a")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("redis://:hunter2@127.0.0.1:1", "SOURCE and TARGET"),
        ("missing redis://:hunter2@127.0.0.1:1", "missing is not a folder"),
        (". backup", "holds no crawl"),
        ("redis://:hunter2@127.0.0.1:1 backup", "cannot be reached"),
        ("job ./job", "the same"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(tmp_path, arguments, words):
    line = refusal(*arguments.split(), cwd=tmp_path)
    assert words in line
    assert "hunter2" not in line
    assert not list(tmp_path.iterdir())
