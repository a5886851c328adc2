"""The chaos harness: real nodes crawl the test web while seeded faults strike them.

    python -m tests.crash.chaos --faults 200 --seed 1 [--mode cluster]

The seed fixes which faults come, to whom and after what pause; where in its work a fault finds a
node is up to the operating system.
"""

import argparse
import itertools
import json
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.crash.cable import Cable
from tests.crash.s3_faults import S3_FAULTS, S3Faults
from tests.crash.shard_faults import SHARD_FAULTS, ShardFaults
from tests.crash.steps import STEPS
from tests.crash.web_faults import TIMEOUT, WEB_FAULTS, TroubledWeb, WebFaults
from tests.nodes import Nodes, export
from tests.s3 import S3Server
from tests.servers import RedisCluster, RedisServer, SentinelGroup, wait_until
from tests.spread.plugins import KINDS

DELAY = 0.05
LEASE = 2
HOSTS = 12
PAGES_PER_FAULT = 40  # On each host: enough that the crawl outlasts the faults.
PAGES_PER_TROUBLE = 4  # The harness does not wait for a trouble of the web to pass.

NODE_FAULTS = ["kill", "terminate", "freeze", *STEPS]
NODE_FAULTS += ["fill_disk"] * hasattr(psutil.Process, "rlimit")
REDIS_FAULTS = ["cut_cable", "kill_redis", "lose_tail", "fill_redis", "freeze_redis"]
FAULTS = {
    "embedded": NODE_FAULTS,
    "redis": NODE_FAULTS + 2 * REDIS_FAULTS,
    "s3": ["kill", "terminate", "freeze", "after sync", "cut_cable", "lose_tail", *(2 * S3_FAULTS)],
    "one-site": NODE_FAULTS + 2 * ["kill", "freeze", "terminate"] + REDIS_FAULTS,
    "sentinel": ["kill", "freeze", "after add", "after sync"] + 4 * ["fail_over"],
    "cluster": ["kill", "freeze", "after add", "after sync", *(2 * SHARD_FAULTS)],
}


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    troubles_met: Counter = field(default_factory=Counter)
    pages: int = 0
    refetched: int = 0
    least_gap: float = float("inf")


