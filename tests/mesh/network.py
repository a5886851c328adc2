"""PCs in network namespaces of their own. Each has a cable to the others, and one to the web.

Both switches are in a further namespace, so nothing changes in that of the machine.
"""

import ctypes
import os
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from distcrawl.ops.launch.mesh.registry import Address

WEB = "10.2.0.254"
CLONE_NEWNET = 0x40000000
IP = shutil.which("ip", path=os.environ["PATH"] + ":/usr/sbin:/sbin")


def ip(*words):
    subprocess.run([IP, *words], check=True, capture_output=True)


class Network:
    def __init__(self, pcs):
        self._hub = f"distcrawl-{secrets.token_hex(3)}"
        self._names = [f"{self._hub}-{number}" for number in range(pcs)]
        self.addresses = [Address(f"10.1.0.{number + 1}", 7000) for number in range(pcs)]

    def __enter__(self):
        if not IP or subprocess.run([IP, "netns", "add", self._hub]).returncode:
            give_up = pytest.fail if "CI" in os.environ else pytest.skip
            give_up("network namespaces need root, and ip from iproute2")
        try:
            self._lay_cables()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for name in (*self._names, self._hub):
            subprocess.run([IP, "netns", "delete", name], capture_output=True)

    def prefix(self, number):
        """For a command that is to run on that PC."""
        return IP, "netns", "exec", self._names[number]

    def on_the_web(self, make):
        return self._within(self._hub, make)

    def inside(self, number, act):
        return self._within(self._names[number], act)

    def _within(self, name, make):
        """Sockets stay in the namespace of the thread that made them."""

        def run():
            with Path("/run/netns", name).open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()

    def cut_off(self, number):
        """From the other PCs, with no word to either side. It can still reach the web."""
        ip("-n", self._hub, "link", "set", f"pcs{number}", "nomaster")

    def mend(self, number):
        ip("-n", self._hub, "link", "set", f"pcs{number}", "master", "pcs")

    def bytes_sent(self):
        """By all PCs to the others, with the packets' headers."""
        command = [IP, "netns", "exec", self._hub, "cat", "/proc/net/dev"]
        rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
        return sum(int(row[1]) for row in rows if row[0].startswith("pcs") and row[0] != "pcs:")

    def _lay_cables(self):
        hub = ("-n", self._hub)
        for name in self._names:
            ip("netns", "add", name)
            ip("-n", name, "link", "set", "lo", "up")
        for switch, network in (("pcs", "10.1.0"), ("web", "10.2.0")):
            ip(*hub, "link", "add", switch, "up", "type", "bridge")
            for number, name in enumerate(self._names):
                cable = f"{switch}{number}"
                ip(*hub, "link", "add", cable, "type", "veth", "peer", switch, "netns", name)
                ip(*hub, "link", "set", cable, "master", switch, "up")
                ip("-n", name, "address", "add", f"{network}.{number + 1}/24", "dev", switch)
                ip("-n", name, "link", "set", switch, "up")
        ip(*hub, "address", "add", f"{WEB}/24", "dev", "web")
