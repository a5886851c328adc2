"""Why a URL gave no page: a code for programs, and a detail for people.

The store and the journal hold a reason as text: its code's value, and then the detail. Only
`Reason.parse` reads such text.
"""

from enum import Enum
from typing import NamedTuple, Self


class Code(Enum):
    """The values are stored, so they never change."""

    HELD_BACK = "held back: "  # By a limit. The URL is queued again when the limit changes.
    NOT_KEPT = "not kept: "  # A pipeline failed on its item.
    UNSTORED = "a request was not stored"  # The page is fetched again by the next run.
    SPIDER_ERROR = "spider error: "
    POISON = "set aside: "  # Nodes died while they handled it.
    FORBIDDEN = "forbidden by robots.txt"
    NO_ROBOTS = "robots.txt: "  # The detail is the reason why that file could not be fetched.
    PRIVATE_ADDRESS = "refused: "
    DNS = "cannot resolve "  # The name servers say that there is no such name.
    NO_DNS = "no answer from DNS for "  # They could not be asked, or said to try again.
    NO_ROUTE = "no route: "  # This PC has no way to the address.
    CONNECT = "cannot connect: "
    TIMEOUT = "timed out "  # With no byte of a response.
    DROPPED = "connection lost: "  # Closed or reset, with no byte of a response.
    INCOMPLETE = "incomplete: "  # The response began, and was cut short or stalled.
    TLS = "TLS failed: "
    PROXY = "the proxy failed: "  # It could not be reached, or refused us.
    HTTP = "HTTP "
    LOOP = "redirect loop"
    LEADS_OUT = "redirects outside "
    SOFT_404 = "a soft 404: "
    CHECKED = "checked: "  # It answered, and an audit wants no more of it.
    OTHER = ""  # Last, since any text starts with it.


# A failure of these kinds may have come after some of its page's items.
AFTER_ITEMS = (Code.SPIDER_ERROR, Code.NOT_KEPT)


class Reason(NamedTuple):
    code: Code
    detail: str = ""

    def __str__(self) -> str:
        return self.code.value + self.detail

    @property
    def root(self) -> Code:
        """The code of what went wrong, be it with the URL or with its robots.txt."""
        return self.parse(self.detail).code if self.code is Code.NO_ROBOTS else self.code

    @classmethod
    def parse(cls, text: str) -> Self:
        code = next(code for code in Code if text.startswith(code.value))
        return cls(code, text.removeprefix(code.value))


NO_REASON = Reason(Code.OTHER)


def describe(error: BaseException) -> str:
    """Scrapy's download errors, as our handler raises them, read well without their class."""
    if type(error).__module__.startswith(("scrapy.exceptions", "distcrawl.")) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
