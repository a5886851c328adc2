"""The Lua scripts, and running commands in batches. `--include name` stands for a fragment."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from hashlib import sha1
from importlib.resources import files
from typing import Any, TypeVar, cast

Command = tuple[Any, ...]  # Of bytes, text and numbers.
Item = TypeVar("Item")
Group = TypeVar("Group")

BATCH = 250  # Items for one script: a few ms of work, and far below Lua's limit on `unpack`.

_FOLDER = files(__package__) / "lua"


def _source(name: str) -> str:
    text = (_FOLDER / f"{name}.lua").read_text(encoding="utf-8")
    return re.sub(r"^--include (\w+)$", lambda line: _source(line[1]), text, flags=re.MULTILINE)


SOURCES = {
    name: _source(name)
    for name, _, suffix in (file.name.partition(".") for file in _FOLDER.iterdir())
    if suffix == "lua" and not name.startswith("_")
}
_DIGESTS = {
    name: sha1(source.encode(), usedforsecurity=False).hexdigest()
    for name, source in SOURCES.items()
}


def script(name: str, keys: Sequence[bytes], *arguments: object) -> Command:
    return ("EVALSHA", _DIGESTS[name], len(keys), *keys, *arguments)


def guarded(guard: bytes, name: str, key: bytes, *arguments: object) -> Command:
    """Return a plain write that is refused while its key's group is fenced."""
    return script("write", [guard, key], name, *arguments)


def batches(items: Sequence[Item], *, at_least_one: bool = False) -> Iterator[Sequence[Item]]:
    """`at_least_one` is for scripts that check a token even when there is nothing to do."""
    for start in range(0, max(len(items), at_least_one), BATCH):
        yield items[start : start + BATCH]


def batches_by(
    items: Iterable[Item], group_of: Callable[[Item], Group]
) -> list[tuple[Group, Sequence[Item]]]:
    groups: dict[Group, list[Item]] = {}
    for item in items:
        groups.setdefault(group_of(item), []).append(item)
    return [(group, batch) for group, share in groups.items() for batch in batches(share)]


Result = TypeVar("Result")


async def all_finished(calls: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run the calls concurrently. Raise the first error only when all have finished."""
    waited = list(calls)
    if len(waited) == 1:
        return [await waited[0]]
    results = await asyncio.gather(*waited, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[Result], results)
