"""The resolver, and c-ares under it, against a name server of the test's own."""

import asyncio
import shutil
import subprocess
import sys
from functools import partial

import aiodns
import pytest
from scrapy.exceptions import CannotResolveHostError
from twisted.names import dns

from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier import resolver as module
from distcrawl.frontier.resolver import Resolver
from tests.nodes import environment


class NameServer(asyncio.DatagramProtocol):
    """`zone` maps a name to its address, to a response code, or to None for silence."""

    def __init__(self):
        self.zone, self.asked, self.skipped = {}, [], 0

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, peer):
        message = dns.Message()
        message.fromStr(data)
        [query] = message.queries
        name, is_for_ipv4 = str(query.name), query.type == dns.A
        self.asked += [name] * is_for_ipv4
        if (entry := self.zone.get(name, dns.ENAME)) is None:
            return
        message.answer, message.recAv, message.additional = 1, 1, []
        if isinstance(entry, int):
            message.rCode = entry
        elif is_for_ipv4:
            message.answers = [dns.RRHeader(name, payload=dns.Record_A(entry))]
        self.transport.sendto(message.toStr(), peer)


@pytest.fixture
async def server(monkeypatch):
    loop = asyncio.get_running_loop()
    transport, server = await loop.create_datagram_endpoint(NameServer, ("127.0.0.1", 0))
    own = {"nameservers": ["{}:{}".format(*transport.get_extra_info("sockname"))], "ndots": 1}
    monkeypatch.setattr(
        aiodns, "DNSResolver", partial(aiodns.DNSResolver, domains=["corp.test"], **own)
    )
    monkeypatch.setattr(module, "_now", lambda: loop.time() + server.skipped)
    monkeypatch.setattr(module, "_addresses_of", lambda host: set())
    monkeypatch.setattr(module, "WAIT_FOR_RENEWAL", 0.1)
    yield server
    transport.close()


@pytest.fixture
def resolver(server):
    return Resolver(size=1000, timeout=1)


async def code_of(resolver, host):
    with pytest.raises(CannotResolveHostError) as raised:
        await resolver.addresses(host)
    return Reason.parse(str(raised.value)).code


async def test_no_such_name_is_told_from_no_answer_and_both_are_cached(server, resolver):
    server.zone = {"failing.test": dns.ESERVER, "refused.test": dns.EREFUSED, "silent.test": None}
    expected = dict.fromkeys(server.zone, Code.NO_DNS) | {"gone.test": Code.DNS, "a..b": Code.DNS}
    assert {host: await code_of(resolver, host) for host in expected} == expected
    server.zone = dict.fromkeys(["failing.test", "gone.test"], "192.0.2.1")
    assert {host: await code_of(resolver, host) for host in expected} == expected
    server.skipped = 5
    assert await resolver.addresses("failing.test") == ("192.0.2.1",)
    assert await code_of(resolver, "gone.test") is Code.DNS


@pytest.mark.parametrize("trouble", [None, dns.ESERVER])
async def test_an_old_answer_serves_for_a_day_while_there_is_no_new_one(server, resolver, trouble):
    server.zone["a.test"] = "192.0.2.1"
    await resolver.addresses("a.test")
    server.zone["a.test"], server.skipped = trouble, 3600
    async with asyncio.timeout(0.8):
        assert await resolver.addresses("a.test") == ("192.0.2.1",)
    await asyncio.gather(*(task for task, _ in resolver._look_ups.values()))
    server.skipped = 25 * 3600
    assert await code_of(resolver, "a.test") is Code.NO_DNS


async def test_a_name_that_is_gone_loses_its_old_answer(server, resolver, monkeypatch):
    monkeypatch.setattr(module, "WAIT_FOR_RENEWAL", 5)
    server.zone["a.test"] = "192.0.2.1"
    await resolver.addresses("a.test")
    server.zone, server.skipped = {}, 3600
    assert await code_of(resolver, "a.test") is Code.DNS


async def test_dead_names_delay_no_live_one_and_a_name_is_asked_for_once(
    server, resolver, monkeypatch
):
    monkeypatch.setattr(module, "LOOK_UPS_PER_CHANNEL", 70)
    server.zone = {f"dead{n}.test": None for n in range(200)}
    dead = []
    for name in server.zone:
        dead.append(asyncio.create_task(resolver.main_address(name)))
        await asyncio.sleep(0)
        await asyncio.sleep(0)  # The server reads one datagram on each pass.
    server.zone["a.test"] = "192.0.2.1"
    live = await asyncio.gather(*(resolver.main_address("a.test") for _ in range(5)))
    assert live == ["192.0.2.1"] * 5
    assert server.asked.count("a.test") == 1
    assert not any(task.done() for task in dead)
    assert set(await asyncio.gather(*dead)) == {None}


async def test_local_names_resolve_as_they_do_for_other_programs(server, resolver, monkeypatch):
    server.zone["wiki.corp.test"] = "192.0.2.1"
    assert await resolver.addresses("wiki") == ("192.0.2.1",)
    for host in ("localhost", "app.localhost", "app.localhost.", "127.1", "2130706433"):
        assert await resolver.main_address(host) == "127.0.0.1"
    assert not any("localhost" in name for name in server.asked)
    monkeypatch.setattr(module, "_addresses_of", lambda host: {"192.0.2.2"})
    assert await resolver.addresses("printer.local") == ("192.0.2.2",)
    monkeypatch.setattr(module.sys, "platform", "darwin")
    assert await resolver.addresses("behind-a-vpn.test") == ("192.0.2.2",)


def test_names_that_share_an_address_in_the_hosts_file_keep_their_own(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rnm", "true"]).returncode:
        pytest.skip("it needs a mount namespace")
    (tmp_path / "hosts").write_text("127.0.0.2 a.test\n127.0.0.2 b.test\n127.0.0.1 b.test\n")
    code = f"""import asyncio, {module.__name__} as dns
print(*asyncio.run(dns.Resolver(size=1, timeout=5).addresses("a.test")))"""
    script = 'mount --bind hosts /etc/hosts && "$0" -c "$1"'
    command = ["unshare", "-rnm", "sh", "-c", script, sys.executable, code]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment()) == b"127.0.0.2\n"


async def test_with_a_proxy_only_a_direct_connection_looks_a_name_up(server, resolver, monkeypatch):
    monkeypatch.setenv("no_proxy", "near.test")
    server.zone = dict.fromkeys(["a.test", "near.test"], "192.0.2.1")
    resolver.expects_proxy = True
    assert await resolver.main_address("a.test") is None
    assert not server.asked
    await resolver.addresses("a.test")
    for host in ("a.test", "near.test", "192.0.2.1"):
        assert await resolver.main_address(host) == "192.0.2.1"
