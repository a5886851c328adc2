"""What membership costs Redis as a cluster grows.

    python -m benchmarks.membership

The members are real to Redis, but one process speaks for all and none crawls. Each kind of call is
measured, and multiplied by how often a node makes it.
"""

import asyncio
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from itertools import cycle
from pathlib import Path

from redis import Redis

from benchmarks.meter import private_redis
from benchmarks.table import markdown
from distcrawl.cluster.balance import MOST_OFFERS, reading_interval
from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.hashing import BUCKETS
from distcrawl.cluster.status import Status
from distcrawl.node.session import HEARTBEAT
from distcrawl.store.redis import RedisStore
from distcrawl.store.values import CrawlRecord, Member

SIZES = (10, 100, 300, 1000)
LEASE = 600  # Nobody may fall silent while the others join.
STATUS = Status(
    counts=[12_345_678] * 6,
    fetched=12_345_678,
    hosts=400,
    in_flight=256,
    rate=1200 / 3.1,
    offers=[(12_345, 12)] * MOST_OFFERS,
).pack()


def spent(client: Redis) -> tuple[float, int]:
    """The server's CPU seconds and network bytes so far."""
    info = client.info()
    traffic = info["total_net_input_bytes"] + info["total_net_output_bytes"]
    return info["used_cpu_sys"] + info["used_cpu_user"], traffic


async def cost(client: Redis, call: Callable[[], Awaitable[object]], times: int) -> list[float]:
    before = spent(client)
    for _ in range(times):
        await call()
    return [(end - start) / times for start, end in zip(before, spent(client), strict=True)]


async def measure(url: str, client: Redis, nodes: int) -> dict[str, str]:
    store = RedisStore(url, f"of {nodes}")
    await store.open()
    record = await store.create(CrawlRecord("id", BUCKETS, 0, Crawl.define("", CrawlConfig())), [])
    members = [Member(f"crawler-{n:04}-1a2b3c", secrets.token_hex(8), 1.0) for n in range(nodes)]
    turns = cycle(members)

    async def beat() -> None:
        await store.heartbeat(record.id, next(turns), LEASE, busy=True, status=STATUS)

    for member in members:
        await store.join(record.id, member, LEASE)
    await cost(client, beat, nodes)  # Now each has a status.
    beat_cpu, beat_bytes = await cost(client, beat, 2000)
    roster_cpu, roster_bytes = await cost(client, store.list_members, 50_000 // (nodes + 50))
    await store.close()
    interval = reading_interval(nodes)
    return {
        "Nodes": f"{nodes:,}",
        "Heartbeat, µs": f"{beat_cpu * 1e6:.0f}",
        "Roster, µs": f"{roster_cpu * 1e6:,.0f}",
        "Roster, kB": f"{roster_bytes / 1e3:.0f}",
        "A node, kB/s": f"{(beat_bytes / HEARTBEAT + roster_bytes / interval) / 1e3:.1f}",
        "All nodes, of a core": f"{nodes * (beat_cpu / HEARTBEAT + roster_cpu / interval):.1%}",
        "One change, CPU s": f"{nodes * roster_cpu:.3f}",
    }


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        private_redis(Path(folder)) as (url, _),
        Redis.from_url(url) as client,
    ):
        print(markdown([asyncio.run(measure(url, client, nodes)) for nodes in SIZES]))


if __name__ == "__main__":
    main()
