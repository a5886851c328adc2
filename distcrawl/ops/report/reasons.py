"""Grouping failures."""

import re

_AMOUNT = re.compile(r"(?<=after )[\d,]+(?= bytes)")


def kind_of_reason(reason: str, host: str) -> str:
    """Without what differs from one URL to the next, so that like failures are counted together."""
    return _AMOUNT.sub("some", reason.replace(f" {host}:", " the host:"))
