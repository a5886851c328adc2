"""Whatever becomes of the build, the page reader runs the sources that lie beside it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from distcrawl.web.compiled import FOLDER, STAMP

ROOT = FOLDER.parents[1]
READ = """
import json
from distcrawl.web import WHY_NOT_COMPILED, page, urls
from distcrawl.web.text import walk
text = page.PageReader(urls.EXACT).read("http://a.test/", b"<p>One<p>Two", "text/html").text
print(json.dumps([WHY_NOT_COMPILED, walk.__file__.endswith(".py"), text]))
"""


@pytest.fixture
def checkout(tmp_path):
    for name in ("distcrawl", "middlewares", "pipelines"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def python(folder, *arguments, **variables):
    env = os.environ | {"PYTHONPATH": str(folder)} | variables
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=env, text=True)


def read_in(folder, **variables):
    why, is_plain, text = json.loads(python(folder, "-c", READ, **variables))
    assert text == "One\nTwo"
    assert is_plain == (why is not None)
    return why


def test_a_built_checkout_runs_compiled_unless_that_is_turned_off(checkout):
    assert read_in(checkout) is None
    assert read_in(checkout, DISTCRAWL_COMPILED="0") == "DISTCRAWL_COMPILED is 0"


def test_the_switch_holds_however_the_folder_is_spelt(checkout):
    program = f"import sys; sys.path.insert(0, './{checkout.name}'){READ}"
    output = python(checkout.parent, "-c", program, DISTCRAWL_COMPILED="0")
    assert json.loads(output) == ["DISTCRAWL_COMPILED is 0", True, "One\nTwo"]


def test_a_changed_source_is_not_hidden_by_its_old_build(checkout):
    with (checkout / "distcrawl/web/blocks.py").open("a") as source:
        source.write("# A change.\n")
    assert "sources have changed" in read_in(checkout)


def test_a_build_that_cannot_be_loaded_gives_way_to_the_sources(checkout):
    for library in (checkout / "distcrawl/web").glob("nodes.*.so"):
        library.write_bytes(b"")
    assert "nodes" in read_in(checkout)


def test_with_no_compiler_the_build_succeeds_and_runs_as_plain_python(checkout):
    python(checkout, "setup.py", "--quiet", "build", "--build-lib", "built", CC="no-compiler")
    assert not list((checkout / "built").rglob(STAMP.name))
    assert "with a C compiler" in read_in(checkout / "built")


def test_a_new_build_holds_nothing_of_an_earlier_one(tmp_path):
    """A release is unpacked over another, with its own dates, and compiles one module less."""
    web = tmp_path / "distcrawl/web"
    web.mkdir(parents=True)
    shutil.copy(ROOT / "setup.py", tmp_path)
    shutil.copy(FOLDER / "compiled.py", web)
    for package in (web, web.parent):
        (package / "__init__.py").touch()

    def release(number, compiled):
        for header in web.glob("*.pxd"):
            header.unlink()
        files = {f"{name}.pxd": "" for name in compiled}
        for name, text in (files | dict.fromkeys(("one.py", "two.py"), f"N = {number}")).items():
            (web / name).write_text(text)
            os.utime(web / name, (number, number))
        python(tmp_path, "setup.py", "--quiet", "build", "--build-lib", "built")

    release(1, ["one", "two"])
    release(2, ["one"])
    program = "from distcrawl.web import one, two; print(one.N, one.__file__[-2:], two.N)"
    assert python(tmp_path, "-c", program).split() == ["2", "so", "2"]
    assert not list(tmp_path.rglob("two.*.so"))
