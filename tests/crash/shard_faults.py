"""What the chaos harness does to a Redis Cluster whose three primaries each have a replica."""

import signal
import time

from distcrawl.store.redis.keys import key_groups
from tests.servers import command, wait_until

SHARD_FAULTS = [
    "reshard",
    "fail_control_shard",
    "fail_data_shard",
    "hand_over_shard",
    "restart_shard",
    "lose_shard",
    "cut_shard",
]
CONTROL, *GROUPS = key_groups("site", 1024)


class ShardFaults:
    """For a Round, which has `cluster`, `rng` and `pause`."""

    def reshard(self, _):
        """Key by key, so that nodes meet slots that are half moved."""
        self.cluster.wait_until_whole()
        for slot in [CONTROL.slot, GROUPS[0].slot, *self._slots_with_work()[:4]]:
            for _ in self.cluster.moving_slot(slot):
                time.sleep(self.rng.uniform(0, 0.04))

    def fail_control_shard(self, _):
        self._fail_over(CONTROL.slot)

    def fail_data_shard(self, _):
        self.cluster.wait_until_whole()
        control = self.cluster.holder(CONTROL.slot)
        slots = [*self._slots_with_work(), *(group.slot for group in GROUPS)]
        self._fail_over(next(slot for slot in slots if self.cluster.holder(slot) is not control))

    def hand_over_shard(self, _):
        """A planned failover. The old primary keeps its connections."""
        primary = self._any_primary()
        command(self.cluster.replica_of(primary), "CLUSTER", "FAILOVER")
        wait_until(lambda: command(primary, "ROLE")[0] == b"slave", "the failover")

    def restart_shard(self, _):
        """Mostly before its replica can take over."""
        primary = self._any_primary()
        primary.kill()
        primary.start()

    def lose_shard(self, _):
        """With its replica, so that its slots are served by nobody."""
        primary = self._any_primary()
        lost = [primary, self.cluster.replica_of(primary)]
        for server in lost:
            server.kill()
        self.pause()
        for server in lost:
            server.start()

    def cut_shard(self, _):
        command(self._any_primary(), "CLIENT", "KILL", "TYPE", "normal")

    def _fail_over(self, slot):
        primary = self.cluster.fail_over(slot, freeze=self.rng.random() < 0.5)
        if primary.running:
            primary.process.send_signal(signal.SIGCONT)  # It still believes that it is the primary.
        else:
            primary.start()

    def _any_primary(self):
        self.cluster.wait_until_whole()
        return self.rng.choice(self.cluster.primaries())

    def _slots_with_work(self):
        slots = []
        for primary in self.cluster.primaries():
            with primary.client() as client:
                keys = set(client.keys("*:state"))
                groups = [group for group in GROUPS if group.guard in keys]
                asks = client.pipeline(transaction=False)
                for group in groups:
                    asks.hexists(group.guard, "added")
                slots += [g.slot for g, used in zip(groups, asks.execute(), strict=True) if used]
        self.rng.shuffle(slots)
        return slots
