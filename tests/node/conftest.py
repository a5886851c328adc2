from tests.addon.conftest import project  # noqa: F401
