"""Real nodes on a real Redis, judged by the servers' own record."""

import signal
from collections import Counter, defaultdict
from functools import partial

import pytest

from distcrawl.cluster.hashing import BUCKETS, assign
from distcrawl.core.jobdir import JobDir
from distcrawl.store.values import bucket_of
from tests.addon.items import items
from tests.nodes import distcrawl, environment, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, gaps, page, redirect

NAMES = {f"host{n}.test": "127.0.0.1" for n in range(12)}


@pytest.fixture
def start(nodes, redis_server):
    return partial(nodes.start, REDIS_URL=redis_server.url, PROGRESS_INTERVAL=0.2)


@pytest.fixture
def hurry(redis_server):
    """Ends the delay that has kept a crawl going, however long the test's steps took."""

    def end_delay():
        assert distcrawl("set", "--redis", redis_server.url, "DOWNLOAD_DELAY=0").returncode == 0

    return end_delay


def finish(*members):
    """All their folders, once each has exited 0."""
    return [member.wait().job for member in members]


def hosts_of(node):
    return {record["url"].split("/")[2] for record in items(node)}


def gated(serve, routes, **options):
    """A site that answers only once `site.open()` is called, so that all nodes can join first."""
    site, opened = serve(**options), []

    def answer(visit):
        wait_until(lambda: opened, "the gate to open")
        reply = routes(visit)
        return reply or Answer(status=404)

    site.routes |= {"*": answer, "/robots.txt": answer}
    site.open = lambda: opened.append(True)
    return site


def test_three_nodes_are_as_polite_as_one_client(start, serve_web):
    web = serve_web(hosts=60, pages=16, crawl_delay=0.5)
    members = [start(f"node{n}", seeds=web.seeds, DOWNLOAD_DELAY=0.1) for n in range(3)]
    assert exported_urls(*finish(*members)) == sorted(web.urls)
    stats = web.stats()
    assert (stats["missing"], stats["refetched"], stats["forbidden_fetched"]) == (0, 0, 0)
    assert stats["gap_min"] >= 0.5
    assert stats["most_in_flight_per_host"] == stats["most_robots_fetches_per_host"] == 1
    assert all(len(hosts_of(member)) >= 5 for member in members)


def test_nothing_is_lost_or_rushed_through_a_join_a_freeze_a_kill_and_a_stop(
    start, serve_web, hurry
):
    web = serve_web(hosts=30, pages=70)
    start = partial(start, CLUSTER_LEASE=3, DOWNLOAD_DELAY=1, POLITENESS_IP_DELAY=0)
    frozen, killed = [start(name, seeds=web.seeds) for name in ("frozen", "killed")]
    frozen.wait_for("nodes 2")
    stopped = start("stopped").wait_for("nodes 3")
    wait_until(lambda: len(hosts_of(stopped)) >= 2, "the joiner to get hosts")
    assert web.stats()["refetched"] == 0

    def every_host_is_crawled_again():
        seen = len(web.arrivals())
        wait_until(lambda: len({a.host for a in web.arrivals()[seen:]}) == 30, "all hosts")

    frozen.signal(signal.SIGSTOP)
    every_host_is_crawled_again()
    frozen.signal(signal.SIGCONT).wait_for("Joining again")
    killed.kill()
    every_host_is_crawled_again()
    stopped.signal(signal.SIGTERM).wait_for("To resume")
    every_host_is_crawled_again()
    assert web.stats()["gap_min"] >= 1
    hurry()
    assert exported_urls(*finish(frozen, stopped), killed.job) == sorted(web.urls)
    assert web.stats()["most_in_flight_per_host"] == 1


def test_a_node_that_is_asked_to_stop_hands_over_without_its_lease_running_out(
    start, serve_web, hurry
):
    web = serve_web(hosts=10, pages=40, latency=0.1)
    start = partial(start, seeds=web.seeds, CLUSTER_LEASE=1000, DOWNLOAD_DELAY=1)
    leaver, stayer = start("leaver"), start("stayer")
    leaver.wait_for("nodes 2")
    hurry()
    leaver.signal(signal.SIGTERM)
    assert exported_urls(*finish(leaver, stayer)) == sorted(web.urls)
    assert web.stats()["refetched"] == 0


