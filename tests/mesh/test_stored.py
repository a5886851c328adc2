"""What `distcrawl node` stores, byte for byte. Folders and other PCs depend on it."""

from hashlib import sha256

from distcrawl.core.jobdir import JobDir
from distcrawl.ops.launch.mesh.folder import NodeFolder, NodeIdentity
from distcrawl.ops.launch.mesh.registry import (
    Address,
    ClusterConfig,
    Machine,
    Registry,
    State,
    parse_registry,
)
from distcrawl.ops.launch.mesh.servers import gossip_pem
from distcrawl.store.redis.fetchlog import log_partition_of

KEY = b"distcrawl:{nodes}:roll"


def test_the_registry_keeps_its_stored_names():
    config = ClusterConfig(id="c1", crawl="site", buckets=8)
    machine = Machine(
        id="m1",
        host="10.0.0.1",
        port=7000,
        servers=("a", "b"),
        crawler="pc-1",
        weight=2.0,
        since=1.5,
        state=State.CRAWLING,
    )
    config_json = b'{"id":"c1","crawl":"site","buckets":8}'
    machine_json = (
        b'{"id":"m1","host":"10.0.0.1","port":7000,"servers":["a","b"],"crawler":"pc-1",'
        b'"weight":2.0,"since":1.5,"state":"crawling"}'
    )
    assert config.record() == ("HSET", KEY, b"charter", config_json)
    assert machine.record() == ("HSET", KEY, b"pc m1", machine_json)
    assert machine.deregister() == [
        ("HSET", KEY, b"gone m1", machine_json),
        ("HDEL", KEY, b"pc m1"),
    ]
    reply = [b"charter", config_json, b"pc m1", machine_json]
    assert parse_registry(reply) == Registry(config, {"m1": machine}, {})
    assert parse_registry([*reply, b"gone m1", machine_json]) == Registry(
        config, {}, {"m1": machine}
    )
    assert " ".join(State) == "joining crawling finished stopping stopped exiting"


def test_cluster_json_keeps_its_stored_names(tmp_path):
    folder, peers = NodeFolder(JobDir(tmp_path)), [Address("10.0.0.2", 7000)]
    identity = NodeIdentity(
        host="10.0.0.1",
        port=7000,
        format=1,
        cluster="c1",
        machine="m1",
        since=1.5,
        has_crawled=True,
        peers=peers,
    )
    folder.save(identity)
    assert (tmp_path / "cluster.json").read_text() == (
        '{"host":"10.0.0.1","port":7000,"format":1,"cluster":"c1","pc":"m1","since":1.5,'
        '"has_crawled":true,"peers":[["10.0.0.2",7000]]}'
    )
    assert folder.read() == identity


def test_a_node_keeps_its_partition_of_the_fetch_log():
    assert [log_partition_of(f"pc-{n}", "site", 1024) for n in (1, 2, 3)] == [1086, 1061, 1056]


def test_every_release_derives_the_same_certificate():
    certificate, _, key = gossip_pem("secret", "c1", "phrase").partition(b"-----BEGIN ENCRYPTED")
    assert key and sha256(certificate).hexdigest()[:32] == "7ef7d729c2adfb4208bcbe6651dabf0f"
