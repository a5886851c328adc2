import asyncio
import csv
import gzip
import io
import itertools
import json
import re
import signal
import socket
import threading
import time

import pyarrow.parquet
import pytest

from distcrawl.cli.demo import gnutella as wire
from distcrawl.cli.demo.gnutella import LoopbackServers, Simulation
from distcrawl.frontier.resolver import Resolver
from distcrawl.web.gnutella.browse import PACKETS
from tests.gnutella.crawls import differences, start, true_status
from tests.gnutella.reading import by_name, recordings
from tests.nodes import distcrawl, export
from tests.servers import wait_until

TIMEOUT = 3
FILE = {"name": "a.txt", "size": 5, "sha1": None}


class Cast(LoopbackServers):
    """Peers that answer with given bytes, and note what they were sent."""

    def __init__(self):
        super().__init__()
        self.heard = {}

    def peer(self, greeting, listing=b"", *, then=None, at=None):
        address = at or self.reserve()
        heard = self.heard[address] = []

        async def script(reader, writer):
            heard.append((time.monotonic(), request := await reader.readuntil(b"\r\n\r\n")))
            is_browse = request.startswith(b"GET")
            answer = listing if is_browse else greeting
            writer.write(answer() if callable(answer) else answer)
            if then and is_browse == bool(listing):
                await then(writer)
            elif not is_browse and (third_step := await reader.read()):
                heard.append((time.monotonic(), third_step))

        self.serve({address: script})
        return address

    def requests(self, address):
        return [request.partition(b"\r\n")[0].decode() for _, request in self.heard[address]]


def naming(*peers, **headers):
    return wire.head("GNUTELLA/0.6 200 OK", {"Peers": ",".join(peers)} | headers)


def endlessly(data, pause=0):
    async def send(writer):
        while True:
            writer.write(data)
            await writer.drain()
            await asyncio.sleep(pause)

    return send


def peers_in(*jobs):
    return {peer["address"]: peer for peer in export(*jobs)}


@pytest.fixture
def cast(cleanup):
    return cleanup.enter_context(Cast())


def test_the_demo_maps_its_network_politely_and_every_format_holds_it(tmp_path):
    job, table = tmp_path / "job", tmp_path / "peers.parquet"
    demo = distcrawl("demo", "gnutella", "--job", job, "-s", "DOWNLOAD_DELAY=0.3")
    assert demo.returncode == 0, demo.stderr
    facts = dict(re.findall(r"^ +(\S.*?)  +(\S.*)", demo.stdout, re.MULTILINE))
    assert facts["Peers visited"] == "200 of 200"
    assert len(set(facts["Links found"].split(" of "))) == 1
    assert (facts["Most connections to a peer"], facts["Greeted again too soon"]) == ("2", "0")
    assert float(facts["Shortest gap at one peer"].split()[0]) >= 0.3

    peers = peers_in(job)
    text = distcrawl("export", job, "--format", "csv").stdout.lstrip("\ufeff")
    assert distcrawl("export", job, "-o", table).returncode == 0
    for rows in (csv.DictReader(io.StringIO(text)), pyarrow.parquet.read_table(table).to_pylist()):
        found = {row["address"]: json.loads(row["files"] or "null") for row in rows}
        assert found == {address: peer["files"] for address, peer in peers.items()}


def test_three_nodes_with_one_killed_export_the_true_graph_and_files(nodes, redis_server, cleanup):
    network = cleanup.enter_context(Simulation(300, crawl_gap=0.3))
    values = {"REDIS_URL": redis_server.url, "CLUSTER_LEASE": 3, "CLUSTER_BUCKETS": 64}
    values |= {"DOWNLOAD_TIMEOUT": TIMEOUT, "GNUTELLA_REVISIT_DELAY": 0.3, "DOWNLOAD_DELAY": 0.2}
    first = start(nodes, "a", seeds=network.seed, browse=1, **values)
    others = [start(nodes, job, **values) for job in "bc"]  # They inherit `browse`.
    wait_until(lambda: len(network.contacts) > 60, "the crawl to be under way")
    first.kill()
    jobs = [first.job, *(node.wait().job for node in others)]
    assert (differences(network, *jobs), network.too_soon) == (set(), 0)
    peers = peers_in(*jobs)
    for servent in network.servents:
        peer, is_browsed = peers[servent.address], true_status(servent) in ("answered", "refused")
        assert peer["files"] == (servent.files if is_browsed else None)
        assert peer["agent"] == (servent.agent if is_browsed else None)
        if servent.answers:
            assert peer["role"] == ("ultrapeer" if servent.is_ultrapeer else "leaf")


