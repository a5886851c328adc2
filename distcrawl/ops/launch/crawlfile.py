"""A crawl file: the spider's arguments at the top, and Scrapy's settings in a table.

It stands for -a and -s options. They are put before those of the command line, which so wins.
"""

import difflib
import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from scrapy.settings import BaseSettings, Settings
from w3lib.encoding import read_bom

from distcrawl.cluster.config import ARGUMENTS, GNUTELLA_ARGUMENTS, SETTINGS, parse_values
from distcrawl.core.errors import CrawlError
from distcrawl.node.addon import COMPONENTS
from distcrawl.node.settingscheck import check_type
from distcrawl.ops import DEFAULT_CRAWL
from distcrawl.ops.launch.spiderfile import is_spider_file

MOST_BYTES = 16 << 20

_OUR_ARGUMENTS = {DEFAULT_CRAWL: ARGUMENTS, "gnutella": ARGUMENTS | GNUTELLA_ARGUMENTS}
_KEYS = ("seeds", "crawl", "spider", "settings")
_PATHS = ("JOBDIR", "LOG_FILE")
# Settings of libraries, and of Scrapy where it lists no default.
_UNLISTED = (
    *("REDIS_HOST", "REDIS_PORT", "REDIS_DB", "REDIS_PARAMS", "REDIS_ENCODING"),
    *("HTTPAUTH_USER", "HTTPAUTH_PASS", "HTTPAUTH_DOMAIN"),
)
_UNLISTED_KINDS = ("PLAYWRIGHT_",)
_FLAGS = re.compile(r"\(\?([aimsux]+)\)").match


def is_crawl_file(word: str) -> bool:
    return word.lower().endswith(".toml") and "://" not in word


class CrawlFile(NamedTuple):
    """Each value is as it would be typed after -a or -s."""

    spider: str
    arguments: dict[str, str]
    settings: dict[str, str]

    @classmethod
    def read(cls, word: str, project: Settings, *, on_this_pc: bool = True) -> Self:
        """Its paths count from its own folder, so that it means the same from anywhere. For nodes
        on other PCs, those of the settings stay as they are."""
        folder = Path(word).parent
        try:
            file = cls.of(_table_in(Path(word)), project, folder)
        except CrawlError as error:
            raise CrawlError(f"{word}: {error}") from None
        for name in _PATHS if on_this_pc else ():
            if file.settings.get(name):
                file.settings[name] = _beside(folder, file.settings[name])
        if on_this_pc and file.settings.get("FEEDS"):
            feeds = BaseSettings(file.settings).getdict("FEEDS").items()
            file.settings["FEEDS"] = _text(
                {to if ":" in to else _beside(folder, to): options for to, options in feeds}
            )
        return file

    @classmethod
    def of(cls, table: Mapping[str, Any], project: Settings, folder: Path) -> Self:
        """`project` has the settings that exist, with their defaults."""
        arguments = dict(table)
        spider, settings = arguments.pop("spider", DEFAULT_CRAWL), arguments.pop("settings", {})
        if not isinstance(spider, str):
            raise CrawlError('spider is not valid: give a name or a file, as in "my.py".')
        if not isinstance(settings, dict):
            raise CrawlError("settings is not valid: make it a table, under a line [settings].")
        _check_names(spider, arguments, settings, [*SETTINGS, *project, *_UNLISTED])
        arguments = {name: _argument(name, value, folder) for name, value in arguments.items()}
        texts = {name: _setting(name, value, project[name]) for name, value in settings.items()}
        ours = _OUR_ARGUMENTS.get(spider, ())
        parse_values({name: text for name, text in arguments.items() if name in ours})
        parse_values({name: text for name, text in texts.items() if name in SETTINGS})
        typed = BaseSettings(texts)
        for name in texts.keys() - SETTINGS.keys() - set(COMPONENTS):  # Those may be the spider's.
            check_type(typed, name, project[name])
        return cls(_beside(folder, spider) if is_spider_file(spider) else spider, arguments, texts)

    @property
    def argument_pairs(self) -> list[str]:
        return [f"{name}={text}" for name, text in self.arguments.items()]

    @property
    def setting_pairs(self) -> list[str]:
        return [f"{name}={text}" for name, text in self.settings.items()]

    @property
    def words(self) -> list[str]:
        """For `scrapy crawl`."""
        options = [("-a", pair) for pair in self.argument_pairs]
        options += [("-s", pair) for pair in self.setting_pairs]
        return [self.spider, *(word for option in options for word in option)]


