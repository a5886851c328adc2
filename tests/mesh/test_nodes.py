"""Real `distcrawl node` processes, judged by the test web's own record."""

import json
import os
import shutil
import signal
import time
from collections import defaultdict
from itertools import pairwise
from urllib.parse import quote

import pytest

from distcrawl.cluster.hashing import assign
from distcrawl.store.redis.keys import bucket_slot
from tests.mesh.pcs import SECRET, Pcs, eventually, view_from
from tests.nodes import distcrawl, exported_urls

pytestmark = pytest.mark.timeout(400)

DELAY, BUCKETS = 2.0, 128
VALUES = {"DOWNLOAD_DELAY": DELAY, "CLUSTER_BUCKETS": BUCKETS, "CLUSTER_LEASE": 6}


def shortest_gap(arrivals):
    times = defaultdict(list)
    for arrival in arrivals:
        times[arrival.host].append(arrival.arrived)
    return min(b - a for of_host in times.values() for a, b in pairwise(of_host))


def await_all_hosts(web):
    since = time.monotonic()
    eventually(
        lambda: len({a.host for a in web.arrivals() if a.arrived > since}) == len(web.seeds),
        "every host to be crawled",
    )


def holds_its_own_buckets(pcs, number, members):
    """Less a few, which may have moved by load."""
    owners = assign(BUCKETS, {pcs.node_name(member): 1 for member in members})
    own = {bucket_slot("site", b) for b, node in enumerate(owners) if node == pcs.node_name(number)}
    held = [view_from(server).own.slots for server in pcs.addresses[number].servers]
    return max(len(own & slots) for slots in held) >= 0.8 * len(own)


def test_a_fourth_node_joins_and_the_first_is_lost_with_its_servers_and_folder(nodes, serve_web):
    web = serve_web(hosts=8, pages=100, reprints=0.2)
    pcs = Pcs(nodes, web.seeds, **VALUES)
    for number in range(3):
        pcs.start(number)
    pcs.await_safety(0, 1, 2)
    pcs.start(3, join=2)
    pcs.await_safety(0, 1, 2, 3)
    everyone = range(4)
    eventually(lambda: all(holds_its_own_buckets(pcs, n, everyone) for n in everyone), "the moves")
    await_all_hosts(web)
    assert web.stats()["refetched"] == 0
    url = f"redis://:{quote(SECRET, safe='')}@{pcs.addresses[3]}"
    status = json.loads(distcrawl("status", "--redis", url, "--json").stdout)
    assert (status["state"], len(status["nodes"])) == ("running", 4)

    pcs[0].kill()
    lost, name = distcrawl("export", pcs.folder(0)).stdout.count("\n"), pcs.node_name(0)
    shutil.rmtree(pcs.folder(0))
    pcs.await_output(3, f"distcrawl refetch {pcs.addresses[0]} --job")
    pcs.await_safety(1, 2, 3)
    await_all_hosts(web)
    assert lost and "Queued again" in pcs.command(1, "refetch", pcs.addresses[0])
    assert "Queued nothing" in pcs.command(2, "refetch", name)
    assert not json.loads(pcs.command(2, "status", "--json"))["degraded"]
    assert shortest_gap(web.arrivals()) >= DELAY

    pcs.command(3, "set", "delay=0")
    folders = [pcs[number].wait() and pcs.folder(number) for number in (1, 2, 3)]
    pages, duplicates = exported_urls(*folders), exported_urls(*folders, "--duplicates")
    assert sorted(pages + duplicates) == sorted(web.urls)
    assert len(pages) >= web.stats()["distinct_articles_fetched"] and len(duplicates) > 50
    assert f"{len(pages):,} pages, {len(duplicates):,} duplicates" in pcs[3].output


def test_a_cluster_is_stopped_and_resumed_and_its_first_node_leaves(nodes, serve_web):
    web = serve_web(hosts=4, pages=80)
    pcs, both = Pcs(nodes, web.seeds, **VALUES), (0, 1)

    def start_both():
        for number in reversed(both):
            pcs.start(number)
        for number in both:
            pcs.await_output(number, "Add a PC with --join")
        await_all_hosts(web)

    start_both()
    eventually(lambda: holds_its_own_buckets(pcs, 1, both), "the moves")
    for number in both:
        os.killpg(pcs[number].process.pid, signal.SIGINT)  # As Ctrl-C does.
    for number in both:
        assert "To resume: distcrawl node --listen" in pcs[number].wait().output
        assert "holds no share" not in pcs[number].output
    assert "is not running" in pcs.command(0, "pause", code=1)

    start_both()
    assert "holds no share" in pcs[0].signal(signal.SIGTERM).wait().output
    await_all_hosts(web)
    assert shortest_gap(web.arrivals()) >= DELAY
    pcs.command(0, "set", "delay=0")  # Its folder still leads to the cluster.
    pcs[1].wait()
    assert exported_urls(*map(pcs.folder, both)) == sorted(web.urls)
    assert web.stats()["refetched"] == 0
    status = json.loads(pcs.command(1, "status", "--json").splitlines()[-1])
    assert (status["state"], status["fetched"]) == ("finished", len(web.urls))
    files = [path for path in nodes.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cret" in path.read_bytes()]
