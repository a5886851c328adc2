"""The status that `up` and `node` leave in their folder, since their store stops when they do."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from distcrawl.core.jobdir import write_whole

NAME = "last-status.json"


def save(folder: Path, status: dict[str, Any], *, finished: bool) -> None:
    at_rest = {"nodes": [], "pages_per_second": 0.0, "seconds_left": None, "slowest_host": None}
    state = {"state": "finished" if finished else "stopped", "degraded": False}
    with suppress(OSError):
        write_whole(folder / NAME, orjson.dumps(status | at_rest | state))


def discard(folder: Path) -> None:
    with suppress(OSError):
        (folder / NAME).unlink()


def read(folder: Path) -> dict[str, Any] | None:
    try:
        saved: dict[str, Any] = orjson.loads((folder / NAME).read_bytes())
        totals = {name: saved[name] for name in ("fetched", "pages", "duplicates")}
    except (OSError, ValueError, LookupError, TypeError):
        return None
    # An earlier release saved fewer fields.
    lacking = {"paused": False, "held_back": 0, "died": [], "slowest_host": None, "totals": totals}
    return lacking | saved
