"""The few lines that an operator should see. All else goes only to the log file."""

import logging

notices = logging.getLogger("distcrawl.core.notices")

HAS_JOINED = "Results and log go to"  # Whoever starts a node knows by this that it is crawling.


def printable(text: str) -> str:
    """One line with no control characters, so that a site cannot drive the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:,.1f} days"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
