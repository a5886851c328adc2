"""A supervised node: `python -m distcrawl.ops.launch.node JOBDIR`.

Its arguments come through the environment, since they may hold passwords. It stops cleanly when
its standard input ends, which is also what the death of the supervisor looks like.
"""

import json
import os
import signal
import sys
import threading

ARGUMENTS = "DISTCRAWL_NODE_ARGUMENTS"


def main() -> None:
    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    from scrapy.cmdline import execute

    words = json.loads(os.environ.pop(ARGUMENTS))
    execute(["distcrawl", "crawl", *words, "-s", f"JOBDIR={sys.argv[1]}"])


def _stop_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # It may have started blocked.
    threading.Event().wait()  # Only this thread can then take the signal.


if __name__ == "__main__":
    main()
