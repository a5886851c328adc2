"""The shared store: Redis 7.0 or later, or Valkey, with one Lua script for each state change."""

from distcrawl.store.redis.store import RedisStore

__all__ = ["RedisStore"]
