"""The embedded store: one SQLite file, and one transaction for each call."""

from distcrawl.store.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