def _table_in(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise CrawlError('it is over 16 MiB. Put the seeds in a file: seeds = "seeds.txt"')
        encoding, mark = read_bom(content)
        text = content[len(mark or b"") :].decode(encoding or "utf-8")
        return tomllib.loads(text)
    except OSError as error:
        raise CrawlError(f"{error.strerror}. Give the path of a crawl file.") from None
    except UnicodeError:
        raise CrawlError("it is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CrawlError(
            f"it is not valid TOML: {error}.{_stray_character(text, str(error))} "
            'Write each name once, as name = "text", 5 or true. '
            "Put text that has a backslash in 'single quotes'."
        ) from None


def _stray_character(text: str, message: str) -> str:
    """Pasted text brings curly quotes and no-break spaces, which look right."""
    if place := re.search(r"line (\d+), column (\d+)", message):
        character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not character.isascii():
            return f" It has a {unicodedata.name(character, repr(character)).lower()} there."
    return ""


def _check_names(
    spider: str, arguments: Mapping[str, Any], settings: Mapping[str, Any], known: list[str]
) -> None:
    """A spider or a component of the user's own may have any names, so those are left to it."""
    keys = [*_KEYS, *_OUR_ARGUMENTS.get(spider, ARGUMENTS)]
    for name in arguments:
        if name.upper() in known and (name.isupper() or spider in _OUR_ARGUMENTS):
            raise CrawlError(f"{name.upper()} is a setting. Put it among the [settings].")
        if name not in keys and (spider in _OUR_ARGUMENTS or isinstance(arguments[name], dict)):
            remedy = _nearest(name, keys) or _nearest(name, known, " among the [settings]")
            raise CrawlError(f"there is no key {name}. {remedy or 'Use ' + ', '.join(keys) + '.'}")
    has_own_code = spider not in _OUR_ARGUMENTS or settings.keys() & {*COMPONENTS, "ADDONS"}
    for name in settings:
        if name in keys:
            raise CrawlError(f"{name} is no setting. Put it above [settings], with the arguments.")
        if name not in known and not name.startswith(_UNLISTED_KINDS) and not has_own_code:
            remedy = _nearest(name, known) or "See the manual's reference, settings.md."
            raise CrawlError(f"there is no setting {name}. {remedy}")


def _nearest(name: str, known: Iterable[str], where: str = "") -> str:
    by_small = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_small, n=1, cutoff=0.7)
    close += [each for each in by_small if name.lower() in (each[: len(name)], each[-len(name) :])]
    return f"Did you mean {by_small[close[0]]}{where}?" if close else ""


def _argument(name: str, value: Any, folder: Path) -> str:
    if name in ("seeds", "allow", "deny", "crawl"):
        is_list = isinstance(value, list) and name != "crawl"
        if not all(isinstance(each, str) for each in (value if is_list else [value])):
            raise CrawlError(f"{name} is not valid: give text, in quotes.")
        if name == "seeds":
            return _seeds(value if is_list else [value], folder, is_list=is_list)
        if is_list:
            return "|".join(map(_group, value))
    return _text(value)


def _group(pattern: str) -> str:
    """Flags such as (?i) may only begin a whole pattern, so they become the group's."""
    flags = _FLAGS(pattern)
    return f"(?{flags[1]}:{pattern[flags.end() :]})" if flags else f"(?:{pattern})"


def _seeds(seeds: list[str], folder: Path, *, is_list: bool) -> str:
    if not "".join(seeds).strip():
        raise CrawlError('seeds is empty. Give URLs, or a file of them: "seeds.txt"')
    if is_crawl_file(seeds[0]):
        raise CrawlError(f"{seeds[0]} is no list of seeds. Run: distcrawl crawl {seeds[0]}")
    if len(seeds) == 1 and os.path.exists(path := _beside(folder, seeds[0])):  # noqa: PTH110
        return path
    if len(seeds) == 1 and os.path.isfile(seeds[0]):  # noqa: PTH113 (the spider would read it)
        raise CrawlError(f"there is no file {path}. Paths count from the crawl file's folder.")
    return " ".join(seed.strip().replace(" ", "%20") for seed in seeds) if is_list else seeds[0]


def _setting(name: str, value: Any, default: object) -> str:
    if isinstance(default, str) and isinstance(value, list | dict | bool):
        raise CrawlError(f"{name} is not valid: give text, in quotes.")
    if name in _PATHS and not isinstance(value, str | None):
        raise CrawlError(f"{name} is not valid: give a path, in quotes.")
    return _text(value)


def _beside(folder: Path, name: str) -> str:
    return str(folder / os.path.expanduser(name))  # noqa: PTH111 (Path raises on an unknown user)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return "" if value is None else str(value)
