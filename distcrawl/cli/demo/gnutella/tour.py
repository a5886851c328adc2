"""The Gnutella demo: simulate a network, crawl it as a user would, and show what came of it."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from distcrawl.cli.demo.gnutella.simulation import Simulation
from distcrawl.cli.demo.gnutella.stage import HAS_MANY_ADDRESSES
from distcrawl.cli.demo.tour import fresh_folder, run_crawl, show_facts, show_steps
from distcrawl.ops.report.topology import read_topology

PEERS = 200


def run(job: Path | None, crawl_options: Sequence[str]) -> int:
    """Give the tour, and return the exit status."""
    job = fresh_folder(job)
    with Simulation(PEERS) as network:
        click.secho(f"Crawling a simulated network of {PEERS} peers, on this PC.", bold=True)
        click.echo("Some are dead, slow, busy or speak only 0.4. This takes about 10 s.\n")
        arguments = ["gnutella", "-a", f"seeds={network.seed}", "-a", "browse=1"]
        settings = [f"JOBDIR={job}", "GNUTELLA_REVERSE_DNS=False", "DOWNLOAD_TIMEOUT=3"]
        settings += ["DOWNLOAD_DELAY=0"] * (not HAS_MANY_ADDRESSES)  # Or all would share one gap.
        arguments += [word for setting in settings for word in ("-s", setting)]
        status, interrupted = run_crawl([*arguments, *crawl_options])
    if interrupted:
        click.echo("\nThe network ends with the demo, so run it again rather than resume.")
        return 0
    if status == 0:
        _show_results(network, job)
        folder = shlex.quote(str(job))
        show_steps(
            {
                "Every peer, as JSON Lines": f"export {folder}",
                "Agents, degrees, files and a picture": f"report {folder}",
                "The graph, for Graphviz or Gephi": f"graph {folder} -o peers.graphml",
            }
        )
    return status


def _show_results(network: Simulation, job: Path) -> None:
    topology = read_topology([job], click.echo)
    statuses = Counter(vertex.status for vertex in topology.vertices.values() if vertex.status)
    found = {frozenset(pair) for pair in topology.links}
    facts = {
        "Peers visited": f"{statuses.total()} of {PEERS}",
        **{f"  {status}": count for status, count in statuses.most_common()},
        "Links found": f"{len(found & network.links)} of {len(network.links)}",
        "Links that do not exist": len(found - network.links),
        "Different files listed": len(topology.sharers),
    }
    show_facts("What the crawl found", facts)
    visits = network.contacts.values()
    gaps = [then.time - first.time for each in visits for first, then in itertools.pairwise(each)]
    seen: dict[str, object] = {
        "Most connections to a peer": max(map(len, visits), default=0),
        "Greeted again too soon": network.too_soon,
    }
    if gaps:
        seen["Shortest gap at one peer"] = f"{min(gaps):.2f} s"
    show_facts("What the peers saw", seen)