class Round(S3Faults, ShardFaults, WebFaults):
    """One crawl, from its start to its end."""

    def __init__(self, stack, folder, mode, pages, rng):
        self.rng = rng
        self.hosts = 1 if mode == "one-site" else HOSTS
        self.web = stack.enter_context(TroubledWeb(hosts=self.hosts, pages=pages, latency=0.01))
        self.urls = [None]
        self.settings = {}
        if mode == "s3":
            self.s3 = stack.enter_context(S3Server(folder / "s3"))
            self.settings = {"RESULTS_URL": self.s3.url, "RESULTS_BATCH_SECONDS": 1}
        if mode == "one-site":
            self.settings = KINDS["database"] | {"PAGE_COST": 3 * DELAY}
        if mode in ("redis", "s3", "one-site"):
            no_rewrite = ("--auto-aof-rewrite-percentage", 0)
            self.redis = stack.enter_context(RedisServer(folder / "redis", *no_rewrite))
            self.cables = [stack.enter_context(closing(Cable(self.redis.port))) for _ in range(3)]
            self.urls = [cable.url for cable in self.cables]
        elif mode == "sentinel":
            self.group = stack.enter_context(SentinelGroup(folder / "redis"))
            self.urls = [self.group.url] * 2
        elif mode == "cluster":
            config = ("--appendfsync", "always", "--cluster-require-full-coverage", "no")
            self.cluster = stack.enter_context(RedisCluster(folder / "redis", *config, replicas=1))
            self.urls = [self.cluster.url] * 2
        self.nodes = stack.enter_context(closing(Nodes(folder)))
        self.feeds = [folder / f"feed{n}.jsonl" for n in range(len(self.urls))]
        self.members = [self.start(n) for n in range(len(self.urls))]

    def start(self, n):
        return self.nodes.start(
            f"node{n}",
            *("-o", self.feeds[n]),
            seeds=self.web.seeds[:1],
            scope="any",
            REDIS_URL=self.urls[n],
            DOWNLOAD_DELAY=DELAY,
            DOWNLOAD_TIMEOUT=TIMEOUT,
            CLUSTER_LEASE=LEASE,
            EXTENSIONS={"tests.crash.steps.DieAtStep": 0},
            **self.settings,
        )

    def strike(self, fault):
        """Gives the fault that struck, or None if the crawl is too near its end."""
        self.wait_for_work()
        time.sleep(self.rng.uniform(0, 0.5))
        n = self.rng.randrange(len(self.members))
        # A node that is still starting has no signal handlers, and no Redis is an error for it.
        wait_until(lambda: all(map(has_joined, self.members)), "the nodes to join")
        if self.is_ending():
            return None
        if fault in STEPS:
            return self.die_at(n, fault)
        getattr(self, fault)(n)
        return fault

    def wait_for_work(self):
        before = len(self.web.arrivals())
        wait_until(lambda: self.is_ending() or len(self.web.arrivals()) > before + HOSTS, "work")

    def is_ending(self):
        return self.web.stats()["missing"] < 15 * self.hosts

    def pause(self):
        time.sleep(self.rng.uniform(0.1, 1.5 * LEASE))

    def restart(self, n, code):
        self.members[n].wait(code)
        if len(self.members) > 1 and self.rng.random() < 0.3:
            time.sleep(1.2 * LEASE)  # The others take over meanwhile.
        self.members[n] = self.start(n)

    def kill(self, n):
        self.members[n].kill()
        self.restart(n, -signal.SIGKILL)

    def terminate(self, n):
        self.members[n].signal(signal.SIGTERM)
        self.restart(n, 0)

    def freeze(self, n):
        self.members[n].signal(signal.SIGSTOP)
        self.pause()
        self.members[n].signal(signal.SIGCONT)

    def die_at(self, n, step):
        """A node that has no links to add just now may not reach the step."""
        member = self.members[n]
        (member.job / "die-at").write_text(step)
        deadline = time.monotonic() + 3
        while member.running and time.monotonic() < deadline:
            time.sleep(0.02)
        struck = not member.running
        member.kill()
        (member.job / "die-at").unlink(missing_ok=True)
        self.members[n] = self.start(n)
        return step if struck else "kill"

    def fill_disk(self, n):
        member = self.members[n]
        size = (member.job / "journal.jsonl").stat().st_size + self.rng.randrange(1, 20_000)
        psutil.Process(member.process.pid).rlimit(psutil.RLIMIT_FSIZE, (size + 4096, size + 4096))
        wait_until(lambda: not member.running or self.is_ending(), "the disk to fill")
        member.kill()
        assert member.process.returncode in (1, -signal.SIGKILL), member.output
        self.members[n] = self.start(n)

    def cut_cable(self, n):
        self.cables[n].cut(*self.rng.choice([["replies"], ["requests", "replies"], []]))
        self.pause()
        self.cables[n].mend()

    def kill_redis(self, _):
        self.redis.kill()
        self.pause()
        self.redis.start()

    def lose_tail(self, _):
        (log,) = self.redis.folder.glob("appendonlydir/*.incr.aof")
        kept = log.stat().st_size
        time.sleep(self.rng.uniform(0.1, 1))
        self.redis.kill()
        with log.open("r+b") as file:
            file.truncate(kept)
        self.redis.start()

    def fill_redis(self, _):
        with self.redis.client() as client:
            client.config_set("maxmemory", 1)
            self.pause()
            client.config_set("maxmemory", 0)

    def freeze_redis(self, _):
        self.redis.process.send_signal(signal.SIGSTOP)
        self.pause()
        self.redis.process.send_signal(signal.SIGCONT)

    def fail_over(self, _):
        self.group.wait_until_replicated()
        primary = self.group.primary()
        frozen = self.rng.random() < 0.5
        primary.process.send_signal(signal.SIGSTOP if frozen else signal.SIGKILL)
        wait_until(lambda: self.group.primary() is not primary, "the failover")
        if frozen:
            primary.process.send_signal(signal.SIGCONT)  # It still believes that it is the primary.
        else:
            primary.process.wait()
            primary.start()

    def check(self, report):
        while not self.is_ending():  # However slow the machine is, as long as the crawl goes on.
            self.wait_for_work()
            time.sleep(0.5)
        everything = sorted(self.web.urls)
        jobs = [member.wait().job for member in self.members]
        jobs = [url] if (url := self.settings.get("RESULTS_URL")) else jobs
        pages = export(*jobs)
        assert sorted(page["url"] for page in pages) == everything, export(*jobs, "--failures")
        assert all(page["title"] for page in pages)  # A spoilt response has none.
        assert all("Finished" in member.output for member in self.members)
        lines = [line for feed in self.feeds if feed.exists() for line in feed.open()]
        if not url:  # Else a feed may have been lost with its disk.
            assert sorted({json.loads(line)["url"] for line in lines}) == everything
        for feed in filter(Path.exists, self.feeds):
            urls = [json.loads(line)["url"] for line in feed.open()]
            assert len(urls) == len(set(urls))
        stats = self.web.stats()
        assert stats["forbidden_fetched"] == 0
        assert stats["gap_min"] >= DELAY, stats
        if self.hosts == 1:
            assert stats["most_in_flight_per_host"] == 1
            assert any("Too much for one" in (job / "crawl.log").read_text() for job in jobs)
        report.troubles_met += self.web.met
        report.pages += stats["pages"]
        report.refetched += stats["refetched"]
        report.least_gap = min(report.least_gap, stats["gap_min"])


