"""Extensions that shrink a node's bounds, so that a few hosts make a large crawl."""

from distcrawl.frontier import dispatcher, hosts, politeness


class TwoHostsAtOnce:
    def __init__(self):
        dispatcher.USUAL_ACTIVE = dispatcher.MOST_ACTIVE = 2
        hosts.IDLE_HOSTS_KEPT = 0


class OneRobotsFileAndShortIpQueue:
    def __init__(self):
        hosts.ROBOTS_BYTES_KEPT = hosts.SMALL_ROBOTS = 0
        politeness.LONGEST_IP_QUEUE = dispatcher.SCHEDULED_AT_ONCE = 1
