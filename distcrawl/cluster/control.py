"""The message log's contents, and the state that they add up to.

Invariant: that state depends on the log alone, so every node reaches the same, whenever it joins.
A message carries a random id, so one that is sent twice counts once.
"""

import secrets
from collections import Counter
from typing import Any

import orjson

from distcrawl.cluster.config import CrawlConfig, Values

EVERY_NODE = ""
INHERIT = "default"  # As a host's value: the crawl's holds for it again.

# A node that has read one of these sends it again if the store has lost it.
_LASTING = (
    "adopt",
    "cookies",
    "recrawl",
    "set",
    "set host",
    "pause",
    "node",
    "refetched",
    "block",
    "seed moved",
    "seeds added",
    "seed servers",
)


def message(kind: str, content: Any) -> bytes:
    return orjson.dumps([kind, content, secrets.token_hex(6)])


class ControlState:
    def __init__(self, values: Values, arguments: str | None) -> None:
        self.config = CrawlConfig().with_values(values)
        self.named = set(values)  # An earlier release stored fewer values, and no arguments.
        self.arguments = arguments  # Their digest.
        self.host_values: dict[str, dict[str, Any]] = {}
        self.paused = False
        self.blocked: set[str] = set()
        self.stops: dict[str, str] = {}  # By message: the node that it stops, or EVERY_NODE.
        self.forgotten: set[str] = set()
        self.counted: Counter[str] = Counter()  # Of those: how often each stayed in a count.
        self.present: dict[str, str] = {}  # Tokens, by the nodes that have joined and not left.
        self.nodes: dict[str, str | None] = {}  # All that have run, each with its RESULTS_URL.
        self.refetched_nodes: set[str] = set()  # No longer among those: their folders are lost.
        self.moved_seeds: list[str] = []
        self.added_seeds: list[str] = []
        self.seed_servers: set[str] | None = None  # The seeds' addresses, for the scope `server`.
        self.deaths: Counter[bytes] = Counter()  # By fingerprint: nodes that died holding it.
        self.recrawls = 0  # The number of the last recrawl.
        self.has_cookies = False
        self.unstored: dict[bool, str] = {}  # A request that was lost, by whether a page gave it.
        self.starters: list[str] = []  # The nodes that have run the spider's start(), in order.
        self.revision = 0  # Grows when what nodes have cached or scheduled may no longer hold.
        self.lasting: list[bytes] = []
        self._ids: set[str] = set()

    def hold_back(self, host: str) -> bool:
        return self.paused or host in self.blocked

    def apply(self, text: bytes) -> None:
        """A kind from a later release is passed over."""
        kind, content, id_ = orjson.loads(text)
        if id_ in self._ids:
            return
        self._ids.add(id_)
        if kind in _LASTING:
            self.lasting.append(text)
        match kind:
            case "seed moved":
                self.moved_seeds.append(content)
            case "seed servers":
                self.seed_servers = {*content, *(self.seed_servers or ())}
            case "stop":
                self.stops[id_] = content
            case "joined":  # The first node of a new run also names the tokens of the last.
                node, token, earlier = content
                self.present = {n: t for n, t in self.present.items() if t not in earlier}
                self.present[node] = token
            case "left":
                self.present.pop(content, None)
            case "counted":
                self.counted[content] += 1
            case "node":
                self.nodes[content[0]] = content[1]
                self.refetched_nodes.discard(content[0])
            case "refetched":
                self.nodes.pop(content, None)
                self.refetched_nodes.add(content)
            case "died holding":
                self.deaths.update(map(bytes.fromhex, content))
            case "set aside":
                del self.deaths[bytes.fromhex(content)]
            case "cookies":
                self.has_cookies = True
            case "unstored":
                self.unstored[content[0]] = content[1]
            case "starting":  # Of claims to follow the same starter, the first wins.
                if content[0] == len(self.starters):
                    self.starters.append(content[1])
            case _:
                self._revise(kind, content)

    def _revise(self, kind: str, content: Any) -> None:
        """Also for "retry", which changes only the store."""
        self.revision += 1
        match kind:
            case "set":
                self.config = self.config.with_values(content)
                self.named.update(content)
            case "adopt":  # Only what the crawl lacks, so the first node's stand.
                values, arguments = content
                self._revise("set", {n: v for n, v in values.items() if n not in self.named})
                self.arguments = arguments if self.arguments is None else self.arguments
            case "set host":
                host, values = content
                merged = self.host_values.get(host, {}) | values
                self.host_values[host] = {k: v for k, v in merged.items() if v != INHERIT}
            case "recrawl":
                self.recrawls = max(self.recrawls, content)
            case "pause":
                self.paused = content
            case "forget":
                self.forgotten.add(content)
            case "block":
                host, is_blocked = content
                (self.blocked.add if is_blocked else self.blocked.discard)(host)
            case "seeds added":
                self.added_seeds += content
                self.seed_servers = None
