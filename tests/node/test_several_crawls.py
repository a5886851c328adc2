import json
import sys

import pytest

from distcrawl.store.results.journal import Kind, scan
from tests.node.several_crawls import ROUNDS
from tests.nodes import PATIENCE
from tests.sites import page


@pytest.mark.parametrize("mode", ["reactor", "asyncio"])
def test_crawls_follow_each_other_in_one_process_and_each_is_freed(
    nodes, serve, redis_server, tmp_path, mode
):
    site = serve({"/": page("/1"), "/1": page()})
    command = [
        sys.executable,
        "-m",
        "tests.node.several_crawls",
        mode,
        site.url(),
        redis_server.url,
    ]
    script = nodes.run(command, cwd=tmp_path)
    script.process.wait(PATIENCE)
    assert "Traceback" not in script.output
    assert f"failing-{ROUNDS - 1}: No seeds" in script.output

    journals = list(tmp_path.glob("*/journal.jsonl"))
    assert len(journals) == 4 * ROUNDS
    for journal in journals:
        urls = [line.record["url"] for line in scan(journal, pytest.fail) if line.kind == Kind.PAGE]
        assert urls == [site.url(), site.url("/1")]

    (report,) = [line for line in script.output.splitlines() if line.startswith('[{"alive"')]
    first, *later = json.loads(report)
    assert [part for part in first["alive"] if not part.startswith("failing")] == []
    assert later == [first] * (ROUNDS - 1)