def has_joined(member):
    assert member.running or member.process.returncode == 0, member.output
    return "Results and log" in member.output


def run_round(folder, mode, faults, rng, report):
    with ExitStack() as stack:
        # A cluster's faults stop all work. One site goes on at full speed through a helper's.
        per_fault = round(PAGES_PER_FAULT * {"cluster": 0.5, "one-site": 2}.get(mode, 1))
        pages = sum(PAGES_PER_TROUBLE if fault in WEB_FAULTS else per_fault for fault in faults)
        crawl = Round(stack, folder, mode, 30 + pages, rng)
        report.faults.update(itertools.takewhile(bool, map(crawl.strike, faults)))
        crawl.check(report)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mode", choices=FAULTS, action="append", help="default: all in turn")
    options = parser.parse_args()
    rng, report = random.Random(options.seed), Report()
    modes = options.mode or ["redis", "embedded", "s3", "one-site", "redis", "sentinel", "cluster"]
    rounds = 0
    while report.faults.total() < options.faults:
        mode = modes[rounds % len(modes)]
        rounds += 1
        with tempfile.TemporaryDirectory(prefix="chaos-") as folder:
            faults = rng.choices(FAULTS[mode], k=6 if mode == "sentinel" else 12)
            for trouble in rng.choices(WEB_FAULTS, k=len(faults) // 2):
                faults.insert(rng.randrange(len(faults)), trouble)
            print(f"crawl {rounds}, {mode}: {', '.join(faults)}", flush=True)
            run_round(Path(folder), mode, faults, rng, report)
    print(f"{report.faults.total()} faults in {rounds} crawls: {dict(report.faults.most_common())}")
    print(f"troubles of the web that hit: {dict(report.troubles_met.most_common())}")
    print(
        f"{report.pages:,} pages, none lost; {report.refetched:,} fetched again; "
        f"least gap {report.least_gap} s against a delay of {DELAY} s"
    )


if __name__ == "__main__":
    main()
