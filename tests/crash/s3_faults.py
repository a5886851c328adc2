"""What the chaos harness does to a crawl whose results go to S3."""

import shutil
import signal

S3_FAULTS = ["lose_disk", "kill_s3", "freeze_s3", "lose_disk_in_outage"]


class S3Faults:
    """For a Round, which has `s3`, `members`, `feeds`, `start` and `pause`."""

    def lose_disk(self, n):
        self._destroy(n)
        self.members[n] = self.start(n)

    def kill_s3(self, _):
        self.s3.kill()
        self.pause()
        self.s3.start()

    def freeze_s3(self, _):
        self.s3.process.send_signal(signal.SIGSTOP)
        self.pause()
        self.s3.process.send_signal(signal.SIGCONT)

    def lose_disk_in_outage(self, n):
        self.s3.kill()
        self.pause()
        self._destroy(n)
        self.s3.start()
        self.members[n] = self.start(n)

    def _destroy(self, n):
        self.members[n].kill()
        shutil.rmtree(self.members[n].job)
        self.feeds[n].unlink(missing_ok=True)
