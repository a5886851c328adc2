"""How a web was crawled. The record is taken at the server, so a crawler cannot flatter it."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from distcrawl.cli.demo.web import Web


@dataclass(slots=True)
class Arrival:
    """One request. Times are `time.monotonic()`, which all processes of a machine share."""

    host: int
    path: str
    arrived: float
    answered: float | None = None  # Just before the answer was written; None while in flight.


@dataclass
class Record:
    """What the servers saw. A gap runs from one request's arrival to the next on that host."""

    arrivals: list[Arrival] = field(default_factory=list)
    fetches: Counter[tuple[int, int]] = field(default_factory=Counter)
    robots: Counter[int] = field(default_factory=Counter)
    in_flight: Counter[int] = field(default_factory=Counter)
    last_arrival: dict[int, float] = field(default_factory=dict)
    gaps: list[float] = field(default_factory=list)
    forbidden: int = 0
    not_found: int = 0
    connections: int = 0
    most_in_flight_per_host: int = 0
    most_in_flight: int = 0
    total_in_flight: int = 0

    def arrive(self, host: int, path: str, page: int | None) -> Arrival:
        now = time.monotonic()
        if page is not None:
            self.fetches[host, page] += 1
        elif path == "/robots.txt":
            self.robots[host] += 1
        elif path.startswith("/private/"):
            self.forbidden += 1
        else:
            self.not_found += 1
        if host in self.last_arrival:
            self.gaps.append(now - self.last_arrival[host])
        self.last_arrival[host] = now
        self.in_flight[host] += 1
        self.total_in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.total_in_flight)
        self.most_in_flight_per_host = max(self.most_in_flight_per_host, self.in_flight[host])
        self.arrivals.append(arrival := Arrival(host, path, now))
        return arrival

    def leave(self, arrival: Arrival) -> None:
        arrival.answered = time.monotonic()
        self.in_flight[arrival.host] -= 1
        self.total_in_flight -= 1

    def summary(self, web: Web) -> dict[str, Any]:
        gaps = sorted(self.gaps) or [0.0]
        seconds = self.arrivals[-1].arrived - self.arrivals[0].arrived if self.arrivals else 0.0
        return {
            "pages": web.hosts * web.pages,
            "fetched": len(self.fetches),
            "missing": web.hosts * web.pages - len(self.fetches),
            "refetched": self.fetches.total() - len(self.fetches),
            "distinct_articles_fetched": len({web.article_id(*page) for page in self.fetches}),
            "forbidden_fetched": self.forbidden,
            "not_found": self.not_found,
            "most_robots_fetches_per_host": max(self.robots.values(), default=0),
            "most_in_flight_per_host": self.most_in_flight_per_host,
            "most_in_flight": self.most_in_flight,
            "connections": self.connections,
            "gap_min": round(gaps[0], 4),
            "shortest_gaps": [round(gap, 4) for gap in gaps[:5]],
            "gap_median": round(gaps[len(gaps) // 2], 4),
            "seconds": round(seconds, 3),
        }
