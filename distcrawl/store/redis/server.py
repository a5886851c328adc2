"""What a server says about itself, and whether it is fit for a crawl."""

import re

from redis.exceptions import ReadOnlyError

from distcrawl.errors import CrawlError
from distcrawl.store.redis.channel import Channel, paired


async def require_fit_primary(channel: Channel) -> None:
    subject = f"Redis at {channel.endpoint.location}"
    hello = paired(await channel.ask_if_allowed("HELLO", "2") or [])  # Unknown before Redis 6.
    version = hello.get(b"version", b"5 or older").decode()
    if int(re.split(r"\D", version)[0]) < 7:
        raise CrawlError(f"{subject} is version {version}. Use Redis 7.0 or later, or Valkey.")
    if hello[b"mode"] == b"sentinel":
        raise CrawlError(f"{subject} is a sentinel. Use redis+sentinel://host:port/service.")
    if hello[b"role"] != b"master":
        raise ReadOnlyError(status_code="READONLY")


async def read_info(channel: Channel) -> dict[str, str]:
    """Empty if this user may not run INFO."""
    text = await channel.ask_if_allowed("INFO") or b""
    return dict(re.findall(r"^(\w+):(.*)\r$", text.decode(errors="replace"), re.MULTILINE))


async def set_up_warnings(channel: Channel) -> list[str]:
    subject = f"Redis at {channel.endpoint.location}"
    info = await read_info(channel)
    warnings = []
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        warnings.append(
            f"{subject} may evict the crawl's keys when it is full (maxmemory-policy {policy}). "
            "Set maxmemory-policy noeviction."
        )
    if info.get("aof_enabled") == "0":
        snapshots = paired(await channel.ask_if_allowed("CONFIG", "GET", "save") or [])
        if not snapshots.get(b"save"):
            warnings.append(
                f"{subject} has no persistence, so its restart loses the crawl. Set appendonly yes."
            )
    return warnings
