"""Compiles the page reader where that is possible. All else is in pyproject.toml."""

import os
import runpy
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

compiled = runpy.run_path("distcrawl/web/compiled.py")
FLAGS = ["-O2", "-g0"]
# Types come from the .pxd files alone, so that annotations mean what they mean to Python.
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "auto_pickle": False,
    "binding": False,
}


class OptionalBuild(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or True

    def run(self):
        stamp = Path("." if self.inplace else self.build_lib, compiled["STAMP"])
        stamp.unlink(missing_ok=True)
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError) as error:
            self.warn(f"the page reader will run as plain Python: {error}")
            self.extensions = []
        else:
            stamp.write_text(compiled["digest"]())


def extensions():
    # An egg goes to other machines, and nothing compiled can be imported from it.
    if "bdist_egg" in sys.argv or os.environ.get(compiled["SWITCH"]) == "0":
        return []
    from Cython.Build import cythonize

    modules = [
        Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=FLAGS)
        for path in compiled["sources"]()
    ]
    return cythonize(modules, build_dir="build/cython", compiler_directives=DIRECTIVES, quiet=True)


setup(ext_modules=extensions(), cmdclass={"build_ext": OptionalBuild})
