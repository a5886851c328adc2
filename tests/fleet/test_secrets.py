"""What `fleet start` keeps out of scrapyd's log."""

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.fleet.pool import _refuse_secrets


@pytest.mark.parametrize(
    "word",
    [
        "db_pwd=hush",
        "pw=hush",
        "ACCESS_KEY=hush",
        "privateKey=hush",
        "credentials=hush",
        "auth=me:hush",
        "proxy=me:hush@host:1",
        'PROXIES={"http": "me:hush@host:1"}',
        "cache=redis://hush@host",
        "cache=redis://:hush/more@host",
    ],
)
def test_a_secret_is_refused_and_not_quoted(word):
    with pytest.raises(CrawlError, match="holds a password") as refused:
        _refuse_secrets(dict([word.split("=", 1)]))
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize(
    "word",
    [
        "author=x",
        "bypass=1",
        "sort_key=date",
        "pw=",
        "proxy=host:1",
        "HTTPAUTH_DOMAIN=example.org",
        "contact=mailto:me@example.org",
        "profile=https://example.org/@me",
        "USER_AGENT=bot (+https://example.org; me@example.org)",
        'REDIS_PARAMS={"password": null}',
    ],
)
def test_what_only_looks_like_a_secret_is_sent(word):
    assert _refuse_secrets(dict([word.split("=", 1)])) is None