def test_whatever_a_peer_does_ends_as_a_record(nodes, cast):
    hits = wire.head("HTTP/1.1 200 OK", {"Content-Type": PACKETS}) + wire.query_hits([FILE])
    zipped = wire.head("HTTP/1.1 200 OK", {"Content-Type": PACKETS, "Content-Encoding": "gzip"})
    opening, dead = b"GNUTELLA/0.6 200 OK\r\n", cast.reserve()
    statuses = {
        dead: "unreachable",
        cast.peer(b""): "timed out",
        cast.peer(opening, then=endlessly(b"a", 0.05)): "timed out",
        cast.peer(opening, then=endlessly(b"X: y\r\n" * 1000)): "not Gnutella",
        cast.peer(b"SSH-2.0-OpenSSH\r\n"): "not Gnutella",
        cast.peer(b"GNUTELLA OK\n\n"): "0.4 only",
        (banning := cast.peer(b"GNUTELLA/0.6 429 Banned\r\n\r\n")): "refused",
    }
    listings = {
        cast.peer(naming(), hits, then=endlessly(b"\0", 0.05)): "incomplete: no whole answer",
        cast.peer(naming(), hits, then=endlessly(bytes(9999))): "incomplete: the list is longer",
        cast.peer(naming(), zipped + gzip.compress(bytes(10**7))): "failed: the list is longer",
        cast.peer(naming(), b"HTTP/1.1 302 Found\r\nLocation: /get/1/a\r\n\r\n"): "refused 302",
    }
    recorded = {cast.peer(naming(), data): each for data, each in recordings("browse").values()}
    library = [FILE | {"name": f"{number}"} for number in range(5000)]  # Read with pauses.
    six = cast.peer(naming(), hits + wire.query_hits(library), at=cast.reserve("::1"))
    hinted, hub = cast.peer(naming()), cast.reserve("127.0.0.1")
    listed = [*statuses, *listings, *recorded, six, hub]
    cast.peer(naming(*listed, dead, **{"X-Try": hinted}), hits, at=hub)
    seeds = [hub.replace("127.0.0.1", "hub.test"), six]
    names = {"hub.test": "127.0.0.1"}
    limits = {
        "DOWNLOAD_TIMEOUT": TIMEOUT,
        "DOWNLOAD_MAXSIZE": 100_000,
        "ALLOW_PRIVATE_ADDRESSES": 1,
    }
    node = start(nodes, seeds=seeds, browse=1, DNS_OVERRIDES=names, **limits).wait()

    peers = peers_in(node.job)
    assert peers.keys() == {*listed, hinted}
    assert (peers[hub]["peers"], peers[hub]["hints"]) == (listed, [hinted])
    assert {address: peers[address]["status"] for address in statuses} == statuses
    assert (peers[six]["browse"], peers[six]["files"]) == ("listed", [FILE, *library])
    assert (peers[banning]["code"], len(cast.heard[banning])) == (429, 1)
    for address, outcome in listings.items():
        assert peers[address]["browse"].startswith(outcome)
        assert peers[address]["files"] == ([FILE] if "incomplete" in outcome else None)
    for address, expected in recorded.items():
        if expected["status"] != 200:
            assert peers[address]["browse"] == f"refused {expected['status']}"
        elif expected["format"] == "query_hits":
            assert by_name(peers[address]["files"]) == by_name(expected["files"])
    for address in (hub, six, hinted, *listings, *recorded):
        whole_visit = ["GET / HTTP/1.1", "GNUTELLA CONNECT/0.6", "GNUTELLA/0.6 200 OK"]
        assert sorted(cast.requests(address)) == whole_visit
    assert b"\r\nCrawler: 0.1\r\n" in cast.heard[hub][0][1]


def test_a_peer_cannot_lead_into_a_private_network(nodes, cast):
    """A name's address never opens loopback."""
    inner = cast.peer(naming(), at=cast.reserve("127.0.0.1"))
    seed = inner.replace("127.0.0.1", "public.test")
    plugin = {"tests.gnutella.plugins.EveryNameIsLoopback": 1}
    node = start(nodes, seeds=seed, EXTENSIONS=plugin).wait(1)
    assert "127.0.0.1 is a loopback address" in node.output
    outer = cast.peer(naming(inner), at=cast.reserve("::1"))
    plugin = {"tests.gnutella.plugins.Ipv6LoopbackIsPublic": 1}
    node = start(nodes, "second", seeds=outer, EXTENSIONS=plugin).wait()
    [failure] = export(node.job, "--failures")
    assert (failure["url"], cast.heard[inner]) == (f"gnutella://{inner}/", [])
    assert "ALLOW_PRIVATE_ADDRESSES" in failure["reason"]
    named = cast.peer(naming(inner), at=cast.reserve("127.0.0.1")).replace("127.0.0.1", "a.test")
    seeds = [named, cast.peer(naming())]  # Neither an override nor a private seed opens more.
    node = start(nodes, "third", seeds=seeds, DNS_OVERRIDES={"a.test": "127.0.0.1"}).wait()
    assert (len(export(node.job)), cast.heard[inner]) == (2, [])


