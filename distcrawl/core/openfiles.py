"""The limit on open files, which bounds the node's connections."""

import contextlib
import sys

from distcrawl.core.errors import CrawlError

OTHER_FILES = 64
ENOUGH = 1 << 16


def raise_open_file_limit(concurrency: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = concurrency + OTHER_FILES
    wanted = max(ENOUGH, 2 * needed)
    for limit in (wanted, min(wanted, hard), 10_240):  # The last is macOS's unstated ceiling.
        if soft < limit:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
                break
    if (allowed := open_file_limit()) < needed:
        raise CrawlError(
            f"CONCURRENT_REQUESTS={concurrency} needs {needed} open files, but the limit is "
            f"{allowed}. Raise it (ulimit -n {2 * needed}) or lower CONCURRENT_REQUESTS."
        )


def open_file_limit() -> int:
    if sys.platform == "win32":
        return 512  # What select() can watch.
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return ENOUGH if soft == resource.RLIM_INFINITY else soft
