"""Where an inline script sends the browser, as far as that can be seen without running it."""

import re

LONGEST_SCRIPT = 4_000  # A longer one does more than forward.

_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`[^`]*+`?)"""
    r"|//[^\n]*|/\*.*?(?:\*/|\Z)|<!--|-->",
    re.DOTALL,
)
# Strings are replaced by their numbers in quotes, so that the patterns below see only code.
_CONSTANT = re.compile(r'\b(?:var|let|const)\s+(\w+)\s*=\s*"(\d+)"\s*(?=[;\n])')
_FORWARD = re.compile(
    r"(?<![\w.$])(?:(?:window|document|self|top|parent)\.){0,2}location"
    r'(?:(?:\.href)?\s*=|\.(?:replace|assign)\s*\()\s*(?:"(\d+)"|(\w+))'
    r"(?:\s*\+\s*[\w.]*\.(?:hash|search))*+[ \t]*(?=[;,)}\r\n]|\Z)"
)
# The start of a function that runs by itself, at once or soon.
_RUNS_ITSELF = re.compile(
    r"(?:setTimeout\s*\(|onload\s*=|addEventListener\s*\(\s*LOAD\s*,|\.ready\s*\(|\$\(|^\(|[;\n]\()"
    r"\s*(?:function\s*\(\w*\)|\(\w*\)\s*=>)\s*\{?"
)
_CONDITION = re.compile(r"\b(?:if|else|case|while)\b|=>|&&|\|\||\?")
_LONG_WAIT = re.compile(r",\s*(?:[2-9]\d{4}|\d{6,}|\d+\s*\*[\d\s*]+)\s*\)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))")


def forwards_in(source: str) -> list[tuple[str, bool]]:
    """Each literal that is assigned to `location`, and whether that always happens."""
    if len(source) > LONGEST_SCRIPT:
        return []
    strings: list[str] = []

    def number(token: re.Match[str]) -> str:
        if token["text"] is None:
            return " "
        if (text := token["text"][1:-1]) in ("load", "DOMContentLoaded"):
            return "LOAD"
        strings.append(_ESCAPE.sub(_unescaped, text))
        return f'"{len(strings) - 1}"'

    code = _RUNS_ITSELF.sub(";", _TOKEN.sub(number, source).strip())
    constants = dict(_CONSTANT.findall(code))
    found = []
    for forward in _FORWARD.finditer(code):
        index = forward[1] or constants.get(forward[2])
        if index and "${" not in (target := strings[int(index)]):
            before = code[: forward.start()]
            is_certain = before.count("{") <= before.count("}") and not (
                _CONDITION.search(before) or _LONG_WAIT.search(code, forward.end())
            )
            found.append((target, is_certain))
    return found


def _unescaped(escape: re.Match[str]) -> str:
    return escape[3] or chr(int(escape[1] or escape[2], 16))
