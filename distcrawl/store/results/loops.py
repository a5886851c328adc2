"""Redirects that lead in a circle, found on disk in time linear in their number.

When two queued URLs on different nodes redirect to each other, each target is dropped as already
seen, and no node learns of the loop. Only the journals together show it.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

_STEP = "SELECT target, walk FROM hops WHERE url = ?"
_NO_HOP = (None, -1)


def urls_in_loops(redirects: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each redirect is a URL, given once, and its target."""
    with closing(sqlite3.connect("")) as database:
        run = database.execute
        run("CREATE TABLE hops (url UNIQUE, target, walk)")
        database.executemany("INSERT INTO hops VALUES (?, ?, NULL)", redirects)
        run("CREATE TABLE starts AS SELECT url FROM hops WHERE target IN (SELECT url FROM hops)")
        for walk, (url,) in enumerate(run("SELECT url FROM starts")):
            while (hop := run(_STEP, (url,)).fetchone() or _NO_HOP)[1] is None:
                run("UPDATE hops SET walk = ? WHERE url = ?", (walk, url))
                url = hop[0]
            if hop[1] == walk:  # It has met its own trail.
                entrance = url
                yield entrance
                while (url := run(_STEP, (url,)).fetchone()[0]) != entrance:
                    yield url
