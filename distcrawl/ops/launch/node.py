"""A supervised node: `python -m distcrawl.ops.launch.node JOBDIR`.

Its arguments are the first line of its standard input, since they may be long or hold passwords.
It stops cleanly when that input ends, which is also what the supervisor's death looks like.
"""

import json
import os
import signal
import sys
import threading
from typing import Any


def take_arguments() -> Any:
    line = bytearray()
    while not line.endswith(b"\n") and (block := os.read(sys.stdin.fileno(), 1 << 20)):
        line += block
    if not line.endswith(b"\n"):  # It was stopped already.
        raise SystemExit
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    return json.loads(line)


def main() -> None:
    words = take_arguments()
    from scrapy.cmdline import execute

    from distcrawl.node.defaults import launcher_settings

    execute(["distcrawl", "crawl", *words, "-s", f"JOBDIR={sys.argv[1]}"], launcher_settings())


def _stop_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # It may have started blocked.
    threading.Event().wait()  # Only this thread can then take the signal.


if __name__ == "__main__":
    main()
