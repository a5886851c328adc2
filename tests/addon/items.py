"""A node's items, read in this process, which is quicker than `distcrawl export`."""

from contextlib import closing

import pytest

from distcrawl.store.results.export import Selection, journals_in
from distcrawl.store.results.journal import Kind


def items(*nodes, kind=Kind.PAGE):
    with closing(Selection(journals_in([node.job for node in nodes]), kind, pytest.fail)) as found:
        return list(found)
