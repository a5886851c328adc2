"""Compiles the page reader where that is possible. All else is in pyproject.toml."""

import os
import runpy
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from threading import Lock

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

compiled = runpy.run_path("distcrawl/web/compiled.py")
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # C types come from the .pxd files alone.
    "auto_pickle": False,
    "binding": False,
}


class OptionalBuild(build_ext):
    """Stamps the package if every module compiles. If one does not, the install goes on."""

    translating = Lock()  # Cython is not safe in threads, but the C compilers can run meanwhile.

    def run(self):
        self.parallel = self.parallel or True
        # Dates may mislead, as those of an archive do, so only `--inplace` goes by them.
        self.force = self.force or not self.inplace
        # A wheel's modules go to the checkout too, since `python -m` finds that first.
        self.inplace = True
        stamps = [compiled["STAMP"], self.build_lib / compiled["STAMP"]]
        for stamp in stamps:
            stamp.unlink(missing_ok=True)
            remove_former_modules(stamp.parent)
        digest = compiled["digest"]()  # A source may change during the build.
        try:
            super().run()
        except Exception as error:
            self.warn(f"the page reader will run as plain Python: {error}")
            self.extensions = []
        else:
            for stamp in stamps:
                stamp.write_text(digest)

    def build_extension(self, extension):
        from Cython.Build import cythonize

        with self.translating:
            (translated,) = cythonize(
                extension,
                build_dir=self.build_temp,
                compiler_directives=DIRECTIVES,
                force=self.force,
                quiet=True,
            )
        extension.sources = translated.sources
        super().build_extension(extension)


def remove_former_modules(folder):
    """Python would import one that is no longer compiled in place of its source."""
    for library in folder.rglob(f"*{EXTENSION_SUFFIXES[0]}"):
        name = library.relative_to(folder).with_name(library.name.partition(".")[0] + ".pxd")
        if not (compiled["FOLDER"] / name).exists():
            library.unlink()


def extensions():
    # An egg goes to other machines, and nothing compiled can be imported from it.
    if "bdist_egg" in sys.argv or os.environ.get(compiled["SWITCH"]) == "0":
        return []
    return [
        Extension(
            ".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=["-O2", "-g0"]
        )
        for path in compiled["sources"]()
    ]


setup(ext_modules=extensions(), cmdclass={"build_ext": OptionalBuild})
