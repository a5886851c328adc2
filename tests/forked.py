"""Starting `python -m scrapy` or `python -m distcrawl` from a fork server.

Importing Scrapy and the other libraries is two thirds of a short crawl, and the tests run about a
thousand. A forked command is still a process of its own, which imports all of distcrawl afresh.
"""

import atexit
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

LIBRARIES = [
    "scrapy.cmdline",
    "scrapy.core.engine",
    "scrapy.downloadermiddlewares.cookies",
    "scrapy.downloadermiddlewares.httpcompression",
    "scrapy.downloadermiddlewares.redirect",
    "scrapy.utils.test",
    "scrapy_redis.spiders",
    "itemadapter",
    "redis.asyncio",
    "selectolax.lexbor",
    "uvloop",
]
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(LIBRARIES)


def can_fork(command, env, cwd=None, **options):
    """Only where a fork of our interpreter is as good as a new one."""
    changed = {name for name, _ in env.items() ^ os.environ.items()} - {"PYTHONPATH"}
    return (
        sys.platform == "linux"
        and "PYTEST_CURRENT_TEST" in os.environ  # Benchmarks count start-up.
        and command[:3] in ([sys.executable, "-m", name] for name in ("scrapy", "distcrawl"))
        and not options
        and not any(name.startswith(READ_AT_START) for name in changed)
    )


class Forked:
    """The part of Popen that the tests use. The command leads a session of its own."""

    def __init__(self, command, stdout, stderr, env, cwd=None):
        self.args = command
        arguments = command, stdout.name, stderr.name, env, cwd or Path.cwd()
        self._process = _context.Process(target=_run, args=arguments)
        self._process.start()
        self.pid = self._process.pid
        while self.poll() is None and not self._leads_session():
            time.sleep(0.002)

    def _leads_session(self):
        try:
            return os.getsid(self.pid) == self.pid
        except ProcessLookupError:
            return False

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(command, stdout, stderr, env, cwd):
    for descriptor, path in enumerate([stdout, stderr], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    folders = [str(Path.cwd()), *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
    sys.orig_argv, sys.argv = command, command[2:]
    os.setsid()
    try:
        runpy.run_module(command[2], run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()