def test_a_crawl_is_steered_and_resumed_with_no_second_visit(nodes, cast):
    far, added = cast.peer(naming()), cast.peer(naming())
    seed = cast.peer(naming(near := cast.peer(naming(far))))
    job = start(nodes, seeds=seed, max_depth=1, CLUSTER_BUCKETS=8).wait().job
    assert peers_in(job).keys() == {seed, near}
    assert "within max_depth=1" in distcrawl("why", far, "--job", job).stdout
    assert "Added 2 seeds" in distcrawl("add", added, near, "--job", job).stdout
    start(nodes, max_depth=3).wait()
    status = json.loads(distcrawl("status", "--json", "--job", job).stdout)
    assert (status["state"], status["fetched"], status["values"]["scope"]) == ("finished", 4, "any")
    assert status["unit"] == "peer"
    for address in (seed, near, far, added):
        assert cast.requests(address) == ["GNUTELLA CONNECT/0.6", "GNUTELLA/0.6 200 OK"]


def test_a_peer_that_objects_to_a_greeting_after_a_crash_is_waited_for(nodes, cast):
    other = cast.peer(naming())
    answers = iter([b"", b"GNUTELLA/0.6 403 Too frequent crawling\r\n\r\n", naming(other)])
    seed = cast.peer(lambda: next(answers))
    node = start(nodes, seeds=seed, CLUSTER_BUCKETS=8)
    wait_until(lambda: cast.heard[seed], "the first greeting")
    node.kill()
    patient = start(nodes, GNUTELLA_REVISIT_DELAY=36_000, PROGRESS_INTERVAL=0.05)
    patient.wait_for("next try in 10.0 h").kill()
    assert len(cast.heard[seed]) == 1
    start(nodes, EXTENSIONS={"tests.gnutella.plugins.ServentsForgetInASecond": 1}).wait()
    assert peers_in(node.job).keys() == {seed, other}
    gaps = [then - first for (first, _), (then, _) in itertools.pairwise(cast.heard[seed])]
    assert gaps[1] >= 1


def test_neighbours_do_not_wait_for_a_peers_listing(nodes, cast):
    other = cast.peer(naming(), at=cast.reserve("::1"))
    seed = cast.peer(naming(other))
    values = {"DOWNLOAD_DELAY": 3600, "CLUSTER_BUCKETS": 8, "PROGRESS_INTERVAL": 0.1}
    node = start(nodes, seeds=seed, browse=1, **values)
    wait_until(lambda: cast.heard[other], "the neighbour's greeting")
    node.wait_for("peers/s")
    assert "GET / HTTP/1.1" not in cast.requests(seed)


def test_a_peer_gets_its_reverse_dns_name_and_no_blame_for_a_stall_of_the_node(nodes, cast):
    def answer_a_stopped_node():
        node.signal(signal.SIGSTOP)
        threading.Timer(TIMEOUT, node.signal, [signal.SIGCONT]).start()
        return b"GNUTELLA/0.6 200 OK\r\n"

    async def finish(writer):
        await asyncio.sleep(TIMEOUT + 0.2)
        writer.write(b"\r\n")

    seed = cast.peer(answer_a_stopped_node, then=finish, at=cast.reserve("127.0.0.1"))
    values = {"GNUTELLA_REVERSE_DNS": None, "DNS_OVERRIDES": {"peer.test": "127.0.0.1"}}
    node = start(nodes, seeds=seed, DOWNLOAD_TIMEOUT=TIMEOUT, CLUSTER_BUCKETS=8, **values)
    [peer] = export(node.wait().job)
    assert (peer["status"], peer["hostname"]) == ("answered", "peer.test")


async def test_a_name_comes_from_the_system_or_is_none(monkeypatch):
    def system(address, flags):
        if address[0] != "127.0.0.2":
            raise socket.gaierror
        return "two.test", "0"

    monkeypatch.setattr(socket, "getnameinfo", system)
    resolver = Resolver(size=1, timeout=5)
    assert [await resolver.name_of(f"127.0.0.{n}") for n in (2, 3)] == ["two.test", None]
