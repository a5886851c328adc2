from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("tests.nodes")

from distcrawl.cli.demo.testweb import WebProcess  # noqa: E402
from tests.nodes import Nodes  # noqa: E402
from tests.servers import RedisServer  # noqa: E402
from tests.sites import Site  # noqa: E402


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def nodes(tmp_path):
    with closing(Nodes(tmp_path)) as nodes:
        yield nodes


@pytest.fixture
def serve(cleanup):
    return lambda *arguments, **options: cleanup.enter_context(closing(Site(*arguments, **options)))


@pytest.fixture
def serve_web(cleanup):
    return lambda **options: cleanup.enter_context(WebProcess(**options))


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server
