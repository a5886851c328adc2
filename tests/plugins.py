"""Pipelines and middlewares that misbehave, for nodes to load."""

import errno
import os
import signal
import time


class KillOnPoison:
    def process_item(self, item):
        if item["url"].endswith("/poison"):
            os.kill(os.getpid(), signal.SIGKILL)
        return item


class FailOnOdd:
    def process_item(self, item):
        if item["url"][-1] in "13579":
            raise RuntimeError("the database is away")
        return item


class FailAlways:
    def process_item(self, item):
        raise RuntimeError("the database is away")


class DiskFull:
    def process_item(self, item):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def with_pipeline(name):
    return {f"tests.plugins.{name}": 100}


class ClockAnHourAhead:
    def __init__(self):
        true_time = time.time
        time.time = lambda: true_time() + 3600
