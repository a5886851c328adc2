"""For scrapyd-deploy, which would otherwise write its own. All else is in pyproject.toml."""

from setuptools import setup

setup()
