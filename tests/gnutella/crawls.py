"""Crawling a simulated network, and reading back what was found."""

from xml.etree import ElementTree

from tests.nodes import distcrawl

GRAPHML = {"": "http://graphml.graphdrawing.org/xmlns"}


def start(nodes, job="job", **values):
    """No look-up and no connection leaves loopback, whatever a recording names."""
    safe = {"GNUTELLA_REVERSE_DNS": False, "allow": r"//(127\.|\[::1\])"}
    return nodes.start(job, spider="gnutella", **safe | values)


def exported_graph(*jobs):
    """Each peer's data, and the links."""
    result = distcrawl("graph", *jobs, "--format", "graphml")
    assert (result.returncode, result.stderr) == (0, "")
    graph = ElementTree.fromstring(result.stdout).find("graph", GRAPHML)
    peers = {
        node.get("id"): {data.get("key"): data.text for data in node}
        for node in graph.findall("node", GRAPHML)
    }
    edges = graph.findall("edge", GRAPHML)
    links = {frozenset((edge.get("source"), edge.get("target"))) for edge in edges}
    assert len(links) == len(edges)
    return peers, links


def true_status(servent):
    return {
        "SILENT": "timed out",
        "DEAD": "unreachable",
        "OLD": "0.4 only",
        "BUSY": "refused",
        "WEB": "not Gnutella",
    }.get(servent.behaviour.name, "answered")


def differences(network, *jobs):
    """The peers and links that are missing from the exported graph, extra, or wrong."""
    peers, links = exported_graph(*jobs)
    found = {(address, data.get("status")) for address, data in peers.items()}
    true = {(servent.address, true_status(servent)) for servent in network.servents}
    return (found ^ true) | (links ^ network.links)
