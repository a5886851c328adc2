"""A real S3 server on loopback, for tests: `rclone serve s3`."""

import gzip
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

from tests.servers import free_port, wait_until

KEY, SECRET = "AKIATESTKEYTESTKEY42", "the-secret-of-the-tests"
BUCKET = "results"


@cache
def _has_server(program):
    return (
        " s3 "
        in subprocess.run([program, "serve", "--help"], capture_output=True, text=True).stdout
    )


def rclone_program():
    if (program := shutil.which("rclone")) and _has_server(program):
        return program
    give_up = pytest.fail if "CI" in os.environ else pytest.skip
    return give_up("rclone 1.65 or later is not on PATH")


class S3Server:
    """While it is open, the AWS_* variables name it, and no client looks anywhere else."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.url = f"s3://{BUCKET}/crawls/one"
        self.root = self.folder / BUCKET / "crawls" / "one"  # The objects, as files.
        self.port = free_port()
        self.process = None
        self._stack = ExitStack()

    def __enter__(self):
        (self.folder / BUCKET).mkdir(parents=True)
        self.start()
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        own = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
        }
        self._stack.enter_context(mock.patch.dict(os.environ, others | own, clear=True))
        return self

    def __exit__(self, *exception):
        self._stack.close()
        self.kill()

    def start(self):
        """Also after `kill`, with the same port and objects."""
        command = [rclone_program(), "serve", "s3", self.folder, "--config", ""]
        command += ["--addr", f"127.0.0.1:{self.port}", "--auth-key", f"{KEY},{SECRET}"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until(self._answers, "rclone to start")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def _log(self):
        return self.folder.with_suffix(".log")

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def objects_in(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


def lines_in(root):
    """All records, read as another program would."""
    paths = sorted(root.glob("records/*/*.jsonl.gz"))
    return [json.loads(line) for path in paths for line in gzip.open(path)]
