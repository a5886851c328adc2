"""Where an inline script sends the browser, as far as that can be seen without running it."""

import re
from itertools import islice

LONGEST_SCRIPT = 4_000  # A longer one does more than forward.

_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`[^`]*+`?)"""
    r"|//[^\n]*|/\*.*?(?:\*/|\Z)|<!--|-->",
    re.DOTALL,
)
_CODE_AS_TEXT = re.compile(r"""setTimeout\(\s*(["'])((?:(?!\1)[^\\\n]){1,500})\1""")
# Strings are replaced by their numbers in quotes, so that the patterns below see only code.
_CONSTANT = re.compile(r'\b(?:var|let|const)\s+(\w+)\s*=\s*"(\d+)"\s*(?=[;\n])')
_FORWARD = re.compile(
    r"(?<![\w.$])(?:(?:window|document|self|top|parent)\.){0,2}location"
    r'(?:(?:\.href|\.pathname)?\s*=|\.(?:replace|assign)\s*\()\s*(?:"(\d+)"|(\w+))'
    r"(?:\s*\+\s*[\w.]*\.(?:hash|search))*+[ \t]*(?=[;,)}\r\n]|\Z)"
)
# The start of a function that runs by itself, at once or soon.
_RUNS_ITSELF = re.compile(
    r"(?:setTimeout\s*\(|onload\s*=|addEventListener\s*\(\s*LOAD\s*,|\.ready\s*\(|\$\(|^\(|[;\n]\()"
    r"\s*(?:function\s*\(\w*\)|\(\w*\)\s*=>)\s*\{?"
)
_CONDITION = re.compile(r"\b(?:if|else|case|while)\b|=>|&&|\|\||\?")
_SOON = re.compile(r"[\s;)}]*?(?:,\s*(?:1[0-5]\d{3}|\d{1,4})\s*\)|\}\s*\))").match  # In ms.
_OWN_VARIABLE = re.compile(r"\b(?:var|let|const)\s+location\b").search
_RELOAD = re.compile(r"location\.reload\([^)]*\)|location(?:\.href)?\s*=\s*[\w.]*location[\w.]*")
_BRACE = re.compile(r"([{}\x01])")
_RUNS = "\x01"  # In place of the brace that opens such a function.
_MOST_FORWARDS = 10
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))")


def forwards_in(source: str) -> list[tuple[str, bool]]:
    """Each literal that is assigned to `location`, and whether that always happens."""
    code, strings = _code_of(source)
    constants = dict(_CONSTANT.findall(code))
    found = []
    for forward in islice(_FORWARD.finditer(code), _MOST_FORWARDS):
        index = forward[1] or constants.get(forward[2])
        if index and "${" not in (target := strings[int(index)]):
            found.append((target, _is_certain(code, forward, source)))
    return found


def always_reloads(source: str) -> bool:
    code, _ = _code_of(source)
    reloads = islice(_RELOAD.finditer(code), _MOST_FORWARDS)
    return any(_is_certain(code, reload, source) for reload in reloads)


def _code_of(source: str) -> tuple[str, list[str]]:
    strings: list[str] = []
    if len(source) > LONGEST_SCRIPT or _OWN_VARIABLE(source):
        return "", strings

    def number(token: re.Match[str]) -> str:
        if token["text"] is None:
            return " "
        if (text := token["text"][1:-1]) in ("load", "DOMContentLoaded"):
            return "LOAD"
        strings.append(_ESCAPE.sub(_unescaped, text))
        return f'"{len(strings) - 1}"'

    source = _CODE_AS_TEXT.sub(r"setTimeout(function () { \2 }", source)
    code = _TOKEN.sub(number, source).strip()
    return _RUNS_ITSELF.sub(lambda start: ";" + _RUNS * start[0].endswith("{"), code), strings


def _is_certain(code: str, statement: re.Match[str], source: str) -> bool:
    """It stands in no function that must be called, after no condition, and after no long wait."""
    open_blocks = [""]
    for part in _BRACE.split(code[: statement.start()]):
        if part in ("{", _RUNS):
            open_blocks.append(part)
        elif part != "}":
            open_blocks[-1] += part
        elif len(open_blocks) > 1:
            open_blocks.pop()
    before = "".join(open_blocks)
    if "{" in before or _CONDITION.search(before):
        return False
    return "setTimeout" not in source or bool(_SOON(code, statement.end()))


def _unescaped(escape: re.Match[str]) -> str:
    return escape[3] or chr(int(escape[1] or escape[2], 16))
