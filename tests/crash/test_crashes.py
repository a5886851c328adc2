"""Single faults, and what the node says of them."""

import json
import random
import re
import resource
import signal
import time

import pytest

from tests.nodes import distcrawl, environment, export, exported_urls
from tests.plugins import with_pipeline
from tests.servers import wait_until
from tests.sites import Answer, page


def numbered(serve, count, *more):
    return serve({"/": page(*(f"/{n}" for n in range(count)), *more), "*": page()})


@pytest.mark.parametrize("shared", [False, True])
def test_kill_9_costs_few_refetches_and_no_wait_for_the_lease(nodes, serve_web, request, shared):
    web = serve_web(hosts=20, pages=60)
    values = {"seeds": web.seeds, "CONCURRENT_REQUESTS": 8, "CLUSTER_LEASE": 1000}
    values["REDIS_URL"] = request.getfixturevalue("redis_server").url if shared else None
    node = nodes.start(**values)
    wait_until(lambda: web.stats()["fetched"] > 200, "some pages")
    node.kill()
    assert web.stats()["missing"]
    assert exported_urls(nodes.crawl(**values).job) == sorted(web.urls)
    assert web.stats()["refetched"] <= 2 * 8


def test_crawl_delay_holds_across_kill_9(nodes, serve_web):
    web = serve_web(hosts=1, pages=2, crawl_delay=3)
    node = nodes.start(seeds=web.seeds)
    wait_until(lambda: web.stats()["fetched"], "the first page")
    node.kill()
    nodes.crawl()
    assert web.stats()["missing"] == 0
    assert web.stats()["gap_min"] >= 3


def test_a_full_disk_stops_the_node_and_the_crawl_resumes_with_room(nodes, serve_web, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, 6_000_000))

    web = serve_web(hosts=10, pages=100)
    arguments = ("job", "-o", tmp_path / "out.jsonl")
    node = nodes.crawl(*arguments, seeds=web.seeds, options={"preexec_fn": limit_files}, code=1)
    # Whichever file meets the limit first.
    assert re.match("Error: (Cannot write|.*store.sqlite.*disk)", node.output.splitlines()[-1])
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").open()]
    assert exported_urls(nodes.crawl(*arguments).job) == sorted(web.urls)
    assert sorted(json.loads(line)["url"] for line in (tmp_path / "out.jsonl").open()) == sorted(
        web.urls
    )


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [("FailOnOdd", "database is away"), ("FailAlways", "database is away"), ("DiskFull", "space")],
)
def test_pages_that_a_pipeline_did_not_keep_are_fetched_again(nodes, serve, pipeline, cause):
    site = numbered(serve, 50)
    node = nodes.crawl(seeds=[site.url()], ITEM_PIPELINES=with_pipeline(pipeline), code=1)
    assert cause in node.output.splitlines()[-1]
    assert (len(site.visits) == 52) == (pipeline == "FailOnOdd")
    assert len(export(nodes.crawl().job)) == 51
    assert export(node.job, "--failures") == []


def test_a_page_that_kills_its_node_is_set_aside_and_its_neighbours_are_not(nodes, serve):
    site = numbered(serve, 6, "/poison", *(f"/after{n}" for n in range(6)))
    values = {"ITEM_PIPELINES": with_pipeline("KillOnPoison"), "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
    for _ in range(4):
        nodes.crawl(seeds=[site.url()], code=-signal.SIGKILL, **values)
    node = nodes.crawl(**values)
    (failure,) = export(node.job, "--failures")
    assert (failure["url"], failure["referer"]) == (site.url("/poison"), site.url())
    assert len(export(node.job)) == 13


def test_nodes_wait_for_redis_and_say_so_once(nodes, serve_web, redis_server):
    web = serve_web(hosts=4, pages=60)
    node = nodes.start(
        seeds=web.seeds,
        REDIS_URL=redis_server.url,
        DOWNLOAD_DELAY=0.1,
        CLUSTER_LEASE=2,
        PROGRESS_INTERVAL=0.3,
    ).wait_for("fetched")
    redis_server.stop()
    wait_until(lambda: node.output.count("waiting for the store") > 5, "a while")
    redis_server.start()
    assert exported_urls(node.wait().job) == sorted(web.urls)
    assert node.output.count("Warning") == node.output.count("The crawl goes on") == 1


def test_a_node_can_be_stopped_while_redis_is_away(nodes, serve_web, redis_server):
    web = serve_web(hosts=2, pages=50)
    node = nodes.start(seeds=web.seeds, REDIS_URL=redis_server.url, DOWNLOAD_DELAY=1)
    node.wait_for("Results and log")
    redis_server.kill()
    node.wait_for("Waiting for it").signal(signal.SIGINT).wait()
    assert "To resume" in node.output


@pytest.mark.parametrize("restarted", [False, True])
def test_an_emptied_redis_is_never_a_finished_crawl(nodes, serve_web, redis_server, restarted):
    web = serve_web(hosts=2, pages=50)
    values = {"seeds": web.seeds, "REDIS_URL": redis_server.url, "DOWNLOAD_DELAY": 1}
    node = nodes.start(**values).wait_for("Results and log")
    if restarted:
        redis_server.kill()
        redis_server.config_args = ["--appendonly", "no"]
        redis_server.start()
    else:
        redis_server.client().flushall()
    for attempt in (node.wait(1), nodes.crawl(code=1, **values)):
        assert "has lost this crawl" in attempt.output.splitlines()[-1]
        assert "Finished" not in attempt.output


def test_a_burst_of_slow_pages_does_not_cost_the_lease(nodes, serve_web, redis_server):
    web = serve_web(hosts=150, pages=1, latency=0.5)
    values = {"REDIS_URL": redis_server.url, "CLUSTER_LEASE": 5}
    nodes.crawl(seeds=web.seeds, ITEM_PIPELINES=with_pipeline("Blocking"), **values)
    assert (web.stats()["missing"], web.stats()["refetched"]) == (0, 0)


def test_a_node_alone_outlives_a_suspend_and_a_renamed_folder(nodes, serve_web):
    web = serve_web(hosts=2, pages=40)
    node = nodes.start(seeds=web.seeds, DOWNLOAD_DELAY=0.1, CLUSTER_LEASE=1).wait_for("Results")
    node.signal(signal.SIGSTOP)
    time.sleep(1.5)
    fetched = web.stats()["fetched"]
    node.signal(signal.SIGCONT)
    wait_until(lambda: web.stats()["fetched"] > fetched + 10, "more pages")
    node.kill()
    assert "Warning" not in node.output
    node.job.rename(node.job.with_name("renamed"))
    assert exported_urls(nodes.crawl("renamed").job) == sorted(web.urls)


def test_a_copy_is_kept_when_its_original_is_lost_in_a_crash_and_then_gone(nodes, serve):
    words = random.Random(1).choices(
        [a + b for a in "bdfgklmn" for b in ("ara", "eno", "iku")], k=600
    )
    text = "</p><p>".join(" ".join(words[n : n + 12]) + "." for n in range(0, 600, 12))
    site = serve({"/original": page(text=text), "/copy": page(text=text)})
    dying = {"EXTENSIONS": {"tests.crash.steps.DieAtStep": 0}, "seeds": [site.url("/original")]}
    nodes.crawl(options={"env": environment(DIE_AT="before sync")}, code=-signal.SIGKILL, **dying)
    site.routes["/original"] = Answer(status=404)
    distcrawl("add", site.url("/copy"), "--job", nodes.folder / "job")
    assert exported_urls(nodes.crawl().job) == [site.url("/copy")]
