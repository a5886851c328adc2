"""What format 1 stores, spelt out. Old crawls hold these names, so no rename may change them."""

import json
import sqlite3
import struct
from contextlib import closing
from types import SimpleNamespace

import msgpack

from distcrawl.cluster.control import ControlState, message
from distcrawl.cluster.status import Status
from distcrawl.core.jobdir import JobDir, JobState
from distcrawl.core.reasons import Reason
from distcrawl.frontier.hosts import Host, HostTable, Trouble
from distcrawl.frontier.throttle import HostThrottle
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.keys import key_groups
from distcrawl.store.sqlite import SqliteStore
from distcrawl.store.values import Duplicate, Entry, Offer, Outcome, note_name
from distcrawl.web.robots import Hop, Reply, RobotsCache
from tests.store.samples import ANN, LONG, add, beat, entry, settle, start, take

FILLER = b"\xff"
FAILED = Entry("a.test", b"failed..", 3, 2, b"payload")
PACKED = b"a.test\0\x7f\xff\xff\xfdfailed..\0\x03\0\0\0\x07payload"
COUNTS = {"added": 41, "settled": 34, "pages": 2, "duplicates": 3, "failed": 5, "skipped": 13}
OUTCOMES = {
    1: Outcome.PAGE,
    2: Outcome.DUPLICATE,
    3: Outcome.FAILED,
    4: Outcome.SKIPPED,
    5: Outcome.PASSED_ON,
    6: Outcome.REQUEUED,
    7: Outcome.PARKED,
}
COLUMNS = {
    "crawl": "name id buckets seed_chunks definition",
    "counters": "name value",
    "seeds": "position chunk",
    "messages": "position message",
    "members": "node token weight expires busy status",
    "moves": "bucket node",
    "letters": "position node letter",
    "buckets": "bucket owner added settled pages duplicates failed skipped",
    "seen": "bucket fingerprint depth",
    "queues": "bucket host length next_sequence",
    "waiting": "bucket host rank sequence fingerprint depth payload again",
    "leased": "bucket host fingerprint depth priority payload again",
    "failures": "bucket host fingerprint depth priority payload again reason",
    "notes": "bucket name note",
    "addresses": "address ticket since span",
    "permits": "lease_id",
    "kept": "key record",
    "anchors": "anchor keys",
    "copies": "key fingerprint host depth priority payload again",
    "pins": "node content",
}


async def fill(store):
    """Write to every key and table, and give each count a value of its own."""
    await start(store)
    await add(store, FAILED)
    await settle(store, *await take(store), outcome=Outcome.FAILED, reason="why")
    for number, outcome in OUTCOMES.items():
        host = f"{number}.test"
        await add(store, *(entry(n, host=host) for n in range(number + 1)))
        count = 5 if outcome == Outcome.REQUEUED else number + 1
        await settle(store, *await take(store, count, host=host), outcome=outcome)
    await take(store, 1, host="6.test")
    await store.mark_seeded(2)
    await store.send(b"text")
    await beat(store, status=b"status")
    await store.move_buckets({3: "ann"})
    await store.notify({"ann": [b"hint"]})
    await store.set_recent_pages("ann", b"pages")
    await store.write_host_state(ANN.token, {0: {"state a.test": b"state"}})
    await store.take_addresses({"::1": "ticket"}, LONG)
    await store.reserve_quota(ANN, 2, [b"spent", b"held"])
    await store.close_quota(spent=[b"spent"], refunded=[])
    await store.offer([Offer(b"page key", b"record", [b"lsh"], 1)])
    await store.add_duplicates([Duplicate(b"page key", FAILED)])


