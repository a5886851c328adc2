import os

import pytest

from distcrawl.web import WHY_NOT_COMPILED


@pytest.fixture(autouse=True)
def is_compiled():
    if WHY_NOT_COMPILED:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"not compiled: {WHY_NOT_COMPILED}")
