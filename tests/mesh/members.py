"""The store of `distcrawl node` with no crawlers: real servers, kept by tasks of the test."""

import asyncio
import itertools
import os
import re
import signal
import time
from contextlib import suppress

from distcrawl.core.jobdir import JobDir
from distcrawl.ops.launch.mesh.folder import NodeFolder
from distcrawl.ops.launch.mesh.layout import plan_layout
from distcrawl.ops.launch.mesh.member import MeshMember, StartOptions
from distcrawl.ops.launch.mesh.registry import State, store_url
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis import RedisStore
from distcrawl.store.values import Entry
from tests.mesh.pcs import PATIENCE, SECRET, client, loopback_addresses

BUCKETS, LEASE = 32, 3


async def soon(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        await asyncio.sleep(0.05)


class Members:
    def __init__(self, folder):
        self.addresses = loopback_addresses(6)
        self.running = {}
        self.added = set()  # What the store has said that it took, as bucket and payload.
        self._folder = folder
        self._tasks = {}
        self._numbers = itertools.count()
        self._lock_fd = os.open(folder, os.O_RDONLY)

    def start(self, number, join=0):
        folder = NodeFolder(JobDir(self._folder / f"pc{number}"))
        folder.job.folder.mkdir(exist_ok=True)
        first = None if number == join else self.addresses[join]
        options = StartOptions(first, SECRET, "site", BUCKETS, LEASE, 1.0)
        member = MeshMember(
            folder, folder.identity_for(self.addresses[number]), options, self._lock_fd
        )
        self.running[number], self._tasks[number] = member, asyncio.create_task(member.run())

    async def kill(self, number):
        for server in self.running.pop(number).servers:
            server.kill()
        task = self._tasks.pop(number)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    async def freeze_primary_until_replaced(self, number):
        member = self.running[number]
        active = next(s for s, v in zip(member.servers, member.views, strict=True) if v.own.slots)
        with client(active.address) as connection:
            pid = int(re.search(rb"process_id:(\d+)", connection.execute_command("INFO"))[1])
        os.kill(pid, signal.SIGSTOP)
        others = [each for each in self.running.values() if each is not member]
        await soon(
            lambda: not any(k.views[0].servers[active.id].slots for k in others), "a failover"
        )
        os.kill(pid, signal.SIGCONT)

    async def leave(self, number):
        self.running.pop(number).state = State.STOPPED
        await asyncio.wait_for(self._tasks[number], PATIENCE)
        del self._tasks[number]

    async def close(self):
        for number in list(self.running):
            await self.kill(number)
        os.close(self._lock_fd)

    def admit_joiners(self):
        """As a node does once its crawler has joined."""
        for number, member in self.running.items():
            if self._tasks[number].done():
                self._tasks[number].result()
            if member.state == State.JOINING and member.entry and member.knows_every_slot:
                member.note_crawling()

    async def settled(self):
        """Until each PC has its share on one server, and the other copies another PC's."""

        def is_settled(member):
            if not (member.registry and member.knows_every_slot):
                return False
            view = member.views[0]
            layout = plan_layout(member.registry, view, {})
            return (
                len(layout.active)
                == len(member.registry.machines)
                == len(view.servers) / 2
                == len(members)
                and all(view.holders[s] == layout.active[pc] for s, pc in layout.slots.items())
                and all(
                    view.servers[standby].primary == active
                    and (active is None or view.servers[standby].may_fail_over)
                    for standby, active in layout.wanted_primaries().items()
                )
            )

        members = self.running.values()
        await soon(lambda: self.admit_joiners() or all(map(is_settled, members)), "the layout")

    def holders(self):
        """The PC of each slot."""
        member = next(iter(self.running.values()))
        addresses = member.registry.addresses
        pcs = {server: n for n, pc in enumerate(self.addresses) for server in pc.servers}
        return {slot: pcs[addresses[id_]] for slot, id_ in member.views[0].holders.items()}

    async def add(self, count=1, payload_size=0):
        """Entries for every bucket."""
        numbers = [next(self._numbers) for _ in range(count)]
        entries = [
            Entry("a.test", os.urandom(8), 0, 0, b"%d " % n + bytes(payload_size)) for n in numbers
        ]
        await self.call(
            lambda store: store.add(dict.fromkeys(range(BUCKETS), entries), revisit=False)
        )
        self.added.update(itertools.product(range(BUCKETS), (each.payload for each in entries)))

    async def keep_adding(self):
        while True:
            await self.add()
            await asyncio.sleep(0.1)

    async def assert_nothing_is_lost(self):
        async def read(store):
            return [
                (bucket, entry.payload)
                for bucket in range(BUCKETS)
                async for entries in store.waiting(bucket, "a.test")
                for entry in entries
            ]

        await self.add()  # So no fence is left standing.
        waiting = await self.call(read)
        assert len(waiting) == len(set(waiting))
        assert not self.added - set(waiting)

    def replicas_match(self):
        """No key is missing from one, and none is left on one after its slot has moved."""

        def keys_of(server):
            with client(member.registry.addresses[server]) as connection:
                return set(connection.execute_command("KEYS", "*"))

        member = next(iter(self.running.values()))
        servers = member.views[0].servers.values()
        return all(keys_of(each.id) == keys_of(each.primary) for each in servers if each.primary)

    async def call(self, act):
        while True:
            servers = [self.addresses[number] for number in self.running]
            store = RedisStore(store_url(servers, SECRET), "site")
            try:
                with suppress(StoreUnavailable):
                    await store.open()
                    return await act(store)
            finally:
                await store.close()
            await asyncio.sleep(0.1)