async def test_redis_keys_fields_and_bytes(server, opened):
    await fill(await opened(RedisStore(server.url, "a/b")))
    client = server.client()

    def key(name):
        return "distcrawl:{{a%2Fb/{}}}:{}".format(*name.split())

    def fields(name):
        return {k: v for k, v in client.hgetall(key(name)).items() if k != FILLER}

    types = {
        "hash": "control crawl,control members,control statuses,control moves,control pins,"
        "0 state,0 seen,0 lengths,0 leased,0 failures,0 notes,index kept,index anchors",
        "list": "control seeds,control inbox:ann",
        "stream": "control log",
        "set": "control permits",
        "string": "control address:::1",
        "zset": "0 queue,index copies",
    }
    assert {name.decode(): client.type(name).decode() for name in client.scan_iter()} == {
        key(name): kind for kind, names in types.items() for name in names.split(",")
    }
    crawl = fields("control crawl")
    assert crawl.pop(b"run_id")
    assert crawl.pop(b"sweep_at")
    assert crawl == {
        b"format": b"1",
        b"id": b"crawl-id",
        b"buckets": b"8",
        b"seed_chunks": b"2",
        b"definition": b"\0definition\xff",
        b"epoch": b"2",
        b"swept_epoch": b"1",
        b"busy_node": b"ann",
        b"seeded": b"2",
        b"spent": b"1",
    }
    assert fields("0 state") == {b"owner": b"ann-token", b"seen": b"36"} | {
        name.encode(): b"%d" % count for name, count in COUNTS.items()
    }
    member = fields("control members")[b"ann"]
    assert member[8:] == struct.pack(">ddB", LONG, 1.0, 1) + b"ann-token"
    assert client.xrange(key("control log")) == [(b"0-1", {b"message": b"text"})]
    assert fields("0 seen")[b"0"].startswith(b"failed..\0\x03")
    assert fields("0 failures")[b"failed..\0\x03"] == PACKED + b"why"
    assert fields("0 lengths") == {b"6.test": b"6"}
    assert client.zrange(key("0 queue"), 0, 0)[0].startswith(b"6.test\0\x7f\xff\xff\xff\0\0\0\x01")
    assert fields("0 notes") == {b"state a.test": b"state"}
    assert fields("index kept") == {b"page key": b"record"}
    assert fields("index anchors") == {b"lsh": b"page key"}
    assert client.zrange(key("index copies"), 0, -1) == [b"page key" + PACKED, FILLER]


def test_the_key_groups_of_a_cluster():
    control, *index, bucket = key_groups("c", 1)
    for group, tag, names in [
        (control, "control", "crawl members statuses moves log permits seeds pins claimed"),
        (index[-1], "index/63", "kept anchors copies"),
        (bucket, "0", "state seen queue lengths leased failures notes"),
    ]:
        keys = [f"distcrawl:{{c/{tag}}}:{name}".encode() for name in names.split()]
        assert list(group.keys) == keys
        assert group.fence(b"why") == ("HSET", keys[0], b"fence", b"why")


async def test_sqlite_tables_columns_and_counts(tmp_path, opened):
    await fill(await opened(SqliteStore(tmp_path / "db", "site")))
    with closing(sqlite3.connect(tmp_path / "db")) as sql:
        query = (
            "SELECT t.name, group_concat(c.name, ' ') FROM sqlite_master t,"
            " pragma_table_info(t.name) c WHERE t.type = 'table' GROUP BY t.name"
        )
        assert dict(sql.execute(query)) == COLUMNS
        assert sql.execute("PRAGMA user_version").fetchone() == (1,)
        assert dict(sql.execute("SELECT * FROM counters")) == {"epoch": 2, "seeded": 2, "spent": 1}
        for table, row in {
            "crawl": ("site", "crawl-id", 8, 2, b"\0definition\xff"),
            "buckets": (0, "ann-token", *COUNTS.values()),
            "failures": (0, "a.test", b"failed..", 3, 2, b"payload", 0, "why"),
            "copies": (b"page key", b"failed..", "a.test", 3, 2, b"payload", 0),
        }.items():
            assert row in sql.execute(f"SELECT * FROM {table}").fetchall()


def test_the_numbers_of_outcomes():
    assert {outcome.value: outcome for outcome in Outcome} == OUTCOMES


def test_a_nodes_status():
    stored = {
        "tally": [1, 2, 3, 4, 5, 6],
        "fetched": 7,
        "hosts": 8,
        "in_flight": 9,
        "behind": True,
        "settled_in": False,
        "counted": True,
        "position": 10,
        "unsettled": False,
        "rate": 1.5,
        "degraded": True,
        "offers": [[11, 12]],
        "epoch": 13,
        "backing_off": 14,
        "outage": "no route: network is down",
        "slowest": ["a.test", 15, 1.5],
        "can_help": True,
    }
    status = Status(*stored.values())
    assert json.loads(status.pack()) == stored
    assert Status.unpack(json.dumps(stored).encode()) == status


