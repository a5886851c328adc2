"""Running real nodes, as a user would."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.forked import Forked, can_fork
from tests.servers import wait_until

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 120


def environment(**extra):
    """With no proxy, and with `tests.*` importable for plug-ins."""
    kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return kept | {"PYTHONPATH": str(ROOT)} | extra


def distcrawl(*arguments, **options):
    command = [sys.executable, "-m", "distcrawl", *map(str, arguments)]
    options = {"env": environment(), "timeout": PATIENCE} | options
    timeout = options.pop("timeout")
    if not can_fork(command, **options):
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        process = Forked(command, stdout, stderr, **options)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, code, stdout.read(), stderr.read())


def export(*arguments):
    result = distcrawl("export", *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def exported_urls(*arguments):
    return sorted(record["url"] for record in export(*arguments))


def flags(**values):
    """Names in capitals are settings, and the others are the spider's arguments."""
    words = []
    for name, value in values.items():
        if name == "seeds" and isinstance(value, list):
            value = " ".join(value)
        elif isinstance(value, dict):
            value = json.dumps(value)
        if value is not None:
            words += ["-s" if name.isupper() else "-a", f"{name}={value}"]
    return words


class Process:
    """A command in a process group of its own, with all its output in one place."""

    def __init__(self, command, **options):
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        options = {"env": environment(), "cwd": ROOT} | options
        command = list(map(str, command))
        if can_fork(command, **options):
            self.process = Forked(command, self._output, self._output, **options)
            return
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )

    @property
    def output(self):
        return Path(self._output.name).read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def wait_for(self, text):
        wait_until(lambda: text in self.output or not self.running, f"the output {text!r}")
        assert text in self.output, self.output
        return self

    def wait(self, code=0):
        assert self.process.wait(PATIENCE) == code, self.output
        assert "Traceback" not in self.output
        return self

    def signal(self, number):
        self.process.send_signal(number)
        return self

    def kill(self):
        try:
            os.killpg(self.process.pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            return
        self.process.wait()


class Nodes:
    """Starts `scrapy crawl site`, and kills what is left at the end."""

    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def run(self, command, **options):
        self._started.append(Process(command, **options))
        return self._started[-1]

    def start(self, job="job", *extra, options=None, spider="site", **values):
        """With no delay, unless one is given; DOWNLOAD_DELAY=None leaves the default."""
        values = {"JOBDIR": job and self.folder / job, "DOWNLOAD_DELAY": 0} | values
        command = [sys.executable, "-m", "scrapy", "crawl", spider, *flags(**values), *extra]
        node = self.run(command, **options or {})
        node.job = values["JOBDIR"]
        return node

    def crawl(self, *arguments, code=0, **values):
        return self.start(*arguments, **values).wait(code)

    def close(self):
        for process in self._started:
            process.kill()