def test_max_pages_is_exact_for_the_cluster_even_through_a_kill(start, serve_web, hurry):
    web = serve_web(hosts=12, pages=60, latency=0.1)
    start = partial(start, seeds=web.seeds, max_pages=333, CLUSTER_LEASE=2, DOWNLOAD_DELAY=1)
    members = [start(f"node{n}") for n in range(3)]
    members[0].wait_for("nodes 3")
    hurry()
    members[0].kill()
    assert len(export(members[0].job, *finish(*members[1:]))) == web.stats()["fetched"] == 333


def test_no_node_exits_while_another_has_work(start, serve):
    site = gated(serve, lambda visit: page() if visit.path == "/" else None)
    members = [start("seedless"), start("seeded", seeds=[site.url()], DOWNLOAD_TIMEOUT=100)]
    wait_until(lambda: all(m.output.count("nodes 2") > 5 for m in members), "an idle while")
    assert all(member.running for member in members)
    site.open()
    assert exported_urls(*finish(*members)) == [site.url()]


def test_names_on_one_address_share_its_gap_across_nodes(start, serve):
    site = serve({"*": page("/1", "/2", "/3", "/4")})
    seeds = [site.url("/", name) for name in NAMES]
    start = partial(
        start, seeds=seeds, DNS_OVERRIDES=NAMES, POLITENESS_IP_DELAY=0.1, NEARDUP_ENABLED=False
    )
    members = [start(f"node{n}") for n in range(3)]
    assert len(export(*finish(*members))) == 60
    assert sum(bool(hosts_of(member)) for member in members) > 1
    assert min(gaps(site.visits)) >= 0.1


def test_redirects_to_another_nodes_host_keep_to_that_hosts_pace_and_rules(start, serve):
    def routes(visit):
        if visit.host != "host0.test":
            return redirect(site.url(visit.path.replace("x", visit.host, visit.path == "/x"), hub))
        return (
            "User-agent: *\nCrawl-delay: 0.2\nDisallow: /host1."
            if "robots" in visit.path
            else page()
        )

    hub = "host0.test"
    site = gated(serve, routes)
    seeds = [site.url("/x", name) for name in NAMES]
    members = [start(f"node{n}", seeds=seeds, DNS_OVERRIDES=NAMES) for n in range(3)]
    members[0].wait_for("nodes 3")
    site.open()
    assert len(export(*finish(*members))) == 11
    assert site.paths(hub).count("/robots.txt") == 1
    assert min(gaps([visit for visit in site.visits if visit.host == hub])) >= 0.2


def test_a_joiner_inherits_the_crawls_values_and_a_resume_changes_them(start, serve_web):
    web = serve_web(hosts=8, pages=200)
    first = start("first", seeds=web.seeds, DOWNLOAD_DELAY=0.4).wait_for("fetched")
    joiner = start("joiner", max_pages=1).wait_for("nodes 2")
    assert "has max_pages=none, DOWNLOAD_DELAY=0.4, which this node follows" in joiner.output
    wait_until(lambda: hosts_of(joiner), "the joiner's pages")
    finish(first.signal(signal.SIGINT), joiner.signal(signal.SIGINT))
    assert web.stats()["gap_min"] >= 0.4
    resumed = start("first").wait()
    assert "now has DOWNLOAD_DELAY=0; it had DOWNLOAD_DELAY=0.4" in resumed.output
    assert (web.stats()["missing"], web.stats()["refetched"]) == (0, 0)


def test_one_redis_holds_many_crawls_and_refuses_other_seeds(start, serve):
    site = serve({"*": page()})
    start("a", seeds=[site.url("/a")]).wait()
    assert "-a crawl=" in start("b", seeds=[site.url("/b")]).wait(1).output
    other = start("b", seeds=[site.url("/b")], crawl="other").wait()
    assert exported_urls(other.job) == [site.url("/b")]