def test_node_json(tmp_path):
    stored = {
        "format": 1,
        "salt": "5a17",
        "crawl": "site",
        "crawl_id": "crawl-id",
        "shared": True,
        "values": {"DOWNLOAD_DELAY": 2},
        "seeds_stamp": "stamp",
        "has_unkept_pages": False,
        "names": ["pc1-0a"],
        "nodes": ["pc1-0a", "pc2-0b"],
        "refetched_nodes": ["pc2-0b"],
    }
    writer, reader = JobDir(tmp_path), JobDir(tmp_path)
    writer.state = JobState(*stored.values())
    writer.save_state()
    assert json.loads((tmp_path / "node.json").read_bytes()) == stored
    reader.read_state()
    assert reader.state == writer.state


def test_a_hosts_state_and_robots_rules():
    outbox = SimpleNamespace(notes={}, unsettled_pages={"a.test": [b"lease"]})
    table = HostTable(
        None, None, outbox, SimpleNamespace(store_time=lambda: 100.0, monotonic=lambda: 0)
    )
    host = Host("a.test", 0, HostThrottle(0.0), pages=3, cookie_gate="gate")
    host.throttle.crawl_delay, host.throttle.interval = 1.5, 2.5
    host.origin, host.trouble = "http://a.test", Trouble(Reason.parse("HTTP 503"), 0.0, 2, 7.0)
    host.robots.learn("http://a.test/robots.txt", Hop(Reply.REDIRECT, b"http://a.test/r", 5.0))
    host.robots.learn("http://a.test/r", Hop(Reply.RULES, b"Disallow: /", 6.0))
    table.save_state(host)
    table.save_robots(host)
    assert {note_name(*name): msgpack.unpackb(note) for name, note in outbox.notes.items()} == {
        "state a.test": {
            "crawl_delay": 1.5,
            "strikes": 2,
            "rest_until": 100.0,
            "pages": 3,
            "cookie_gate": "gate",
            "unsettled": [b"lease"],
            "interval": 2.5,
            "reason": "HTTP 503",
            "waited": 7.0,
            "origin": "http://a.test",
        },
        "robots a.test": {
            "http://a.test/robots.txt": [2, b"http://a.test/r", 5.0, ""],
            "http://a.test/r": [1, b"Disallow: /", 6.0, ""],
        },
    }


def test_robots_rules_that_were_stored_with_three_fields_are_read():
    robots = RobotsCache()
    robots.unpack(msgpack.packb({"http://a.test/r": [1, b"Disallow: /", 6.0]}))
    assert robots.hops == {"http://a.test/r": Hop(Reply.RULES, b"Disallow: /", 6.0)}


def test_the_message_log():
    assert json.loads(message("pause", True))[:2] == ["pause", True]
    state = ControlState({}, None)
    for number, (kind, content) in enumerate(
        [
            ("set", {"DOWNLOAD_DELAY": 7}),
            ("set host", ["a.test", {"DOWNLOAD_DELAY": 3, "ROBOTSTXT_OBEY": "default"}]),
            ("pause", True),
            ("block", ["b.test", True]),
            ("stop", "ann"),
            ("forget", "bob"),
            ("recrawl", 2),
            ("retry", None),
            ("adopt", [{"DOWNLOAD_DELAY": 8}, "digest"]),
            ("seed moved", "http://c.test/"),
            ("seeds added", ["http://d.test/"]),
            ("seed servers", ["192.0.2.1"]),
            ("died holding", ["aa", "bb"]),
            ("set aside", "aa"),
        ]
    ):
        state.apply(json.dumps([kind, content, f"id{number}"]).encode())
    assert (state.config.delay, state.arguments) == (7, "digest")
    assert state.host_values == {"a.test": {"DOWNLOAD_DELAY": 3}}
    assert (state.paused, state.blocked, state.recrawls) == (True, {"b.test"}, 2)
    assert (state.stops, state.forgotten) == ({"id4": "ann"}, {"bob"})
    assert (state.moved_seeds, state.added_seeds) == (["http://c.test/"], ["http://d.test/"])
    assert (state.seed_servers, state.deaths) == ({"192.0.2.1"}, {b"\xbb": 1})
