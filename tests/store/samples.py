"""Values and short cuts for the store's tests."""

import asyncio
from hashlib import blake2b

from distcrawl.store.base import StoreUnavailable
from distcrawl.store.values import Ack, CrawlRecord, Entry, Member, Outcome

RECORD = CrawlRecord("crawl-id", 8, 2, b"\x00definition\xff")
SEEDS = [b"first", b"\x00second"]
ANN = Member("ann", "ann-token", 1.0)
ANN_AGAIN = ANN._replace(token="ann-token-2")
BOB = Member("bob", "bob-token", 0.1)
LONG = 600.0
BRIEF = 0.01


def entry(name, *, host="a.test", depth=1, priority=0, payload=None):
    fingerprint = blake2b(f"{host}/{name}".encode(), digest_size=8).digest()
    payload = str(name).encode() if payload is None else payload
    return Entry(host, fingerprint, depth, priority, payload)


async def outlive_brief():
    await asyncio.sleep(3 * BRIEF)


async def start(store, member=ANN, lease=LONG):
    """Create the crawl, join it and own bucket 0."""
    await store.create(RECORD, SEEDS)
    await store.join(RECORD.id, member, lease)
    await store.claim(member.token, {0: ""})


async def beat(store, member=ANN, *, lease=LONG, busy=True, status=b""):
    return await store.heartbeat(RECORD.id, member, lease, busy=busy, status=status)


async def add(store, *entries, revisit=False):
    return await store.add({0: entries}, revisit=revisit)


async def take(store, count=10**6, *, host="a.test", token=ANN.token):
    return (await store.take(token, {0: {host: count}}))[host].entries


async def settle(store, *entries, outcome=Outcome.PAGE, reason="", token=ANN.token):
    await store.ack(token, {0: [Ack(each, outcome, reason) for each in entries]})


async def tally(store):
    return (await store.counts([0]))[0]


async def failures(store, bucket=0):
    return [failure async for batch in store.failures(bucket) for failure in batch]


async def once_available(call):
    async with asyncio.timeout(30):
        while True:
            try:
                return await call()
            except StoreUnavailable:
                await asyncio.sleep(0.02)
