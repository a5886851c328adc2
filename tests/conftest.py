import subprocess
from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("tests.nodes")

from distcrawl.cli.demo.testweb import WebProcess  # noqa: E402
from tests.forked import Forked  # noqa: E402
from tests.nodes import Nodes  # noqa: E402
from tests.servers import RedisServer  # noqa: E402
from tests.sites import Site  # noqa: E402

STARTS_PROCESSES = {"browser", "nodes", "serve_web", "redis_server"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the tests that start no process")


def pytest_collection_modifyitems(config, items):
    """Saves the set-up of most tests that `no_processes` would skip."""
    if config.getoption("quick"):
        slow = [item for item in items if STARTS_PROCESSES.intersection(item.fixturenames)]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@pytest.fixture(scope="session", autouse=True)
def no_processes(request):
    """With --quick, a test is skipped as it starts a process. So no test needs a marker."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("quick"):
            for process in (subprocess.Popen, Forked):
                patch.setattr(process, "__init__", lambda *_, **__: pytest.skip("not quick"))
        yield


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
