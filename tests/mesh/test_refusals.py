"""What `distcrawl node` cannot do is said in one line, and leaves nothing behind."""

import asyncio
import shutil
import signal
import socket
from functools import partial

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.mesh import member
from distcrawl.ops.launch.mesh.registry import Address, parse_address
from distcrawl.ops.launch.mesh.runner import MeshRunner
from distcrawl.ops.launch.mesh.servers import installed_release
from tests.mesh.pcs import SECRET, Pcs, loopback_addresses
from tests.sites import page

SEEDS = ("-a", "seeds=http://127.0.0.1:9/")


@pytest.fixture
def refusal(monkeypatch, tmp_path):
    monkeypatch.setenv("DISTCRAWL_SECRET", SECRET)
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "distcrawl.settings")

    def run(listen, *words, join=None, folder=tmp_path / "refused"):
        existed = folder.exists()
        with pytest.raises(CrawlError) as refused:
            asyncio.run(MeshRunner(listen, join, folder, words, stay=False).run([]))
        assert folder.exists() == existed
        assert "\n" not in str(refused.value) and "s3cret" not in str(refused.value)
        return str(refused.value)

    return run


@pytest.mark.parametrize(
    "text", ["7000", "10.0.0.1", "10.0.0.1:0", "10.0.0.1:55535", "10.0.0.1:x", "redis://a:7000"]
)
def test_an_address_needs_a_host_and_a_port_with_room_above_it(text):
    with pytest.raises(CrawlError, match="--listen takes HOST:PORT"):
        parse_address(text, "--listen")


@pytest.mark.parametrize("text", ["0.0.0.0:7000", "[::]:7000", "0:7000"])
def test_a_node_does_not_listen_on_every_address(text):
    with pytest.raises(CrawlError, match="Give the one address"):
        parse_address(text, "--listen")


def test_an_address_may_be_a_name_or_ipv6():
    assert parse_address(" localhost:7000 ", "--join") == Address("127.0.0.1", 7000)
    assert str(parse_address("[::1]:7000", "--join")) == "[::1]:7000"


def test_a_node_that_cannot_start_says_why(refusal, monkeypatch, tmp_path):
    own, nobody = loopback_addresses(2)
    (theirs := tmp_path / "used" / "server-1").mkdir(parents=True)
    assert "Choose a new --dir" in refusal(own, *SEEDS, folder=theirs.parent) and theirs.exists()
    assert "No seeds, and no --join" in refusal(own)
    assert "Leave out REDIS_URL" in refusal(own, *SEEDS, "-s", "REDIS_URL=redis://a")
    with socket.create_server((own.host, own.port + 10_001)):
        assert f"Cannot listen on {own.host}:{own.port + 10_001}" in refusal(own, *SEEDS)
    monkeypatch.setattr(member, "JOIN_TIMEOUT", 0)
    assert f"No node answers at {nobody}" in refusal(own, join=nobody)
    old = tmp_path / "redis-server"  # As Redis 6 answers.
    old.write_text(
        "#!/bin/sh\nwhile read line; do :; done\necho Bad directive or wrong number of arguments\n"
    )
    old.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "is too old" in refusal(own, *SEEDS)
    monkeypatch.setenv("PATH", "")
    assert "redis-server is not on the PATH" in refusal(own, *SEEDS)
    monkeypatch.delenv("DISTCRAWL_SECRET")
    assert "DISTCRAWL_SECRET is not set" in refusal(own, *SEEDS)


def test_a_cluster_that_stays_refuses_strangers_and_takes_more_work(
    refusal, monkeypatch, nodes, serve
):
    site = serve({"*": page()})
    pcs = Pcs(nodes, [site.url("/")], CLUSTER_BUCKETS=16)
    first, second, *_ = pcs.addresses
    pcs.start(0, "--stay").wait_for("The node stays")
    with socket.create_connection(first) as stranger:
        stranger.sendall(b"DBSIZE\r\n")
        assert stranger.recv(100).startswith(b"-NOAUTH")

    join = partial(refusal, second, join=first)
    assert "is in use by process" in join(folder=pcs.folder(0))
    assert "runs the crawl site, not news" in join("-a", "crawl=news")
    assert "has other seeds" in join("-a", f"seeds={site.url('/other')}")
    (other := nodes.folder / "bin" / "redis-server").parent.mkdir()
    other.write_text("#!/bin/sh\necho Valkey server v=99.1.0 sha=0:0 bits=64\n")
    other.chmod(0o700)
    running = installed_release()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(other.parent))
        assert f"has Valkey 99.1.0, and the node at {first.host} runs {running}," in join()
    monkeypatch.setenv("DISTCRAWL_SECRET", "another")
    assert f"{first} does not take this DISTCRAWL_SECRET" in join()

    pcs.command(0, "add", site.url("/more"))
    pcs.await_output(0, "The node stays", times=2)
    assert "2 pages" in pcs[0].signal(signal.SIGTERM).wait().output
    assert f"Give --listen {first}" in refusal(second, folder=pcs.folder(0))
    shutil.rmtree(pcs.folder(0) / "crawler")  # A start that fails must not take it for unused.
    with socket.create_server(first):
        assert "Cannot listen" in refusal(first, folder=pcs.folder(0))
    assert (pcs.folder(0) / "server-1" / "nodes.conf").exists()
