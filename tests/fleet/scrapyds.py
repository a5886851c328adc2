"""Real scrapyds on loopback, whose Python has distcrawl's dependencies but not distcrawl."""

import os
import signal
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

import psutil
import requests

from distcrawl.ops.launch.fleet.scrapyd import PACKAGES
from tests.nodes import Process, environment
from tests.servers import free_port, wait_until

# Settings with which every page of a chain is fetched at once, and kept.
PLAIN = {"DOWNLOAD_DELAY": 0, "NEARDUP_ENABLED": 0, "SITEMAPS_ENABLED": 0, "TRAP_REPEATED_PAGES": 0}


def bare_python(folder, *, without=()):
    """A new virtual environment that links to each installed package but ours."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in (*PACKAGES, *without)):
            (packages / entry.name).symlink_to(entry)
    return folder / "bin" / Path(sys.executable).name


def isolated(home, **extra):
    """An environment in which neither the checkout nor the user's own configuration is found."""
    values = environment(HOME=str(home), XDG_CONFIG_HOME=str(home))
    unwanted = ("PYTHONPATH", "DISTCRAWL_", "SCRAPY")
    return {name: values[name] for name in values if not name.startswith(unwanted)} | extra


class Scrapyd:
    """`options` are those of scrapyd.conf."""

    def __init__(self, folder, python, *, env=None, **options):
        self.folder = folder
        self.python = python
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = isolated(folder, **env or {})
        self.session = requests.Session()
        self.session.trust_env = False
        if "username" in options:
            self.session.auth = (options["username"], options["password"].encode())
        options |= {"bind_address": "127.0.0.1", "http_port": self.port, "poll_interval": 0.1}
        lines = [f"{name} = {value}\n" for name, value in options.items()]
        folder.mkdir()
        (folder / "scrapyd.conf").write_text("[scrapyd]\n" + "".join(lines))
        self.processes = []

    def launch(self):
        command = [self.python, "-m", "scrapyd", "--pidfile="]
        self.processes.append(Process(command, cwd=self.folder, env=self.env))
        return self

    def ready(self):
        self.processes[-1].wait_for("Starting factory")
        return self

    def shut_down(self):
        """As systemd would: scrapyd and its jobs each get SIGTERM."""
        daemon = self.processes[-1].process
        jobs = psutil.Process(daemon.pid).children()
        os.killpg(daemon.pid, signal.SIGTERM)
        daemon.wait()
        wait_until(lambda: all(map(_has_ended, jobs)), "scrapyd's jobs to end")

    def close(self):
        self.session.close()
        for process in self.processes:
            process.kill()

    def post(self, service, **form):
        answer = self.session.post(f"{self.url}/{service}.json", {"project": "distcrawl"} | form)
        assert answer.json()["status"] == "ok", answer.text
        return answer.json()

    def schedule(self, **form):
        return self.post("schedule", spider="site", **form)["jobid"]

    def jobs(self, state):
        return self.session.get(f"{self.url}/listjobs.json").json()[state]

    def log_when_done(self, job, runs=1):
        def has_ended():
            return sum(run["id"] == job for run in self.jobs("finished")) == runs

        wait_until(has_ended, f"the job {job} to end")
        return self.session.get(f"{self.url}/logs/distcrawl/site/{job}.log").text


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
