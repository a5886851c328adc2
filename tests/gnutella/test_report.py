import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from selectolax.lexbor import LexborHTMLParser

from distcrawl.ops.report.graphs import hosts_graphml
from distcrawl.store.results.journal import Journal, Kind
from distcrawl.web.gnutella.addresses import url_of
from distcrawl.web.gnutella.visit import Status, peer_without_answer
from tests.gnutella.crawls import GRAPHML, exported_graph
from tests.nodes import distcrawl

HUB = "[2001:db8::1]:1"
LEAF, DEAD, WEB, UNSEEN, HINT = (f"192.0.2.{n}:1" for n in range(1, 6))
AGENT = '"]; x -- y [a="<script>&amp;</data>\\N\0\x1b\\'
SHOWN = AGENT.replace("\0\x1b", "\ufffd\ufffd")
LINKS = {frozenset((HUB, other)) for other in (LEAF, DEAD, WEB, UNSEEN)}


@pytest.fixture
def job(tmp_path):
    journal = Journal(tmp_path / "journal.jsonl", lambda: 0)

    def record(address, status=Status.ANSWERED, **fields):
        peer = peer_without_answer(address, status, None) | fields
        journal.record(Kind.PAGE, peer | {"url": url_of(address)})

    common, rare = ({"name": name, "size": 5, "sha1": None} for name in ("<img src=x>", "rare"))
    leaves = [LEAF, DEAD, WEB, UNSEEN, HUB]
    record(HUB, role="ultrapeer", agent=AGENT, leaves=leaves, hints=[HINT], files=[rare, common])
    record(LEAF, role="leaf", peers=[HUB], files=[common, common])
    record(DEAD, Status.UNREACHABLE)
    record(WEB, Status.NOT_GNUTELLA)
    journal.file.flush()
    journal.file.close()
    return tmp_path


def test_graphml_has_each_link_once_no_hint_and_a_peers_text_as_text(job):
    peers, links = exported_graph(job)
    assert (peers.keys(), links) == ({HUB, LEAF, DEAD, WEB, UNSEEN}, LINKS)
    assert peers[HUB]["agent"] == SHOWN
    assert peers[UNSEEN] == {"role": "leaf", "degree": "1"}


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_a_peers_text_as_text(job):
    dot = distcrawl("graph", job).stdout
    graph = json.loads(subprocess.check_output(["dot", "-Tjson"], input=dot.encode()))
    names = [node["name"] for node in graph["objects"]]
    assert {frozenset((names[e["head"]], names[e["tail"]])) for e in graph["edges"]} == LINKS
    drawn = graph["objects"][names.index(HUB)]["_ldraw_"]
    assert [step["text"] for step in drawn if "text" in step] == [HUB, SHOWN]


def test_the_report_counts_the_network_and_draws_it(job):
    page = LexborHTMLParser(distcrawl("report", job, "-o", "-").stdout)
    tables = {
        card.css_first("h2").text().rsplit(" ", 1)[0]: [
            [cell.text() for cell in row.css("td")] for row in card.css("tbody tr")
        ]
        for card in page.css("section:has(table)")
    }
    assert tables["Agents"] == [[SHOWN, "1", "50.0%"], ["(not given)", "1", "50.0%"]]
    assert tables["Roles"] == [
        ["ultrapeer", "1", "1", "0", "0", "0"],
        ["leaf", "4", "1", "1", "1", "1"],
    ]
    assert [HUB + SHOWN, "ultrapeer", "answered", "4"] in tables["Best connected peers"]
    assert tables["Degrees"] == [["1", "0", "4", "0"], ["4", "1", "0", "0"]]
    assert tables["Commonest files"] == [["<img src=x>", "", "5", "2"], ["rare", "", "5", "1"]]
    assert len({(dot.attrs["cx"], dot.attrs["cy"]) for dot in page.css("svg circle")}) == 5
    assert (len(page.css("script")), page.css("img")) == (1, [])


def test_the_links_between_hosts_come_as_graphml_too():
    graph = ElementTree.fromstring("".join(hosts_graphml([("a.test", {"b.test": 2})], 1)))
    [edge] = graph.findall("graph/edge", GRAPHML)
    assert (edge.get("source"), edge.get("target"), edge[0].text) == ("a.test", "b.test", "2")
