"""The few lines that an operator should see. All else goes only to the log file."""

import logging

notices = logging.getLogger("distcrawl.notices")


def printable(text: str) -> str:
    """One line with no control characters, so that a site cannot drive the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)