def test_a_node_that_dies_while_seeding_loses_no_seed(start, serve, tmp_path):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /no", "/last": page()})
    seeds = [site.url(f"/no/{n}") for n in range(20_000)] + [site.url("/last")]
    (tmp_path / "seeds.txt").write_text("\n".join(seeds))
    dying = {"env": environment(DIE_AT="after add")}
    extension = {"tests.crash.steps.DieAtStep": 0}
    seeder = start(
        "seeder", seeds=tmp_path / "seeds.txt", EXTENSIONS=extension, CLUSTER_LEASE=1, options=dying
    )
    seeder.wait(-signal.SIGKILL)
    assert "1 page, 0 duplicates, 0 failed, 20,000 skipped" in start("heir").wait().output


def test_buckets_move_from_a_node_that_is_behind_to_an_idle_one(start, serve, tmp_path):
    weights = {}
    for name in ("busy", "idle"):
        job = JobDir(tmp_path / name)
        job.acquire()
        job.save_state()
        job.release()
        weights[job.node] = 1.0
    owners, busy = assign(BUCKETS, weights), next(iter(weights))
    names = (f"host{n}.test" for n in range(1000))
    in_bucket = {bucket_of(name, BUCKETS): name for name in names}
    crowded = [name for bucket, name in in_bucket.items() if owners[bucket] == busy][:4]
    site = serve({"*": Answer(page(*(f"/{n}" for n in range(70))), delay=0.04)})
    start = partial(
        start,
        seeds=[site.url("/0", name) for name in crowded],
        DNS_OVERRIDES=dict.fromkeys(crowded, "127.0.0.1"),
        CONCURRENT_REQUESTS=1,
        NEARDUP_ENABLED=False,
    )
    members = [start("busy").wait_for("Results and log"), start("idle")]
    assert len(export(*finish(*members))) == 280
    assert len(hosts_of(members[1])) >= 2
    assert max(Counter((visit.host, visit.path) for visit in site.visits).values()) == 1


def test_a_wrong_clock_changes_nothing(start, serve_web):
    web = serve_web(hosts=12, pages=20, crawl_delay=0.2)
    extension = {"tests.plugins.ClockAnHourAhead": 0}
    members = [
        start("right", seeds=web.seeds),
        start("wrong", seeds=web.seeds, EXTENSIONS=extension),
    ]
    times = defaultdict(list)
    for record in export(*finish(*members)):
        times[record["node"]].append(record["fetched_at"])
    (_, end), (beginning, _) = sorted((min(each), max(each)) for each in times.values())
    assert beginning < end
    assert (web.stats()["missing"], web.stats()["refetched"]) == (0, 0)
    assert web.stats()["gap_min"] >= 0.2


def test_a_redis_that_may_lose_the_crawl_gets_warnings(start, serve, redis_server):
    client = redis_server.client()
    client.config_set("appendonly", "no")
    client.config_set("maxmemory", "100mb")
    client.config_set("maxmemory-policy", "allkeys-lru")
    output = start(seeds=[serve({"/": page()}).url()]).wait().output
    assert "appendonly" in output
    assert "maxmemory-policy" in output


def test_a_stopping_node_hands_over_its_quiet_hosts_while_a_request_hangs(start, serve):
    site = serve({"/": page(*(f"/{n}" for n in range(1000))), "*": page()})
    site.routes["host0.test/"] = Answer(page(), delay=100)
    seeds = [site.url("/", name) for name in NAMES]
    start = partial(
        start, seeds=seeds, DNS_OVERRIDES=NAMES, DOWNLOAD_DELAY=0.2, POLITENESS_IP_DELAY=0
    )
    leaver = start("leaver", STOP_GRACE=100, DOWNLOAD_TIMEOUT=100)
    wait_until(lambda: "/" in site.paths("host0.test"), "the request that hangs")
    start("stayer").wait_for("nodes 2")
    leaver.signal(signal.SIGTERM).wait_for("Stopping")
    seen = len(site.visits)
    hanging = bucket_of("host0.test", BUCKETS)
    quiet = {name for name in NAMES if bucket_of(name, BUCKETS) != hanging}
    wait_until(lambda: {visit.host for visit in site.visits[seen:]} == quiet, "the quiet hosts")
    assert leaver.running
