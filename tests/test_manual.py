"""The tutorial and the how-to pages, run as they are printed, each in an empty folder.

A `sh` block is run. A block whose first line is a comment with a file's name is saved as that file.
Each line of a `text` block is in the output of the `sh` block before it, with `...` for any text.
"""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.nodes import ROOT, environment
from tests.servers import free_port, redis_program

PAGES = ("tutorial", "recrawl", "audit", "your-spiders", "python")
PORTS = ("8000", "6390")  # Each is swapped for a free one.
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEXT_BLOCK = "==== next block"


def script_of(blocks, ports):
    """A reader takes a moment after starting a server, and the script waits for its port."""
    for language, text in blocks:
        if language == "sh":
            yield f"echo {NEXT_BLOCK}"
            for line in text.splitlines():
                yield line
                if line.endswith("&") and re.match("redis-server|python -m http.server", line):
                    (port,) = (port for port in ports if port in line)
                    yield f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.1; done"
        elif name := re.match(r"# (\S+\.(?:toml|py))\n", text):
            yield f"printf %s {shlex.quote(text)} > {name[1]}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", PAGES)
def test_a_page_works_as_it_is_printed(name, nodes, tmp_path):
    page = (ROOT / "docs" / f"{name}.md").read_text("utf-8")
    if "\nredis-server" in page:
        redis_program()
    ports = {port: str(free_port()) for port in PORTS}
    blocks = BLOCK.findall(re.sub(rf"\b({'|'.join(PORTS)})\b", lambda m: ports[m[0]], page))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = "\n".join(script_of(blocks, ports.values()))
    shell = nodes.run(["bash", "-ec", script], cwd=tmp_path, env=environment(PATH=path))
    assert shell.process.wait() == 0, shell.output
    assert "Traceback" not in shell.output
    outputs, checked = iter(shell.output.split(NEXT_BLOCK)[1:]), 0
    for language, text in blocks:
        if language == "sh":
            output = next(outputs)
        for line in text.splitlines() if language == "text" else ():
            assert re.search(".*".join(map(re.escape, line.split("..."))), output), (line, output)
            checked += 1
    assert checked
